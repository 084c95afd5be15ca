"""Hotwords as a named input of lattices, and as the score that this input becomes."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Protocol, TypeVar

from fstlm.formats.hotword_lists import HotwordLists, Phrases, as_phrases
from fstlm.lattice.lattice import Lattice
from fstlm.pipeline.streams import try_transform
from fstlm.search.hotwords import HOTWORDS, Hotwords, add_hotword_costs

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
    """Yield the utterances, and warn at the end if the hotwords are listed under other keys."""
    matches = set()
    for utterance in utterances:
        matches.add(lists.has_list_for(utterance.key))
        yield utterance
    if lists.by_key and matches == {False}:
        log.warning(
            "no utterance has a key of the hotword lists, such as %r; a line with a tab is a key "
            "and then its phrases",
            next(iter(lists.by_key)),
        )
