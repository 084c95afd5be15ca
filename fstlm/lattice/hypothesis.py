"""What is read off a lattice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Hypothesis:
    """A word string with its unweighted `scores`, and their weighted sum as `cost`.

    Attributes:
        times: each word's start and end in seconds, if the lattice has times.
        confidences: how likely each word is to be right, if that was asked for.
    """

    words: tuple[str, ...]
    cost: float
    scores: Mapping[str, float]
    times: tuple[tuple[float, float], ...] | None = None
    confidences: tuple[float, ...] | None = None

    @property
    def text(self) -> str:
        return " ".join(self.words)


@dataclass(frozen=True)
class Result:
    """The answer for one lattice.

    Attributes:
        hypotheses: the best first; none if the lattice has no path, or has an `error`.
        error: why the lattice could not be read or was refused.
    """

    key: str
    hypotheses: Sequence[Hypothesis] = ()
    error: str | None = None

    @property
    def best(self) -> Hypothesis | None:
        return self.hypotheses[0] if self.hypotheses else None

    @property
    def text(self) -> str:
        """The best hypothesis's words; empty if there is none."""
        return self.best.text if self.best else ""


@dataclass(frozen=True)
class Posterior:
    """A word's arc, and the share of the lattice's probability that passes through it."""

    source: int
    target: int
    word: str
    probability: float
    times: tuple[float, float] | None = None
