"""The mapping transducer M, from words to units. A unit's label is its ID plus one."""

from collections.abc import Sequence

import numpy as np
import pynini

from fstlm.encoding.encoding import Encoding
from fstlm.encoding.tokeniser import AnyEncoding
from fstlm.errors import InputError
from fstlm.lattice.arrays import Ints
from fstlm.lattice.fst import ArcTable, to_symbol_table
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.symbols import EPSILON, NON_WORDS, Symbols, units_table_name
from fstlm.lattice.words import normal_form

ROOT = 0  # the start state, and the only final state
NO_COST = pynini.Weight.one("tropical")


class Transducer:
    """The mapping transducer, which covers the words seen so far and grows as new ones arrive.

    Each spelling is a loop through the root state, with the word on the arc of its first unit.
    Spellings with a common suffix share its states.

    Attributes:
        encoding: the encoding that spells the words.
        fst: the transducer, with no symbol tables and with its arcs sorted by input label.
        labels: the input label of each word.
        unit_symbols: the unit name for each output label.
    """

    def __init__(self, encoding: AnyEncoding) -> None:
        self.encoding = encoding
        self.fst = pynini.Fst()
        self.fst.set_start(self.fst.add_state())
        self.fst.set_final(ROOT)
        self.labels = {"": 0}
        self.unit_symbols = dict(enumerate([EPSILON, *encoding.units]))
        self._last_label = 0
        self._suffix_states: dict[tuple[int, int], int] = {}  # (unit label, next state) → state

    @classmethod
    def from_lattice(cls, stored: Lattice, encoding: Encoding, table: Symbols) -> "Transducer":
        """Load an M that was read from a file as a lattice.

        Raises:
            InputError: if it was not compiled from this encoding and this symbol table.
        """
        check_encoding(stored, encoding)
        word_sources = stored.source[stored.labels > 0]
        if stored.symbols is None or (word_sources != ROOT).any():
            raise InputError("is not a mapping transducer; `fstlm compile` makes one")
        _check_symbol_table(stored.symbols, table)
        transducer = cls(encoding)
        transducer.fst = ArcTable.from_lattice(stored).to_fst().arcsort("ilabel")
        transducer.fst.set_input_symbols(None).set_output_symbols(None)
        transducer.labels |= {word: label for label, word in stored.symbols.items()}
        transducer._last_label = max(stored.symbols)
        return transducer

    def add(self, symbols: Symbols) -> None:
        """Add a symbol table's words. Their labels must exceed all in use, so arcs stay sorted."""
        labels = sorted(label for label in symbols if label)
        words = ["" if symbols[label] in NON_WORDS else symbols[label] for label in labels]
        for label, variants in zip(labels, self.encoding.variants(words), strict=True):
            for units in variants:
                unit_labels = [unit + 1 for unit in units] or [0]  # no units make an epsilon
                next_state = self._suffix_state(unit_labels[1:])
                self.fst.add_arc(ROOT, pynini.Arc(label, unit_labels[0], NO_COST, next_state))
            self.labels[symbols[label]] = label
            self._last_label = label

    def add_missing_words(self, words: Sequence[str]) -> Ints:
        """Add those of the words that are new, and return the input label of every word."""
        new_words = [word for word in words if word not in self.labels]
        self.add(dict(enumerate(new_words, self._last_label + 1)))
        return np.array([self.labels[word] for word in words])

    def _suffix_state(self, unit_labels: Sequence[int]) -> int:
        """Return the state from which these units lead to the root, adding states as needed."""
        state = ROOT
        for label in reversed(unit_labels):
            if (label, state) not in self._suffix_states:
                new_state = self.fst.add_state()
                self.fst.add_arc(new_state, pynini.Arc(0, label, NO_COST, state))
                self._suffix_states[label, state] = new_state
            state = self._suffix_states[label, state]
        return state


def compile_transducer(encoding: Encoding, symbols: Symbols) -> pynini.Fst:
    """Build M for the words of a symbol table, keeping its labels, and attach both tables."""
    transducer = Transducer(encoding)
    transducer.add(symbols)

    lowest_label = {word: label for label, word in sorted(symbols.items(), reverse=True)}
    lowest_label[EPSILON] = 0
    input_symbols = {0: EPSILON}
    for label, word in symbols.items():
        input_symbols[label] = word if label == lowest_label[word] else _alias(word, label)

    units_name = units_table_name(encoding.fingerprint)
    transducer.fst.set_input_symbols(to_symbol_table(input_symbols, "words"))
    transducer.fst.set_output_symbols(to_symbol_table(transducer.unit_symbols, units_name))
    return transducer.fst


def check_encoding(stored: Lattice, encoding: AnyEncoding) -> None:
    """Raise InputError unless a subword lattice or transducer was made with this encoding."""
    tape = stored.tape
    if tape is None or tape.fingerprint is None:
        raise InputError("does not map words to units; `fstlm compile` makes such a transducer")
    if tape.fingerprint != encoding.fingerprint or tape.labels.max(initial=0) > len(encoding.units):
        raise InputError(
            f"was made with the encoding {tape.fingerprint}, which is not the one in use, "
            f"{encoding.fingerprint}; make it again with this encoding"
        )


def _alias(word: str, label: int) -> str:
    """Return a distinct symbol for a word's second or later label.

    An OpenFst symbol table can hold each symbol only once.
    """
    return f"{word}\N{INVISIBLE SEPARATOR}{label}"


def _check_symbol_table(stored_symbols: Symbols, table: Symbols) -> None:
    """Raise InputError unless a stored M has every word of `table` under the same label."""
    for label, word in table.items():
        if label == 0 or word in NON_WORDS:
            continue
        stored_word = stored_symbols.get(label)
        accepted = normal_form(word), normal_form(_alias(word, label))
        if stored_word is None or normal_form(stored_word) not in accepted:
            found = "missing" if stored_word is None else repr(stored_word)
            raise InputError(
                f"was compiled for another symbol table: label {label} is {found} in the "
                f"transducer and {word!r} in the table"
            )
