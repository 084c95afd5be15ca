"""Kaldi's lattices as text: a key, a line for each arc or final state, and a blank line.

A compact lattice's arc is `from to word graph,acoustic,id_id`, and another's is
`from to id word graph,acoustic`.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from fstlm.errors import InputError, error_context
from fstlm.files import decode
from fstlm.formats import columns
from fstlm.formats.arc_types import ACOUSTIC, GRAPH
from fstlm.formats.source import Source, check_count
from fstlm.lattice.arrays import offsets
from fstlm.lattice.assembly import FINAL
from fstlm.lattice.building import assemble
from fstlm.lattice.graph import Alignment
from fstlm.lattice.lattice import Lattice

ROW = re.compile(rb"\d+[ \t]+\d+[ \t]+\S|\d+[ \t]+[^ \t,]+,|\d+$")
WEIGHT = re.compile(rb"[-+.\deInfity]+,[-+.\deInfity]+(?:,[\d_]*)?")


def is_archive(head: bytes) -> bool:
    """A number alone on the first line could also be a final state in OpenFst's text."""
    lines = [line.strip() for line in head.lstrip().removesuffix(b"\n").split(b"\n")]
    first, *others = lines
    if not first or b"\0" in head or (first.split()[0].isdigit() and not first.isdigit()):
        return False
    rows = [line.split() for line in others if ROW.match(line)]
    if any(WEIGHT.fullmatch(row[-1]) for row in rows):
        return True
    if first.isdigit():
        return b"" in others and all(columns.NUMBER.fullmatch(f) for row in rows for f in row)
    # Past any empty lattices, a key is followed by a row.
    while len(lines) > 1 and len(lines[0].split()) == 1 and not lines[1]:
        del lines[:2]
    return not any(lines) or any(map(ROW.match, lines[1:2]))


def read_archive(source: Source) -> Iterator[Lattice]:
    key, block = None, dict[int, bytes]()
    for number, line in enumerate(source.stream.lines(), 1):
        starts_another = line and not line[:1].isdigit() and len(line.split()) == 1
        if key is not None and (not line or (starts_another and b"," not in line)):
            yield _entry(key, block, source)
            key, block = None, {}
        if key is not None:
            block[number] = line
            check_count(len(block), "lines in a lattice")
        elif line:
            key = line
    if key is not None:
        last = _entry(key, block, source)
        is_cut = block and not (last.arcs or last.error)
        yield (
            source.unreadable(last.key, "the file is cut short before its end") if is_cut else last
        )


def _entry(key: bytes, block: Mapping[int, bytes], source: Source) -> Lattice:
    def build() -> Lattice:
        with error_context("its key"):
            name = decode(key)
        if len(key.split()) > 2 and ROW.match(key):
            raise InputError("is an arc where a key should be; is there a stray blank line?")
        return parse(name, block, source)

    return source.attempt(key[:200].decode(errors="replace"), build)


def parse(key: str, block: Mapping[int, bytes], source: Source) -> Lattice:
    """From the lines by their numbers."""
    arcs, finals, lines = [], [], list(block)
    has_pairs = any(WEIGHT.fullmatch(line.split()[-1]) for line in islice(block.values(), 20))
    for number, line in block.items():
        match line.split():
            case [state, following, word, weight] if b"," in weight:
                arcs.append((state, following, word, *weight.split(b",", 2), b"")[:6])
            case [state, following, transition, word, *weight] if len(weight) < 2:
                parts = b"".join(weight or [b"0"]).split(b",", 1)
                arcs.append((state, following, word, *(*parts, b"0")[:2], transition.lstrip(b"0")))
            case [state, following, word]:
                arcs.append((state, following, word, b"0", b"0", b""))
            case [state, *weight] if len(weight) < 2:
                parts = b"".join(weight or [b"0"]).split(b",", 2)
                if weight and len(parts) == 1 and has_pairs:
                    raise InputError(f"line {number}: is cut short, or its weight has one part")
                finals.append(len(arcs))
                arcs.append((state, b"0", b"0", *(*parts, *(b"0", b"")[len(parts) - 1 :])))
            case _:
                raise InputError(f"line {number}: has more than 5 columns")
    states, targets, words, graph, acoustic, ids = zip(*arcs, strict=True) if arcs else [()] * 6
    origins, target = (columns.integers(column, lines, "a state") for column in (states, targets))
    target[finals] = FINAL
    tape = columns.labels(words, lines, source.symbols)
    tape.labels[finals] = 0
    costs = {GRAPH: columns.reals(graph, lines), ACOUSTIC: columns.reals(acoustic, lines)}
    start = int(origins[0]) if arcs else -1
    return assemble(key, start, origins, target, tape, costs, alignment=_alignment(ids, lines))


def _alignment(fields: Sequence[bytes], lines: Sequence[int]) -> Alignment:
    lengths = np.array([field.count(b"_") + 1 if field else 0 for field in fields], np.int64)
    ids = b"_".join(filter(None, fields)).split(b"_") if lengths.any() else []
    numbers = columns.integers(ids, np.repeat(lines, lengths).tolist(), "a transition id", 2**31)
    return Alignment(numbers, offsets(lengths)[:-1], lengths)
