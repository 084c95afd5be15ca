"""Writing Kaldi archives of compact lattices.

The acoustic cost is written unscaled, as Kaldi expects. The graph cost is all else, weighted.
"""

import logging
import struct
from collections.abc import Iterable
from typing import BinaryIO, NamedTuple

import numpy as np

from fstlm.formats.arc_types import ACOUSTIC
from fstlm.formats.numbering import Numbering, as_token
from fstlm.formats.openfst import MAGIC
from fstlm.formats.symbol_tables import pack_string
from fstlm.lattice.arrays import Flags, Floats, Ints, distinct, offsets, ranges
from fstlm.lattice.graph import Alignment
from fstlm.lattice.lattice import Lattice

log = logging.getLogger(__name__)

PREFIX = MAGIC + pack_string("vector") + pack_string("compactlattice44")


class Compact(NamedTuple):
    """Rows sorted by state. Each state's first is its final weight, which may be infinite."""

    source: Ints
    target: Ints
    labels: Ints
    costs: Floats  # [rows, 2]
    alignment: Alignment
    is_arc: Flags

    @classmethod
    def of(cls, lattice: Lattice, labels: Ints) -> "Compact":
        acoustic = lattice.costs.get(ACOUSTIC, np.zeros(lattice.arcs))
        graph = lattice.weighted_costs({ACOUSTIC: 0} if ACOUSTIC in lattice.costs else None)
        closing = np.flatnonzero(lattice.target == lattice.end)
        # A state has one final weight; where it needs more, closing arcs stay arcs.
        if len(distinct(lattice.source[closing])) == len(closing):
            states, none = lattice.end, np.zeros(0, np.int64)
        else:
            states, closing, none = lattice.states, closing[:0], np.array([lattice.end])
        # Two rows are added to the lattice's: for not being final, and for being so at no cost.
        never, free = lattice.arcs, lattice.arcs + 1
        finals = np.full(states, never)
        finals[lattice.source[closing]], finals[none] = closing, free
        arcs = np.delete(np.arange(lattice.arcs), closing)
        source = np.append(np.arange(states), lattice.source[arcs])
        order = np.argsort(source, kind="stable")
        rows, zeros = np.append(finals, arcs)[order], np.zeros(lattice.arcs, np.int64)
        aligned = lattice.alignment or Alignment(zeros, zeros, zeros)
        target, labels, first, length = (
            np.append(column, [0, 0])[rows]
            for column in (lattice.target, labels, aligned.first, aligned.length)
        )
        costs = np.stack([np.append(cost, [np.inf, 0])[rows] for cost in (graph, acoustic)], 1)
        alignment = Alignment(aligned.ids, first, length)
        return cls(source[order], target, labels, costs, alignment, order >= states)

    def binary(self) -> bytes:
        """A state is a weight and a count of arcs. An arc is two labels, a weight and a target."""
        is_arc, lengths = self.is_arc, self.alignment.length
        bounds = offsets(5 + is_arc + lengths)
        weight, cells = bounds[:-1] + 2 * is_arc, np.zeros(bounds[-1], "<i4")
        cells[weight[is_arc] - 2] = cells[weight[is_arc] - 1] = self.labels[is_arc]
        cells.view("<f4")[weight[:, None] + np.arange(2)] = self.costs
        cells[weight + 2] = lengths
        cells[ranges(weight + 3, lengths)] = self.alignment.ids[
            ranges(self.alignment.first, lengths)
        ]
        degrees = np.bincount(self.source) - 1
        cells[weight + 3 + lengths] = np.where(is_arc, self.target, degrees[self.source])
        start = 0 if len(degrees) else -1
        return PREFIX + struct.pack("<iiQqqq", 2, 0, 3, start, len(degrees), 0) + cells.tobytes()

    def text(self) -> bytes:
        lines, ids = [""], self.alignment.ids
        columns = (self.source, self.target, self.labels, self.costs, self.is_arc)
        spans = zip(self.alignment.first.tolist(), self.alignment.length.tolist(), strict=True)
        rows = zip(*(column.tolist() for column in columns), spans, strict=True)
        for source, target, label, (graph, acoustic), is_arc, (first, length) in rows:
            aligned = "_".join(map(str, ids[first : first + length].tolist())) if length else ""
            weight = f"{graph:.9g},{acoustic:.9g},{aligned}"
            if is_arc:
                lines.append(f"{source}\t{target}\t{label}\t{weight}")
            elif graph < np.inf:
                lines.append(f"{source}\t{weight}")
        return "\n".join([*lines, "", ""]).encode()


def write_archive(
    lattices: Iterable[Lattice], file: BinaryIO, numbering: Numbering, binary: bool
) -> None:
    scales = {1.0}
    for lattice in lattices:
        if (scale := lattice.weights().get(ACOUSTIC, 1.0)) not in scales:
            scales.add(scale)
            log.info("acoustic costs are written unscaled; give Kaldi --acoustic-scale=%g", scale)
        compact = Compact.of(lattice, numbering.labels(lattice))
        key = as_token(lattice.key).encode()
        file.write(key + b" " + (compact.binary() if binary else compact.text()))
