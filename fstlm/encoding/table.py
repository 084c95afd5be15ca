"""Encodings that list the spelling of every token they know: Unk, Huffman and BPE_Unk."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from fstlm.encoding.units import UNKNOWN_NAME, literal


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

    def units(self) -> list[str]:
        """The units in use, in order of first use."""
        return list(dict.fromkeys(unit for units in self.spellings.values() for unit in units))


class WholeWords:
    """Each token is its own unit."""

    def spell(self, token: str) -> Sequence[str]:
        return (token,)

    def rows(self) -> list[Sequence[str]]:
        return []


def by_frequency(counts: Counter[str]) -> list[str]:
    """Tokens from the most frequent, in alphabetical order on a tie."""
    return sorted(counts, key=lambda token: (-counts[token], token))


def learn_unk(counts: Counter[str], size: int) -> SpellingTable:
    """The truncated vocabulary: the `size` most frequent tokens are one unit each."""
    return SpellingTable({token: (literal(token),) for token in by_frequency(counts)[:size]})
