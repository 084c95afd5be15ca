"""OpenFst's text format: `from to label [weight]` or `from to input output [weight]`."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from fstlm.errors import InputError
from fstlm.formats import columns, k2
from fstlm.formats.source import Source, check_count
from fstlm.lattice.arrays import Ints
from fstlm.lattice.assembly import FINAL, choose_sides
from fstlm.lattice.building import assemble
from fstlm.lattice.graph import FIRST_PASS, Tape
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.symbols import EPSILON, Symbols

log = logging.getLogger(__name__)

FIRST_LINE = re.compile(
    rb"\s*(?:\Z|\d+(?:[ \t]+\d+[ \t]+\S|[ \t]+[-+.\dIi]\S*[ \t\r]*$|[ \t\r]*$))", re.M
)

Row = list[bytes]


def is_text_fst(head: bytes) -> bool:
    return bool(FIRST_LINE.match(head))


def read_text_fst(source: Source, dialect: str = "") -> Iterator[Lattice]:
    """`dialect` is acceptor, transducer or k2; by default the columns tell."""
    lines = {}
    for number, line in enumerate(source.stream.lines(), 1):
        if line:
            lines[number] = line
            check_count(len(lines), "lines")
    rows = [line.split() for line in lines.values()]
    if dialect == "k2" or (not dialect and _is_k2(rows)):
        yield k2.parse(source, list(lines), rows)
        return
    if any(b" " in line for line in lines.values()):
        rows = _split_at_tabs(lines.values()) or rows
    yield _parse(source, list(lines), rows, {"acceptor": 1, "transducer": 2}.get(dialect))


def _is_k2(rows: list[Row]) -> bool:
    labels = {row[2] for row in rows if len(row) > 2}
    return b"-1" in labels and all(map(bytes.isdigit, labels - {b"-1"}))


def _split_at_tabs(lines: Iterable[bytes]) -> list[Row] | None:
    """The columns, if tabs alone part them, so that any spaces are within symbols."""
    rows = [[field.strip() for field in line.split(b"\t") if field.strip()] for line in lines]
    for row in rows:
        for column, field in enumerate(row):
            first, *others = field.split()
            if others and (column < 2 or columns.NUMBER.fullmatch(others[-1]) or others == [first]):
                return None
    return rows


def _parse(source: Source, lines: list[int], rows: list[Row], sides: int | None) -> Lattice:
    sides = sides or _count_sides([row for row in rows if len(row) > 2], source.name)
    for number, row in zip(lines, rows, strict=True):
        if len(row) > 2 and not 2 + sides <= len(row) <= 3 + sides:
            expected = f"{2 + sides} or {3 + sides}"
            raise InputError(f"line {number}: an arc has {len(row)} columns, not {expected}")
    is_arc = np.array([len(row) > 2 for row in rows], np.bool_)
    arcs = [row for row in rows if len(row) > 2]
    arc_lines = np.array(lines, np.int64)[is_arc].tolist()

    def spread(on_arcs: Ints, elsewhere: int) -> Ints:
        column = np.full(len(rows), elsewhere)
        column[is_arc] = on_arcs
        return column

    def side(column: int) -> Tape:
        tape = columns.labels([arc[column] for arc in arcs], arc_lines, None)
        return Tape(spread(tape.labels, 0), tape.symbols)

    states = columns.integers([row[0] for row in rows], lines, "a state")
    target = spread(columns.integers([arc[1] for arc in arcs], arc_lines, "a state"), FINAL)
    weights = [row[-1] if len(row) in (2, 3 + sides) else b"0" for row in rows]
    costs = {FIRST_PASS: columns.as_costs(columns.reals(weights, lines), source.scores or "costs")}
    finals = np.flatnonzero(~is_arc)
    latest = list(dict(zip(states[finals].tolist(), finals.tolist(), strict=True)).values())
    costs[FIRST_PASS][np.setdiff1d(finals, latest)] = np.inf  # a later final weight replaces one
    outputs = side(1 + sides)
    words, tape = choose_sides(side(2) if sides == 2 else outputs, outputs, source.symbols)
    if outputs.symbols is None:  # the input side's words do not name the output side's numbers
        words = Tape(words.labels, source.symbols)
    start = int(states[0]) if rows else -1
    return assemble(source.key, start, states, target, words, costs, tape=tape)


def _count_sides(arcs: Sequence[Row], name: str) -> int:
    """Four columns can be an acceptor's arc with a weight or a transducer's without."""
    widths = {len(arc) for arc in arcs}
    if widths != {4}:
        return 1 if 3 in widths else 2
    if all(arc[2] == arc[3] for arc in arcs) or not all(
        columns.NUMBER.fullmatch(a[3]) for a in arcs
    ):
        return 2
    if all(arc[2].isdigit() and arc[3].isdigit() for arc in arcs):
        log.warning(
            "%s: the fourth column is taken for weights; if it holds output labels, "
            "give --format transducer",
            name,
        )
    return 1


def text_fst_bytes(lattice: Lattice) -> bytes:
    """Always five columns, so that no reader has to guess."""
    from fstlm.lattice.fst import ArcTable

    table = ArcTable.from_lattice(lattice)
    arcs = (table.source, table.target, table.inputs, table.outputs, table.costs)
    lines = [
        f"{source}\t{target}\t{_symbol(read, table.input_symbols)}\t"
        f"{_symbol(written, table.output_symbols)}\t{cost:.9g}\n"
        for source, target, read, written, cost in zip(*(c.tolist() for c in arcs), strict=True)
    ]
    lines += [f"{s}\t{table.finals[s]:.9g}\n" for s in np.flatnonzero(table.finals < np.inf)]
    if lattice.symbols and all(word.isdigit() for word in lattice.vocabulary[0][1:] or [""]):
        # An arc on no path shows that these numbers are words, and not labels.
        lines.append(f"{lattice.end}\t{lattice.end + 1}\t{EPSILON}\t{EPSILON}\t0\n")
    return "".join(lines).encode()


def _symbol(label: int, symbols: Symbols | None) -> str:
    return str(label) if symbols is None else symbols[label]
