"""One symbol table for all the lattices of an archive that stores word ids and no words."""

import numpy as np

from fstlm.lattice.arrays import Ints, sorted_unique
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.symbols import EPSILON, NON_WORDS, Symbols


def replace_whitespace(text: str) -> str:
    """Replace white space with underscores, so that a key or word is one non-empty field."""
    return "_".join(text.split()) or "_"


class WordNumbering:
    """A symbol table that grows: its words keep their ids, and new words get ids after those.

    Attributes:
        has_new_words: whether any word has been added to the initial table.
    """

    def __init__(self, symbols: Symbols | None) -> None:
        self._ids = {word: label for label, word in (symbols or {}).items() if label}
        self._last_id = max(symbols or [0])
        self.has_new_words = False

    def word_ids(self, lattice: Lattice) -> Ints:
        """Return each arc's word id. A non-word such as `!NULL` is 0, unless the table lists it."""
        if lattice.symbols is None:
            return lattice.labels
        labels = sorted_unique(lattice.labels)
        ids = [
            self._find_or_add(lattice.symbols[label]) if label else 0 for label in labels.tolist()
        ]
        return np.array(ids, np.int64)[np.searchsorted(labels, lattice.labels)]

    def _find_or_add(self, word: str) -> int:
        """Return a word's id, assigning the next free one if the word is new."""
        if word not in self._ids and word not in NON_WORDS:
            self._last_id += 1
            self._ids[word] = self._last_id
            self.has_new_words = True
        return self._ids.get(word, 0)

    def to_text(self) -> bytes:
        """Serialise the table in the format of Kaldi's `words.txt`."""
        ids = {EPSILON: 0, **self._ids}
        return "".join(
            f"{replace_whitespace(word)} {word_id}\n" for word, word_id in ids.items()
        ).encode()
