"""Finding the models' weights and the word penalty on a development set."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fstlm.errors import InputError
from fstlm.files import PathLike, Paths
from fstlm.lattice.arrays import Floats
from fstlm.lattice.graph import WORDS
from fstlm.lattice.lattice import Lattice
from fstlm.metrics.evaluation import choose_metric, references_of
from fstlm.metrics.metric import Metric
from fstlm.pictures.curves import Curve, plotting
from fstlm.pipeline.decoder import Decoder, Sources, as_sources
from fstlm.pipeline.rescorer import Rescorer
from fstlm.pipeline.statistics import Report
from fstlm.search.beam_search import COVERAGE
from fstlm.tuning.mert import Pool
from fstlm.tuning.pool import SentencePool

log = logging.getLogger(__name__)

ROUNDS = 4  # and one for each weight
NEAR = 0.1  # of a weight, or of the heaviest model's if that is larger
SLIGHT = 0.1  # points of the metric
ASTRAY = 0.5
HYPOTHESES_PER_ROUND = 50
REACH = 3.0  # a round moves a weight by at most this times the largest weight, or 1


def tune(
    lattices: Iterable[Lattice] | Sources,
    references: Paths,
    rescorer: Rescorer | Decoder,
    metric: str = "bleu",
    *,
    lowercase: bool = False,
    tokenise: str = "none",
    keyed: bool | None = None,
    vary: Iterable[str] = (),
    plot: PathLike | None = None,
) -> dict[str, float]:
    """Find weights for a rescorer, starting from its own; give them to it, and return them.

    Each round searches the lattices, adds the best hypotheses to a pool, and takes the weights
    that are best on the pool, until they settle. The weights returned have been searched with, so
    they suit the rescorer's beam or n-best size. The other settings are those of `evaluate`.

    Args:
        lattices: for a Decoder, its sources.
        vary: scores of the lattices to tune, besides the models' and the word penalty.
        plot: where to draw the metric against each weight, as PNG, SVG or PDF.
    """
    measure = choose_metric(metric, lowercase, tokenise)
    given: Any = as_sources(lattices) if isinstance(rescorer, Decoder) else lattices
    held = list(given)
    meant = references_of(references, [lattice.key for lattice in held], keyed)
    sentences = [SentencePool(lattice, r, measure) for lattice, r in zip(held, meant, strict=True)]
    further = [vary] if isinstance(vary, str) else vary
    own = [COVERAGE] if isinstance(rescorer, Decoder) and rescorer.takes_audio else []
    names = list(dict.fromkeys([*rescorer.names, WORDS, *own, *further]))
    rescorer.weights = rescorer.weights | _starting_weights(held, rescorer, names)
    with plotting(plot, metric.upper()) as curves:
        pool = _search_in_rounds(sentences, rescorer, names, measure, metric.upper())
        curves += _curves(pool, {name: rescorer.weights[name] for name in names})
    return dict(rescorer.weights)


def _search_in_rounds(
    sentences: Sequence[SentencePool],
    rescorer: Rescorer | Decoder,
    names: Sequence[str],
    measure: Metric,
    title: str,
) -> Pool:
    """Leave the rescorer with the best weights found for these scores, the models' first."""
    weights, models = rescorer.weights, len(rescorer.names)
    rounds: list[_Round] = []
    searched = sentences
    search = rescorer.decode if isinstance(rescorer, Decoder) else rescorer.rescore
    for _ in range(ROUNDS + len(names)):
        rescorer.weights = weights
        point = np.array([weights[name] for name in names])
        results = search([sentence.given for sentence in searched], HYPOTHESES_PER_ROUND)
        for sentence, result in zip(searched, results, strict=True):
            sentence.add(result.hypotheses, names, point)
        searched = [sentence for sentence in searched if sentence.pool]
        score = float(measure.score(np.sum([sentence.latest for sentence in sentences], axis=0)))
        rounds.append(_Round(weights, measure.sign * score, rescorer.report))
        shown = ", ".join(f"{name} {weights[name]:g}" for name in names)
        log.info("round %d: %s: %s %.2f", len(rounds), shown, title, score)

        pool = Pool.join([sentence.rows(len(names)) for sentence in sentences], len(names), measure)
        reach = REACH * max(1, np.abs(point).max())
        lower = point - reach
        if models == 1:
            lower[0] = max(lower[0], min(0, point[0]))
        found = pool.optimise(point, lower, point + reach)
        if _settled(pool, point, found, np.abs(point[:models]).max(initial=not models)):
            break
        weights = weights | dict(zip(names, found.round(5).tolist(), strict=True))

    best = max(rounds, key=lambda each: each.gain)
    if rounds[-1].gain >= max(rounds[0].gain, best.gain - ASTRAY):
        best = rounds[-1]  # which had the fullest pool
    log.info("keeping round %d: %s %.2f", rounds.index(best) + 1, title, abs(best.gain))
    rescorer.weights, rescorer.report = best.weights, rounds[0].report  # which saw every lattice
    return pool


def _starting_weights(
    held: Sequence[object], rescorer: Rescorer | Decoder, names: Sequence[str]
) -> dict[str, float]:
    lattices = (each for each in held if isinstance(each, Lattice) and each.arcs)
    own = next((lattice.weights() for lattice in lattices), {WORDS: 0.0})
    known = own | rescorer.weights
    if missing := [name for name in names if name not in known]:
        raise InputError(f"there is no score {missing[0]!r} to tune, only {', '.join(known)}")
    return {name: known[name] for name in names}


def _curves(pool: Pool, weights: dict[str, float]) -> list[Curve]:
    """The metric on the pool, as one weight moves and the others stay."""
    point, curves = np.array(list(weights.values())), []
    for (name, weight), direction in zip(weights.items(), np.eye(len(point)), strict=True):
        reach = max(abs(weight), float(np.median(np.abs(point)))) or 1
        steps, scores = pool.profile(point, direction, -reach, reach)
        curves.append(Curve(name, weight, weight + steps, scores))
    return curves


def _settled(pool: Pool, point: Floats, found: Floats, heaviest: float) -> bool:
    """Whether new weights are near the old, and no better to speak of."""
    near = np.abs(found - point) <= NEAR * np.maximum(np.abs(point), heaviest)
    return bool(near.all()) and pool.gain(found) < pool.gain(point) + SLIGHT


class _Round(NamedTuple):
    weights: dict[str, float]
    gain: float  # the metric, signed so that higher is better
    report: Report
