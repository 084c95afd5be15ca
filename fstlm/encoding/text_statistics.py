"""Statistics of a text under an encoding: its size in units, its OOV rate, and spelling lengths."""

from collections import Counter
from dataclasses import dataclass
from itertools import chain

from fstlm.encoding.encoding import Encoding, EncodingStats
from fstlm.encoding.text import read_sentences
from fstlm.encoding.tokeniser import AnyEncoding
from fstlm.encoding.units import SPECIAL_UNITS, count_characters
from fstlm.files import Paths


@dataclass(frozen=True)
class TextStatistics:
    """Counts over an encoded text, by token (every running word) and by type (each distinct word).

    Attributes:
        tokens: the counts of words, units and OOV words over the running words.
        types: the same counts over the distinct words.
        by_token: how many running words have each length in units.
        by_type: how many distinct words have each length in units.
    """

    tokens: EncodingStats
    types: EncodingStats
    by_token: Counter[int]
    by_type: Counter[int]

    @classmethod
    def of(cls, texts: Paths, encoding: AnyEncoding) -> "TextStatistics":
        """Read one or more text files, and count their words' units under an encoding."""
        counts = Counter(chain.from_iterable(read_sentences(texts)))
        spellings = encoding.encode(list(counts))
        spellings_with_counts = list(zip(spellings, counts.values(), strict=True))
        by_token = Counter[int]()
        for units, count in spellings_with_counts:
            by_token[len(units)] += count
        return cls(
            tokens=EncodingStats.of(spellings_with_counts),
            types=EncodingStats.of((units, 1) for units in spellings),
            by_token=by_token,
            by_type=Counter(map(len, spellings)),
        )


def unit_lengths(encoding: Encoding) -> Counter[int]:
    """Count an encoding's units by length in characters. `</w>` and pseudo-words have length 0."""
    return Counter(map(count_characters, encoding.units[len(SPECIAL_UNITS) :]))
