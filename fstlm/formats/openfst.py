"""OpenFst's binary machines.

They are parsed here and not by OpenFst, which trusts every count in a file and reads no stream.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fstlm.errors import InputError
from fstlm.formats.arc_types import ARC_TYPES, UNWEIGHTED, ArcType
from fstlm.formats.layouts import Rows, layout_reader
from fstlm.formats.source import Source, check_count
from fstlm.formats.symbol_tables import read_binary_symbols, read_string
from fstlm.lattice.assembly import choose_sides
from fstlm.lattice.building import assemble
from fstlm.lattice.graph import Alignment, Tape
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.symbols import Symbols, fingerprint_in
from fstlm.stream import Stream

MAGIC = struct.pack("<i", 2125659606)
HAS_INPUT_SYMBOLS, HAS_OUTPUT_SYMBOLS, IS_ALIGNED = 1, 2, 4


@dataclass(frozen=True, eq=False)
class Machine:
    """An FST whose bytes have been taken, so that a fault in it spoils no later one."""

    start: int
    states: int
    arc_type: ArcType
    rows: Rows
    input_symbols: Symbols | None
    output_symbols: Symbols | None
    output_name: str

    @classmethod
    def read(cls, stream: Stream) -> "Machine":
        if stream.take(len(MAGIC)) != MAGIC:
            raise InputError(f"expected an FST at byte {stream.position - len(MAGIC)}")
        layout, arc_name = read_string(stream), read_string(stream)
        version, flags, _, start, states, arcs = stream.unpack("iiQqqq")
        if arc_name not in ARC_TYPES:
            raise InputError(f"has arcs of type {arc_name!r}, not of {', '.join(ARC_TYPES)}")
        arc_type = ARC_TYPES[arc_name]
        read_rows = layout_reader(layout, arc_type)
        check_count(states, "states")
        _, inputs = read_binary_symbols(stream) if flags & HAS_INPUT_SYMBOLS else ("", None)
        name, outputs = read_binary_symbols(stream) if flags & HAS_OUTPUT_SYMBOLS else ("", None)
        aligned = bool(flags & IS_ALIGNED) or version == 1
        rows = read_rows(stream, arc_type, states, arcs, aligned)
        return cls(start, states, arc_type, rows, inputs, outputs, name)

    def to_lattice(self, key: str, source: Source) -> Lattice:
        rows = self.rows
        if not -1 <= self.start < self.states:
            raise InputError(f"starts at state {self.start}, but has {self.states} states")
        if (lost := rows.is_arc & ((rows.target < 0) | (rows.target >= self.states))).any():
            state, target = rows.source[lost][0], rows.target[lost][0]
            raise InputError(f"state {state} has an arc to state {target}, which does not exist")
        words, tape = choose_sides(
            Tape(rows.inputs, self.input_symbols),
            Tape(rows.outputs, self.output_symbols, fingerprint_in(self.output_name)),
            source.symbols,
        )
        with np.errstate(invalid="ignore"):  # a NaN is reported with its state
            costs = self.arc_type.costs(rows.data, rows.weight_at)
        rest: dict[str, Any] = {
            "default_weights": {name: 0.0 for name in costs if name.startswith(UNWEIGHTED)}
        }
        rest |= {"alignment": self._alignment()} if self.arc_type.is_kaldi else {"tape": tape}
        return assemble(key, self.start, rows.source, rows.target, words, costs, **rest)

    def _alignment(self) -> Alignment:
        """A compact lattice has transition ids in its weights, and another as input labels."""
        rows, count_at = self.rows, self.rows.weight_at + self.arc_type.count_at
        if self.arc_type.item:
            return Alignment(rows.data, count_at + 1, rows.data[count_at].astype(np.int64))
        return Alignment(rows.inputs, np.arange(len(rows.inputs)), np.sign(rows.inputs.clip(0)))


def is_fst(head: bytes) -> bool:
    return head.startswith(MAGIC)


def read_fst(source: Source) -> Iterator[Lattice]:
    machine = Machine.read(source.stream)
    if not source.stream.at_end():
        raise InputError(f"more follows the FST at byte {source.stream.position}")
    yield machine.to_lattice(source.key, source)


def fst_bytes(lattice: Lattice) -> bytes:
    """A vector FST of standard arcs, with its symbols."""
    return lattice.to_fst().write_to_string()
