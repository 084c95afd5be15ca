"""Many spelled lattices as one graph, with the tick at which the search visits each state."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fstlm.encoding.encoded_lattice import EncodedLattice, Spelling
from fstlm.encoding.units import END
from fstlm.lattice.arrays import Floats, Ints, offsets, ranges
from fstlm.lattice.paths import relax


@dataclass(frozen=True, eq=False)
class Batch:
    """The states and arcs of the lattices, numbered on from one lattice to the next."""

    state_bounds: Ints  # [lattices + 1]
    arc_bounds: Ints  # [lattices + 1]
    first_arc: Ints  # [states + 1]
    source: Ints
    target: Ints
    cost: Floats  # weighted, with all but the models' part
    word: Ints  # equal for the arcs of one lattice that have one word
    weights: Floats  # [models]
    spellings: Sequence[Spelling]  # [models]

    @classmethod
    def join(cls, encoded: Sequence[EncodedLattice], names: Sequence[str]) -> "Batch":
        """Of acyclic lattices with a path and the models' scores. They close with `</s>`."""
        lattices = [each.lattice for each in encoded]
        arcs = np.array([lattice.arcs for lattice in lattices])
        state_bounds = offsets(np.array([lattice.states for lattice in lattices]))

        def renumbered(columns: Sequence[Ints], bounds: Ints) -> Ints:
            return np.concatenate(columns) + np.repeat(bounds[:-1], arcs)

        source = renumbered([lattice.source for lattice in lattices], state_bounds)
        target = renumbered([lattice.target for lattice in lattices], state_bounds)
        word_bounds = offsets(np.array([len(lattice.vocabulary[0]) + 1 for lattice in lattices]))
        word = renumbered([lattice.vocabulary[1] for lattice in lattices], word_bounds)
        closing = target == np.repeat(state_bounds[1:] - 1, arcs)

        def joined(name: str) -> Spelling:
            units, first, length, _ = zip(*(each.spellings[name] for each in encoded), strict=True)
            bounds = offsets(np.array([len(each) for each in units]))
            whole = np.concatenate(units), renumbered(first, bounds), np.concatenate(length)
            return _closed(Spelling(*whole), np.flatnonzero(closing))

        return cls(
            state_bounds,
            offsets(arcs),
            offsets(np.bincount(source, minlength=state_bounds[-1])),
            source,
            target,
            np.concatenate(
                [lattice.weighted_costs(dict.fromkeys(names, 0)) for lattice in lattices]
            ),
            np.where(closing, np.repeat(word_bounds[1:] - 1, arcs), word),
            np.array([lattices[0].weights()[name] for name in names]),
            [joined(name) for name in names],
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
    def ticks(self) -> Ints:
        """[arcs], how long each takes to read, at one unit of each model a tick."""
        return np.max([spelling.length for spelling in self.spellings], axis=0, initial=1)

    @cached_property
    def schedule(self) -> list[Ints]:
        """The states of each tick. A state waits for the longest way to it."""
        ticks = -self.from_start(-self.ticks.astype(np.float64)).astype(np.int64)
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


def _closed(spelling: Spelling, arcs: Ints) -> Spelling:
    """With `</s>` after the units of these arcs. The spelling's own arrays are changed."""
    units, first, length, _ = spelling
    length[arcs] += 1
    tails, bounds = np.append(units, END)[ranges(first[arcs], length[arcs])], offsets(length[arcs])
    tails[bounds[1:] - 1] = END
    first[arcs] = len(units) + bounds[:-1]
    return Spelling(np.concatenate((units, tails)), first, length)
