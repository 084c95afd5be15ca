"""Minimum error rate training (Och 2003): the best weights for a fixed pool of hypotheses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fstlm.lattice.arrays import Floats, Ints, offsets
from fstlm.lattice.kernel import kernel
from fstlm.metrics.metric import Metric

RESTARTS = 8
SAMPLES = 32
RANDOM_DIRECTIONS = 4
NARROWEST = 1e-4  # a stretch of weights narrower than this is luck, or rounding


@dataclass(frozen=True, eq=False)
class Pool:
    """Each sentence's hypotheses, one sentence after another.

    A hypothesis costs `fixed + scores @ weights`.
    """

    bounds: Ints  # [sentences + 1]
    fixed: Floats  # [hypotheses]
    scores: Floats  # [hypotheses, weights]
    statistics: Floats  # [hypotheses, statistics]
    metric: Metric

    @classmethod
    def join(cls, sentences: Sequence[Floats], weights: int, metric: Metric) -> "Pool":
        """From each sentence's rows: the fixed cost, the scores, the statistics."""
        rows = np.concatenate(sentences)
        bounds = offsets(np.array([len(each) for each in sentences]))
        return cls(bounds, rows[:, 0], rows[:, 1 : 1 + weights], rows[:, 1 + weights :], metric)

    def gain(self, weights: Floats) -> float:
        """The metric of the cheapest hypotheses, signed so that higher is better."""
        return self.line_search(weights, 0 * weights, -1, 1)[1]

    def profile(
        self, weights: Floats, direction: Floats, least: float, most: float
    ) -> tuple[Floats, Floats]:
        """The steps along a line at which the metric changes, with both ends, and its values."""
        costs, slopes = self.fixed + self.scores @ weights, self.scores @ direction
        firsts, steps, losers, winners = _envelopes(self.bounds, costs, slopes, least, most)
        order = np.argsort(steps, kind="stable")
        changes = self.statistics[winners[order]] - self.statistics[losers[order]]
        totals = np.cumsum(np.vstack((self.statistics[firsts].sum(axis=0), changes)), axis=0)
        return np.concatenate(([least], steps[order], [most])), self.metric.score(totals)

    def line_search(
        self, weights: Floats, direction: Floats, least: float, most: float
    ) -> tuple[float, float]:
        """The best step between `least` and `most` along a line, exactly, and its gain."""
        edges, scores = self.profile(weights, direction, least, most)
        gains = self.metric.sign * scores
        gains[np.diff(edges) < min(NARROWEST, np.diff(edges).max())] = -np.inf
        best = np.lexsort((np.diff(edges), gains))[-1]
        return float(edges[best : best + 2].mean()), float(gains[best])

    def optimise(self, start: Floats, lower: Floats, upper: Floats) -> Floats:
        """Good weights within a box.

        The metric is jagged, and its highest peak is mostly luck. So from that peak, found by
        climbs from `start` and from random places, each of many resampled sets of sentences climbs
        to its own. The mean of those is returned.
        """
        random = np.random.default_rng(0)
        starts = [start, *random.uniform(lower, upper, (RESTARTS, len(start)))]
        climbs = [self._climb(weights, lower, upper, random) for weights in starts]
        peak = max(climbs, key=self.gain)
        samples = (self._resampled(random) for _ in range(SAMPLES))
        return np.mean([pool._climb(peak, lower, upper, random) for pool in samples], axis=0)

    def _resampled(self, random: np.random.Generator) -> "Pool":
        count = len(self.bounds) - 1
        times = np.bincount(random.integers(count, size=count), minlength=count)
        statistics = self.statistics * np.repeat(times, np.diff(self.bounds))[:, None]
        return replace(self, statistics=statistics)

    def _climb(
        self, weights: Floats, lower: Floats, upper: Floats, random: np.random.Generator
    ) -> Floats:
        gain, before = self.gain(weights), -np.inf
        while gain > before:
            before = gain
            size = len(weights)
            for way in np.vstack((np.eye(size), random.normal(size=(RANDOM_DIRECTIONS, size)))):
                walls = (np.stack((lower, upper)) - weights)[:, way != 0] / way[way != 0]
                least, most = walls.min(axis=0).max(), walls.max(axis=0).min()
                step, found = self.line_search(weights, way, least, most)
                if found > gain + 1e-9:
                    weights, gain = weights + step * way, found
        return weights


@kernel
def _envelopes(
    bounds: Ints, costs: Floats, slopes: Floats, least: float, most: float
) -> tuple[Ints, Floats, Ints, Ints]:
    """Each sentence's cheapest hypothesis at the step `least`, and the changes up to `most`.

    A change is its step, the hypothesis that was the cheapest, and the one that then is.
    """
    firsts = bounds[:-1].copy()
    steps, losers, winners = [0.0][:0], [0][:0], [0][:0]
    for sentence in range(len(firsts)):
        low, high = bounds[sentence], bounds[sentence + 1]
        leader = firsts[sentence] = low + np.argmin(costs[low:high] + least * slopes[low:high])
        now = least
        while True:
            step, heir = most, leader
            for rival in range(low, high):
                if slopes[rival] < slopes[leader]:
                    crossing = (costs[rival] - costs[leader]) / (slopes[leader] - slopes[rival])
                    if crossing < step:
                        step, heir = crossing, rival
            if heir == leader:
                break
            now = max(now, step)
            steps.append(now)
            losers.append(leader)
            winners.append(heir)
            leader = heir
    return firsts, np.array(steps), np.array(losers, np.int64), np.array(winners, np.int64)
