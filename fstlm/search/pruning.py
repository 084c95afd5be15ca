"""The pruning limits of each sweep, from a look-ahead that estimates the models' arc costs."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fstlm.lattice.arrays import Flags, Floats, Ints
from fstlm.lattice.pruning import COST_TOLERANCE
from fstlm.search.batch import Batch
from fstlm.search.kernels import trace_back
from fstlm.search.trellis import Sweep, best_at_each_state

INITIAL_WORD_COST = 4.0  # the estimate for any word, before the model has scored anything
UNSCORED_DISCOUNT = 0.5  # makes the estimate optimistic for a word that has not been scored


class PruningLimits(NamedTuple):
    """What one sweep may keep.

    Attributes:
        width: the maximum number of histories at a state (histogram pruning).
        state_cutoff: [states], the highest cost with which a hypothesis survives there.
        arc_cutoff: [arcs], the highest cost with which a hypothesis may enter the arc.
        pinned: [arcs], marks a path of each lattice that is never pruned.
    """

    width: int
    state_cutoff: Floats
    arc_cutoff: Floats
    pinned: Flags

    @classmethod
    def width_only(cls, batch: Batch, width: int) -> "PruningLimits":
        """Return limits with no cutoffs, under which every arc is taken."""
        arcs = len(batch.source)
        return cls(
            width,
            state_cutoff=np.full(batch.states, np.inf),
            arc_cutoff=np.full(arcs, np.inf),
            pinned=np.zeros(arcs, np.bool_),
        )


class LookAhead:
    """Optimistic estimates of the models' arc costs, which improve with each sweep.

    An arc's estimate is the lowest cost that the model has given it after any history. If no
    hypothesis has taken the arc, it is the mean estimate for the same word elsewhere in the
    lattice. If the word has not been scored at all, it is the lattice's mean cost for that many
    units, discounted. A negative weight reverses what is optimistic: the highest cost is used, and
    the mean is raised.

    Attributes:
        estimates: [models, arcs], unweighted.
    """

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        has_units = np.array([spelling.length > 0 for spelling in batch.spellings])
        self.estimates: Floats = INITIAL_WORD_COST * has_units
        self._is_scored = np.zeros_like(has_units)
        state_counts = np.diff(batch.state_bounds)
        self._lattice_of_state = np.repeat(np.arange(len(batch.starts)), state_counts)

    def first_limits(self, margin: float) -> PruningLimits:
        """Return limits of width 1, for paths estimated to be within `margin` of the best."""
        batch = self._batch
        costs = self._estimated_arc_costs()
        to_end = batch.to_end(costs)
        # Along the best path a detour is exactly 0, whatever the rounding.
        detour = costs + to_end[batch.target] - to_end[batch.source]
        above_best = batch.from_start(detour)[batch.source] + detour
        limits = PruningLimits.width_only(batch, 1)
        limits.arc_cutoff[above_best > margin + COST_TOLERANCE] = -np.inf
        return limits

    def limits_after(self, sweep: Sweep, width: int, margin: float) -> PruningLimits:
        """Learn from a sweep, and return limits for paths within `margin` of its best paths.

        Those best paths are pinned, so the next sweep cannot do worse.
        """
        batch = self._batch
        hypotheses = sweep.hypotheses
        self.update(sweep, range(len(batch.weights)))
        costs = self._estimated_arc_costs()

        best_at_ends = best_at_each_state(batch, hypotheses)[batch.ends]
        max_path_cost = hypotheses["cost"][best_at_ends] + margin + COST_TOLERANCE
        state_cutoff = max_path_cost[self._lattice_of_state] - batch.to_end(costs)
        arc_cutoff = state_cutoff[batch.target] - costs

        on_best_paths = np.concatenate([trace_back(hypotheses, best) for best in best_at_ends])
        pinned = np.zeros(len(costs), np.bool_)
        pinned[hypotheses["arc"][on_best_paths]] = True
        return PruningLimits(width, state_cutoff, arc_cutoff, pinned)

    def update(self, sweep: Sweep, models: Iterable[int]) -> None:
        """Improve the estimates for these models with the costs that they gave in a sweep."""
        hypotheses, lm_costs = sweep.without_starts(self._batch)
        for model in models:
            self._update_model(model, hypotheses["arc"], lm_costs[:, model])

    def _estimated_arc_costs(self) -> Floats:
        """Return each arc's total weighted cost, with estimates for the models' part."""
        return self._batch.cost + (self._batch.weights[:, None] * self.estimates).sum(axis=0)

    def _update_model(self, model: int, arcs: Ints, costs: Floats) -> None:
        """Record one model's costs for some arcs, which may repeat, and estimate all the others."""
        batch = self._batch
        is_scored = self._is_scored[model]
        sign = -1 if batch.weights[model] < 0 else 1  # after which lower is always optimistic
        lowest = np.where(is_scored, sign * self.estimates[model], np.inf)
        np.minimum.at(lowest, arcs, sign * costs)
        is_scored[arcs] = True

        def group_sums(groups: Ints, values: Floats | Ints | Flags) -> Floats:
            """Return, for each arc, the sum of `values` over the scored arcs of its group."""
            return np.bincount(groups, np.where(is_scored, values, 0)).astype(np.float64)[groups]

        length = batch.spellings[model].length
        lattice_of_arc = self._lattice_of_state[batch.source]
        lattice_cost = group_sums(lattice_of_arc, lowest)
        lattice_length = group_sums(lattice_of_arc, length)
        fallback = UNSCORED_DISCOUNT**sign * length * lattice_cost / lattice_length

        # Where the word has been scored, its mean replaces the estimate from its length.
        word_cost = group_sums(batch.word, lowest)
        word_count = group_sums(batch.word, is_scored)
        np.divide(word_cost, word_count, out=fallback, where=word_count > 0)
        self.estimates[model] = sign * np.where(is_scored, lowest, fallback)
