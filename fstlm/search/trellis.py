"""What a search leaves: its hypotheses, read as best paths or as rescored lattices."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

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
        batch, copies = self.batch, _Copies.of(self.batch, self.hypotheses)
        degree = np.diff(batch.first_arc)[copies.original]
        arcs, first_out = ranges(batch.first_arc[copies.original], degree), offsets(degree)
        source = np.repeat(np.arange(len(degree)), degree)
        target, lm_costs = copies.first[batch.target[arcs]], self._estimates()[arcs]

        moved = self.hypotheses[len(batch.starts) :]
        nth_arc = moved["arc"] - batch.first_arc[batch.source[moved["arc"]]]
        taken = first_out[copies.of_survivor[moved["previous"]]] + nth_arc
        lm_costs[taken] = moved["lm_cost"]
        merged = moved["heir"] != NONE
        target[taken[merged]] = copies.of_survivor[moved["heir"][merged]]
        if batch.lm_weight:
            costs = batch.cost[arcs] + batch.lm_weight * lm_costs
            lm_costs += _shortfalls(source, target, costs, copies.cost) / batch.lm_weight

        bounds = copies.first[batch.state_bounds]
        for number, (start, stop) in enumerate(pairwise(bounds)):
            own = slice(first_out[start], first_out[stop])
            originals = arcs[own] - batch.arc_bounds[number]
            arrangement = Arrangement(originals, source[own] - start, target[own] - start, True)
            yield self.spelled[number].take(arrangement).with_cost(self.name, lm_costs[own].copy())

    def _estimates(self) -> Floats:
        """[arcs], the model's cost after some history."""
        moved = self.over_every_arc()[len(self.batch.starts) :]
        estimates = np.empty(len(self.batch.source))
        estimates[moved["arc"]] = moved["lm_cost"]
        return estimates


class _Copies(NamedTuple):
    """A state's first copy is its winner's, if it has one. Each other survivor has one more."""

    first: Ints  # [states + 1]
    original: Ints  # [copies]
    cost: Floats  # [copies], of its survivor; infinite with none
    of_survivor: Ints  # [hypotheses]

    @classmethod
    def of(cls, batch: Batch, hypotheses: Records) -> "_Copies":
        state, winner = hypotheses["state"], winners(batch, hypotheses)
        further = hypotheses["heir"] == np.arange(len(hypotheses))
        further &= (winner[state] != hypotheses["heir"]) & ~np.isin(state, batch.ends)
        others = np.flatnonzero(further)
        others = others[np.argsort(state[others], kind="stable")]
        counts = np.bincount(state[others], minlength=batch.states)
        first = offsets(counts + 1)
        of_survivor, cost = first[state], np.full(first[-1], np.inf)
        of_survivor[others] = ranges(first[:-1] + 1, counts)
        kept = np.append(winner[winner != NONE], others)
        cost[of_survivor[kept]] = hypotheses["cost"][kept]
        return cls(first, np.repeat(np.arange(batch.states), counts + 1), cost, of_survivor)


def _shortfalls(source: Ints, target: Ints, costs: Floats, reached: Floats) -> Floats:
    """What to add to each arc so that no way to a state is cheaper than `reached`, if finite."""
    unknown = np.flatnonzero(np.isinf(reached)[target])
    relax(unknown, source, target, costs, reached, np.empty(len(reached), np.int64))
    shortfall = reached[target] - reached[source] - costs
    return np.where(shortfall > ROUNDING, shortfall + CLEARANCE, 0)
