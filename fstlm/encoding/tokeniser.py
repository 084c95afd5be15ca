"""A pretrained model's tokeniser as an encoding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fstlm.encoding.encoding import Encoding, Fit
from fstlm.encoding.running_text import FIRST, PLACES, is_upper_case, running_text, written
from fstlm.lattice.arrays import Ints
from fstlm.lattice.graph import Lattice

# A piece is a word's text after a mark of its place: a space, a line break if it is attached, or
# nothing if it is the first. It is tokenised after this text, which it will not merge with.
ANCHORS = {" ": "a", "\n": ""}


@dataclass(frozen=True, eq=False)
class Tokeniser:
    """Spells running text. A sentence's units may differ from its pieces', where tokens merge.

    Attributes:
        tokenise: gives each text's units.
        lowers: whether text that is all in capitals is read in lower case.
    """

    fingerprint: str
    units: Sequence[str]
    tokenise: Callable[[list[str]], list[list[int]]]
    lowers: bool
    fit: Fit = field(default_factory=Fit)

    def encode(self, pieces: Sequence[str]) -> list[list[int]]:
        """The units of each piece."""
        texts = [ANCHORS.get(piece[:1], "") + piece for piece in pieces]
        after_word, after_line, *spellings = self.tokenise([ANCHORS[" "], "\n", *texts])
        anchors = {" ": after_word, "\n": after_line}
        return [
            _less_prefix(units, anchors.get(piece[:1], []))
            for piece, units in zip(pieces, spellings, strict=True)
        ]

    def encode_sentences(self, sentences: Sequence[Sequence[str]]) -> list[list[int]]:
        """The model's own units for each sentence."""
        texts = [self._case(words)(running_text(words)) for words in sentences]
        return self.tokenise(texts) if texts else []

    def pieces(self, lattice: Lattice, places: Ints) -> Lattice:
        """The lattice with pieces for words, given the place of each arc."""
        words, numbers = lattice.vocabulary
        labels, case = np.where(numbers > 0, numbers * PLACES + places, 0), self._case(words)

        def piece(word: int, place: int) -> str:
            spaced, text, _ = written(words[word], place)
            return ("" if place == FIRST else " " if spaced else "\n") + case(text)

        symbols = {n: piece(*divmod(n, PLACES)) for n in np.unique(labels).tolist() if n}
        return replace(lattice, labels=labels, symbols=symbols)

    def _case(self, words: Sequence[str]) -> Callable[[str], str]:
        return str.lower if self.lowers and is_upper_case(words) else str


def _less_prefix(units: list[int], prefix: list[int]) -> list[int]:
    return units[len(prefix) :] if units[: len(prefix)] == prefix else units


AnyEncoding = Encoding | Tokeniser
