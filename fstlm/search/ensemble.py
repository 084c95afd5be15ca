"""The models of a run, and how they share its memory and threads."""

import pickle
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from fstlm.encoding.tokeniser import AnyEncoding
from fstlm.errors import InputError
from fstlm.lattice.lattice import Lattice
from fstlm.scorers.protocol import Scorer, has_few_states
from fstlm.scorers.unknown import UnknownRule
from fstlm.search.defaults import MEMORY, TRANSFORMER_MEMORY
from fstlm.search.lattice_search import Sessions
from fstlm.search.prefix_cache import capacity, open_session
from fstlm.search.stats import SearchStats

HYPOTHESES_BYTES = 4096  # stands for a state's size where no model holds states
# What a user may have changed on a scorer since it was opened.
ADJUSTABLE = "unknown", "backward", "state_bytes", "expensive", "recombines"

_locks_by_scorer: WeakValueDictionary[int, Any] = WeakValueDictionary()
_locks_guard = threading.Lock()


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

    def opener(self, by_name: bool) -> Callable[[], "Ensemble"]:
        """Return a picklable function that opens the same models in a worker.

        Args:
            by_name: whether a model that was opened by name is opened so again, not pickled.
        """
        # Some builds of PyTorch crash if they are imported after TensorFlow.
        in_order = sorted(self.scorers, key=lambda name: not self.scorers[name].needs_ancestors)
        openers = {name: _opener(self.scorers[name], by_name) for name in in_order}
        return partial(_open_ensemble, openers, replace(self, scorers={}), list(self.scorers))

    @property
    def recombines(self) -> bool:
        """Whether all models forget their past, so that the number of paths does not matter."""
        return all(map(has_few_states, self.scorers.values()))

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
                for identity in sorted(map(id, self.scorers.values())):  # one order, no deadlock
                    stack.enter_context(_lock_of(identity))
            per_byte = self.memory / max(self.state_bytes, 1)
            yield {
                name: stack.enter_context(
                    open_session(scorer, self.unknown, per_byte * scorer.state_bytes, stats)
                )
                for name, scorer in self.scorers.items()
            }


def _lock_of(identity: int) -> Any:
    """Return the lock that runs take turns with, if they share a scorer that cannot be forked."""
    with _locks_guard:
        return _locks_by_scorer.setdefault(identity, threading.RLock())


def _opener(scorer: Scorer, by_name: bool) -> Callable[[], Scorer]:
    if by_name and scorer.reopen:
        attributes = {name: getattr(scorer, name) for name in ADJUSTABLE}
        return partial(_reopen_with, scorer.reopen, attributes)
    try:
        return partial(pickle.loads, pickle.dumps(scorer))
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InputError(f"a model cannot be sent to workers: {error}") from error


def _reopen_with(reopen: Callable[[], Scorer], attributes: Mapping[str, Any]) -> Scorer:
    scorer = reopen()
    vars(scorer).update(attributes)
    return scorer


def _open_ensemble(
    openers: Mapping[str, Callable[[], Scorer]], empty: Ensemble, names: list[str]
) -> Ensemble:
    scorers = {name: open_scorer() for name, open_scorer in openers.items()}
    return replace(empty, scorers={name: scorers[name] for name in names})
