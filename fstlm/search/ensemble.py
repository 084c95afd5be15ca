"""The models of a run, and how they share its memory and threads."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fstlm.encoding.tokeniser import AnyEncoding
from fstlm.lattice.lattice import Lattice
from fstlm.scorers.protocol import Scorer
from fstlm.scorers.unknown import UnknownRule
from fstlm.search.defaults import MEMORY, TRANSFORMER_MEMORY
from fstlm.search.lattice_search import Sessions
from fstlm.search.prefix_cache import capacity, open_session
from fstlm.search.stats import SearchStats

HYPOTHESES_BYTES = 4096  # what a lattice's load is counted in, where no model holds states
_ONE_AT_A_TIME = threading.Lock()  # for runs that share a scorer which cannot be forked


@dataclass(frozen=True)
class Ensemble:
    """Scorers by the names of their scores. Each may hold as many states as the others.

    Attributes:
        shared: whether other runs may be using these very scorers.
    """

    scorers: Mapping[str, Scorer]
    unknown: UnknownRule | None
    memory: float
    shared: bool = True

    @classmethod
    def of(
        cls, scorers: Mapping[str, Scorer], unknown: UnknownRule | None, memory: float | None
    ) -> "Ensemble":
        large = any(scorer.needs_ancestors for scorer in scorers.values())
        return cls(scorers, unknown, memory or (TRANSFORMER_MEMORY if large else MEMORY))

    def __reduce__(self) -> tuple[Any, ...]:
        """Some builds of PyTorch crash if they are imported after TensorFlow."""
        pretrained = [each for each in self.scorers.values() if each.needs_ancestors]
        return _after, (pretrained, vars(self))

    @property
    def encodings(self) -> dict[str, AnyEncoding]:
        return {name: scorer.encoding for name, scorer in self.scorers.items()}

    @property
    def has_variants(self) -> bool:
        return any(encoding.has_variants for encoding in self.encodings.values())

    @property
    def state_bytes(self) -> int:
        return sum(scorer.state_bytes for scorer in self.scorers.values())

    @property
    def source_load(self) -> int:
        """What a lattice's source adds to its load."""
        return sum(each.source_bytes for each in self.scorers.values()) // max(self.state_bytes, 1)

    @property
    def room(self) -> int:
        """The load of the lattices that can be searched together."""
        return capacity(self.state_bytes or HYPOTHESES_BYTES, self.memory)

    def unscored(self, lattice: Lattice) -> Lattice:
        """With a cost of 0 by each model on each arc."""
        zeros = dict.fromkeys(self.scorers, np.zeros(lattice.arcs))
        return replace(lattice, costs={**lattice.costs, **zeros})

    def split(self, threads: int) -> list["Ensemble"]:
        """One for each thread; or only this one, if a scorer cannot be forked."""
        parts = []
        for _ in range(threads):
            forks = {name: scorer.fork() for name, scorer in self.scorers.items()}
            own = {name: fork for name, fork in forks.items() if fork is not None}
            if len(own) < len(forks):
                return [self]
            parts.append(replace(self, scorers=own, memory=self.memory / threads, shared=False))
        return parts

    @contextmanager
    def sessions(self, stats: SearchStats | None = None) -> Iterator[Sessions]:
        """With cold caches."""
        with ExitStack() as stack:
            if self.shared:
                stack.enter_context(_ONE_AT_A_TIME)
            per_byte = self.memory / max(self.state_bytes, 1)
            yield {
                name: stack.enter_context(
                    open_session(scorer, self.unknown, per_byte * scorer.state_bytes, stats)
                )
                for name, scorer in self.scorers.items()
            }


def _after(_: object, fields: dict[str, Any]) -> Ensemble:
    return Ensemble(**fields)
