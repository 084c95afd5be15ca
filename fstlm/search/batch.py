"""Many spelled lattices as one graph, with the tick at which the search visits each state."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fstlm.encoding.spelled import Spelled
from fstlm.encoding.units import END
from fstlm.lattice.arrays import Floats, Ints, offsets
from fstlm.lattice.paths import relax


@dataclass(frozen=True, eq=False)
class Batch:
    """The states and arcs of the lattices, numbered on from one lattice to the next."""

    state_bounds: Ints  # [lattices + 1]
    arc_bounds: Ints  # [lattices + 1]
    first_arc: Ints  # [states + 1]
    source: Ints
    target: Ints
    cost: Floats  # weighted, with all but the model's part
    lm_weight: float
    word: Ints  # equal for the arcs of one lattice that have one word
    first_unit: Ints
    length: Ints
    units: Ints

    @classmethod
    def join(cls, spelled: Sequence[Spelled], name: str) -> "Batch":
        """Of acyclic lattices with a path and the model's score `name`. They close with `</s>`."""
        lattices = [each.lattice for each in spelled]
        arcs = np.array([lattice.arcs for lattice in lattices])
        state_bounds = offsets(np.array([lattice.states for lattice in lattices]))
        unit_bounds = offsets(np.array([len(each.units) for each in spelled]))

        def renumbered(columns: list[Ints], bounds: Ints) -> Ints:
            return np.concatenate(columns) + np.repeat(bounds[:-1], arcs)

        source = renumbered([lattice.source for lattice in lattices], state_bounds)
        target = renumbered([lattice.target for lattice in lattices], state_bounds)
        first_unit = renumbered([each.first for each in spelled], unit_bounds)
        word_bounds = offsets(np.array([len(lattice.vocabulary[0]) + 1 for lattice in lattices]))
        word = renumbered([lattice.vocabulary[1] for lattice in lattices], word_bounds)
        closing = target == np.repeat(state_bounds[1:] - 1, arcs)
        return cls(
            state_bounds,
            offsets(arcs),
            offsets(np.bincount(source, minlength=state_bounds[-1])),
            source,
            target,
            np.concatenate([lattice.weigh({name: 0}) for lattice in lattices]),
            lattices[0].weights()[name],
            np.where(closing, np.repeat(word_bounds[1:] - 1, arcs), word),
            np.where(closing, unit_bounds[-1], first_unit),
            np.where(closing, 1, np.concatenate([each.length for each in spelled])),
            np.concatenate([*(each.units for each in spelled), [END]]),
        )

    @property
    def states(self) -> int:
        return len(self.first_arc) - 1

    @property
    def starts(self) -> Ints:
        return self.state_bounds[:-1]

    @property
    def ends(self) -> Ints:
        return self.state_bounds[1:] - 1

    @cached_property
    def schedule(self) -> list[Ints]:
        """The states of each tick.

        A hypothesis reads one unit a tick, and a state waits for the longest way to it.
        """
        ticks = -self.from_start(-np.maximum(self.length, 1.0)).astype(np.int64)
        return np.split(np.argsort(ticks, kind="stable"), np.cumsum(np.bincount(ticks))[:-1])

    def from_start(self, costs: Floats) -> Floats:
        """[states], the least sum of these arc costs on the way from the lattice's start."""
        return self._least(costs, backwards=False)

    def to_end(self, costs: Floats) -> Floats:
        """[states], the least sum of these arc costs on the way to the lattice's end."""
        return self._least(costs, backwards=True)

    def _least(self, costs: Floats, backwards: bool) -> Floats:
        order, near, far = np.arange(len(costs)), self.source, self.target
        if backwards:
            order, near, far = order[::-1].copy(), far, near
        distance = np.full(self.states, np.inf)
        distance[self.ends if backwards else self.starts] = 0
        relax(order, near, far, costs, distance, np.empty(self.states, np.int64))
        return distance
