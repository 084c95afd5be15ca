"""The prefix cache: a tree of unit strings, with the cost of each and the model's states."""

from collections.abc import Sequence

import numpy as np

from fstlm.encoding.units import END, UNKNOWN
from fstlm.lattice.arrays import Floats, Ints, distinct, offsets
from fstlm.lattice.kernel import kernel
from fstlm.scorers.protocol import Scorer
from fstlm.scorers.unknown import UNKNOWN_COST, UnknownRule
from fstlm.search.defaults import MEMORY
from fstlm.search.effort import Effort
from fstlm.search.records import Growing, Records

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


def capacity(scorer: Scorer, memory: float) -> int:
    """How many states fit in `memory` megabytes."""
    return max(16, int(memory * 2**20 / scorer.state_bytes))


class PrefixCache:
    """Scores each prefix once. Use it in a `with` block, which releases the states.

    A prefix's state is computed only when a unit is scored after it: most prefixes are pruned
    before that. Beyond the memory budget the states unused for longest are dropped, and computed
    again if they are needed.
    """

    def __init__(
        self,
        scorer: Scorer,
        unknown: UnknownRule = UNKNOWN_COST,
        memory: float = MEMORY,
        effort: Effort | None = None,
    ) -> None:
        self.effort = effort or Effort()
        self._scorer, self._unknown = scorer, unknown
        self._capacity = capacity(scorer, memory)
        self._tree = Growing(NODE)
        with self.effort.timed(steps=1):
            self._tree.rows[ROOT] = (NONE, NONE, NONE, NONE, scorer.start(), 0, 0)
        self._tree.size = self._held = 1
        self._clock = 0

    def __enter__(self) -> "PrefixCache":
        return self

    def __exit__(self, *_: object) -> None:
        self._release(np.flatnonzero(self._tree.used["state"] != NONE))

    def extend(self, prefixes: Ints, units: Ints) -> tuple[Ints, Floats]:
        """Each prefix followed by its unit, and the cost of that unit there."""
        if self._unknown == "free":
            longer, costs, seen = prefixes.copy(), np.zeros(len(units)), units != UNKNOWN
            longer[seen], costs[seen] = self._extend(prefixes[seen], units[seen])
            return longer, costs
        longer, costs = self._extend(prefixes, units)
        return longer, costs + self._unknown * (units == UNKNOWN)

    def sentence_costs(self, sentences: Sequence[Sequence[int]]) -> Floats:
        """The cost of each string of units, with its end."""
        units = np.array([unit for sentence in sentences for unit in (*sentence, END)], np.int64)
        lengths = np.array([len(sentence) + 1 for sentence in sentences], np.int64)
        first = offsets(lengths)
        prefixes, totals = np.full(len(sentences), ROOT), np.zeros(len(sentences))
        for place in range(lengths.max(initial=0)):
            going = np.flatnonzero(lengths > place)
            prefixes[going], costs = self.extend(prefixes[going], units[first[going] + place])
            totals[going] += costs
        return totals

    def _extend(self, prefixes: Ints, units: Ints) -> tuple[Ints, Floats]:
        tree, known = self._tree, self._tree.size
        tree.reserve(len(units))
        children, tree.size = _find_children(tree.rows, known, prefixes, units)
        batch = self._capacity // 8
        for first in range(known, tree.size, batch):
            new = tree.used[first : first + batch]
            states = self._states(new["parent"].astype(np.int64))
            with self.effort.timed():
                new["cost"] = self._scorer.cost(states, new["unit"].astype(np.int64))
        return children, tree.rows["cost"][children]

    def _states(self, wanted: Ints) -> Ints:
        """The prefixes' states, each computed from its nearest ancestor that has one."""
        nodes = self._tree.used
        state, parent = nodes["state"], nodes["parent"]
        generations, ancestors, missing = [], [wanted], wanted
        while len(missing := distinct(missing[state[missing] == NONE])):
            generations.append(missing)
            missing = parent[missing]
            ancestors.append(missing[state[missing] != NONE])
        needed = np.concatenate(ancestors)
        self._touch(needed)
        for generation in reversed(generations):
            new = generation[state[generation] == NONE]
            with self.effort.timed(steps=len(new)):
                units = nodes["unit"][new].astype(np.int64)
                state[new] = self._scorer.advance(state[parent[new]], units)
            self._held += len(new)
            self._touch(generation)
            if self._held > self._capacity * 7 // 8:
                self._drop_half(keep=np.concatenate(([ROOT], needed, generation)))
        return state[wanted]

    def _touch(self, prefixes: Ints) -> None:
        self._clock += 1
        self._tree.rows["used"][prefixes] = self._clock

    def _drop_half(self, keep: Ints) -> None:
        self._touch(keep)
        nodes = self._tree.used
        held = np.flatnonzero(nodes["state"] != NONE)
        oldest = held[np.argsort(nodes["used"][held])[: len(held) // 2]]
        self._release(oldest[nodes["used"][oldest] < self._clock])

    def _release(self, prefixes: Ints) -> None:
        self._scorer.release(self._tree.rows["state"][prefixes])
        self._tree.rows["state"][prefixes] = NONE
        self._held -= len(prefixes)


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
            new.child, new.state, parent.child = NONE, NONE, child
        children[row] = child
    return children, size
