"""A user's own transducer as an encoding."""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import pynini

from fstlm.encoding.units import MAX_VARIANTS, UNKNOWN_NAME, Variants, usable
from fstlm.errors import InputError
from fstlm.lattice.arrays import Ints
from fstlm.lattice.fst import ArcTable

SIDES = ("input", "output")


class Grammar(Variants):
    """Spells a token in each way that the transducer rewrites it, the cheapest first.

    A side with no symbol table is UTF-8 bytes, and then spaces part the units. With a table, a
    token is one input symbol if it is listed, and else a symbol for each character.
    """

    def __init__(self, table: ArcTable) -> None:
        self._table, self._tables = table, (table.input_symbols, table.output_symbols)
        sides = zip(SIDES, (table.inputs, table.outputs), self._tables, strict=True)
        for side, labels, symbols in sides:
            if symbols is None and not _could_be_utf8(labels):
                raise InputError(f"has {side} labels that are not bytes of UTF-8, and no table")
            if spaced := [s for n, s in (symbols or {}).items() if n and s.split() != [s]]:
                raise InputError(f"has white space in the {side} symbol {spaced[0]!r}")
        self._labels = {symbol: n for n, symbol in (table.input_symbols or {}).items() if n}

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[str]]) -> "Grammar":
        kinds: dict[str, list[list[str]]] = {kind: [] for kind in ("state", "arc", *SIDES)}
        for kind, *fields in rows:
            kinds[kind].append(fields)
        finals, arcs = np.array(kinds["state"], float)[:, 0], np.array(kinds["arc"], float)
        source, target, inputs, outputs = arcs[:, :4].astype(np.int64).T
        if not (arcs[:, :4].min() >= 0 and arcs[:, :2].max() < len(finals)):
            raise ValueError("an arc has no such state")
        takes, gives = ({int(n): symbol for n, symbol in kinds[side]} or None for side in SIDES)
        return cls(ArcTable(0, finals, source, target, inputs, outputs, arcs[:, 4], takes, gives))

    def rows(self) -> list[Sequence[str]]:
        table = self._table
        arcs = zip(
            table.source, table.target, table.inputs, table.outputs, table.costs, strict=True
        )
        rows = [*(("state", cost) for cost in table.finals), *(("arc", *arc) for arc in arcs)]
        for side, symbols in zip(SIDES, self._tables, strict=True):
            rows += [(side, n, symbol) for n, symbol in sorted((symbols or {}).items()) if n]
        return [list(map(str, row)) for row in rows]

    @cached_property
    def _fst(self) -> pynini.Fst:
        return pynini.Fst.from_pywrapfst(self._table.to_const_fst()).arcsort()

    def variants(self, token: str) -> Sequence[Sequence[str]]:
        outputs = self._acceptor(token) @ self._fst
        if outputs.properties(pynini.CYCLIC, True) == pynini.CYCLIC:
            raise InputError(f"the encoding's transducer spells {token!r} in endless ways")
        outputs.project("output").rmepsilon()
        paths = pynini.shortestpath(outputs, nshortest=MAX_VARIANTS, unique=True).paths()
        found = []
        while not paths.done():
            found.append((float(paths.weight()), self._names([n for n in paths.olabels() if n])))
            paths.next()
        return [names for _, names in sorted(found)] or [[UNKNOWN_NAME]]

    def units(self, tokens: Iterable[str]) -> list[str]:
        """Its output symbols; with no table, those that it gives for `tokens`."""
        if symbols := self._table.output_symbols:
            return usable(symbol for n, symbol in sorted(symbols.items()) if n)
        return usable(name for token in tokens for each in self.variants(token) for name in each)

    def _acceptor(self, token: str) -> pynini.Fst:
        if not self._labels:
            forms = {token, unicodedata.normalize("NFD", token)}
            return pynini.union(*map(pynini.escape, sorted(forms)))
        symbols = [token] if token in self._labels else token
        if not self._labels.keys() >= set(symbols):
            return pynini.Fst()
        return pynini.accep("".join(f"[{self._labels[symbol]}]" for symbol in symbols))

    def _names(self, labels: list[int]) -> list[str]:
        if symbols := self._table.output_symbols:
            return [symbols.get(label, UNKNOWN_NAME) for label in labels]
        return unicodedata.normalize("NFC", bytes(labels).decode(errors="replace")).split()


def _could_be_utf8(labels: Ints) -> bool:
    """Code points are not: a byte that starts a longer character needs one that goes on with it."""
    highest = labels.max(initial=0)
    return bool(highest < 0x80 or (highest <= 0xFF and (labels >> 6 == 0b10).any()))
