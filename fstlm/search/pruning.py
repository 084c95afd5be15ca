"""What a sweep prunes, from estimates of the models' costs on each arc."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fstlm.lattice.arrays import Flags, Floats, Ints
from fstlm.lattice.prune import ROUNDING
from fstlm.search.batch import Batch
from fstlm.search.kernels import trace_back
from fstlm.search.trellis import Sweep, winners

WORD_COST = 4.0  # a guess, before the model has been asked anything
HOPE = 0.5  # a word that has not been tried is given the benefit of the doubt


class PruningLimits(NamedTuple):
    width: int  # the most histories at a state
    state_ceiling: Floats  # the most that a hypothesis at the state may cost
    arc_ceiling: Floats  # the most that one may cost before the arc, to take it
    pinned: Flags  # [arcs], a path of each lattice that survives in any case

    @classmethod
    def none(cls, batch: Batch, width: int) -> "PruningLimits":
        """No limit but the width."""
        states, arcs = batch.states, len(batch.source)
        return cls(width, np.full(states, np.inf), np.full(arcs, np.inf), np.zeros(arcs, np.bool_))


class LookAhead:
    """An arc's estimate is the least that a model has charged a hypothesis for it.

    For an arc that none has taken, it is the mean for its word elsewhere in its lattice. For a word
    that none has read, it is a share of that lattice's mean for as many units. Under a negative
    weight it is the most that was charged, and more than the mean, so it is as hopeful.
    """

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        has_units = np.array([spelling.length > 0 for spelling in batch.spellings])
        self.estimates: Floats = WORD_COST * has_units  # [models, arcs]
        self._taken = np.zeros_like(has_units)
        self._lattice_of_state = np.repeat(
            np.arange(len(batch.starts)), np.diff(batch.state_bounds)
        )

    def first_limits(self, margin: float) -> PruningLimits:
        """One hypothesis a state, on the paths that look to be within the margin of the best."""
        batch, limits, expected = self._batch, PruningLimits.none(self._batch, 1), self._expected()
        ahead = batch.to_end(expected)
        # Along the best way a detour is exactly 0, whatever the rounding.
        detour = expected + ahead[batch.target] - ahead[batch.source]
        loss = batch.from_start(detour)[batch.source] + detour
        limits.arc_ceiling[loss > margin + ROUNDING] = -np.inf
        return limits

    def limits_after(self, sweep: Sweep, width: int, margin: float) -> PruningLimits:
        """For paths within the margin of the best that the last sweep found, which is kept."""
        batch, hypotheses = self._batch, sweep.hypotheses
        self.learn(sweep, range(len(batch.weights)))
        expected, best = self._expected(), winners(batch, hypotheses)[batch.ends]
        most = hypotheses["cost"][best] + margin + ROUNDING
        ceiling = most[self._lattice_of_state] - batch.to_end(expected)
        trails = np.concatenate([trace_back(hypotheses, winner) for winner in best])
        pinned = np.zeros(len(expected), np.bool_)
        pinned[hypotheses["arc"][trails]] = True
        return PruningLimits(width, ceiling, ceiling[batch.target] - expected, pinned)

    def learn(self, sweep: Sweep, models: Iterable[int]) -> None:
        moved, charged = sweep.moves(self._batch)
        for model in models:
            self._learn(model, moved["arc"], charged[:, model])

    def _expected(self) -> Floats:
        return self._batch.cost + (self._batch.weights[:, None] * self.estimates).sum(axis=0)

    def _learn(self, model: int, arcs: Ints, costs: Floats) -> None:
        batch, taken, length = self._batch, self._taken[model], self._batch.spellings[model].length
        sign = -1 if batch.weights[model] < 0 else 1
        estimates = np.where(taken, sign * self.estimates[model], np.inf)
        np.minimum.at(estimates, arcs, sign * costs)
        taken[arcs] = True

        def sums(groups: Ints, values: Floats | Ints | Flags) -> Floats:
            return np.bincount(groups, np.where(taken, values, 0)).astype(np.float64)[groups]

        lattice, readings = self._lattice_of_state[batch.source], sums(batch.word, taken)
        by_units = HOPE**sign * length * sums(lattice, estimates) / sums(lattice, length)
        by_word = np.divide(sums(batch.word, estimates), readings, by_units, where=readings > 0)
        self.estimates[model] = sign * np.where(taken, estimates, by_word)
