"""The word column of OpenFst's and Kaldi's text formats, which holds either words or labels.

A column of digits holds labels, unless the symbol table or the other lattices show that they are
words such as `2`.
"""

import logging
from collections.abc import Callable, Sequence

import numpy as np

from fstlm.formats import columns
from fstlm.formats.lattice_file import Entry, LatticeFile, Undecided
from fstlm.lattice.graph import Tape
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.symbols import Symbols

log = logging.getLogger(__name__)

MAX_DIGITS = 30  # more than any label has


class _AmbiguousDigitsError(Exception):
    """A column makes sense both as words and as labels, and no other lattice has shown which."""


def parse_word_column(
    fields: Sequence[bytes], line_numbers: Sequence[int], file: LatticeFile
) -> Tape:
    """Parse a column as words with a table of their own, or as labels with none.

    Call this only within `build_or_postpone`.
    """
    if not _holds_words(fields, file):
        return Tape(columns.parse_integers(fields, line_numbers, "a label"), None)
    return with_named_epsilon(columns.parse_words(fields, line_numbers), file.symbols)


def with_named_epsilon(tape: Tape, table: Symbols | None) -> Tape:
    """Turn into epsilon the word that `table` lists as label 0, whatever it is called."""
    if table is None or tape.symbols is None:
        return tape
    name = table.get(0)
    epsilons = [label for label, word in tape.symbols.items() if label and word == name]
    if not epsilons:
        return tape
    return Tape(np.where(tape.labels == epsilons[0], 0, tape.labels), tape.symbols)


def build_or_postpone(file: LatticeFile, key: str, build: Callable[[], Lattice]) -> Entry:
    """Build a lattice as `try_build` does, or put that off if its word column is ambiguous."""
    evidence = file.evidence

    def decide() -> list[Lattice]:
        if evidence.has_words is None:
            evidence.has_words = False
            log.warning(
                "%s: its numbers are read as labels, but the symbol table has them as words too",
                file.name,
            )
        return [file.try_build(key, build)]

    try:
        return file.try_build(key, build)
    except _AmbiguousDigitsError:
        return Undecided(lambda: evidence.has_words is not None, decide)


def _holds_words(fields: Sequence[bytes], file: LatticeFile) -> bool:
    """Return whether a column holds words, and keep a certain answer for later columns."""
    evidence = file.evidence
    if not fields:
        return False
    if not all(map(bytes.isdigit, fields)):
        evidence.has_words = True
        return True
    if file.symbols is None:
        if evidence.has_words and b"0" in fields:
            log.warning("%s: has only numbers, so its 0 is read as epsilon", file.name)
            return False
        return bool(evidence.has_words)
    if not evidence.numerals.issuperset(fields):
        evidence.has_words = False
        return False

    # Each field is a word of the table. See what it would mean as a label.
    numerals = [field.decode() for field in set(fields)]
    label_words = [file.symbols.get(int(numeral[:MAX_DIGITS])) for numeral in numerals]
    if label_words == numerals:
        return False
    if any(
        word is None and number != "0" for word, number in zip(label_words, numerals, strict=True)
    ):
        evidence.has_words = True
    if evidence.has_words is None:
        raise _AmbiguousDigitsError
    return evidence.has_words
