"""Encodings that list the spelling of every token they know: Unk, BPE_Unk and word codes."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from fstlm.encoding.units import UNKNOWN_NAME, literal
from fstlm.errors import InputError

log = logging.getLogger(__name__)

Code = tuple[int, ...]


class SpellingTable:
    """Spells the tokens in its table, and any other as `<unk>`."""

    def __init__(self, spellings: Mapping[str, Sequence[str]]) -> None:
        self.spellings = spellings

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[str]]) -> "SpellingTable":
        return cls({token: units for token, *units in rows})

    def rows(self) -> list[Sequence[str]]:
        return [(token, *units) for token, units in self.spellings.items()]

    def spell(self, token: str) -> Sequence[str]:
        return self.spellings.get(token, (UNKNOWN_NAME,))

    def units(self, tokens: Iterable[str]) -> list[str]:
        """The units in use, in order of first use."""
        return list(dict.fromkeys(unit for units in self.spellings.values() for unit in units))


class WholeWords:
    """Each token is its own unit."""

    def spell(self, token: str) -> Sequence[str]:
        return (token,)

    def rows(self) -> list[Sequence[str]]:
        return []

    def units(self, tokens: Iterable[str]) -> list[str]:
        return list(tokens)


def by_frequency(counts: Counter[str]) -> list[str]:
    """Tokens from the most frequent, in alphabetical order on a tie."""
    return sorted(counts, key=lambda token: (-counts[token], token))


def learn_unk(counts: Counter[str], size: int) -> SpellingTable:
    """The truncated vocabulary: the `size` most frequent tokens are one unit each."""
    return SpellingTable({token: (literal(token),) for token in by_frequency(counts)[:size]})


def split_rare(counts: Counter[str], size: int, keep: int) -> tuple[list[str], list[str]]:
    """The tokens that stay whole, and those to code with `size` pseudo-words."""
    if not 2 <= size <= 10**6:
        raise InputError(f"a code needs from 2 to a million pseudo-words, and --size is {size}")
    if len(counts) <= keep:
        log.warning("no word is coded: the text has %d, and --keep is %d", len(counts), keep)
    tokens = by_frequency(counts)
    return tokens[:keep], tokens[keep:]


def pseudo_word(number: int) -> str:
    return f"<p{number}>"


def coded_table(
    kept: Sequence[str],
    rare: Sequence[str],
    codes: Sequence[Code],
    name: Callable[[int, int], str] = lambda place, digit: pseudo_word(digit),
) -> SpellingTable:
    """Whole tokens, and for each rare one the names of its code's digits."""
    spellings = {token: [literal(token)] for token in kept}
    for token, code in zip(rare, codes, strict=True):
        spellings[token] = [name(place, digit) for place, digit in enumerate(code)]
    return SpellingTable(spellings)
