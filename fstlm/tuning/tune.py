"""Tuning the models' weights and the word penalty on a development set."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fstlm.errors import InputError
from fstlm.files import PathLike, Paths
from fstlm.lattice.arrays import Floats
from fstlm.lattice.graph import WORDS
from fstlm.lattice.lattice import Lattice
from fstlm.metrics.evaluation import choose_metric, read_references
from fstlm.metrics.metric import Metric
from fstlm.pictures.curves import Curve, plotting
from fstlm.pipeline.decoder import Decoder, Sources, as_sources
from fstlm.pipeline.hotwords import score_hotwords
from fstlm.pipeline.rescorer import Rescorer
from fstlm.pipeline.statistics import Report
from fstlm.pipeline.transcriber import Transcriber
from fstlm.pipeline.utterances import Utterance, as_utterances
from fstlm.search.beam_search import COVERAGE
from fstlm.search.hotwords import HOTWORDS
from fstlm.tuning.mert import Penalty, Pool
from fstlm.tuning.pool import SentencePool
from fstlm.tuning.scored_lists import Reranker

log = logging.getLogger(__name__)

BASE_ROUNDS = 4  # the limit on rounds is this, plus one for each weight
HYPOTHESES_PER_ROUND = 50
MAX_MOVE = 3.0  # a round moves a weight by at most this × the largest weight, or × 1 if larger
CONVERGED_MOVE = 0.1  # as a fraction of the weight, or of the largest model weight if larger
CONVERGED_GAIN = 0.1  # in points of the metric
LAST_ROUND_MARGIN = 0.5  # how many points below the best round the last may be, and still be kept
# MERT is regularised if it has more weights than this, or once one has moved this far from its
# start, in units of the largest starting weight. A move of one such unit costs PENALTY points.
MAX_FREE_WEIGHTS = 4
MAX_FREE_MOVE = 20.0
PENALTY = 0.002

SCORED_LIST_SIZE = 30  # the hypotheses of a recording that a Transcriber's rescoring models score

Searcher = Rescorer | Decoder | Transcriber | Reranker


class _Round(NamedTuple):
    """The outcome of one search of the development set."""

    weights: dict[str, float]
    gain: float  # the metric, signed so that higher is better
    report: Report


def tune(
    lattices: Iterable[Lattice] | Sources,
    references: Paths,
    rescorer: Rescorer | Decoder | Transcriber,
    metric: str = "bleu",
    *,
    lowercase: bool = False,
    tokenise: str = "none",
    keyed: bool | None = None,
    subset: bool = False,
    vary: Iterable[str] = (),
    plot: PathLike | None = None,
) -> dict[str, float]:
    """Tune the models' weights and the word penalty on a development set, by MERT.

    Each round searches the lattices, adds the best hypotheses to a pool, and finds the weights that
    are best on that pool, until the weights converge. The weights that are returned were used in
    one of the searches, so they suit the rescorer's beam or n-best size. With more than four
    weights, or if they diverge, a small L2 penalty keeps them near their starting values.

    A Transcriber's acoustic model and rescoring models run only once. Its first pass is tuned by
    itself, its lattices are rescored, and then all the weights are tuned on their n-best lists.

    Args:
        lattices: the development set's lattices or, for a Decoder or Transcriber, its sources.
        references: one or more files of references, matched to the lattices by key or line by line.
        rescorer: the Rescorer, Decoder or Transcriber to tune. Tuning starts from its weights, and
            replaces them with the result.
        metric: `bleu` or `wer`.
        lowercase: whether the metric ignores case.
        tokenise: for BLEU, the name of one of sacreBLEU's tokenisers.
        keyed: whether each reference starts with a key. By default this is detected, as in
            `evaluate`.
        subset: whether to leave out keyed references that have no lattice, and not refuse them.
        vary: the names of scores in the lattices whose weights are to be tuned as well.
        plot: a `.png`, `.svg` or `.pdf` file in which to plot the metric against each weight.

    Returns:
        The rescorer's new weights, by the name of each score.

    Raises:
        InputError: if the references do not match the lattices, `vary` names a score that they
            lack, or the metric or the plot's format is unknown.
    """
    measure = choose_metric(metric, lowercase, tokenise)
    inputs = _list_inputs(lattices, rescorer)
    reference_sets = read_references(references, [each.key for each in inputs], keyed, subset)
    varied = [vary] if isinstance(vary, str) else list(vary)
    if isinstance(rescorer, Rescorer) and any(HOTWORDS in each.inputs for each in inputs):
        inputs = list(map(score_hotwords, inputs))
        varied.append(HOTWORDS)
    names = _names_to_tune(rescorer, varied)
    rescorer.weights = rescorer.weights | _starting_weights(inputs, rescorer, names)

    def run_mert(searcher: Searcher, search_inputs: Iterable[Any]) -> Pool:
        sentences = [
            SentencePool(search_input, reference_set, measure)
            for search_input, reference_set in zip(search_inputs, reference_sets, strict=True)
        ]
        own_names = [name for name in names if name in searcher.weights]
        return _run_rounds(sentences, searcher, own_names, measure, metric.upper())

    with plotting(plot, metric.upper()) as curves:
        if isinstance(rescorer, Transcriber):
            pool = _tune_transcriber(rescorer, inputs, run_mert)
        else:
            pool = run_mert(rescorer, inputs)
        curves += _curves(pool, {name: rescorer.weights[name] for name in names})
    return dict(rescorer.weights)


def _list_inputs(inputs: Any, searcher: Searcher) -> list[Any]:
    """List the development set's lattices, sources or utterances."""
    if isinstance(searcher, Transcriber):
        return list(as_utterances(inputs))
    return list(as_sources(inputs) if isinstance(searcher, Decoder) else inputs)


