"""What an encoding makes of a text: its size in units, its coverage, and lengths."""

from collections import Counter
from dataclasses import dataclass
from itertools import chain

from fstlm.encoding.encoding import Encoding, EncodingStats
from fstlm.encoding.text import read_sentences
from fstlm.encoding.tokeniser import AnyEncoding
from fstlm.encoding.units import SPECIAL_UNITS, characters_in
from fstlm.files import Paths


@dataclass(frozen=True)
class TextStatistics:
    """Tokens are the words as they run, and types the distinct words.

    Attributes:
        by_token, by_type: how many words take each number of units.
    """

    tokens: EncodingStats
    types: EncodingStats
    by_token: Counter[int]
    by_type: Counter[int]

    @classmethod
    def of(cls, texts: Paths, encoding: AnyEncoding) -> "TextStatistics":
        counts = Counter(chain.from_iterable(read_sentences(texts)))
        spelled = list(zip(encoding.encode(list(counts)), counts.values(), strict=True))
        by_token = Counter[int]()
        for units, count in spelled:
            by_token[len(units)] += count
        types = EncodingStats.of((units, 1) for units, _ in spelled)
        return cls(
            EncodingStats.of(spelled), types, by_token, Counter(len(units) for units, _ in spelled)
        )


def unit_lengths(encoding: Encoding) -> Counter[int]:
    """How many units stand for each number of characters. `</w>` and pseudo-words have none."""
    return Counter(map(characters_in, encoding.units[len(SPECIAL_UNITS) :]))
