"""One symbol table for all the lattices of an archive that holds only numbers."""

import numpy as np

from fstlm.lattice.arrays import Ints, distinct
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.symbols import EPSILON, NON_WORDS, Symbols


def as_token(text: str) -> str:
    """A key or word for a format in which white space would end it."""
    return "_".join(text.split()) or "_"


class Numbering:
    """Words keep their numbers in the table given, and others get new ones after those.

    Attributes:
        grown: whether any has.
    """

    def __init__(self, table: Symbols | None) -> None:
        self._numbers = {word: label for label, word in (table or {}).items() if label}
        self._last, self.grown = max(table or [0]), False

    def labels(self, lattice: Lattice) -> Ints:
        """[arcs]. A mark such as `!NULL` is epsilon, unless the table has it."""
        if lattice.symbols is None:
            return lattice.labels
        used = distinct(lattice.labels)
        numbers = [self._number(lattice.symbols[label]) if label else 0 for label in used.tolist()]
        return np.array(numbers, np.int64)[np.searchsorted(used, lattice.labels)]

    def _number(self, word: str) -> int:
        if word not in self._numbers and word not in NON_WORDS:
            self._last, self.grown = self._last + 1, True
            self._numbers[word] = self._last
        return self._numbers.get(word, 0)

    def table(self) -> bytes:
        rows = {EPSILON: 0, **self._numbers}.items()
        return "".join(f"{as_token(word)} {label}\n" for word, label in rows).encode()
