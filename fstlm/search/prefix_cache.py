"""The prefix cache: a tree of unit strings, with the cost of each and the model's states."""

from collections import Counter

import numpy as np

from fstlm.lattice.arrays import Floats, Ints, distinct
from fstlm.lattice.kernel import kernel
from fstlm.scorers.protocol import Scorer, needs_release
from fstlm.scorers.unknown import UnknownRule
from fstlm.search.defaults import MEMORY
from fstlm.search.records import GrowingTable, Records
from fstlm.search.session import ScorerSession
from fstlm.search.stats import SearchStats

ROOT, NONE = 0, -1
NODE = np.dtype(
    [
        ("parent", "i4"),
        ("unit", "i4"),
        ("child", "i4"),  # the newest one, from which `sibling` leads to the others
        ("sibling", "i4"),
        ("state", "i8"),  # the scorer's handle, if it holds one
        ("used", "i8"),  # when that state was last needed
        ("cost", "f8"),  # of the unit after the parent
    ]
)


def capacity(state_bytes: int, memory: float) -> int:
    """Return how many states fit in `memory` megabytes."""
    if not state_bytes:
        return 2**31
    return max(32, int(memory * 2**20 / state_bytes))


def open_session(
    scorer: Scorer,
    unknown: UnknownRule | None = None,
    memory: float = MEMORY,
    stats: SearchStats | None = None,
) -> ScorerSession:
    """Open the kind of session that suits a scorer: with a cache, unless it is a mere table."""
    if not needs_release(scorer):
        return ScorerSession(scorer, unknown, stats)
    kind = PrefixCache if scorer.recombines is False else RecombiningCache
    return kind(scorer, unknown, memory, stats)


