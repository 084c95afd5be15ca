"""Moses's n-best lists and search graphs. Each line starts with its sentence's id."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache

import numpy as np

from fstlm.errors import InputError
from fstlm.formats import columns
from fstlm.formats.source import Source, check_count, check_scores
from fstlm.lattice.arrays import Floats, distinct
from fstlm.lattice.assembly import FINAL
from fstlm.lattice.building import assemble, empty_lattice
from fstlm.lattice.graph import FIRST_PASS, WORDS
from fstlm.lattice.lattice import Lattice

log = logging.getLogger(__name__)

MAX_ID_GAP = 1000  # ids that are further apart are names, and not line numbers
NBEST_ID = re.compile(rb"([^\s|]+)\s*\|\|\|")
GRAPH_ID = re.compile(rb"(\d+)\s+hyp=")
SEGMENT = re.compile(rb"\|\d+-\d+(?:,[^|]*)?\|")
START = re.compile(rb"\d+\s+hyp=0(?:\s|$)")
EXPANSION = re.compile(
    rb"\d+\s+hyp=(\S+)\s.*?back=(\S+)\s.*?transition=(\S+)(?:\s+recombined=(\S+))?"
    rb"\s+forward=(\S+)\s(?:.*?\sscores=(\")|).*?out=(.*)"
)

Block = Mapping[int, bytes]


def is_nbest(head: bytes) -> bool:
    return bool(NBEST_ID.match(head.lstrip()))


def is_search_graph(head: bytes) -> bool:
    return bool(GRAPH_ID.match(head.lstrip()))


def read_nbest(source: Source) -> Iterator[Lattice]:
    return _read_sentences(source, NBEST_ID, _nbest_tree)


def read_search_graph(source: Source) -> Iterator[Lattice]:
    return _read_sentences(source, GRAPH_ID, _search_graph)


def _read_sentences(
    source: Source, id_pattern: re.Pattern[bytes], build: Callable[[str, Block, str], Lattice]
) -> Iterator[Lattice]:
    """A sentence that has no lines still gets a lattice, with no path."""
    key, block, seen = source.key, dict[int, bytes](), set[str]()
    for number, line in enumerate(source.stream.lines(), 1):
        found = id_pattern.match(line)
        if found and ((following := found[1].decode(errors="replace")) != key or not seen):
            if block and seen:
                yield source.attempt(key, build, key, block, source.scores or "log")
                yield from map(empty_lattice, _skipped(key, following))
                block = {}
            if not seen and following.isdigit() and following.strip("0"):
                log.warning("%s: the first sentence is %s, and not 0", source.name, following)
            if following in seen:
                log.warning("%s: line %d: sentence %s starts again", source.name, number, following)
            key = following
        if found:
            seen.add(key)
        if line:
            block[number] = line
            check_count(len(block), "lines for a sentence")
    if block:
        yield source.attempt(key, build, key, block, source.scores or "log")


def _skipped(key: str, following: str) -> Iterator[str]:
    if re.fullmatch("[0-9]{1,18} [0-9]{1,18}", f"{key} {following}"):
        numbers = range(int(key) + 1, int(following))
        yield from map(str, numbers if len(numbers) <= MAX_ID_GAP else ())


def _nbest_tree(key: str, block: Block, scores: str) -> Lattice:
    """Hypotheses share their beginnings, and have their costs on their closing arcs.

    The total is the cost. The features are kept with weight 0, since the list has no weights.
    """
    nodes: dict[tuple[int, bytes], int] = {}  # (parent, word) → node
    word_lines, ends, totals, features = list[int](), [], [], []
    for number, line in block.items():
        fields = line.split(b"|||")
        if len(fields) < 3:
            raise InputError(f"line {number}: expected id ||| words ||| features ||| total")
        node = 0
        for word in (SEGMENT.sub(b"", fields[1]) if b"|" in fields[1] else fields[1]).split():
            node = nodes.setdefault((node, word), len(nodes) + 1)
        word_lines += [number] * (len(nodes) - len(word_lines))
        ends.append(node)
        totals.append(fields[:4][-1])
        features.append(fields[2] if len(fields) > 3 else b"")

    lines = list(block)
    kept = _features(features, lines)
    on_ends = {FIRST_PASS: columns.as_costs(columns.reals(totals, lines, "a total"), scores)}
    on_ends |= {
        name: columns.as_costs(v, "costs" if scores == "costs" else "log")
        for name, v in kept.items()
    }
    check_scores(len(on_ends) * (len(nodes) + len(ends)))
    costs = {name: np.append(np.zeros(len(nodes)), cost) for name, cost in on_ends.items()}
    source = np.array([parent for parent, _ in nodes] + ends)
    target = np.append(np.arange(1, len(nodes) + 1), np.full(len(ends), FINAL))
    words = columns.words([word for _, word in nodes] + [b""] * len(ends), word_lines + lines)
    return assemble(key, 0, source, target, words, costs, default_weights=dict.fromkeys(kept, 0.0))


def _features(fields: list[bytes], lines: list[int]) -> dict[str, Floats]:
    """From `name= 1 2`, `name: 1 2` or `name=1`. A name with several values gives `name_1`, ..."""
    rows = []
    for line, field in zip(lines, fields, strict=True):
        tokens = field.replace(b"=", b"= ").split()
        layout = tuple([token if token[-1] in b"=:" else None for token in tokens])
        values = [token for token, name in zip(tokens, layout, strict=True) if name is None]
        try:
            rows.append(dict(zip(_feature_names(layout), map(float, values), strict=True)))
        except ValueError:
            columns.reals(values, [line] * len(values), "a feature's value")
    return columns.dense(rows)


@lru_cache(maxsize=256)
def _feature_names(layout: tuple[bytes | None, ...]) -> list[str]:
    """The name of each value, where the layout has None for a value."""
    owners, name = [], "feature"
    for token in layout:
        if token is None:
            owners.append(name)
        else:
            name = token[:-1].decode(errors="replace")
    counts, so_far = Counter([*owners, FIRST_PASS, WORDS]), Counter[str]()
    names = []
    for owner in owners:
        so_far[owner] += 1
        names.append(owner if counts[owner] == 1 else f"{owner}_{so_far[owner]}")
    return names


def _search_graph(key: str, block: Block, scores: str) -> Lattice:
    """A hypothesis is a state, and a recombined one an arc into the state of its winner."""
    rows, lines = [], []
    for number, line in block.items():
        if expansion := EXPANSION.fullmatch(line):
            rows.append(expansion.groups())
            lines.append(number)
        elif not START.match(line):
            raise InputError(f"line {number}: expected hyp=, back=, transition=, forward= and out=")
    origins = columns.integers([row[1] for row in rows], lines, "a number after back=")
    goals = columns.integers([row[3] or row[0] for row in rows], lines, "a hypothesis's number")
    transitions = columns.reals([row[2] for row in rows], lines, "a number after transition=")
    finals = distinct(goals[[row[4] == b"-1" for row in rows]]) if rows else np.zeros(1, np.int64)
    # The extended form is out="source|target", where the source may have factors.
    phrases = [(out[1:-1].rpartition(b"|")[2] if long else out).split() for *_, long, out in rows]

    source, target, heads, words = columns.chains(origins, goals, phrases)
    costs = np.zeros(len(source) + len(finals))
    costs[heads] = columns.as_costs(transitions, scores)
    word_lines = np.repeat(lines, np.diff(heads, append=len(source))).tolist()
    tape = columns.words(words + [b""] * len(finals), word_lines + [0] * len(finals))
    source, target = np.append(source, finals), np.append(target, np.full_like(finals, FINAL))
    return assemble(key, 0, source, target, tape, {FIRST_PASS: costs})
