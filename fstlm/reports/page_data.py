"""The content of the HTML page: which sentences rescoring changed, and what the metric gained."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np

from fstlm.errors import InputError
from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.dot import render_two_paths
from fstlm.lattice.hypothesis import Result
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.oracle import oracle_path
from fstlm.lattice.paths import best_path
from fstlm.lattice.words import split_fields
from fstlm.metrics.evaluation import References
from fstlm.metrics.metric import Metric
from fstlm.metrics.significance import paired_bootstrap
from fstlm.pipeline.compose import as_word_lattice
from fstlm.pipeline.first_pass import linear_lattice
from fstlm.pipeline.rescorer import Rescorer
from fstlm.reports.explain import comparison_tables, score_paths, with_first_pass_weights
from fstlm.reports.page import Change, MetricScores, Page

log = logging.getLogger(__name__)


def build_page(
    lattices: Sequence[Lattice],
    outputs: Sequence[Result | Lattice],
    rescorer: Rescorer,
    references: References | None,
) -> Page:
    """Build the page for a rescorer's latest run.

    Args:
        lattices: The run's input.
        outputs: The result or the rescored lattice for each of them.
        rescorer: The rescorer, which is used again to score the paths that changed.
        references: The references and the metric, if the page is to show one.
    """
    results = [_as_result(output) for output in outputs]
    lattices = [with_first_pass_weights(as_word_lattice(lattice), rescorer) for lattice in lattices]
    old_paths = [_best_path_or_empty(lattice) for lattice in lattices]
    old_texts = [_text_of(lattice, path) for lattice, path in zip(lattices, old_paths, strict=True)]
    new_texts = [result.text for result in results]

    new_paths = {}  # by index, for the sentences that changed
    for index, result in enumerate(results):
        if result.best and old_texts[index] != new_texts[index]:
            # A result has only words, so find the lowest-cost path that has exactly those.
            reweighted = lattices[index].with_weights(rescorer.weights)
            new_paths[index] = oracle_path(reweighted, result.best.words)
    scored_pairs = _score_path_pairs(lattices, old_paths, new_paths, rescorer)

    scores = metric_gains = None
    if references and lattices:
        scores, metric_gains = _evaluate(references, lattices, old_texts, new_texts)

    changes = []
    for index, (old_scored, new_scored) in zip(new_paths, scored_pairs, strict=True):
        lattice = lattices[index]
        if metric_gains is None:
            gain = old_scored.weighted_costs().sum() - new_scored.weighted_costs().sum()
        else:
            gain = metric_gains[index]
        change = Change(
            key=lattice.key,
            gain=float(gain),
            old=lattice.words_on(old_paths[index]),
            new=lattice.words_on(new_paths[index]),
            references=references.references[index] if references else (),
            tables=comparison_tables(old_scored, new_scored),
            picture=render_two_paths(lattice, old_paths[index], new_paths[index]),
        )
        changes.append(change)
    errors = [result.error for result in results if result.error]
    report = rescorer.report
    return Page(report.summary(), rescorer.weights, report.encoding_stats, scores, changes, errors)


def _as_result(output: Result | Lattice) -> Result:
    if isinstance(output, Lattice):
        return Result(output.key, output.nbest(1), output.error)
    return output


def _text_of(lattice: Lattice, path: Ints) -> str:
    return " ".join(lattice.words_on(path))


def _best_path_or_empty(lattice: Lattice) -> Ints:
    """Return the arcs of a lattice's best path, or no arcs if it has none."""
    no_arcs = np.zeros(0, np.int64)
    if not lattice.arcs:
        return no_arcs
    try:
        return best_path(lattice)
    except InputError:  # a cycle, which the search has refused too
        return no_arcs


def _score_path_pairs(
    lattices: Sequence[Lattice],
    old_paths: Sequence[Ints],
    new_paths: Mapping[int, Ints],
    rescorer: Rescorer,
) -> list[tuple[Lattice, Lattice]]:
    """Return each changed sentence's old and new path as linear lattices with the models' costs.

    This extra run is kept out of the rescorer's report, and the rescorer's journal is dropped.
    """
    paths = (
        linear_lattice(lattices[index], path)
        for index, new_path in new_paths.items()
        for path in (old_paths[index], new_path)
    )
    report = rescorer.report
    rescorer.journal = None
    scored = list(score_paths(paths, rescorer))
    rescorer.report = report
    return list(zip(scored[::2], scored[1::2], strict=True))


def _evaluate(
    references: References,
    lattices: Sequence[Lattice],
    old_texts: Sequence[str],
    new_texts: Sequence[str],
) -> tuple[MetricScores, Floats]:
    """Return the metric's scores for the whole set, and each sentence's gain.

    A sentence's gain is how much worse the whole set would score if only its change were undone.
    """
    metric = references.metric
    oracle_texts = [
        _oracle_text(lattice, sentence_references, metric)
        for lattice, sentence_references in zip(lattices, references.references, strict=True)
    ]
    # Each of these has a row of the metric's sufficient statistics for each sentence.
    old_stats = references.statistics(old_texts)
    new_stats = references.statistics(new_texts)
    oracle_stats = references.statistics(oracle_texts)
    new_total = new_stats.sum(0)
    scores = MetricScores(
        metric=references.name,
        before=float(metric.score(old_stats.sum(0))),
        after=float(metric.score(new_total)),
        oracle=float(metric.score(oracle_stats.sum(0))),
        p=paired_bootstrap(metric, new_stats, old_stats),
        description=metric.describe(new_total, references.file_count),
    )
    scores_with_one_undone = metric.score(new_total - new_stats + old_stats)
    gains = metric.sign * (scores.after - scores_with_one_undone)
    return scores, gains


def _oracle_text(lattice: Lattice, references: Sequence[str], metric: Metric) -> str:
    """Return a lattice's oracle string, or an empty one if it has no path or has a cycle.

    Each reference gives the path with the fewest word errors, and the metric chooses among those.
    """
    if not lattice.arcs or not lattice.acyclic:
        return ""
    try:
        paths = [
            oracle_path(lattice, split_fields(reference), metric.lowercase)
            for reference in references
        ]
    except InputError as error:
        log.warning("lattice %s: %s, so its best path stands for its oracle", lattice.key, error)
        paths = [best_path(lattice)]
    texts = [_text_of(lattice, path) for path in paths]
    scores = metric.score(metric.statistics(texts, references))
    return texts[np.argmax(metric.sign * scores)]