class PrefixCache(ScorerSession):
    """Scores each prefix once. The end of its `with` block releases the states.

    A prefix's state is computed only when a unit is scored after it: most prefixes are pruned
    before that. Beyond the memory budget the states unused for longest are dropped, and computed
    again if they are needed.
    """

    def __init__(
        self,
        scorer: Scorer,
        unknown: UnknownRule | None = None,
        memory: float = MEMORY,
        stats: SearchStats | None = None,
    ) -> None:
        super().__init__(scorer, unknown, stats)
        self._capacity = capacity(scorer.state_bytes, memory)
        self._batch = self._capacity // (32 if scorer.needs_ancestors else 8)
        self._tree = GrowingTable(NODE)
        self._tree.rows[ROOT] = (NONE, NONE, NONE, NONE, self._root, 0, 0)
        self._root, self._roots, self._clock = ROOT, np.array([ROOT]), 0
        self._tree.size, self._held = 1, 0
        self._acquire(self._roots)

    def __exit__(self, *_: object) -> None:
        self._release(np.flatnonzero(self._tree.used["state"] != NONE))

    def _extend(self, prefixes: Ints, units: Ints) -> tuple[Ints, Floats]:
        tree, known = self._tree, self._tree.size
        tree.reserve(len(units))
        children, tree.size = _find_children(tree.rows, known, prefixes, units)
        for first in range(known, tree.size, self._batch):
            new = tree.used[first : first + self._batch]
            states = self.states(new["parent"].astype(np.int64))
            with self.stats.timed():
                new["cost"] = self._costs(states, new["unit"].astype(np.int64))
        return children, tree.rows["cost"][children]

    def states(self, prefixes: Ints) -> Ints:
        """The prefixes' states, each computed from its nearest ancestor that has one."""
        nodes = self._tree.used
        state, parent = nodes["state"], nodes["parent"]
        generations, ancestors, missing = [], [prefixes], prefixes
        while len(missing := distinct(missing[state[missing] == NONE])):
            generations.append(missing)
            missing = parent[missing]
            ancestors.append(missing[state[missing] != NONE])
        needed = np.concatenate(ancestors)
        self._touch(needed)
        for generation in reversed(generations):
            new = generation[state[generation] == NONE]
            with self.stats.timed(steps=len(new)):
                units = nodes["unit"][new].astype(np.int64)
                state[new] = self.scorer.advance(state[parent[new]], units)
            self._acquire(new)
            self._touch(generation)
            if self._held > self._capacity * 7 // 8:
                self._drop_half(keep=np.concatenate((self._roots, needed, generation)))
        return state[prefixes]

    def _planted(self, states: Ints) -> Ints:
        tree, roots = self._tree, self._tree.size + np.arange(len(states))
        tree.reserve(len(states))
        tree.rows[roots] = (ROOT, NONE, NONE, NONE, NONE, 0, 0)
        tree.rows["state"][roots] = states
        tree.size += len(states)
        self._acquire(roots)
        self._roots = np.concatenate((self._roots, roots))  # which cannot be computed again
        return roots

    def _touch(self, prefixes: Ints) -> None:
        self._clock += 1
        self._tree.rows["used"][prefixes] = self._clock

    def _drop_half(self, keep: Ints) -> None:
        self._touch(keep)
        nodes = self._tree.used
        if self.scorer.needs_ancestors:
            _share_use_with_ancestors(nodes)
        held = np.flatnonzero(nodes["state"] != NONE)[::-1]  # on a tie, children go first
        oldest = held[np.argsort(nodes["used"][held], kind="stable")[: len(held) // 2]]
        self._release(oldest[nodes["used"][oldest] < self._clock])

    def _acquire(self, prefixes: Ints) -> None:
        """Take ownership of the states that these prefixes have just been given."""
        self._held += len(prefixes)

    def _release(self, prefixes: Ints) -> None:
        self._release_handles(self._tree.rows["state"][prefixes])
        self._tree.rows["state"][prefixes] = NONE
        self._held -= len(prefixes)

    def _release_handles(self, handles: Ints) -> None:
        self.scorer.release(handles)


class RecombiningCache(PrefixCache):
    """A prefix cache for a scorer that may give several histories one handle.

    Prefixes with one handle share the children of the first, their *representative*. So their
    hypotheses are recombined after one more unit, and states are still computed only when needed.
    A handle is released when the last prefix that has it lets it go.
    """

    def __init__(
        self,
        scorer: Scorer,
        unknown: UnknownRule | None = None,
        memory: float = MEMORY,
        stats: SearchStats | None = None,
    ) -> None:
        self._references = Counter[int]()  # by live handle
        self._representative_of_handle: dict[int, int] = {}
        self._representative_of_prefix: dict[int, int] = {}
        super().__init__(scorer, unknown, memory, stats)

    def _extend(self, prefixes: Ints, units: Ints) -> tuple[Ints, Floats]:
        representatives = self._representative_of_prefix
        unseen = np.array(sorted(set(prefixes.tolist()).difference(representatives)), np.int64)
        for first in range(0, len(unseen), self._batch):
            self.states(unseen[first : first + self._batch])
        merged = np.array([representatives[prefix] for prefix in prefixes.tolist()], np.int64)
        return super()._extend(merged, units)

    def _acquire(self, prefixes: Ints) -> None:
        super()._acquire(prefixes)
        handles = self._tree.rows["state"][prefixes].tolist()
        self._references.update(handles)
        for prefix, handle in zip(prefixes.tolist(), handles, strict=True):
            own = self._representative_of_prefix.get(prefix, prefix)
            representative = self._representative_of_handle.setdefault(handle, own)
            self._representative_of_prefix.setdefault(prefix, representative)

    def _release_handles(self, handles: Ints) -> None:
        self._references.subtract(handles.tolist())
        unused = [each for each in dict.fromkeys(handles.tolist()) if not self._references[each]]
        for handle in unused:
            del self._references[handle], self._representative_of_handle[handle]
        self.scorer.release(np.array(unused, np.int64))


@kernel
def _find_children(nodes: Records, size: int, parents: Ints, units: Ints) -> tuple[Ints, int]:
    """Each parent's child by its unit, added after the first `size` nodes if it is new."""
    children = np.empty_like(parents)
    for row in range(len(parents)):
        child = np.int64(nodes[parents[row]].child)
        while child != NONE and nodes[child].unit != units[row]:
            child = nodes[child].sibling
        if child == NONE:
            child, size = np.int64(size), size + 1
            new, parent = nodes[child], nodes[parents[row]]
            new.parent, new.unit, new.sibling = parents[row], units[row], parent.child
            new.child, new.state, new.used, parent.child = NONE, NONE, 0, child
        children[row] = child
    return children, size


@kernel
def _share_use_with_ancestors(nodes: Records) -> None:
    """Count each prefix as used whenever a longer one was."""
    for node in range(len(nodes) - 1, ROOT, -1):
        parent = nodes[nodes[node].parent]
        parent.used = max(parent.used, nodes[node].used)
