"""Scoring plain sentences."""

from collections.abc import Iterable, Iterator
from itertools import chain, count, islice

from fstlm.encoding.encoding import EncodingStats
from fstlm.encoding.text import split_words
from fstlm.errors import InputError
from fstlm.lattice.building import lattice_of_words
from fstlm.lattice.lattice import Lattice
from fstlm.pipeline.checks import warn_if_unsuited
from fstlm.pipeline.rescorer import Rescorer
from fstlm.scorers.loading import DEFAULT_MODEL_NAME, AnyModel, load_scorer
from fstlm.scorers.unknown import UnknownRule, check_unknown_rule
from fstlm.search.ensemble import Ensemble

SENTENCES_AT_ONCE = 1000


def score(
    sentences: Iterable[str],
    model: AnyModel,
    *,
    unknown: UnknownRule | None = None,
    context: Iterable[str] = (),
    sources: Iterable[str] | None = None,
) -> Iterator[float]:
    """The cost of each tokenised sentence, with its end: -ln P, as `Rescorer` reckons it.

    Args:
        context: sentences that the model reads before each.
        sources: what each sentence translates, or its recording's file, for a model that reads one.
    """
    rule, scorer = check_unknown_rule(unknown), load_scorer(model)
    (models,) = Ensemble.of({DEFAULT_MODEL_NAME: scorer}, rule, None).split(1)
    remaining, before = map(split_words, _several(sentences)), tuple(_several(context))
    if bool(scorer.reads) != (sources is not None):
        raise InputError(f"the model {'needs' if scorer.reads else 'has no use for'} --source")
    if scorer.reads or scorer.encoding.has_variants:
        paths = (
            lattice_of_words(str(n), w).with_context(*before) for n, w in enumerate(remaining, 1)
        )
        lattices = paths if sources is None else _with_sources(list(paths), _several(sources))
        for result in Rescorer(scorer, unknown=rule, method="online").rescore(lattices):
            if result.best is None:
                raise InputError(f"line {result.key} of the text: {result.error}")
            yield result.best.scores[DEFAULT_MODEL_NAME]
        return
    fit, warned, lines = EncodingStats(), False, count(1)
    while block := list(islice(remaining, SENTENCES_AT_ONCE)):
        with models.sessions() as sessions:
            session = sessions[DEFAULT_MODEL_NAME]
            spellings = session.dictionary.look_up(list(chain.from_iterable(block)))
            fit += EncodingStats.of((spelling, 1) for spelling in spellings)
            warned = warned or warn_if_unsuited(fit, scorer.encoding)
            for units, line in zip(session.dictionary.sentences(block), lines, strict=False):
                if len(units) >= scorer.max_units:
                    raise InputError(
                        f"line {line} of the text has {len(units)} units, and the model has room "
                        f"for {scorer.max_units - 1}"
                    )
            costs = session.sentence_costs(block, session.roots([before]).repeat(len(block)))
        yield from costs.tolist()


def _with_sources(paths: list[Lattice], sources: Iterable[str]) -> Iterable[Lattice]:
    if len(listed := list(sources)) != len(paths):
        raise InputError(f"the source has {len(listed)} lines, and the text has {len(paths)}")
    return map(Lattice.with_source, paths, listed)


def _several(sentences: Iterable[str]) -> Iterable[str]:
    return [sentences] if isinstance(sentences, str) else sentences
