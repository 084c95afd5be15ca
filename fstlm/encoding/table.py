"""Encodings with a closed vocabulary and one spelling per token: Unk, BPE_Unk and word codes.

A word code spells a rare token as a sequence of digits, each of which is a *pseudo-word* unit.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from fstlm.encoding.units import UNKNOWN_NAME, escape
from fstlm.errors import InputError

log = logging.getLogger(__name__)

Code = tuple[int, ...]  # a token's digits


class SpellingTable:
    """A speller that looks tokens up in a learned table. An OOV token is `<unk>`."""

    def __init__(self, spellings: Mapping[str, Sequence[str]]) -> None:
        self.spellings = spellings

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[str]]) -> "SpellingTable":
        """Load the rows that `rows` returns."""
        return cls({token: units for token, *units in rows})

    def rows(self) -> list[Sequence[str]]:
        """Return a row for each token: the token followed by its units."""
        return [(token, *units) for token, units in self.spellings.items()]

    def spell(self, token: str) -> Sequence[str]:
        """Return the names of a token's units."""
        return self.spellings.get(token, (UNKNOWN_NAME,))

    def units(self, tokens: Iterable[str]) -> list[str]:
        """Return the units in the table, in order of first use."""
        return list(dict.fromkeys(unit for units in self.spellings.values() for unit in units))


class WholeWords:
    """A speller for word-level models, with which each token is its own unit."""

    def spell(self, token: str) -> Sequence[str]:
        return (token,)

    def rows(self) -> list[Sequence[str]]:
        return []

    def units(self, tokens: Iterable[str]) -> list[str]:
        return list(tokens)


def by_frequency(counts: Counter[str]) -> list[str]:
    """Sort tokens by decreasing count, and alphabetically on a tie."""
    return sorted(counts, key=lambda token: (-counts[token], token))


def learn_unk(counts: Counter[str], size: int) -> SpellingTable:
    """Learn a truncated vocabulary, in which the `size` most frequent tokens are one unit each."""
    return SpellingTable({token: (escape(token),) for token in by_frequency(counts)[:size]})


def split_rare(counts: Counter[str], size: int, keep: int) -> tuple[list[str], list[str]]:
    """Return the `keep` most frequent tokens, which stay whole, and the rest, which get codes.

    Raises:
        InputError: if `size`, the number of pseudo-words, is out of range.
    """
    if not 2 <= size <= 10**6:
        raise InputError(f"a code needs from 2 to a million pseudo-words, and --size is {size}")
    if len(counts) <= keep:
        log.warning(
            "no word gets a code: the text has %d distinct words and --keep is %d; lower --keep",
            len(counts),
            keep,
        )
    tokens = by_frequency(counts)
    return tokens[:keep], tokens[keep:]


def pseudo_word(number: int) -> str:
    """Return the unit name of a pseudo-word, such as `<p7>`."""
    return f"<p{number}>"


def coded_table(
    frequent: Sequence[str],
    rare: Sequence[str],
    codes: Sequence[Code],
    unit_name: Callable[[int, int], str] = lambda position, digit: pseudo_word(digit),
) -> SpellingTable:
    """Build the table of a word code.

    Args:
        frequent: the tokens that are one unit each.
        rare: the tokens that are coded.
        codes: each rare token's digits.
        unit_name: a function that names a digit's unit, given its position and its value.
    """
    spellings = {token: [escape(token)] for token in frequent}
    for token, code in zip(rare, codes, strict=True):
        spellings[token] = [unit_name(position, digit) for position, digit in enumerate(code)]
    return SpellingTable(spellings)
