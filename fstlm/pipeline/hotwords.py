"""Hotwords as a named input of lattices, and as the score that this input becomes."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from typing import Protocol, TypeVar

from fstlm.formats.hotword_lists import HotwordLists, Phrases, as_phrases
from fstlm.lattice.lattice import Lattice
from fstlm.pipeline.streams import try_transform
from fstlm.search.ctc.labels import CtcLabels
from fstlm.search.hotwords import HOTWORDS, Hotwords, add_hotword_costs, fold_case

log = logging.getLogger(__name__)


class _HasKey(Protocol):
    @property
    def key(self) -> str: ...


Utterance = TypeVar("Utterance", bound=_HasKey)


@lru_cache(maxsize=4)
def compile_hotwords(phrases: Phrases) -> Hotwords:
    """Return the automaton of some phrases. A list that all utterances share is built once."""
    return Hotwords(phrases)


def with_hotwords(lattices: Iterable[Lattice], lists: HotwordLists) -> Iterator[Lattice]:
    """Yield each lattice with the score `hotwords` for its phrases."""
    for lattice in warn_if_no_key_matches(lattices, lists):
        yield score_hotwords(lattice.with_inputs(hotwords=lists.phrases_for(lattice.key)))


def score_hotwords(lattice: Lattice) -> Lattice:
    """Replace a lattice's input `hotwords`, if it has one, by the score of that name."""
    if HOTWORDS not in lattice.inputs or not lattice.has_symbols:  # the latter is reported later
        return lattice
    other_inputs = dict(lattice.inputs)
    hotwords = compile_hotwords(as_phrases(other_inputs.pop(HOTWORDS)))
    lattice = replace(lattice, inputs=other_inputs)
    return try_transform(lambda each: add_hotword_costs(each, hotwords), lattice)


def warn_if_no_key_matches(
    utterances: Iterable[Utterance], lists: HotwordLists
) -> Iterator[Utterance]:
    """Yield the utterances, and warn if the hotwords seem not to be listed under their keys."""
    matches = set()
    first_words = {phrase.partition(" ")[0] for phrase in lists.shared if " " in phrase}
    for utterance in utterances:
        matches.add(lists.has_list_for(utterance.key))
        if utterance.key in first_words:
            log.warning(
                "a hotword phrase starts with the key %r; put tabs between a key and its phrases",
                utterance.key,
            )
            first_words.clear()
        yield utterance
    if lists.by_key and matches == {False}:
        log.warning(
            "no utterance has a key of the hotword lists, such as %r; a line with a tab is a key "
            "and then its phrases",
            next(iter(lists.by_key)),
        )


def warn_if_unspellable(lists: HotwordLists, labels: CtcLabels) -> None:
    """Warn of the phrases that have a letter which no CTC label writes, in any case."""
    if labels.has_byte_pieces:
        return
    letters = set(fold_case("".join(labels.alphabet)))
    phrases = dict.fromkeys(chain(lists.shared, *lists.by_key.values()))
    unspellable = [
        phrase for phrase in phrases if not letters.issuperset("".join(fold_case(phrase).split()))
    ]
    if unspellable:
        log.warning(
            "the CTC labels cannot spell %d of the hotwords, such as %r; write each as the model "
            "would",
            len(unspellable),
            unspellable[0],
        )
