"""Reading Moses's n-best lists and search graphs, in which each line starts with a sentence id."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache

import numpy as np

from fstlm.errors import InputError
from fstlm.formats import columns
from fstlm.formats.lattice_file import LatticeFile, check_count, check_score_count
from fstlm.lattice.arrays import Floats, sorted_unique
from fstlm.lattice.assembly import FINAL
from fstlm.lattice.constructors import assemble, empty_lattice
from fstlm.lattice.graph import FIRST_PASS, WORDS
from fstlm.lattice.lattice import Lattice

log = logging.getLogger(__name__)

MAX_ID_GAP = 1000  # ids that are further apart are names, and not line numbers
NUMERIC_ID = re.compile("[0-9]{1,18}")
NBEST_ID = re.compile(rb"([^\s|]+)\s*\|\|\|")
SEARCH_GRAPH_ID = re.compile(rb"(\d+)\s+hyp=")
SEGMENTATION_MARK = re.compile(rb"\|\d+-\d+(?:,[^|]*)?\|")  # the source span of a phrase: `|0-2|`
INITIAL_HYPOTHESIS = re.compile(rb"\d+\s+hyp=0(?:\s|$)")
# Any other line of a search graph. Only the extended format has `scores="`.
EXPANSION = re.compile(
    rb"\d+\s+hyp=(?P<hyp>\S+)\s.*?back=(?P<back>\S+)\s.*?transition=(?P<transition>\S+)"
    rb"(?:\s+recombined=(?P<recombined>\S+))?\s+forward=(?P<forward>\S+)\s"
    rb"(?:.*?\sscores=(?P<extended>\")|).*?out=(?P<out>.*)"
)

LinesByNumber = Mapping[int, bytes]


def is_nbest(head: bytes) -> bool:
    """Return whether a file's first bytes are those of an n-best list."""
    return bool(NBEST_ID.match(head.lstrip()))


def is_search_graph(head: bytes) -> bool:
    """Return whether a file's first bytes are those of a search graph."""
    return bool(SEARCH_GRAPH_ID.match(head.lstrip()))


def read_nbest(file: LatticeFile) -> Iterator[Lattice]:
    """Yield a lattice for each sentence of an n-best list."""
    return _read_sentences(file, NBEST_ID, _parse_nbest)


def read_search_graph(file: LatticeFile) -> Iterator[Lattice]:
    """Yield a lattice for each sentence of a search graph, plain or extended."""
    return _read_sentences(file, SEARCH_GRAPH_ID, _parse_search_graph)


def _read_sentences(
    file: LatticeFile,
    id_pattern: re.Pattern[bytes],
    parse: Callable[[str, LinesByNumber, str], Lattice],
) -> Iterator[Lattice]:
    """Group lines by sentence id, and yield what `parse` makes of each key, lines and score type.

    A sentence whose id is skipped still gets a lattice, with no path.
    """
    score_type = file.score_type or "log"
    key = file.default_key
    lines: dict[int, bytes] = {}
    seen_keys: set[str] = set()
    for line_number, line in enumerate(file.stream.lines(), 1):
        # A line with no id stays with the current sentence, whose parser reports it.
        if id_match := id_pattern.match(line):
            line_key = id_match[1].decode(errors="replace")
            if not seen_keys:
                if line_key.isdigit() and line_key.strip("0"):
                    log.warning("%s: the first sentence is %s, and not 0", file.name, line_key)
            elif line_key != key:
                yield file.try_build(key, parse, key, lines, score_type)
                yield from map(empty_lattice, _ids_between(key, line_key))
                lines = {}
                if line_key in seen_keys:
                    log.warning(
                        "%s: line %d: sentence %s starts again", file.name, line_number, line_key
                    )
            key = line_key
            seen_keys.add(key)
        if line:
            lines[line_number] = line
            check_count(len(lines), "lines for a sentence")
    if lines:
        yield file.try_build(key, parse, key, lines, score_type)


def _ids_between(key: str, next_key: str) -> list[str]:
    """Return the sentence ids that are skipped between two ids, if those are line numbers."""
    if not (NUMERIC_ID.fullmatch(key) and NUMERIC_ID.fullmatch(next_key)):
        return []
    skipped = range(int(key) + 1, int(next_key))
    return [str(number) for number in skipped] if len(skipped) <= MAX_ID_GAP else []


