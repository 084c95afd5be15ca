"""A pretrained model's tokeniser as an encoding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fstlm.encoding.encoding import Encoding, EncodingStats
from fstlm.encoding.running_text import ATTACHED, SPACED, is_upper_case, running_text
from fstlm.lattice.lattice import Lattice

ANCHOR = "a"  # a piece is tokenised after this or its line break, which it will not merge with


@dataclass(frozen=True, eq=False)
class Tokeniser:
    """Spells running text. A sentence's units may differ from its pieces', where tokens merge.

    Attributes:
        tokenise: gives each text's units.
        lowers: whether text that is mostly in capitals is read in lower case.
        lead: what the model expects before a sentence's first word.
    """

    fingerprint: str
    units: Sequence[str]
    tokenise: Callable[[list[str]], list[list[int]]]
    lowers: bool
    lead: str = ""
    fit: EncodingStats = field(default_factory=EncodingStats)
    has_variants = False

    def encode(self, pieces: Sequence[str]) -> list[list[int]]:
        """The units of each piece."""
        pieces = [self._led(piece) for piece in pieces]
        before = {SPACED: ANCHOR + SPACED, ATTACHED: self._joint}
        texts = [before.get(piece[:1], piece[:1]) + piece[1:] for piece in pieces]
        word, joint, *spellings = self.tokenise([ANCHOR, self._joint, *texts])
        anchors = {SPACED: word, ATTACHED: joint}
        return [
            _less_prefix(units, anchors.get(piece[:1], []))
            for piece, units in zip(pieces, spellings, strict=True)
        ]

    @cached_property
    def _joint(self) -> str:
        """What an attached piece is tokenised after. To T5 a line break is a space."""
        broken, spaced = self.tokenise([f"{ANCHOR}{joint}." for joint in (ATTACHED, SPACED)])
        return ANCHOR if broken == spaced else ATTACHED

    def variants(self, pieces: Sequence[str]) -> list[list[list[int]]]:
        return [[units] for units in self.encode(pieces)]

    def encode_sentences(self, sentences: Sequence[Sequence[str]]) -> list[list[int]]:
        """The model's own units for each sentence."""
        texts = [self._led(self._case(words)(running_text(words))) for words in sentences]
        return self.tokenise(texts) if texts else []

    def relabelled(self, lattice: Lattice, pieces: Sequence[str]) -> Lattice:
        """The lattice with each arc's piece for its word."""
        case, numbers = self._case(lattice.vocabulary[0]), {"": 0}
        labels = np.array([numbers.setdefault(case(piece), len(numbers)) for piece in pieces])
        return replace(lattice, labels=labels, symbols=dict(enumerate(numbers)))

    def _led(self, text: str) -> str:
        return text if text[:1] in ("", SPACED, ATTACHED) else self.lead + text

    def _case(self, words: Sequence[str]) -> Callable[[str], str]:
        return str.lower if self.lowers and is_upper_case(words) else str


def _less_prefix(units: list[int], prefix: list[int]) -> list[int]:
    return units[len(prefix) :] if units[: len(prefix)] == prefix else units


AnyEncoding = Encoding | Tokeniser
