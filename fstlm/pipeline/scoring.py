"""Scoring plain sentences."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from fstlm.encoding.encoding import Fit
from fstlm.encoding.spelled import Dictionary
from fstlm.encoding.text import split_words
from fstlm.files import PathLike
from fstlm.pipeline.suitability import warn_if_unsuited
from fstlm.scorers.model import Model
from fstlm.scorers.unknown import UNKNOWN_COST, UnknownRule, check_unknown_rule
from fstlm.search.cache import PrefixCache

SENTENCES_AT_ONCE = 1000


def score(
    sentences: Iterable[str], model: Model | PathLike, *, unknown: UnknownRule = UNKNOWN_COST
) -> Iterator[float]:
    """The cost of each tokenised sentence, with its end: -ln P, as `Rescorer` reckons it."""
    model = model if isinstance(model, Model) else Model.load(model)
    rule, dictionary = check_unknown_rule(unknown), Dictionary(model.encoding)
    remaining = map(split_words, [sentences] if isinstance(sentences, str) else sentences)
    fit, warned = Fit(), False
    while block := list(islice(remaining, SENTENCES_AT_ONCE)):
        spellings = dictionary.look_up(list(chain.from_iterable(block)))
        fit += Fit.of((spelling, 1) for spelling in spellings)
        warned = warned or warn_if_unsuited(fit, model.encoding)
        units = [list(chain.from_iterable(dictionary.look_up(words))) for words in block]
        with PrefixCache(model.scorer.fork(), rule) as cache:
            costs = cache.sentence_costs(units)
        yield from costs.tolist()
