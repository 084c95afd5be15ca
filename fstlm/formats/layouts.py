"""How binary FSTs lay out their states and arcs."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fstlm.errors import InputError
from fstlm.formats.arc_types import ArcType, Cells
from fstlm.formats.source import MAX_ARCS, check_count
from fstlm.lattice.arrays import Flags, Ints, ranges
from fstlm.lattice.assembly import FINAL
from fstlm.lattice.kernel import kernel
from fstlm.stream import Stream

ALIGNMENT = 16
SHORT, ABSURD = -1, -2
PACKED = re.compile(r"(?P<kind>const|compact)(?P<bits>8|16|64)?(?:_(?P<fields>.*))?")
COMPACT_FIELDS = {
    "string": ["input"],
    "weighted_string": ["input", "weight"],
    "unweighted_acceptor": ["input", "target"],
    "acceptor": ["input", "weight", "target"],
    "unweighted": ["input", "output", "target"],
}


class Rows(NamedTuple):
    """Arcs, and states' final weights as arcs to `FINAL`. Weights are left in `data`."""

    source: Ints
    target: Ints
    inputs: Ints
    outputs: Ints
    is_arc: Flags
    data: Cells
    weight_at: Ints


# It is given the numbers of states and of arcs, and whether arrays are aligned.
LayoutReader = Callable[[Stream, ArcType, int, int, bool], Rows]


def layout_reader(layout: str, arc_type: ArcType) -> LayoutReader:
    if layout == "vector":
        return _read_vector
    if (named := PACKED.fullmatch(layout)) and not arc_type.item:
        index = f"<u{int(named['bits'] or 32) // 8}"
        if named["kind"] == "const" and not named["fields"]:
            return partial(_read_const, index)
        if named["kind"] == "compact" and named["fields"] in COMPACT_FIELDS:
            return partial(_read_compact, index, COMPACT_FIELDS[named["fields"]])
    raise InputError(f"has the layout {layout!r}; `fstconvert --fst_type=vector` changes that")


