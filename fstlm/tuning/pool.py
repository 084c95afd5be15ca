"""The n-best pool: the hypotheses that all rounds of tuning have found for a sentence."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fstlm.lattice.arrays import Floats
from fstlm.lattice.graph import WORDS
from fstlm.lattice.hypothesis import Hypothesis
from fstlm.metrics.metric import Metric


class SentencePool:
    """A lattice's or source's part of the pool. One with no answer counts as an empty hypothesis.

    Attributes:
        latest: the statistics of its latest answer.
    """

    def __init__(self, given: Any, references: Sequence[str], metric: Metric) -> None:
        self.given, self._references, self._metric = given, references, metric
        self.latest = metric.statistics([""], references)[0]
        self.pool: dict[tuple[object, ...], Floats] = {}

    def add(self, hypotheses: Sequence[Hypothesis], names: Sequence[str], point: Floats) -> None:
        """Take in what a search found when the scores `names` had the weights `point`."""
        own = names[names.index(WORDS) :]  # a string's paths can differ in the lattice's scores
        found = {(h.text, *(h.scores.get(name, 0) for name in own)): h for h in hypotheses}
        if new := {key: each for key, each in found.items() if key not in self.pool}:
            statistics = self._metric.statistics([h.text for h in new.values()], self._references)
            for (key, hypothesis), row in zip(new.items(), statistics, strict=True):
                scores = np.array([hypothesis.scores.get(name, 0) for name in names])
                self.pool[key] = np.r_[hypothesis.cost - scores @ point, scores, row]
        if found:
            self.latest = self.pool[next(iter(found))][1 + len(names) :]

    def rows(self, weights: int) -> Floats:
        return np.array(list(self.pool.values()) or [np.r_[np.zeros(1 + weights), self.latest]])