def _tune_transcriber(
    transcriber: Transcriber,
    utterances: Iterable[Utterance],
    run_mert: Callable[[Searcher, Iterable[Any]], Pool],
) -> Pool:
    """Tune the first pass by searching, and then any other models by reranking n-best lists."""
    utterances = list(transcriber.run_acoustic_model(utterances))
    if not transcriber.rescoring_names:
        return run_mert(transcriber, utterances)

    if transcriber.is_guided:
        log.info("tuning the first pass")
        first_pass = transcriber.without_rescoring()
        run_mert(first_pass, utterances)
        # The other models' weight comes out of the n-gram's, which keeps at least half of it.
        (ngram,) = first_pass.names
        tuned = first_pass.weights[ngram]
        others = sum(transcriber.weights[name] for name in transcriber.rescoring_names)
        transcriber.weights |= first_pass.weights | {ngram: max(tuned - others, tuned / 2)}
    log.info("rescoring once with %s", ", ".join(transcriber.rescoring_names))
    results = list(transcriber.decode(utterances, SCORED_LIST_SIZE))
    reranker = Reranker(transcriber.names, dict(transcriber.weights), transcriber.report)
    pool = run_mert(reranker, results)
    transcriber.weights = reranker.weights
    return pool


def _names_to_tune(rescorer: Searcher, varied: Iterable[str]) -> list[str]:
    """List the scores to tune, each once: the models', the word count, then any others."""
    names = [*rescorer.names, WORDS]
    if isinstance(rescorer, Decoder) and rescorer.takes_audio:
        names.append(COVERAGE)
    if isinstance(rescorer, Transcriber) and HOTWORDS in rescorer.weights:
        names.append(HOTWORDS)
    names.extend(varied)
    return list(dict.fromkeys(names))


def _starting_weights(
    inputs: Sequence[object], rescorer: Searcher, names: Sequence[str]
) -> dict[str, float]:
    """Return each score's weight in the rescorer, or else in the first lattice that has it."""
    known: dict[str, float] = {}
    for item in inputs:
        if isinstance(item, Lattice) and item.arcs:
            known = item.weights() | known
    known = (known or {WORDS: 0.0}) | rescorer.weights
    for name in names:
        if name not in known:
            raise InputError(f"there is no score {name!r} to tune, only {', '.join(known)}")
    return {name: known[name] for name in names}


