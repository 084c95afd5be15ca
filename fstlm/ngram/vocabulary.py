"""An n-gram model's words. They are bytes, and are found by their 64-bit hashes, as in KenLM."""

import hashlib
import unicodedata
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fstlm.errors import InputError
from fstlm.lattice.arrays import Ints
from fstlm.lattice.symbols import parse_units_table_name, units_table_name
from fstlm.ngram.fields import Fields, Hashes

START_WORD = "<s>"
END_WORD = "</s>"
UNKNOWN_WORDS = ("<unk>", "<UNK>")  # the first that a model lists is its unknown word
UNLISTED = -1  # the ID of a word that the model lacks

ONLY_HASHES = (
    "this KenLM binary holds only the hashes of its words, because it was built with "
    "`build_binary -v`; build it again without -v, or use its ARPA file"
)


def to_bytes(word: str) -> bytes:
    """Return a word's bytes: the inverse of `to_text`."""
    return word.encode(errors="surrogateescape")


def to_text(word: bytes) -> str:
    """Decode a word as UTF-8. Any other bytes become lone surrogates, so that none is lost."""
    return word.decode(errors="surrogateescape")


class Vocabulary:
    """A mapping from words to IDs, which run from 0 up.

    Attributes:
        size: the number of IDs.
        text: every word followed by a newline, by ID; or None if only the hashes are known.
            The name of an encoding's table of units may follow the last newline.
    """

    def __init__(self, size: int, text: bytes | None, hashes: Hashes, ids: Ints) -> None:
        """Index words by their hashes, which must be distinct. `ids` has the ID for each hash."""
        self.size = size
        self.text = text
        rows = np.argsort(hashes)
        self._hashes = np.append(hashes[rows], np.uint64(2**64 - 1))  # so that every search ends
        self._ids = np.append(ids[rows], UNLISTED)
        # A hash's top bits choose a bucket, and most words are the first in theirs.
        bucket_bits = len(hashes).bit_length() + 2
        self._shift = np.uint64(64 - bucket_bits)
        self._first_in_bucket = np.full(2**bucket_bits, len(hashes), np.int32)
        buckets = (self._hashes >> self._shift).view(np.int64)
        self._first_in_bucket[buckets[::-1]] = np.arange(len(buckets))[::-1]

    @classmethod
    def from_text(cls, text: bytes) -> "Vocabulary":
        """Return the vocabulary of distinct words that are each followed by a newline."""
        hashes = _lines(text).hashes()
        return cls(len(hashes), text, hashes, np.arange(len(hashes)))

    @cached_property
    def words(self) -> list[str]:
        """The words by ID, as `to_text` decodes them. Raises InputError if they are not known."""
        return to_text(self._known_text()).split("\n")[:-1]

    @property
    def encoding_fingerprint(self) -> str | None:
        """The fingerprint of the encoding whose units the words are, if one is recorded."""
        text = self.text or b""
        return parse_units_table_name(to_text(text[text.rfind(b"\n") + 1 :]))

    def record_encoding(self, fingerprint: str) -> None:
        """Record, in a new vocabulary, that its words are the units of this encoding."""
        self.text = self._known_text() + to_bytes(units_table_name(fingerprint))

    def fields(self) -> Fields:
        """Return the words' bytes by ID. Raises InputError if they are not known."""
        return _lines(self._known_text())

    def _known_text(self) -> bytes:
        if self.text is None:
            raise InputError(ONLY_HASHES)
        return self.text

    def digest(self) -> bytes:
        """Return a digest of the words and their IDs."""
        return hashlib.sha256(self._hashes.tobytes() + self._ids.tobytes()).digest()

    def find_exact(self, words: Fields) -> Ints:
        """Return the ID of the word with each field's bytes, or `UNLISTED`."""
        hashes = words.hashes()
        positions = self._first_in_bucket.take((hashes >> self._shift).view(np.int64))
        ids = self._ids.take(positions)
        others = np.flatnonzero(self._hashes.take(positions) != hashes)
        hashes, positions = hashes[others], positions[others]
        positions += self._hashes[positions] < hashes  # most of the others are second
        later = np.flatnonzero(self._hashes[positions] < hashes)
        positions[later] = np.searchsorted(self._hashes, hashes[later])
        ids[others] = np.where(self._hashes[positions] == hashes, self._ids[positions], UNLISTED)
        return ids

    def find(self, words: Sequence[str]) -> Ints:
        """Return each word's ID, or `UNLISTED`. It is matched by its bytes, and else in NFC."""
        ids = self._find_strings(words)
        unlisted = np.flatnonzero(ids == UNLISTED).tolist()
        accented = [row for row in unlisted if not words[row].isascii()]
        if accented:
            composed = [unicodedata.normalize("NFC", words[row]) for row in accented]
            composed_ids = self._find_strings(composed)
            other_ids = self._find_strings([self._other_form(word) for word in composed])
            ids[accented] = np.where(composed_ids == UNLISTED, other_ids, composed_ids)
        return ids

    def _find_strings(self, words: Sequence[str]) -> Ints:
        return self.find_exact(Fields.of(list(map(to_bytes, words))))

    def _other_form(self, composed: str) -> str:
        """Return how the model would list a word that it does not list in NFC."""
        if self.text is None:
            return unicodedata.normalize("NFD", composed)
        return self._words_not_in_nfc.get(composed, composed)

    @cached_property
    def _words_not_in_nfc(self) -> dict[str, str]:
        """The first such word for each NFC form."""
        if unicodedata.is_normalized("NFC", to_text(self._known_text())):
            return {}
        words = [word for word in self.words if not unicodedata.is_normalized("NFC", word)]
        return {unicodedata.normalize("NFC", word): word for word in reversed(words)}


def _lines(text: bytes) -> Fields:
    """Return a field for each line of a text."""
    return Fields.ending_at(text, np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")))
