"""The n-best pool: the hypotheses that all rounds of tuning have found for a sentence."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fstlm.lattice.arrays import Floats
from fstlm.lattice.graph import WORDS
from fstlm.lattice.hypothesis import Hypothesis
from fstlm.metrics.metric import Metric


class SentencePool:
    """One sentence's hypotheses, gathered over the rounds of tuning.

    A sentence for which the search finds nothing counts as one empty hypothesis.

    Attributes:
        search_input: what is searched in each round: a lattice, or a Decoder's source.
        latest_statistics: the metric's statistics for the best hypothesis of the latest round.
    """

    def __init__(self, search_input: Any, references: Sequence[str], metric: Metric) -> None:
        self.search_input = search_input
        self.latest_statistics = metric.statistics([""], references)[0]
        self._references = references
        self._metric = metric
        self._rows: dict[tuple[object, ...], Floats] = {}

    @property
    def has_hypotheses(self) -> bool:
        """Whether any round has found a hypothesis."""
        return bool(self._rows)

    def add(self, hypotheses: Sequence[Hypothesis], names: Sequence[str], weights: Floats) -> None:
        """Add the hypotheses of one search that are not yet in the pool.

        Args:
            hypotheses: the n-best list, best first.
            names: the scores that are tuned: the models', the word count, then any others.
            weights: the weight that each of those scores had in the search.
        """
        # Two paths with the same words have the same model scores, but may differ in the others.
        path_score_names = names[names.index(WORDS) :]
        found = {}
        for hypothesis in hypotheses:
            path_scores = [hypothesis.scores.get(name, 0) for name in path_score_names]
            found[hypothesis.text, *path_scores] = hypothesis

        new = {key: hypothesis for key, hypothesis in found.items() if key not in self._rows}
        if new:
            texts = [hypothesis.text for hypothesis in new.values()]
            all_statistics = self._metric.statistics(texts, self._references)
            for (key, hypothesis), statistics in zip(new.items(), all_statistics, strict=True):
                scores = np.array([hypothesis.scores.get(name, 0) for name in names])
                fixed_cost = hypothesis.cost - scores @ weights
                self._rows[key] = np.r_[fixed_cost, scores, statistics]
        if found:
            best_row = self._rows[next(iter(found))]
            self.latest_statistics = best_row[1 + len(names) :]

    def rows(self, weight_count: int) -> Floats:
        """Return a row for each hypothesis: its fixed cost, its scores, then its statistics."""
        if not self._rows:
            return np.array([np.r_[np.zeros(1 + weight_count), self.latest_statistics]])
        return np.array(list(self._rows.values()))
