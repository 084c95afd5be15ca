"""The mapping transducer M, from words to units. A unit's label is its number plus one."""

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

ROOT = 0
ALIAS = "\N{INVISIBLE SEPARATOR}"
FREE = pynini.Weight.one("tropical")


class Transducer:
    """Each spelling is a loop through the root, with the word on the arc of its first unit.

    Words that end alike share their last states. M covers the words met so far, and grows when a
    lattice brings new ones.
    """

    def __init__(self, encoding: AnyEncoding) -> None:
        self.encoding = encoding
        self.fst = pynini.Fst()
        self.fst.set_start(self.fst.add_state())
        self.fst.set_final(ROOT)
        self.labels = {"": 0}
        self.unit_symbols = dict(enumerate([EPSILON, *encoding.units]))
        self._last_label = 0
        self._endings: dict[tuple[int, int], int] = {}  # (unit's label, next state) → state

    @classmethod
    def from_lattice(cls, stored: Lattice, encoding: Encoding, table: Symbols) -> "Transducer":
        """A stored M, which must have been compiled from this encoding and this symbol table."""
        check_encoding(stored, encoding)
        if stored.symbols is None or set(stored.source[stored.labels > 0].tolist()) - {ROOT}:
            raise InputError("is not a mapping transducer; `fstlm compile` makes one")
        for label, word in table.items():
            if (
                word not in NON_WORDS
                and label
                and stored.symbols.get(label) not in (word, f"{word}{ALIAS}{label}")
            ):
                found = repr(stored.symbols[label]) if label in stored.symbols else "missing"
                raise InputError(
                    f"was compiled for another symbol table: label {label} is {found} in the "
                    f"transducer and {word!r} in the table"
                )
        transducer = cls(encoding)
        transducer.fst = ArcTable.from_lattice(stored).to_fst().arcsort("ilabel")
        transducer.fst.set_input_symbols(None).set_output_symbols(None)
        transducer.labels |= {word: label for label, word in stored.symbols.items()}
        transducer._last_label = max(stored.symbols)
        return transducer

    def add(self, symbols: Symbols) -> None:
        """Add words under labels above those in use, which keeps the arcs sorted."""
        labels = sorted(label for label in symbols if label)
        words = ["" if symbols[label] in NON_WORDS else symbols[label] for label in labels]
        for label, variants in zip(labels, self.encoding.variants(words), strict=True):
            for units in variants:
                first, *rest = [unit + 1 for unit in units] or [0]
                self.fst.add_arc(ROOT, pynini.Arc(label, first, FREE, self._ending(rest)))
            self.labels[symbols[label]] = self._last_label = label

    def cover(self, words: Sequence[str]) -> Ints:
        """The label of each word, after adding those that are new."""
        new = [word for word in words if word not in self.labels]
        self.add(dict(enumerate(new, self._last_label + 1)))
        return np.array([self.labels[word] for word in words])

    def _ending(self, unit_labels: Sequence[int]) -> int:
        """The state from which these units lead to the root."""
        state = ROOT
        for label in reversed(unit_labels):
            if (label, state) not in self._endings:
                self._endings[label, state] = earlier = self.fst.add_state()
                self.fst.add_arc(earlier, pynini.Arc(0, label, FREE, state))
            state = self._endings[label, state]
        return state


def compile_transducer(encoding: Encoding, symbols: Symbols) -> pynini.Fst:
    """M for the words of a symbol table, under the table's labels and with both tables."""
    transducer = Transducer(encoding)
    transducer.add(symbols)
    # OpenFst's tables hold a symbol once, so a word's further labels get names of their own.
    first = {word: label for label, word in sorted(symbols.items(), reverse=True)} | {EPSILON: 0}
    names = {n: w if first[w] == n else f"{w}{ALIAS}{n}" for n, w in symbols.items()}
    units = to_symbol_table(transducer.unit_symbols, units_table_name(encoding.fingerprint))
    transducer.fst.set_input_symbols(to_symbol_table({0: EPSILON, **names}, "words"))
    return transducer.fst.set_output_symbols(units)


def check_encoding(stored: Lattice, encoding: AnyEncoding) -> None:
    """Refuse a subword lattice or transducer whose units are not this encoding's."""
    tape = stored.tape
    if tape is None or tape.fingerprint is None:
        raise InputError("does not map words to units; `fstlm compile` makes such a transducer")
    if tape.fingerprint != encoding.fingerprint or tape.labels.max(initial=0) > len(encoding.units):
        raise InputError(
            f"was made with the encoding {tape.fingerprint}, which is not the one in use, "
            f"{encoding.fingerprint}; make it again with this encoding"
        )
