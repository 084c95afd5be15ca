"""Lists of hotwords, for all utterances or for each one."""

import logging
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain

from fstlm.errors import InputError
from fstlm.files import PathLike, decode_utf8, name_of_file, reading, unstripped_lines
from fstlm.lattice.words import normal_form

log = logging.getLogger(__name__)

MAX_BYTES = 2**30
CSV_MARK = re.compile(r'[,;][^\d\s]|^".*"$')

Phrases = tuple[str, ...]
AnyHotwords = PathLike | Iterable[str] | Mapping[str, Iterable[str]]


@dataclass(frozen=True)
class HotwordLists:
    """The words and phrases to favour in each utterance.

    Attributes:
        shared: those for all utterances.
        by_key: further ones for single utterances, by their keys in normal form.
    """

    shared: Phrases
    by_key: Mapping[str, Phrases]

    @classmethod
    def of(cls, hotwords: AnyHotwords) -> "HotwordLists":
        """Make the lists from a file, from phrases for all utterances, or from phrases by key."""
        if isinstance(hotwords, str | os.PathLike):
            return cls.read(hotwords)
        if isinstance(hotwords, Mapping):
            return cls((), {normal_form(key): as_phrases(each) for key, each in hotwords.items()})
        return cls(as_phrases(hotwords), {})

    @classmethod
    def read(cls, path: PathLike) -> "HotwordLists":
        """Read a file whose lines are each a phrase for all, or a key and phrases between tabs.

        A key may have several lines. In a file where no key has a phrase, a tab is white space.
        """
        with reading(path) as stream:
            content = stream.take_up_to(MAX_BYTES)
            if not stream.at_end():
                raise InputError("is too large to be a list of hotwords")
            lines = [line.lstrip() for line in unstripped_lines(decode_utf8(content))]
        has_keys = any("\t" in line.rstrip() for line in lines)
        shared = []
        by_key: dict[str, list[str]] = {}
        for line in filter(None, lines):
            first, *others = map(str.strip, line.split("\t"))
            if others and has_keys:
                by_key.setdefault(normal_form(first), []).extend(filter(None, others))
            else:
                shared.append(first)
        _warn_if_misread(path, [*shared, *chain.from_iterable(by_key.values())])
        return cls(tuple(shared), {key: tuple(phrases) for key, phrases in by_key.items()})

    def has_list_for(self, key: str) -> bool:
        """Return whether an utterance has a list of its own."""
        return normal_form(key) in self.by_key

    def phrases_for(self, key: str) -> Phrases:
        """Return all the phrases for an utterance."""
        return self.shared + self.by_key.get(normal_form(key), ())


def _warn_if_misread(path: PathLike, phrases: list[str]) -> None:
    """Warn if a file has no phrases, or seems to be CSV."""
    if not phrases:
        log.warning("%s: has no hotwords", name_of_file(path))
    elif suspect := next(filter(CSV_MARK.search, phrases), None):
        log.warning(
            "%s: %r is taken as one phrase, with its punctuation; separate phrases by lines or "
            "tabs, with no quotes",
            name_of_file(path),
            suspect,
        )


def as_phrases(phrases: Iterable[str]) -> Phrases:
    """Return a list of phrases as a tuple. Raise InputError if it is anything else."""
    if isinstance(phrases, Iterable) and not isinstance(phrases, str | Mapping):
        listed = tuple(phrases)
        if set(map(type, listed)) <= {str} or all(isinstance(each, str) for each in listed):
            return listed
    raise InputError('hotwords must be a list of words or phrases, such as ["Ada", "New York"]')