def _read_vector(stream: Stream, arc_type: ArcType, states: int, _: int, __: bool) -> Rows:
    """Each state is its final weight, its number of arcs and those arcs."""
    sizes, wanted = (arc_type.size, arc_type.count_at, arc_type.item), 64 + 96 * states
    while True:
        seen = stream.peek(wanted)
        data = np.frombuffer(seen, "<i4", len(seen) // 4)
        cells, table = _scan_vector(data, states, *sizes)
        if cells == ABSURD:
            raise InputError(
                f"the FST at byte {stream.position} is damaged, or has more than the limit of "
                f"{MAX_ARCS:,} arcs"
            )
        if cells != SHORT:
            stream.skip(4 * cells)
            source, target, inputs, outputs, is_arc, weight_at = table
            return Rows(source, target, inputs, outputs, is_arc == 1, data, weight_at)
        if len(seen) < wanted:
            raise stream.cut_short()
        wanted *= 2


@kernel
def _scan_vector(data: Cells, states: int, size: int, count_at: int, item: int) -> tuple[int, Ints]:
    """The number of cells that the states fill, or what is wrong; and the columns of `Rows`."""
    table = np.empty((6, len(data) // (size + 2) + 1), np.int64)
    at = row = 0
    for state in range(states):
        left, is_arc = 1, 0
        while left:
            weight = at + 2 * is_arc
            if weight + size > len(data):
                return SHORT, table
            items = data[weight + count_at] if item else 0
            if not 0 <= items <= MAX_ARCS:
                return ABSURD, table
            after = weight + size + items * item
            if after + 2 - is_arc > len(data):
                return SHORT, table
            if is_arc:
                table[1, row], table[2, row], table[3, row] = data[after], data[at], data[at + 1]
                at, left = after + 1, left - 1
            else:
                table[1, row], table[2, row], table[3, row] = FINAL, 0, 0
                at, left = after + 2, data[after]
                if data[after + 1] or not 0 <= left <= MAX_ARCS - (row - state):
                    return ABSURD, table
            table[0, row], table[4, row], table[5, row] = state, is_arc, weight
            row, is_arc = row + 1, 1
    return at, table[:, :row].copy()


def _read_const(
    index: str, stream: Stream, arc_type: ArcType, states: int, arcs: int, aligned: bool
) -> Rows:
    """An array of states, which say where their arcs are in an array of arcs. Both are C's."""
    weight = _weight_type(arc_type)
    state_fields = [("weight", weight), ("first", index), ("arcs", index), ("empty", index, 2)]
    arc_fields = [("input", "<i4"), ("output", "<i4"), ("weight", weight), ("target", "<i4")]
    state_table = _read_array(stream, state_fields, states, aligned)
    arc_table = _read_array(stream, arc_fields, check_count(arcs, "arcs"), aligned)
    first, counts = (state_table[name].astype(np.int64) for name in ("first", "arcs"))
    if not _are_slices(first, counts, arcs):
        raise InputError(f"its states do not account for its {arcs:,} arcs")
    arc_table, none = arc_table[ranges(first, counts)], np.zeros(states, np.int64)
    return Rows(
        np.append(np.repeat(np.arange(states), counts), np.arange(states)),
        np.append(arc_table["target"], none + FINAL),
        np.append(arc_table["input"], none),
        np.append(arc_table["output"], none),
        np.arange(arcs + states) < arcs,
        np.append(arc_table["weight"], state_table["weight"]).view("<i4"),
        np.arange(arcs + states) * arc_type.size,
    )


def _read_compact(
    index: str,
    names: list[str],
    stream: Stream,
    arc_type: ArcType,
    states: int,
    _: int,
    aligned: bool,
) -> Rows:
    """An array of elements with some of an arc's fields. One whose label is -1 is a final weight.

    A string has one for each state, which leads to the next. The others have an index before them.
    """
    bounds = np.arange(states + 1)
    if "target" in names:
        bounds = _read_array(stream, [("first", index)], states + 1, aligned)["first"].astype(
            np.int64
        )
    size, counts = check_count(int(bounds[-1]), "arcs"), np.diff(bounds)
    if not _are_slices(bounds[:-1], counts, size):
        raise InputError(f"its states do not account for its {size:,} arcs")
    types = [(name, _weight_type(arc_type) if name == "weight" else "<i4") for name in names]
    elements, source = (
        _read_array(stream, types, size, aligned),
        np.repeat(np.arange(states), counts),
    )
    is_arc = elements["input"] != -1
    inputs, outputs = (
        np.where(is_arc, elements[name if name in names else "input"], 0).astype(np.int64)
        for name in ("input", "output")
    )
    target = np.where(is_arc, elements["target"] if "target" in names else source + 1, FINAL)
    weights = (
        elements["weight"].copy() if "weight" in names else np.zeros(size * arc_type.size, "<i4")
    )
    at = np.arange(size) * arc_type.size
    return Rows(
        source, target.astype(np.int64), inputs, outputs, is_arc, weights.ravel().view("<i4"), at
    )


def _are_slices(first: Ints, counts: Ints, size: int) -> bool:
    inside = (first >= 0) & (first <= size) & (counts >= 0) & (counts <= size - first)
    return bool(inside.all() and counts.sum() == size)


def _weight_type(arc_type: ArcType) -> np.dtype[Any]:
    """C aligns a weight as it does the numbers within."""
    return np.dtype((f"<f{4 * arc_type.width}", (arc_type.size // arc_type.width,)))


def _read_array(stream: Stream, fields: Sequence[Any], count: int, aligned: bool) -> NDArray[Any]:
    dtype = np.dtype(list(fields), align=True)
    stream.take(-stream.position % ALIGNMENT * aligned)
    return np.frombuffer(stream.take(count * dtype.itemsize), dtype)
