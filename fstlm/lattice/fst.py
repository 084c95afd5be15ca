"""Conversion between Lattices and OpenFst's FSTs, by way of a table of arcs.

The arcs are copied as the bytes of a const FST, which is ten times as fast as one arc at a time.
"""

import struct
from dataclasses import dataclass, replace

import numpy as np
import pynini
import pywrapfst

from fstlm.errors import InputError
from fstlm.files import silenced_stderr
from fstlm.lattice.arrays import Floats, Ints, offsets
from fstlm.lattice.assembly import FINAL, AnyGraph, assemble_graph, choose_sides
from fstlm.lattice.graph import FIRST_PASS, Graph, Tape, Weights
from fstlm.lattice.symbols import (
    Symbols,
    merge_duplicate_symbols,
    parse_units_table_name,
    units_table_name,
)

# A const FST's bytes are a prefix, a header, any symbol tables, the states and the arcs.
FST_MAGIC = struct.pack("<i", 2125659606)
CONST_PREFIX = FST_MAGIC + struct.pack("<i5si8s", 5, b"const", 8, b"standard")
HEADER = struct.Struct("<iiQqqq")  # version, flags, properties, start, states, arcs
CONST_STATE = np.dtype(
    [("final", "<f4"), ("first_arc", "<u4"), ("arcs", "<u4"), ("epsilons", "<u4", 2)]
)
ARC = np.dtype([("input", "<i4"), ("output", "<i4"), ("weight", "<f4"), ("target", "<i4")])

CONST_VERSION = 2
NO_FLAGS = 0
EXPANDED_PROPERTY = 1  # OpenFst's kExpanded
NO_STATE = -1


