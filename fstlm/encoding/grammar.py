"""The `transducer` encoding, in which a user's own FST rewrites tokens as units."""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import pynini

from fstlm.encoding.units import MAX_VARIANTS, UNKNOWN_NAME, VariantSpeller, valid_unit_names
from fstlm.errors import InputError
from fstlm.lattice.arrays import Ints
from fstlm.lattice.fst import ArcTable
from fstlm.lattice.symbols import Symbols
from fstlm.lattice.words import split_text


class Grammar(VariantSpeller):
    """A speller whose spellings of a token are a transducer's outputs for it, lowest cost first.

    A side with no symbol table holds UTF-8 bytes; on the output side, spaces then separate the
    units. With an input table, a token is one symbol if the table lists it, and otherwise one
    symbol per character.
    """

    def __init__(self, table: ArcTable) -> None:
        _check_side("input", table.inputs, table.input_symbols)
        _check_side("output", table.outputs, table.output_symbols)
        self._table = table
        self._input_labels = {
            symbol: label for label, symbol in (table.input_symbols or {}).items() if label
        }

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[str]]) -> "Grammar":
        """Load the rows that `rows` returns."""
        by_tag: dict[str, list[list[str]]] = {"state": [], "arc": [], "input": [], "output": []}
        for tag, *fields in rows:
            by_tag[tag].append(fields)
        finals = np.array(by_tag["state"], float)[:, 0]
        arcs = np.array(by_tag["arc"], float)
        source, target, inputs, outputs = arcs[:, :4].astype(np.int64).T
        if not (arcs[:, :4].min() >= 0 and arcs[:, :2].max() < len(finals)):
            raise ValueError("an arc has a state or label that is out of range")
        input_symbols = {int(label): symbol for label, symbol in by_tag["input"]}
        output_symbols = {int(label): symbol for label, symbol in by_tag["output"]}
        table = ArcTable(
            start=0,
            finals=finals,
            source=source,
            target=target,
            inputs=inputs,
            outputs=outputs,
            costs=arcs[:, 4],
            input_symbols=input_symbols or None,
            output_symbols=output_symbols or None,
        )
        return cls(table)

    def rows(self) -> list[Sequence[str]]:
        """Return the transducer as tagged rows.

        They are `state FINAL_COST`, `arc SOURCE TARGET INPUT OUTPUT COST`, `input LABEL SYMBOL` and
        `output LABEL SYMBOL`.
        """
        table = self._table
        arcs = zip(
            table.source, table.target, table.inputs, table.outputs, table.costs, strict=True
        )
        rows: list[Sequence[str]] = [["state", str(cost)] for cost in table.finals]
        rows += [["arc", *map(str, arc)] for arc in arcs]
        for side, symbols in ("input", table.input_symbols), ("output", table.output_symbols):
            rows += [[side, str(label), symbol] for label, symbol in _sorted_symbols(symbols)]
        return rows

    @cached_property
    def _fst(self) -> pynini.Fst:
        return pynini.Fst.from_pywrapfst(self._table.to_const_fst()).arcsort()

    def variants(self, token: str) -> Sequence[Sequence[str]]:
        """Return the transducer's best distinct outputs for a token, or `<unk>` if it has none."""
        outputs = self._token_acceptor(token) @ self._fst
        if outputs.properties(pynini.CYCLIC, True) == pynini.CYCLIC:
            raise InputError(
                f"the encoding's transducer spells {token!r} in endless ways; "
                "remove its cycle that reads no input"
            )
        outputs.project("output").rmepsilon()
        paths = pynini.shortestpath(outputs, nshortest=MAX_VARIANTS, unique=True).paths()
        spellings = []
        while not paths.done():
            labels = [label for label in paths.olabels() if label]
            spellings.append((float(paths.weight()), self._unit_names(labels)))
            paths.next()
        if not spellings:
            return [[UNKNOWN_NAME]]
        return [names for _, names in sorted(spellings)]

    def units(self, tokens: Iterable[str]) -> list[str]:
        """Return the output symbols or, with no output table, the units that spell `tokens`."""
        if self._table.output_symbols:
            symbols = _sorted_symbols(self._table.output_symbols)
            return valid_unit_names(symbol for _, symbol in symbols)
        spellings = (spelling for token in tokens for spelling in self.variants(token))
        return valid_unit_names(name for spelling in spellings for name in spelling)

    def _token_acceptor(self, token: str) -> pynini.Fst:
        """Return an acceptor of a token, over the transducer's input labels."""
        if not self._input_labels:
            # The transducer may have been written with composed or decomposed accents.
            forms = {token, unicodedata.normalize("NFD", token)}
            return pynini.union(*map(pynini.escape, sorted(forms)))
        symbols = [token] if token in self._input_labels else list(token)
        if any(symbol not in self._input_labels for symbol in symbols):
            return pynini.Fst()
        # Pynini reads `[n]` as the label n.
        return pynini.accep("".join(f"[{self._input_labels[symbol]}]" for symbol in symbols))

    def _unit_names(self, labels: list[int]) -> list[str]:
        """Convert the output labels of a path to the names of units."""
        if symbols := self._table.output_symbols:
            return [symbols.get(label, UNKNOWN_NAME) for label in labels]
        text = bytes(labels).decode(errors="replace")
        return split_text(text)


def _sorted_symbols(symbols: Symbols | None) -> list[tuple[int, str]]:
    """Return a table's labels and symbols in label order, without epsilon."""
    return [(label, symbol) for label, symbol in sorted((symbols or {}).items()) if label]


def _check_side(side: str, labels: Ints, symbols: Symbols | None) -> None:
    """Raise InputError unless a side holds UTF-8 bytes, or has symbols with no white space."""
    if symbols is None:
        if not _could_be_utf8(labels):
            raise InputError(
                f"has {side} labels that are not bytes of UTF-8; attach an {side} symbol table"
            )
        return
    for label, symbol in symbols.items():
        if label and symbol.split() != [symbol]:
            raise InputError(f"has white space in the {side} symbol {symbol!r}")


def _could_be_utf8(labels: Ints) -> bool:
    """Return whether labels look like UTF-8 bytes rather than Unicode code points.

    Any UTF-8 text beyond ASCII has continuation bytes, whose top two bits are 10.
    """
    highest = labels.max(initial=0)
    if highest < 0x80:
        return True
    is_continuation = labels >> 6 == 0b10
    return bool(highest <= 0xFF and is_continuation.any())
