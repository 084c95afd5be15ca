"""One symbol table for all the lattices of an archive that stores word ids and no words."""

from functools import cached_property

import numpy as np

from fstlm.lattice.arrays import Ints, sorted_unique
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.symbols import EPSILON, NON_WORDS, Symbols
from fstlm.lattice.words import normal_form, split_fields


def replace_whitespace(text: str) -> str:
    """Replace ASCII white space with underscores, so that a key or word is one non-empty field."""
    return "_".join(split_fields(text)) or "_"


class WordNumbering:
    """A symbol table that grows: its words keep their ids, and new words get ids after those."""

    def __init__(self, symbols: Symbols | None) -> None:
        self._table = {label: word for label, word in (symbols or {}).items() if label}
        self._ids = {word: label for label, word in self._table.items()}
        self._new_words: dict[int, str] = {}
        self._last_id = max(symbols or [0])

    @property
    def has_new_words(self) -> bool:
        """Whether any word has been added to the initial table."""
        return bool(self._new_words)

    def word_ids(self, lattice: Lattice) -> Ints:
        """Return each arc's word id. A non-word such as `!NULL` is 0, unless the table lists it."""
        if lattice.symbols is None:
            return lattice.labels
        labels = sorted_unique(lattice.labels)
        ids = [
            self._find_or_add(lattice.symbols[label], label) if label else 0
            for label in labels.tolist()
        ]
        return np.array(ids, np.int64)[np.searchsorted(labels, lattice.labels)]

    def _find_or_add(self, word: str, label: int) -> int:
        """Return the id of a word that has this label in its lattice.

        That is the label itself if the table agrees. Otherwise the word is looked up by its bytes
        and then in normal form, and if it is new it gets the next free id.
        """
        if self._table.get(label) == word:
            return label
        known_id = self._ids.get(word) or self._ids_by_normal_form.get(normal_form(word), 0)
        if known_id or word in NON_WORDS:
            return known_id
        self._last_id += 1
        self._ids[word] = self._last_id
        self._new_words[self._last_id] = word
        return self._last_id

    @cached_property
    def _ids_by_normal_form(self) -> dict[str, int]:
        return {normal_form(word): label for label, word in self._table.items()}

    def to_text(self) -> bytes:
        """Serialise the table in the format of Kaldi's `words.txt`."""
        words = {0: EPSILON, **self._table, **self._new_words}
        return "".join(
            f"{replace_whitespace(word)} {word_id}\n" for word_id, word in words.items()
        ).encode()