def _run_rounds(
    sentences: Sequence[SentencePool],
    rescorer: Searcher,
    names: Sequence[str],
    metric: Metric,
    metric_name: str,
) -> Pool:
    """Alternate search and MERT, leave the best weights in the rescorer, and return the pool."""
    weights = rescorer.weights
    model_count = len(rescorer.names)
    rounds: list[_Round] = []
    searchable = sentences
    start = np.array([weights[name] for name in names])
    penalty = None
    for _ in range(BASE_ROUNDS + len(names)):
        rescorer.weights = weights
        current = np.array([weights[name] for name in names])
        _search(searchable, rescorer, names, current)
        searchable = [sentence for sentence in searchable if sentence.has_hypotheses]

        totals = np.sum([sentence.latest_statistics for sentence in sentences], axis=0)
        score = float(metric.score(totals))
        rounds.append(_Round(weights, metric.sign * score, rescorer.report))
        weights_text = ", ".join(f"{name} {weights[name]:g}" for name in names)
        log.info("round %d: %s: %s %.2f", len(rounds), weights_text, metric_name, score)

        pool = Pool.join([sentence.rows(len(names)) for sentence in sentences], len(names), metric)
        lower, upper = _weight_bounds(current, model_count)
        if not _resumes_unregularised_run(rescorer):
            penalty = penalty or _penalty_if_needed(start, current)
        regularised = replace(pool, penalty=penalty)
        proposed = regularised.optimise(current, lower, upper)
        if _has_converged(regularised, current, proposed, model_count):
            break
        weights = weights | dict(zip(names, proposed.round(5).tolist(), strict=True))

    kept = _choose_round(rounds)
    log.info("keeping round %d: %s %.2f", rounds.index(kept) + 1, metric_name, abs(kept.gain))
    rescorer.weights = kept.weights
    rescorer.report = rounds[0].report  # only the first round is sure to search every lattice
    return pool


def _search(
    sentences: Sequence[SentencePool],
    rescorer: Searcher,
    names: Sequence[str],
    weights: Floats,
) -> None:
    """Search each sentence, and add its n-best list to its pool. `weights` are the rescorer's."""
    search = rescorer.rescore if isinstance(rescorer, Rescorer) else rescorer.decode
    top = min(HYPOTHESES_PER_ROUND, rescorer.max_hypotheses or HYPOTHESES_PER_ROUND)
    results = search([sentence.search_input for sentence in sentences], top)
    for sentence, result in zip(sentences, results, strict=True):
        sentence.add(result.hypotheses, names, weights)


def _penalty_if_needed(start: Floats, current: Floats) -> Penalty | None:
    """Return a penalty on leaving the starting weights, if there are many or they are diverging.

    Scaling all the tuned weights up changes little once they outweigh the fixed costs, and some
    directions change nothing at all. Without a penalty, the weights drift along those for ever.
    """
    scale = max(1, np.abs(start).max())
    if len(start) <= MAX_FREE_WEIGHTS and np.abs(current - start).max() <= MAX_FREE_MOVE * scale:
        return None
    return Penalty(start, PENALTY / scale**2)


def _resumes_unregularised_run(rescorer: Searcher) -> bool:
    """Return whether the results come from a version 1 journal, whose rounds had no penalty."""
    journal = rescorer.journal if isinstance(rescorer, Rescorer) else None
    return journal is not None and journal.version == 1


def _weight_bounds(weights: Floats, model_count: int) -> tuple[Floats, Floats]:
    """Return the lowest and highest values that one round may give each weight.

    If there is only one model, its weight may not become negative, or more negative than it is.
    """
    max_move = MAX_MOVE * max(1, np.abs(weights).max())
    lower = weights - max_move
    if model_count == 1:
        lower[0] = max(lower[0], min(0, weights[0]))
    return lower, weights + max_move


def _has_converged(pool: Pool, current: Floats, proposed: Floats, model_count: int) -> bool:
    """Return whether the proposed weights are near the current ones, and hardly any better."""
    largest_model_weight = np.abs(current[:model_count]).max() if model_count else 1.0
    tolerances = CONVERGED_MOVE * np.maximum(np.abs(current), largest_model_weight)
    is_near = bool((np.abs(proposed - current) <= tolerances).all())
    return is_near and pool.gain(proposed) < pool.gain(current) + CONVERGED_GAIN


def _choose_round(rounds: Sequence[_Round]) -> _Round:
    """Return the last round, whose weights came from the fullest pool, unless it went wrong.

    If the last is worse than the first, or well below the best, return the best.
    """
    best = max(rounds, key=lambda round: round.gain)
    if rounds[-1].gain >= max(rounds[0].gain, best.gain - LAST_ROUND_MARGIN):
        return rounds[-1]
    return best


def _curves(pool: Pool, weights: dict[str, float]) -> list[Curve]:
    """Compute the metric on the pool as each weight varies, with the others held fixed."""
    vector = np.array(list(weights.values()))
    median_size = float(np.median(np.abs(vector)))
    curves = []
    for (name, weight), axis in zip(weights.items(), np.eye(len(vector)), strict=True):
        half_range = max(abs(weight), median_size) or 1
        steps, scores = pool.metric_along_line(vector, axis, -half_range, half_range)
        curves.append(Curve(name, weight, weight + steps, scores))
    return curves
