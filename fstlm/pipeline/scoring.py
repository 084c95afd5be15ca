"""Scoring plain sentences."""

from collections.abc import Iterable, Iterator
from itertools import chain, count, islice

from fstlm.encoding.encoding import Fit
from fstlm.encoding.text import split_words
from fstlm.errors import InputError
from fstlm.lattice.assembly import of_words
from fstlm.lattice.graph import Lattice
from fstlm.pipeline.ensemble import Ensemble
from fstlm.pipeline.rescoring import Rescorer
from fstlm.pipeline.suitability import warn_if_unsuited
from fstlm.scorers.loading import LONE_MODEL, AnyModel, load_scorer
from fstlm.scorers.unknown import UnknownRule, check_unknown_rule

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
    (models,) = Ensemble.of({LONE_MODEL: scorer}, rule, None).split(1)
    remaining, before = map(split_words, _several(sentences)), tuple(_several(context))
    if bool(scorer.reads) != (sources is not None):
        raise InputError(f"the model {'needs' if scorer.reads else 'has no use for'} --source")
    if scorer.reads or scorer.encoding.has_variants:
        paths = (of_words(str(n), w).with_context(*before) for n, w in enumerate(remaining, 1))
        lattices = paths if sources is None else _with_sources(list(paths), _several(sources))
        for result in Rescorer(scorer, unknown=rule, method="online").rescore(lattices):
            if result.best is None:
                raise InputError(f"line {result.key} of the text: {result.error}")
            yield result.best.scores[LONE_MODEL]
        return
    fit, warned, lines = Fit(), False, count(1)
    while block := list(islice(remaining, SENTENCES_AT_ONCE)):
        with models.readers() as readers:
            reader = readers[LONE_MODEL]
            spellings = reader.dictionary.look_up(list(chain.from_iterable(block)))
            fit += Fit.of((spelling, 1) for spelling in spellings)
            warned = warned or warn_if_unsuited(fit, scorer.encoding)
            for units, line in zip(reader.dictionary.sentences(block), lines, strict=False):
                if len(units) >= scorer.most_units:
                    raise InputError(
                        f"line {line} of the text has {len(units)} units, and the model has room "
                        f"for {scorer.most_units - 1}"
                    )
            costs = reader.sentence_costs(block, reader.roots([before]).repeat(len(block)))
        yield from costs.tolist()


def _with_sources(paths: list[Lattice], sources: Iterable[str]) -> Iterable[Lattice]:
    if len(listed := list(sources)) != len(paths):
        raise InputError(f"the source has {len(listed)} lines, and the text has {len(paths)}")
    return map(Lattice.with_source, paths, listed)


def _several(sentences: Iterable[str]) -> Iterable[str]:
    return [sentences] if isinstance(sentences, str) else sentences
