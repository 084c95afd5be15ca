"""What a search leaves: its hypotheses, read as best paths or as rescored lattices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fstlm.encoding.spelled import Spelled
from fstlm.lattice.arrays import Floats, Ints, offsets, ranges
from fstlm.lattice.order import Arrangement
from fstlm.search.batch import Batch
from fstlm.search.kernels import NONE, trace_back
from fstlm.search.records import Records


def winners(batch: Batch, hypotheses: Records) -> Ints:
    """[states], the cheapest survivor at each, or NONE."""
    survivors = np.flatnonzero(hypotheses["heir"] == np.arange(len(hypotheses)))
    dearest_first = survivors[np.argsort(hypotheses["cost"][survivors], kind="stable")[::-1]]
    states = hypotheses["state"][dearest_first]
    rank = np.full(batch.states, NONE)
    np.maximum.at(rank, states, np.arange(len(states)))
    return np.where(rank == NONE, NONE, dearest_first[rank])


@dataclass(frozen=True, eq=False)
class Trellis:
    """The hypotheses of the last sweep, and the first sweep's estimate for each arc."""

    spelled: Sequence[Spelled]
    name: str  # of the model's score
    batch: Batch
    hypotheses: Records
    estimates: Floats

    def best_paths(self) -> Iterator[Spelled]:
        """Each lattice's answer."""
        finishers = winners(self.batch, self.hypotheses)[self.batch.ends]
        for each, winner, first in zip(
            self.spelled, finishers, self.batch.arc_bounds, strict=False
        ):
            trail = self.hypotheses[trace_back(self.hypotheses, winner)]
            path = Arrangement.of_path(trail["arc"] - first)
            yield each.take(path).with_cost(self.name, trail["lm_cost"].copy())

    def lattices(self) -> Iterator[Spelled]:
        """Each lattice with all its paths, and a copy of a state for each survivor there.

        A loser is merged into its heir, and an arc that was pruned has its estimate and leads to
        the winner. So costs are exact along survivors, and no path is cheaper than the answer.
        """
        batch, hypotheses = self.batch, self.hypotheses
        state, winner = hypotheses["state"], winners(batch, hypotheses)
        further = hypotheses["heir"] == np.arange(len(hypotheses))
        further &= (winner[state] != hypotheses["heir"]) & ~np.isin(state, batch.ends)
        others = np.flatnonzero(further)
        others = others[np.argsort(state[others], kind="stable")]

        # A state's first copy is its winner's, or stands for the state if it has no survivor.
        counts = np.bincount(state[others], minlength=batch.states)
        first_copy = offsets(counts + 1)
        copy_of = first_copy[state]
        copy_of[others] = ranges(first_copy[:-1] + 1, counts)

        original = np.repeat(np.arange(batch.states), counts + 1)
        degree = np.diff(batch.first_arc)[original]
        arcs, first_out = ranges(batch.first_arc[original], degree), offsets(degree)
        source = np.repeat(np.arange(len(original)), degree)
        target, lm_costs = first_copy[batch.target[arcs]], self.estimates[arcs]

        moved = hypotheses[len(batch.starts) :]
        nth_arc = moved["arc"] - batch.first_arc[batch.source[moved["arc"]]]
        taken = first_out[copy_of[moved["previous"]]] + nth_arc
        lm_costs[taken] = moved["lm_cost"]
        target[taken] = np.where(moved["heir"] == NONE, target[taken], copy_of[moved["heir"]])

        copy_bounds = first_copy[batch.state_bounds]
        for number, start in enumerate(copy_bounds[:-1]):
            own = slice(first_out[start], first_out[copy_bounds[number + 1]])
            copies = arcs[own] - batch.arc_bounds[number]
            arrangement = Arrangement(copies, source[own] - start, target[own] - start, True)
            yield self.spelled[number].take(arrangement).with_cost(self.name, lm_costs[own].copy())
