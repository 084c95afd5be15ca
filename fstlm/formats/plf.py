"""Python Lattice Format: a lattice a line, as nodes of arcs `('word', score, offset)`.

It is parsed, and never evaluated.
"""

import logging
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np

from fstlm.errors import InputError
from fstlm.formats import columns
from fstlm.formats.source import Source, check_count
from fstlm.lattice.arrays import Floats
from fstlm.lattice.assembly import FINAL
from fstlm.lattice.building import assemble, empty_lattice
from fstlm.lattice.graph import FIRST_PASS, WORDS
from fstlm.lattice.lattice import Lattice

log = logging.getLogger(__name__)

EPSILON = "*EPS*"
HEAD = 2**18
QUOTED = rb"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
# An arc as its word and the rest, or else any one character but a comma.
TOKEN = re.compile(rb"\(\s*+(" + QUOTED + rb")\s*+,([^()]*+)\)|([^\s,])")
ESCAPE = re.compile(rb"\\(.)")
NAMED = re.compile(rb"""\s*\{?\s*['"]?(\S+?)['"]?\s*[=:]([^{}=:]*)\}?\s*""")


def is_plf(head: bytes) -> bool:
    return bool(re.match(rb"\s*\(\s*[()]", head))


def read_plf(source: Source) -> Iterator[Lattice]:
    scores = source.scores or _convention(source)
    for number, line in enumerate(source.stream.lines(), 1):
        yield source.attempt(str(number), _parse, number, line, scores)


def _convention(source: Source) -> str:
    """cdec writes logarithms and Moses probabilities, and no file says which."""
    firsts = (rest.split(b",")[0] for _, rest, _ in TOKEN.findall(source.stream.peek(HEAD)))
    numbers = list(filter(columns.NUMBER.fullmatch, map(bytes.strip, firsts)))
    highest = max(map(float, numbers), default=0)
    if highest <= 0.01 or any(number.startswith((b"-", b"+")) for number in numbers):
        return "log"
    scores = "probabilities" if highest < 1.01 else "log"
    log.warning("%s: no score has a sign; reading it as with --scores %s", source.name, scores)
    return scores


def _parse(number: int, line: bytes, scores: str) -> Lattice:
    check_count(line.count(b"(") // 2, "arcs or more")
    words, rests, sources = [], [], []
    depth = nodes = lattices = 0
    for token in TOKEN.finditer(line):
        word, rest, mark = token.groups()
        if word and depth == 2:
            words.append(word[1:-1])
            rests.append(rest.rstrip(b", \t").split(b","))
            sources.append(nodes)
        elif mark == b"(" and depth < 2 and not lattices:
            depth += 1
        elif mark == b")" and depth:
            depth -= 1
            nodes, lattices = nodes + depth, 1 - depth
        else:
            found = columns.shown(line[token.start() : token.start() + 30])
            raise InputError(
                f"line {number}, column {token.start() + 1}: expected nodes of arcs like "
                f"('word', score, offset), not {found}"
            )
    if depth:
        raise InputError(f"line {number}: ends before its brackets are closed")
    if not words:
        return empty_lattice(str(number))

    lines = [number] * (len(words) + 1)
    steps = [
        rest.pop() if len(rest) > 1 else b"1" for rest in rests
    ]  # a confusion network has none
    source = np.array([*sources, nodes])
    target = source + columns.integers([*steps, b"1"], lines, "an offset")
    if (astray := (target == source) | (target > nodes))[:-1].any():
        node = source[astray.argmax()]
        raise InputError(f"line {number}: node {node} has an arc that leads to no later node")
    target[-1] = FINAL
    if b"\\" in line:
        words = [ESCAPE.sub(rb"\1", word) for word in words]
    tape = columns.words(
        [b"" if word == EPSILON.encode() else word for word in (*words, b"")], lines
    )
    costs = {name: np.append(cost, 0) for name, cost in _costs(rests, lines, scores).items()}
    return assemble(str(number), 0, source, target, tape, costs)


def _costs(rests: list[list[bytes]], lines: list[int], scores: str) -> dict[str, Floats]:
    """An arc may have several scores, and named ones, which are never probabilities."""
    fields = [field for rest in rests for field in rest]
    if len(fields) == len(rests) and not re.search(rb"[=:]", b"".join(fields)):
        return {FIRST_PASS: columns.as_costs(columns.reals(fields, lines, "a score"), scores)}
    rows = []
    for rest in rests:
        row = {}
        for place, field in enumerate(rest, 1):
            named = NAMED.fullmatch(field)
            name = FIRST_PASS if place == 1 else f"{FIRST_PASS}_{place}"
            value = columns.reals([named[2] if named else field], lines, "a score")
            cost = columns.as_costs(value, "log" if named else scores)[0]
            row[named[1].decode(errors="replace") if named else name] = cost
        rows.append(row)
    costs = columns.dense(rows)
    if WORDS in costs:
        costs[f"{WORDS}_1"] = costs.pop(WORDS)
    return costs


def write_plf(lattices: Iterable[Lattice], file: BinaryIO) -> None:
    """With one score, a logarithm, which its sign shows. A lattice with no path is `()`."""
    for lattice in lattices:
        if not lattice.acyclic:
            raise InputError(f"lattice {lattice.key}: has a cycle, which PLF cannot hold")
        (arcs, last), (words, places) = lattice.to_last_state(), lattice.vocabulary
        quoted = [re.sub(r"['\\]", r"\\\g<0>", " ".join(word.split())) or EPSILON for word in words]
        nodes: list[list[str]] = [[] for _ in range(last)]
        fields = (
            lattice.source,
            places,
            0 - lattice.weighted_costs(),
            lattice.target - lattice.source,
        )
        for source, place, score, offset in zip(*(f[:arcs].tolist() for f in fields), strict=True):
            nodes[source].append(f"('{quoted[place]}',{score:+.10g},{offset}),")
        file.write(f"({''.join('(' + ''.join(node) + '),' for node in nodes)})\n".encode())
