"""What a search leaves: its hypotheses, read as best paths or as rescored lattices."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fstlm.encoding.spelled import Spelled
from fstlm.lattice.arrays import Floats, Ints, offsets, ranges
from fstlm.lattice.order import Arrangement
from fstlm.lattice.paths import relax
from fstlm.lattice.prune import ROUNDING
from fstlm.search.batch import Batch
from fstlm.search.kernels import NONE, trace_back
from fstlm.search.records import Records

CLEARANCE = 0.01  # more than a single-precision file loses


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
    """The hypotheses of the last sweep.

    Attributes:
        over_every_arc: gives those of a sweep that leaves no arc out.
    """

    spelled: Sequence[Spelled]
    name: str  # of the model's score
    batch: Batch
    hypotheses: Records
    over_every_arc: Callable[[], Records]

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

        A loser is merged into its heir. An arc that was pruned leads to the winner, with its cost
        after some other history, raised if need be so that it does not beat the winner. So costs
        are exact along survivors, and no path is cheaper than the answer.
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
        anyhow, estimates = self.over_every_arc()[len(batch.starts) :], np.empty(len(batch.source))
        estimates[anyhow["arc"]] = anyhow["lm_cost"]
        target, lm_costs = first_copy[batch.target[arcs]], estimates[arcs]

        moved = hypotheses[len(batch.starts) :]
        nth_arc = moved["arc"] - batch.first_arc[batch.source[moved["arc"]]]
        taken = first_out[copy_of[moved["previous"]]] + nth_arc
        lm_costs[taken] = moved["lm_cost"]
        target[taken] = np.where(moved["heir"] == NONE, target[taken], copy_of[moved["heir"]])

        reached = np.full(len(original), np.inf)
        kept = np.append(winner[winner != NONE], others)
        reached[copy_of[kept]] = hypotheses["cost"][kept]
        if batch.lm_weight:
            costs = batch.cost[arcs] + batch.lm_weight * lm_costs
            lm_costs += _shortfalls(source, target, costs, reached) / batch.lm_weight

        copy_bounds = first_copy[batch.state_bounds]
        for number, start in enumerate(copy_bounds[:-1]):
            own = slice(first_out[start], first_out[copy_bounds[number + 1]])
            copies = arcs[own] - batch.arc_bounds[number]
            arrangement = Arrangement(copies, source[own] - start, target[own] - start, True)
            yield self.spelled[number].take(arrangement).with_cost(self.name, lm_costs[own].copy())


def _shortfalls(source: Ints, target: Ints, costs: Floats, reached: Floats) -> Floats:
    """What to add to each arc so that no way to a state is cheaper than `reached`, if finite."""
    unknown = np.flatnonzero(np.isinf(reached)[target])
    relax(unknown, source, target, costs, reached, np.empty(len(reached), np.int64))
    shortfall = reached[target] - reached[source] - costs
    return np.where(shortfall > ROUNDING, shortfall + CLEARANCE, 0)
