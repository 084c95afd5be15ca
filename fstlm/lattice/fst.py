"""Between Lattices and OpenFst's machines, by way of a table of arcs.

Arcs cross as the bytes of a const FST, which is ten times as fast as one at a time.
"""

import struct
import unicodedata
from dataclasses import dataclass

import numpy as np
import pynini
import pywrapfst

from fstlm.lattice.arrays import Floats, Ints, offsets
from fstlm.lattice.assembly import FINAL, AnyGraph, assemble_graph, choose_sides
from fstlm.lattice.graph import FIRST_PASS, Graph, Tape, Weights
from fstlm.lattice.symbols import Symbols, fingerprint_in, units_table_name

FST_MAGIC = struct.pack("<i", 2125659606)
ARC = np.dtype([("input", "<i4"), ("output", "<i4"), ("weight", "<f4"), ("target", "<i4")])
CONST_STATE = np.dtype([("final", "<f4"), ("first", "<u4"), ("arcs", "<u4"), ("empty", "<u4", 2)])
CONST_PREFIX = FST_MAGIC + struct.pack("<i5si8s", 5, b"const", 8, b"standard")
HEADER = struct.Struct("<iiQqqq")  # version, flags, properties, start, states, arcs


@dataclass(frozen=True, eq=False)
class ArcTable:
    """An FST as OpenFst has it: any start (-1 for none), and a final cost for each state."""

    start: int
    finals: Floats
    source: Ints
    target: Ints
    inputs: Ints
    outputs: Ints
    costs: Floats
    input_symbols: Symbols | None = None
    output_symbols: Symbols | None = None
    output_name: str = ""

    @classmethod
    def from_fst(cls, fst: pynini.Fst) -> "ArcTable":
        if fst.arc_type() != "standard":
            fst = pywrapfst.arcmap(fst, map_type="to_std")
        data = pywrapfst.convert(fst, "const").write_to_string()
        *_, start, count, arc_count = HEADER.unpack_from(data, len(CONST_PREFIX))
        arcs_at = len(data) - arc_count * ARC.itemsize
        states = np.frombuffer(data, CONST_STATE, count, arcs_at - count * CONST_STATE.itemsize)
        arcs = np.frombuffer(data, ARC, arc_count, arcs_at)
        target, inputs, outputs = (arcs[n].astype(np.int64) for n in ("target", "input", "output"))
        output_table = fst.output_symbols()
        return cls(
            start,
            states["final"].astype(np.float64),
            np.repeat(np.arange(count), states["arcs"]),
            target,
            inputs,
            outputs,
            arcs["weight"].astype(np.float64),
            _from_symbol_table(fst.input_symbols()),
            _from_symbol_table(output_table),
            "" if output_table is None else output_table.name(),
        )

    @classmethod
    def from_lattice(cls, lattice: Graph, weights: Weights | None = None) -> "ArcTable":
        costs, closing = lattice.weighted_costs(weights), lattice.target == lattice.end
        finals = np.full(lattice.end, np.inf)
        np.minimum.at(finals, lattice.source[closing], costs[closing])
        words = Tape(lattice.labels, lattice.symbols)
        other = lattice.tape or words
        inputs, outputs = (words, other) if other.fingerprint else (other, words)
        arcs = (lattice.source, lattice.target, inputs.labels, outputs.labels)
        source, target, input_labels, output_labels = (column[~closing] for column in arcs)
        return cls(
            0 if lattice.arcs else -1,
            finals,
            source,
            target,
            input_labels,
            output_labels,
            costs[~closing],
            inputs.symbols,
            outputs.symbols,
            units_table_name(other.fingerprint) if other.fingerprint else "words",
        )

    def to_const_fst(self) -> pywrapfst.Fst:
        """Without symbols. The arcs must be sorted by source."""
        count = len(self.finals)
        arcs = np.empty(len(self.source), ARC)
        arcs["input"], arcs["output"] = self.inputs, self.outputs
        arcs["weight"], arcs["target"] = self.costs, self.target
        states = np.empty(count, CONST_STATE)
        states["final"], states["arcs"] = self.finals, np.bincount(self.source, minlength=count)
        states["first"] = offsets(states["arcs"])[:-1]
        for side, labels in enumerate((self.inputs, self.outputs)):
            states["empty"][:, side] = np.bincount(self.source[labels == 0], minlength=count)
        header = CONST_PREFIX + HEADER.pack(2, 0, 1, self.start, count, len(arcs))
        return pywrapfst.Fst.read_from_string(header + states.tobytes() + arcs.tobytes())

    def to_fst(self) -> pynini.Fst:
        fst = pynini.Fst.from_pywrapfst(self.to_const_fst())
        fst.set_input_symbols(to_symbol_table(self.input_symbols, "words"))
        return fst.set_output_symbols(to_symbol_table(self.output_symbols, self.output_name))

    def to_graph(self, kind: type[AnyGraph], key: str, symbols: Symbols | None = None) -> AnyGraph:
        final = np.flatnonzero(self.finals != np.inf)
        inputs, outputs = (np.append(side, 0 * final) for side in (self.inputs, self.outputs))
        words, tape = choose_sides(
            Tape(inputs, self.input_symbols),
            Tape(outputs, self.output_symbols, fingerprint_in(self.output_name)),
            symbols,
        )
        source = np.append(self.source, final)
        target = np.append(self.target, np.full_like(final, FINAL))
        costs = {FIRST_PASS: np.append(self.costs, self.finals[final])}
        return assemble_graph(kind, key, self.start, source, target, words, costs, tape=tape)


def to_symbol_table(symbols: Symbols | None, name: str) -> pynini.SymbolTable | None:
    if symbols is None:
        return None
    table = pynini.SymbolTable(name)
    for label, symbol in sorted(symbols.items()):
        table.add_symbol(symbol, label)
    return table


def _from_symbol_table(table: pynini.SymbolTable | None) -> Symbols | None:
    if table is None:
        return None
    return {label: unicodedata.normalize("NFC", symbol) for label, symbol in table}
