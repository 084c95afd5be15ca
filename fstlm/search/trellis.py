"""What a search leaves: its hypotheses, read as best paths or as rescored lattices."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fstlm.encoding.encoded_lattice import EncodedLattice
from fstlm.lattice.arrays import Floats, Ints, offsets, ranges
from fstlm.lattice.order import Subgraph, arrange
from fstlm.lattice.paths import relax
from fstlm.lattice.prune import ROUNDING
from fstlm.search.batch import Batch
from fstlm.search.kernels import NONE, trace_back
from fstlm.search.records import Records

CLEARANCE = 0.01  # more than a single-precision file loses


class Sweep(NamedTuple):
    """All the hypotheses made. The first are those at the lattices' starts."""

    hypotheses: Records
    lm_costs: Floats  # [hypotheses, models], unweighted, of the last arc

    def moves(self, batch: Batch) -> "Sweep":
        """Those that have taken an arc."""
        return Sweep(self.hypotheses[len(batch.starts) :], self.lm_costs[len(batch.starts) :])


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
    """The last sweep.

    Attributes:
        over_every_arc: gives a sweep that leaves no arc out.
    """

    encoded: Sequence[EncodedLattice]
    names: Sequence[str]  # of the models' scores
    batch: Batch
    last: Sweep
    over_every_arc: Callable[[], Sweep]

    def best_paths(self) -> Iterator[EncodedLattice]:
        """Each lattice's answer."""
        hypotheses, lm_costs = self.last
        for number, winner in enumerate(winners(self.batch, hypotheses)[self.batch.ends]):
            trail = trace_back(hypotheses, winner)
            path = Subgraph.of_path(hypotheses["arc"][trail])
            yield self._take(number, path, lm_costs[trail])

    def lattices(self, every_arc: bool) -> Iterator[EncodedLattice]:
        """Each lattice with a copy of a state for each survivor there.

        A loser is merged into its heir. With `every_arc`, an arc that was pruned leads to the
        winner, with its costs after some other history, raised if need be so that it does not beat
        the winner. So costs are exact along survivors, and no path is cheaper than the answer.
        """
        batch, copies = self.batch, _Copies.of(self.batch, self.last.hypotheses)
        degree = np.diff(batch.first_arc)[copies.original]
        arcs, first_out = ranges(batch.first_arc[copies.original], degree), offsets(degree)
        source, target = np.repeat(np.arange(len(degree)), degree), copies.first[batch.target[arcs]]
        lm_costs = self._estimates(self.over_every_arc() if every_arc else self.last)[arcs]

        moved, charged = self.last.moves(batch)
        nth_arc = moved["arc"] - batch.first_arc[batch.source[moved["arc"]]]
        taken = first_out[copies.of_survivor[moved["previous"]]] + nth_arc
        lm_costs[taken] = charged
        merged = moved["heir"] != NONE
        target[taken[merged]] = copies.of_survivor[moved["heir"][merged]]
        kept = np.full(len(arcs), every_arc)
        kept[taken[merged]] = True
        heaviest = np.abs(batch.weights).argmax()
        if every_arc and batch.weights[heaviest]:
            costs = batch.cost[arcs] + (batch.weights * lm_costs).sum(axis=1)
            raised = shortfalls(source, target, costs, copies.cost)
            lm_costs[:, heaviest] += raised / batch.weights[heaviest]

        for number, (start, stop) in enumerate(pairwise(copies.first[batch.state_bounds])):
            own = first_out[start] + np.flatnonzero(kept[first_out[start] : first_out[stop]])
            trimmed = arrange(source[own] - start, target[own] - start, 0, stop - start - 1)
            own = own[trimmed.arcs]
            yield self._take(number, trimmed._replace(arcs=arcs[own]), lm_costs[own])

    def _take(self, number: int, of_batch: Subgraph, lm_costs: Floats) -> EncodedLattice:
        own = of_batch._replace(arcs=of_batch.arcs - self.batch.arc_bounds[number])
        costs = dict(zip(self.names, lm_costs.T.copy(), strict=True))
        return self.encoded[number].take(own).with_costs(costs)

    def _estimates(self, sweep: Sweep) -> Floats:
        """[arcs, models], the costs after some history."""
        moved, charged = sweep.moves(self.batch)
        estimates = np.zeros((len(self.batch.source), len(self.names)))
        estimates[moved["arc"]] = charged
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


def shortfalls(source: Ints, target: Ints, costs: Floats, reached: Floats) -> Floats:
    """What to add to each arc so that no way to a state is cheaper than `reached`, if finite."""
    unknown = np.flatnonzero(np.isinf(reached)[target])
    relax(unknown, source, target, costs, reached, np.empty(len(reached), np.int64))
    shortfall = reached[target] - reached[source] - costs
    return np.where(shortfall > ROUNDING, shortfall + CLEARANCE, 0)
