"""What rescoring changed, sentence by sentence and by the metric: the facts for a run's page."""

import logging
from collections.abc import Sequence

import numpy as np

from fstlm.encoding.composition import split_subword_lattice
from fstlm.errors import InputError
from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.dot import render_change
from fstlm.lattice.hypothesis import Result
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.oracle import oracle_path
from fstlm.lattice.order import Subgraph
from fstlm.lattice.paths import best_path
from fstlm.metrics.evaluation import References
from fstlm.metrics.metric import Metric
from fstlm.metrics.significance import paired_bootstrap
from fstlm.pipeline.rescorer import Rescorer
from fstlm.reports.explain import as_first_pass, scored_paths, word_costs
from fstlm.reports.page import Change, Page, Scores

log = logging.getLogger(__name__)


def review(
    lattices: Sequence[Lattice],
    answers: Sequence[Result | Lattice],
    rescorer: Rescorer,
    yardstick: References | None,
) -> Page:
    """Of the rescorer's latest run, which gave these answers for these lattices."""
    report, rescorer.journal = rescorer.report, None
    results = [Result(a.key, a.nbest(1), a.error) if isinstance(a, Lattice) else a for a in answers]
    firsts = [as_first_pass(_of_words(lattice), rescorer) for lattice in lattices]
    olds = [_first_path(lattice) for lattice in firsts]
    before = [" ".join(each.words_on(old)) for each, old in zip(firsts, olds, strict=True)]
    after = [result.text for result in results]
    news = {
        n: oracle_path(firsts[n].with_weights(rescorer.weights), result.best.words)
        for n, result in enumerate(results)
        if result.best and before[n] != after[n]
    }
    paths = (firsts[n].take(*Subgraph.of_path(way[n])) for n in news for way in (olds, news))
    scored = list(scored_paths(paths, rescorer))
    rescorer.report = report

    scores, gains = (
        _measured(yardstick, firsts, before, after) if yardstick and firsts else (None, None)
    )
    changes = [
        Change(
            lattices[n].key,
            float(
                old.weighted_costs().sum() - new.weighted_costs().sum()
                if gains is None
                else gains[n]
            ),
            firsts[n].words_on(olds[n]),
            firsts[n].words_on(news[n]),
            yardstick.references[n] if yardstick else (),
            [word_costs("first pass", old), word_costs("rescored", new)],
            render_change(firsts[n], olds[n], news[n]),
        )
        for n, old, new in zip(news, scored[::2], scored[1::2], strict=True)
    ]
    errors = [result.error for result in results if result.error]
    return Page(report.summary(), rescorer.weights, report.arcs, scores, changes, errors)


def _of_words(lattice: Lattice) -> Lattice:
    return split_subword_lattice(lattice)[0] if lattice.is_subword and lattice.arcs else lattice


def _first_path(lattice: Lattice) -> Ints:
    try:
        return best_path(lattice) if lattice.arcs else np.zeros(0, np.int64)
    except InputError:  # a cycle, which the search has refused too
        return np.zeros(0, np.int64)


def _measured(
    yardstick: References, lattices: Sequence[Lattice], before: Sequence[str], after: Sequence[str]
) -> tuple[Scores, Floats]:
    """The scores; and each sentence's gain, which is what undoing its change alone would lose."""
    metric, references = yardstick.metric, yardstick.references
    nearest = [
        _nearest(each, meant, metric) for each, meant in zip(lattices, references, strict=True)
    ]
    old, new, oracle = map(yardstick.statistics, (before, after, nearest))
    first, last, most = (float(metric.score(rows.sum(0))) for rows in (old, new, oracle))
    p, said = paired_bootstrap(metric, new, old), metric.describe(new.sum(0), len(references[0]))
    gains = metric.sign * (last - metric.score(new.sum(0) - new + old))
    return Scores(yardstick.name, first, last, most, p, said), gains


def _nearest(lattice: Lattice, references: Sequence[str], metric: Metric) -> str:
    """Of the paths with the fewest word errors against each reference, the best by the metric."""
    if not lattice.arcs or not lattice.acyclic:
        return ""
    try:
        paths = [oracle_path(lattice, meant.split(), metric.lowercase) for meant in references]
    except InputError as error:
        log.warning("lattice %s: %s, so its best path stands for its oracle", lattice.key, error)
        paths = [best_path(lattice)]
    texts = [" ".join(lattice.words_on(path)) for path in paths]
    return texts[np.argmax(metric.sign * metric.score(metric.statistics(texts, references)))]