@dataclass(frozen=True, eq=False)
class ArcTable:
    """An FST in arrays, with OpenFst's conventions rather than the invariants of a Lattice.

    Attributes:
        start: the start state, or `NO_STATE`.
        finals: [states], each state's final cost; infinity if the state is not final.
        source: [arcs], the state that each arc leaves.
        target: [arcs], the state that each arc enters.
        inputs: [arcs], the input labels.
        outputs: [arcs], the output labels.
        costs: [arcs], the tropical weights.
        input_symbols: the input symbol table, if there is one.
        output_symbols: the output symbol table, if there is one.
        output_name: the output symbol table's name, which may hold an encoding's fingerprint.
    """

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
        """Copy an FST, converting its weights to the tropical semiring if need be."""
        if fst.arc_type() != "standard":
            fst = pywrapfst.arcmap(fst, map_type="to_std")
        data = pywrapfst.convert(fst, "const").write_to_string()
        *_, start, state_count, arc_count = HEADER.unpack_from(data, len(CONST_PREFIX))
        arcs_offset = len(data) - arc_count * ARC.itemsize
        states_offset = arcs_offset - state_count * CONST_STATE.itemsize
        states = np.frombuffer(data, CONST_STATE, state_count, states_offset)
        arcs = np.frombuffer(data, ARC, arc_count, arcs_offset)
        output_table = fst.output_symbols()
        return cls(
            start=start,
            finals=states["final"].astype(np.float64),
            source=np.repeat(np.arange(state_count), states["arcs"]),
            target=arcs["target"].astype(np.int64),
            inputs=arcs["input"].astype(np.int64),
            outputs=arcs["output"].astype(np.int64),
            costs=arcs["weight"].astype(np.float64),
            input_symbols=_from_symbol_table(fst.input_symbols()),
            output_symbols=_from_symbol_table(output_table),
            output_name="" if output_table is None else output_table.name(),
        )

    @classmethod
    def from_lattice(cls, lattice: Graph, weights: Weights | None = None) -> "ArcTable":
        """Copy a lattice with its weighted costs. Its closing arcs become final costs."""
        costs = lattice.weighted_costs(weights)
        is_closing = lattice.target == lattice.end
        finals = np.full(lattice.end, np.inf)
        np.minimum.at(finals, lattice.source[is_closing], costs[is_closing])

        words = _with_distinct_symbols(Tape(lattice.labels, lattice.symbols))
        other_side = _with_distinct_symbols(lattice.tape) if lattice.tape else words
        if other_side.fingerprint:
            inputs, outputs = words, other_side
            output_name = units_table_name(other_side.fingerprint)
        else:
            inputs, outputs = other_side, words
            output_name = "words"

        is_inner = ~is_closing
        return cls(
            start=0 if lattice.arcs else NO_STATE,
            finals=finals,
            source=lattice.source[is_inner],
            target=lattice.target[is_inner],
            inputs=inputs.labels[is_inner],
            outputs=outputs.labels[is_inner],
            costs=costs[is_inner],
            input_symbols=inputs.symbols,
            output_symbols=outputs.symbols,
            output_name=output_name,
        )

    def to_const_fst(self) -> pywrapfst.Fst:
        """Build an immutable FST with no symbol tables. The arcs must be sorted by source."""
        arcs = np.empty(len(self.source), ARC)
        arcs["input"] = self.inputs
        arcs["output"] = self.outputs
        arcs["weight"] = self.costs
        arcs["target"] = self.target

        state_count = len(self.finals)
        states = np.empty(state_count, CONST_STATE)
        states["final"] = self.finals
        states["arcs"] = np.bincount(self.source, minlength=state_count)
        states["first_arc"] = offsets(states["arcs"])[:-1]
        for side, labels in enumerate((self.inputs, self.outputs)):
            epsilon_sources = self.source[labels == 0]
            states["epsilons"][:, side] = np.bincount(epsilon_sources, minlength=state_count)

        header = CONST_PREFIX + HEADER.pack(
            CONST_VERSION, NO_FLAGS, EXPANDED_PROPERTY, self.start, state_count, len(arcs)
        )
        return pywrapfst.Fst.read_from_string(header + states.tobytes() + arcs.tobytes())

    def to_fst(self) -> pynini.Fst:
        """Build a mutable FST with its symbol tables. The arcs must be sorted by source."""
        fst = pynini.Fst.from_pywrapfst(self.to_const_fst())
        fst.set_input_symbols(to_symbol_table(self.input_symbols, "words"))
        fst.set_output_symbols(to_symbol_table(self.output_symbols, self.output_name))
        return fst

    def to_graph(
        self, graph_class: type[AnyGraph], key: str, symbols: Symbols | None = None
    ) -> AnyGraph:
        """Build a trimmed, sorted lattice. `symbols` names the words if the FST has no table."""
        # Each final state gets a closing arc, with epsilon on both sides.
        final_states = np.flatnonzero(self.finals != np.inf)
        epsilons = np.zeros_like(final_states)
        source = np.append(self.source, final_states)
        target = np.append(self.target, np.full_like(final_states, FINAL))
        costs = {FIRST_PASS: np.append(self.costs, self.finals[final_states])}

        fingerprint = parse_units_table_name(self.output_name)
        inputs = Tape(np.append(self.inputs, epsilons), self.input_symbols)
        outputs = Tape(np.append(self.outputs, epsilons), self.output_symbols, fingerprint)
        words, tape = choose_sides(inputs, outputs, symbols)
        return assemble_graph(graph_class, key, self.start, source, target, words, costs, tape=tape)


def check_states(fst: pynini.Fst) -> None:
    """Raise InputError if an arc leads to a state that does not exist, which crashes OpenFst."""
    with silenced_stderr():
        if fst.verify():
            return
    # OpenFst's check is fast, but also fails for faults that are harmless or are reported later.
    for state in fst.states():
        for arc in fst.arcs(state):
            if not 0 <= arc.nextstate < fst.num_states():
                raise InputError(
                    f"state {state} has an arc to state {arc.nextstate}, which does not exist"
                )


def to_symbol_table(symbols: Symbols | None, name: str) -> pynini.SymbolTable | None:
    """Convert a mapping from labels to symbols into an OpenFst symbol table. None stays None."""
    if symbols is None:
        return None
    table = pynini.SymbolTable(name)
    for label, symbol in sorted(symbols.items()):
        table.add_symbol(symbol, label)
    return table


def _from_symbol_table(table: pynini.SymbolTable | None) -> Symbols | None:
    """Convert an OpenFst symbol table into a mapping from labels to symbols."""
    return None if table is None else dict(iter(table))


def _with_distinct_symbols(tape: Tape) -> Tape:
    """Return a tape in which no two labels have the same symbol."""
    if tape.symbols is None:
        return tape
    labels, symbols = merge_duplicate_symbols(tape.labels, tape.symbols)
    return replace(tape, labels=labels, symbols=symbols)