def _parse_nbest(key: str, lines: LinesByNumber, score_type: str) -> Lattice:
    """Build a prefix tree of one sentence's hypotheses, with their costs on the closing arcs.

    A hypothesis's total is its first-pass cost. Its features are kept too, with weight 0, because
    the list does not give their weights.
    """
    nodes: dict[tuple[int, bytes], int] = {}  # (parent, word) → node; the root is 0
    node_line_numbers: list[int] = []
    end_nodes = []
    total_fields = []
    feature_fields = []
    for line_number, line in lines.items():
        fields = line.split(b"|||")
        if len(fields) < 3:
            raise InputError(f"line {line_number}: expected id ||| words ||| features ||| total")
        text = fields[1]
        if b"|" in text:
            text = SEGMENTATION_MARK.sub(b"", text)
        node = 0
        for word in text.split():
            node = nodes.setdefault((node, word), len(nodes) + 1)
        node_line_numbers += [line_number] * (len(nodes) - len(node_line_numbers))
        end_nodes.append(node)
        has_features = len(fields) > 3
        feature_fields.append(fields[2] if has_features else b"")
        total_fields.append(fields[3] if has_features else fields[2])

    line_numbers = list(lines)
    features = _parse_features(feature_fields, line_numbers)
    totals = columns.parse_floats(total_fields, line_numbers, "a total")
    closing_costs = {FIRST_PASS: columns.to_costs(totals, score_type)}
    feature_type = "costs" if score_type == "costs" else "log"
    for name, values in features.items():
        closing_costs[name] = columns.to_costs(values, feature_type)
    check_score_count(len(closing_costs) * (len(nodes) + len(end_nodes)))

    # There is an arc into each node, and then a closing arc for each hypothesis.
    source = np.array([parent for parent, _ in nodes] + end_nodes)
    target = np.append(np.arange(1, len(nodes) + 1), np.full(len(end_nodes), FINAL))
    words = [word for _, word in nodes] + [b""] * len(end_nodes)
    tape = columns.parse_words(words, node_line_numbers + line_numbers)
    costs = {name: np.append(np.zeros(len(nodes)), cost) for name, cost in closing_costs.items()}
    weights = dict.fromkeys(features, 0.0)
    return assemble(key, 0, source, target, tape, costs, default_weights=weights)


def _parse_features(fields: list[bytes], line_numbers: list[int]) -> dict[str, Floats]:
    """Parse each hypothesis's features, written `name= 1 2`, `name: 1 2` or `name=1`, by name."""
    rows = []
    for line_number, field in zip(line_numbers, fields, strict=True):
        tokens = field.replace(b"=", b"= ").split()
        layout = tuple([token if token[-1] in b"=:" else None for token in tokens])
        values = [token for token, name in zip(tokens, layout, strict=True) if name is None]
        try:
            rows.append(dict(zip(_feature_names(layout), map(float, values), strict=True)))
        except ValueError:
            # Parsing the values again raises an InputError that quotes the bad one.
            columns.parse_floats(values, [line_number] * len(values), "a feature's value")
    return columns.sparse_rows_to_columns(rows)


@lru_cache(maxsize=256)
def _feature_names(layout: tuple[bytes | None, ...]) -> list[str]:
    """Return a name for each value in a list of features.

    A feature that has several values, or the name of a built-in score, gives `name_1`, `name_2` and
    so on.

    Args:
        layout: the list's tokens, with None in place of each value.
    """
    feature_of_value = []
    feature = "feature"  # for any values before the first name
    for token in layout:
        if token is None:
            feature_of_value.append(feature)
        else:
            feature = token[:-1].decode(errors="replace")
    total_uses = Counter([*feature_of_value, FIRST_PASS, WORDS])
    uses_so_far = Counter[str]()
    names = []
    for feature in feature_of_value:
        uses_so_far[feature] += 1
        names.append(feature if total_uses[feature] == 1 else f"{feature}_{uses_so_far[feature]}")
    return names


def _parse_search_graph(key: str, lines: LinesByNumber, score_type: str) -> Lattice:
    """Build a lattice from one sentence's search graph.

    Each hypothesis becomes a state. One that was recombined becomes only an arc, into the state of
    the hypothesis that it was recombined with.
    """
    line_numbers = []
    source_fields = []
    target_fields = []
    score_fields = []
    is_final = []
    phrases = []
    for line_number, line in lines.items():
        expansion = EXPANSION.fullmatch(line)
        if not expansion:
            if INITIAL_HYPOTHESIS.match(line):
                continue
            raise InputError(
                f"line {line_number}: expected hyp=, back=, transition=, forward= and out="
            )
        hyp, back, transition, recombined, forward, is_extended, phrase = expansion.groups()
        if is_extended:  # it has out="source|target", where the source may have factors
            phrase = phrase[1:-1].rpartition(b"|")[2]
        line_numbers.append(line_number)
        source_fields.append(back)
        target_fields.append(recombined or hyp)
        score_fields.append(transition)
        is_final.append(forward == b"-1")
        phrases.append(phrase.split())

    phrase_source = columns.parse_integers(source_fields, line_numbers, "a number after back=")
    phrase_target = columns.parse_integers(target_fields, line_numbers, "a hypothesis's number")
    scores = columns.parse_floats(score_fields, line_numbers, "a number after transition=")
    # If nothing was expanded, the initial hypothesis is final.
    finals = sorted_unique(phrase_target[is_final]) if phrases else np.zeros(1, np.int64)

    word_arcs = columns.split_phrase_arcs(phrase_source, phrase_target, phrases, line_numbers)
    costs = np.zeros(len(word_arcs.source) + len(finals))
    costs[word_arcs.first_arcs] = columns.to_costs(scores, score_type)
    words = word_arcs.words + [b""] * len(finals)
    tape = columns.parse_words(words, word_arcs.line_numbers + [0] * len(finals))
    source = np.append(word_arcs.source, finals)
    target = np.append(word_arcs.target, np.full_like(finals, FINAL))
    return assemble(key, 0, source, target, tape, {FIRST_PASS: costs})
