"""What a sweep prunes, from estimates of the model's cost on each arc."""

from typing import NamedTuple

import numpy as np

from fstlm.lattice.arrays import Flags, Floats, Ints
from fstlm.lattice.prune import ROUNDING
from fstlm.search.batch import Batch
from fstlm.search.cache import ROOT
from fstlm.search.kernels import NONE, trace_back
from fstlm.search.records import Records
from fstlm.search.trellis import winners

WORD_COST = 4.0  # a guess, before the model has been asked anything
HOPE = 0.5  # a word that has not been tried is given the benefit of the doubt


class Limits(NamedTuple):
    width: int  # the most prefixes at a state
    state_ceiling: Floats  # the most that a hypothesis at the state may cost
    arc_ceiling: Floats  # the most that one may cost before the arc, to take it
    pinned: Ints  # a prefix that survives at the state in any case

    @classmethod
    def none(cls, batch: Batch, width: int) -> "Limits":
        """No limit but the width."""
        states, arcs = batch.states, len(batch.source)
        return cls(width, np.full(states, np.inf), np.full(arcs, np.inf), np.full(states, NONE))


class LookAhead:
    """An arc's estimate is the least that the model has charged a hypothesis for it.

    For an arc that none has taken, it is the mean for its word elsewhere in its lattice. For a word
    that none has read, it is a share of that lattice's mean for as many units.
    """

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._estimates: Floats = np.where(batch.length > 0, WORD_COST, 0.0)
        self._taken = np.zeros(len(batch.source), np.bool_)
        self._lattice_of_state = np.repeat(
            np.arange(len(batch.starts)), np.diff(batch.state_bounds)
        )

    def first_limits(self, margin: float) -> Limits:
        """One hypothesis a state, on the paths that look to be within the margin of the best."""
        batch, limits = self._batch, Limits.none(self._batch, 1)
        expected = batch.cost + batch.lm_weight * self._estimates
        ahead = batch.to_end(expected)
        # Along the best way a detour is exactly 0, whatever the rounding.
        detour = expected + ahead[batch.target] - ahead[batch.source]
        loss = batch.from_start(detour)[batch.source] + detour
        limits.arc_ceiling[loss > abs(batch.lm_weight) * margin + ROUNDING] = -np.inf
        return limits

    def limits_after(self, hypotheses: Records, width: int, margin: float) -> Limits:
        """For paths within the margin of the best that the last sweep found, which is kept."""
        batch = self._batch
        self._learn(hypotheses[len(batch.starts) :])
        expected = batch.cost + batch.lm_weight * self._estimates
        best = winners(batch, hypotheses)[batch.ends]
        most = hypotheses["cost"][best] + abs(batch.lm_weight) * margin + ROUNDING
        ceiling = most[self._lattice_of_state] - batch.to_end(expected)
        limits = Limits(
            width, ceiling, ceiling[batch.target] - expected, np.full(batch.states, NONE)
        )
        trails = hypotheses[np.concatenate([trace_back(hypotheses, winner) for winner in best])]
        limits.pinned[trails["state"]], limits.arc_ceiling[trails["arc"]] = trails["prefix"], np.inf
        limits.pinned[batch.starts] = ROOT
        return limits

    def _learn(self, moves: Records) -> None:
        batch, taken = self._batch, self._taken
        estimates = np.where(taken, self._estimates, np.inf)
        np.minimum.at(estimates, moves["arc"], moves["lm_cost"])
        taken[moves["arc"]] = True

        def sums(groups: Ints, values: Floats | Ints | Flags) -> Floats:
            return np.bincount(groups, np.where(taken, values, 0)).astype(np.float64)[groups]

        lattice, readings = self._lattice_of_state[batch.source], sums(batch.word, taken)
        by_units = HOPE * batch.length * sums(lattice, estimates) / sums(lattice, batch.length)
        by_word = np.divide(sums(batch.word, estimates), readings, by_units, where=readings > 0)
        self._estimates = np.where(taken, estimates, by_word)
