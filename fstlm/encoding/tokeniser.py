"""A pretrained model's tokeniser, adapted to serve as an encoding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fstlm.encoding.encoding import Encoding, EncodingStats
from fstlm.encoding.running_text import ATTACHED, SPACED, is_upper_case, running_text
from fstlm.lattice.lattice import Lattice

# A piece from inside a sentence is tokenised after a dummy prefix, whose units are then removed.
# The prefix is this word, or a line break: text that the piece will not merge with.
DUMMY_WORD = "a"


@dataclass(frozen=True, eq=False)
class Tokeniser:
    """An encoding that spells running text with a pretrained model's own tokeniser.

    A lattice is spelled in pieces, which `fstlm.encoding.running_text` describes. Where the
    tokeniser merges across pieces, a whole sentence's units differ from those of its pieces.

    Attributes:
        fingerprint: a string that identifies the tokeniser and its settings.
        units: the name of each unit, indexed by its ID.
        tokenise: a function from a list of texts to the unit IDs of each.
        lowercase_all_caps: whether text that is mostly in capitals is lowercased first.
        sentence_prefix: the text that the model expects before a sentence's first word.
        fit: empty counts, as the tokeniser's training text is not known.
    """

    fingerprint: str
    units: Sequence[str]
    tokenise: Callable[[list[str]], list[list[int]]]
    lowercase_all_caps: bool
    sentence_prefix: str = ""
    fit: EncodingStats = field(default_factory=EncodingStats)
    has_variants = False

    def encode(self, pieces: Sequence[str]) -> list[list[int]]:
        """Return the unit IDs of each piece, as it would be tokenised inside a sentence."""
        pieces = [self._mark_sentence_start(piece) for piece in pieces]
        texts = [self._with_dummy_prefix(piece) for piece in pieces]
        before_spaced, before_attached, *spellings = self.tokenise(
            [DUMMY_WORD, self._prefix_for_attached, *texts]
        )
        prefix_units = {SPACED: before_spaced, ATTACHED: before_attached}
        return [
            _remove_prefix(units, prefix_units.get(piece[:1], []))
            for piece, units in zip(pieces, spellings, strict=True)
        ]

    def _with_dummy_prefix(self, piece: str) -> str:
        """Return the text to tokenise for a piece. A sentence's first piece needs no prefix."""
        if piece.startswith(SPACED):
            return DUMMY_WORD + piece
        if piece.startswith(ATTACHED):
            return self._prefix_for_attached + piece.removeprefix(ATTACHED)
        return piece

    @cached_property
    def _prefix_for_attached(self) -> str:
        """An attached piece's dummy prefix: a line break, unless that acts as a space, as in T5."""
        with_break, with_space = self.tokenise([f"{DUMMY_WORD}\n.", f"{DUMMY_WORD} ."])
        return DUMMY_WORD if with_break == with_space else "\n"

    def variants(self, pieces: Sequence[str]) -> list[list[list[int]]]:
        """Return each piece's only spelling, in the form that `Encoding.variants` returns."""
        return [[units] for units in self.encode(pieces)]

    def encode_sentences(self, sentences: Sequence[Sequence[str]]) -> list[list[int]]:
        """Detokenise each sentence, and return the unit IDs that the tokeniser gives it whole."""
        texts = []
        for words in sentences:
            text = running_text(words)
            if self._should_lowercase(words):
                text = text.lower()
            texts.append(self._mark_sentence_start(text))
        return self.tokenise(texts) if texts else []

    def relabel_with_pieces(self, lattice: Lattice, pieces: Sequence[str]) -> Lattice:
        """Return a copy of the lattice in which each arc's word is replaced by its piece."""
        words, _ = lattice.vocabulary
        if self._should_lowercase(words):
            pieces = [piece.lower() for piece in pieces]
        piece_labels = {"": 0}
        labels = np.array([piece_labels.setdefault(piece, len(piece_labels)) for piece in pieces])
        return replace(lattice, labels=labels, symbols=dict(enumerate(piece_labels)))

    def _mark_sentence_start(self, text: str) -> str:
        """Return the text, with `sentence_prefix` prepended if it starts a sentence."""
        starts_sentence = text and not text.startswith((SPACED, ATTACHED))
        return self.sentence_prefix + text if starts_sentence else text

    def _should_lowercase(self, words: Sequence[str]) -> bool:
        return self.lowercase_all_caps and is_upper_case(words)


def _remove_prefix(units: list[int], prefix: list[int]) -> list[int]:
    """Return the units without `prefix` if they start with it, and otherwise unchanged."""
    return units[len(prefix) :] if units[: len(prefix)] == prefix else units


AnyEncoding = Encoding | Tokeniser
