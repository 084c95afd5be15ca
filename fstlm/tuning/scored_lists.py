"""N-best lists that every model has scored once, so that a round of tuning only reranks them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from fstlm.lattice.hypothesis import Hypothesis, Result
from fstlm.pipeline.statistics import Report


@dataclass
class Reranker:
    """Stands in for a Transcriber in the rounds of tuning, and takes its Results as the input.

    Attributes:
        names: the names of the language models' scores.
        weights: the weight of every score.
        report: the report of the run that scored the lists.
    """

    names: Sequence[str]
    weights: dict[str, float]
    report: Report
    max_hypotheses = None

    def decode(self, results: Iterable[Result], top: int) -> Iterator[Result]:
        """Yield each result's `top` best hypotheses under the current weights."""
        for result in results:
            ranked = sorted(map(self._reweighted, result.hypotheses), key=lambda each: each.cost)
            yield replace(result, hypotheses=ranked[:top])

    def _reweighted(self, hypothesis: Hypothesis) -> Hypothesis:
        cost = sum(self.weights[name] * score for name, score in hypothesis.scores.items())
        return replace(hypothesis, cost=cost)
