"""What is read off a lattice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Hypothesis:
    """A word string with its unweighted `scores`, and their weighted sum as `cost`."""

    words: tuple[str, ...]
    cost: float
    scores: Mapping[str, float]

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
