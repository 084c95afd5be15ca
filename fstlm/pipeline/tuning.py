"""Finding the model's weight and the word penalty on a development set."""

import logging
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fstlm.files import Paths
from fstlm.lattice.arrays import Floats
from fstlm.lattice.graph import WORDS, Lattice
from fstlm.lattice.hypothesis import Hypothesis
from fstlm.metrics.metric import Metric
from fstlm.pipeline.evaluation import choose_metric, references_of
from fstlm.pipeline.mert import Pool
from fstlm.pipeline.report import Report
from fstlm.pipeline.rescoring import Rescorer

log = logging.getLogger(__name__)

ROUNDS = 6
NEAR = 0.1  # of a weight, or of the model's if that is larger
SLIGHT = 0.1  # points of the metric
ASTRAY = 0.5
HYPOTHESES_PER_ROUND = 50
REACH = 3.0  # a round moves a weight by at most this times the largest weight, or 1


def tune(
    lattices: Iterable[Lattice],
    references: Paths,
    rescorer: Rescorer,
    metric: str = "bleu",
    *,
    lowercase: bool = False,
    tokenise: str = "none",
    keyed: bool | None = None,
) -> dict[str, float]:
    """Find weights for a rescorer, starting from its own; give them to it, and return them.

    Each round searches the lattices, adds the best hypotheses to a pool, and takes the weights
    that are best on the pool, until they settle. The weights returned have been searched with, so
    they suit the rescorer's beam or n-best size. The other settings are those of `evaluate`.
    """
    measure = choose_metric(metric, lowercase, tokenise)
    held = list(lattices)
    meant = references_of(references, [lattice.key for lattice in held], keyed)
    sentences = [_Sentence(lattice, r, measure) for lattice, r in zip(held, meant, strict=True)]
    penalty = next((lattice.weights()[WORDS] for lattice in held if lattice.arcs), 0.0)
    weights = rescorer.weights | {WORDS: rescorer.weights.get(WORDS, penalty)}
    names = [rescorer.name, WORDS]

    rounds: list[_Round] = []
    searched = sentences
    for _ in range(ROUNDS):
        rescorer.weights = weights
        point = np.array([weights[name] for name in names])
        results = rescorer.rescore([s.lattice for s in searched], HYPOTHESES_PER_ROUND)
        for sentence, result in zip(searched, results, strict=True):
            sentence.add(result.hypotheses, names, point)
        searched = [sentence for sentence in searched if sentence.pool]
        score = float(measure.score(np.sum([sentence.latest for sentence in sentences], axis=0)))
        rounds.append(_Round(weights, measure.sign * score, rescorer.report))
        shown = ", ".join(f"{name} {weights[name]:g}" for name in names)
        log.info("round %d: %s: %s %.2f", len(rounds), shown, metric.upper(), score)

        pool = Pool.join([sentence.rows(len(names)) for sentence in sentences], len(names), measure)
        reach = REACH * max(1, np.abs(point).max())
        lower = np.maximum(point - reach, [min(0, point[0]), -np.inf])
        found = pool.optimise(point, lower, point + reach)
        if _settled(pool, point, found):
            break
        weights = weights | dict(zip(names, found.round(5).tolist(), strict=True))

    best = max(rounds, key=lambda each: each.gain)
    if rounds[-1].gain >= max(rounds[0].gain, best.gain - ASTRAY):
        best = rounds[-1]  # which had the fullest pool
    log.info("keeping round %d: %s %.2f", rounds.index(best) + 1, metric.upper(), abs(best.gain))
    rescorer.weights, rescorer.report = best.weights, rounds[0].report  # which saw every lattice
    return dict(best.weights)


def _settled(pool: Pool, point: Floats, found: Floats) -> bool:
    """Whether new weights are near the old, and no better to speak of."""
    near = np.abs(found - point) <= NEAR * np.maximum(np.abs(point), abs(point[0]))
    return bool(near.all()) and pool.gain(found) < pool.gain(point) + SLIGHT


class _Round(NamedTuple):
    weights: dict[str, float]
    gain: float  # the metric, signed so that higher is better
    report: Report


class _Sentence:
    """A lattice's part of the pool. One with no answer counts as an empty hypothesis.

    Attributes:
        latest: the statistics of its latest answer.
    """

    def __init__(self, lattice: Lattice, references: Sequence[str], metric: Metric) -> None:
        self.lattice, self._references, self._metric = lattice, references, metric
        self.latest = metric.statistics([""], references)[0]
        self.pool: dict[str, Floats] = {}

    def add(self, hypotheses: Sequence[Hypothesis], names: Sequence[str], point: Floats) -> None:
        """Take in what a search found when the scores `names` had the weights `point`."""
        if new := [hypothesis for hypothesis in hypotheses if hypothesis.text not in self.pool]:
            statistics = self._metric.statistics([each.text for each in new], self._references)
            for hypothesis, row in zip(new, statistics, strict=True):
                scores = np.array([hypothesis.scores[name] for name in names])
                self.pool[hypothesis.text] = np.r_[hypothesis.cost - scores @ point, scores, row]
        if hypotheses:
            self.latest = self.pool[hypotheses[0].text][1 + len(names) :]

    def rows(self, weights: int) -> Floats:
        return np.array(list(self.pool.values()) or [np.r_[np.zeros(1 + weights), self.latest]])
