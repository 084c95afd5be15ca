"""k2's text format: `from to label [attributes] score`, where label -1 enters the final state.

`k2.to_str` writes only the arcs and the final state. `print` puts a title before each FSA, and
lists the properties and the attributes by name after the last.
"""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from fstlm.errors import InputError
from fstlm.formats import columns
from fstlm.formats.lattice_file import LatticeFile, LatticeLines
from fstlm.lattice.assembly import FINAL
from fstlm.lattice.constructors import assemble
from fstlm.lattice.graph import FIRST_PASS, Tape
from fstlm.lattice.lattice import Lattice

log = logging.getLogger(__name__)

PRINT_TITLE = re.compile(rb"\s*k2\.Fsa(?P<vector>Vec)?:\s*")
MEMBER_TITLE = re.compile(rb"FsaVec\[\s*\d+\s*\]:\s*")
ATTRIBUTE = re.compile(rb"(?P<name>\w+): (?P<value>.*)")
FIELD = re.compile(rb"\[[^][]*\]|\S+")
WORD_ATTRIBUTE = b"aux_labels"

Row = list[bytes]  # the fields of a line


@dataclass
class _Printout:
    """What one `print` of an Fsa or an FsaVec wrote.

    Attributes:
        fsas: the lines of each FSA, without its title.
        integer_attributes: the names of the attributes that have a number on each arc, in order.
        ragged_attributes: the names of those that have a list, which follow the others on an arc.
    """

    fsas: list[LatticeLines] = field(default_factory=list)
    integer_attributes: list[bytes] = field(default_factory=list)
    ragged_attributes: list[bytes] = field(default_factory=list)


def is_printout(head: bytes) -> bool:
    """Return whether a file's first bytes are those of a printed Fsa or FsaVec."""
    return bool(PRINT_TITLE.match(head))


def is_k2(rows: Sequence[Row]) -> bool:
    """Return whether a text FST is k2's, and not OpenFst's with the word `-1`.

    In k2's, all labels are numbers, -1 leads to a state that no arc leaves, and the final state has
    no weight. A weight of 0 is allowed, except where arcs have five columns as fstlm writes them.
    """
    labels = {row[2] for row in rows if len(row) > 2}
    if b"-1" not in labels or not all(map(bytes.isdigit, labels - {b"-1"})):
        return False
    arcs = [row for row in rows if len(row) > 2]
    final_weights = {row[1] for row in rows if len(row) == 2}
    has_each_label_twice = all(len(arc) == 5 and arc[2] == arc[3] for arc in arcs)
    if final_weights and (has_each_label_twice or not final_weights <= {b"0", b"0.0"}):
        return False
    sources = {arc[0] for arc in arcs}
    return not any(arc[1] in sources for arc in arcs if arc[2] == b"-1")


def read_k2(file: LatticeFile) -> Iterator[Lattice]:
    """Yield each FSA of a file. From the second on, a key is the file's key and a number."""
    if not is_printout(file.head()):
        yield parse_lattice(file, file.default_key, file.all_lines())
        return
    numbers = count(1)
    for printout in _split_into_printouts(file):
        attributes = printout.integer_attributes + printout.ragged_attributes
        for lines in printout.fsas:
            key = file.numbered_key(next(numbers))
            yield file.try_build(key, parse_lattice, file, key, lines, attributes)


def _split_into_printouts(file: LatticeFile) -> Iterator[_Printout]:
    """Yield each printed Fsa or FsaVec. An empty FSA does not end the line that its title is on."""
    printout = _Printout()
    is_after_arcs = False
    attribute_name = b""
    for line_number, line in enumerate(file.stream.lines(), 1):
        if title := PRINT_TITLE.match(line):
            yield printout
            printout = _Printout([] if title["vector"] else [LatticeLines()])
            is_after_arcs = False
            line = line[title.end() :]
        while title := MEMBER_TITLE.match(line):
            printout.fsas.append(LatticeLines())
            line = line[title.end() :]
        is_after_arcs |= line.startswith(b"properties_str")
        if is_after_arcs:
            if attribute := ATTRIBUTE.match(line):
                attribute_name = attribute["name"]
                if attribute["value"].startswith((b"[", b"Ragged")):
                    printout.ragged_attributes.append(attribute_name)
            # A long tensor's type is on its last line.
            if b"torch.int32" in line and attribute_name not in printout.ragged_attributes:
                printout.integer_attributes.append(attribute_name)
        elif line:
            if not printout.fsas:
                raise InputError(f"line {line_number}: expected FsaVec[0]:")
            printout.fsas[-1].add(line_number, line)
    yield printout


def parse_lattice(
    file: LatticeFile, key: str, lines: Mapping[int, bytes], attributes: Sequence[bytes] = ()
) -> Lattice:
    """Build a lattice from the lines of an FSA, and the names of its attributes if it has any."""
    arcs = []
    arc_lines = []
    final_fields = []
    final_lines = []
    for line_number, line in lines.items():
        row = _split_line(line)
        if len(row) > 2:
            arcs.append(row)
            arc_lines.append(line_number)
        else:
            final_fields.append(row[0])
            final_lines.append(line_number)
    if lines and len(final_fields) != 1:
        raise InputError(f"has {len(final_fields)} lines for a final state, and k2's text has one")

    phrase_source = columns.parse_integers([arc[0] for arc in arcs], arc_lines, "a state")
    phrase_target = columns.parse_integers([arc[1] for arc in arcs], arc_lines, "a state")
    finals = columns.parse_integers(final_fields, final_lines, "a state")
    word_column = _find_word_column(arcs, arc_lines, attributes, file.name)
    phrases = [_word_labels(arc[word_column]) for arc in arcs]
    word_arcs = columns.split_phrase_arcs(phrase_source, phrase_target, phrases, arc_lines)

    score_fields = [arc[-1] if _has_score(arc) else b"0" for arc in arcs]
    scores = columns.parse_floats(score_fields, arc_lines)
    costs = np.zeros(len(word_arcs.source) + len(finals))
    costs[word_arcs.first_arcs] = columns.to_costs(scores, file.score_type or "log")

    labels = columns.parse_integers(word_arcs.words, word_arcs.line_numbers, "a label")
    words = Tape(np.append(labels, np.zeros_like(finals)), file.symbols)
    source = np.append(word_arcs.source, finals)
    target = np.append(word_arcs.target, np.full_like(finals, FINAL))
    return assemble(key, 0, source, target, words, {FIRST_PASS: costs})


def _split_line(line: bytes) -> Row:
    """Split a line into fields. A list of labels is one field, with its brackets."""
    return FIELD.findall(line) if b"[" in line else line.split()


def _has_score(arc: Row) -> bool:
    return len(arc) > 3 and not arc[-1].startswith(b"[")


def _find_word_column(
    arcs: Sequence[Row], line_numbers: Sequence[int], attributes: Sequence[bytes], file_name: str
) -> int:
    """Return the column of the attribute `aux_labels`, or of the arcs' own labels if there is none.

    Without the attributes' names it is the first list in brackets, or else the first attribute,
    since `k2.to_str` sorts them by name.
    """
    attribute_counts = [len(arc) - 3 - _has_score(arc) for arc in arcs]
    for line_number, attribute_count in zip(line_numbers, attribute_counts, strict=True):
        if attribute_count != attribute_counts[0]:
            raise InputError(f"line {line_number}: has other columns than the first arc")
    if not any(attribute_counts):
        return 2
    if len(attributes) == attribute_counts[0]:
        return 3 + attributes.index(WORD_ATTRIBUTE) if WORD_ATTRIBUTE in attributes else 2
    all_columns = list(range(3, 3 + attribute_counts[0]))
    ragged_columns = [column for column in all_columns if arcs[0][column].startswith(b"[")]
    candidates = ragged_columns or all_columns
    if len(candidates) > 1:
        log.warning(
            "%s: its arcs have several attributes; the first is taken for aux_labels, the words",
            file_name,
        )
    return candidates[0]


def _word_labels(field: bytes) -> list[bytes]:
    """Return the labels in a field, which may be a list in brackets, or epsilon if it has none."""
    return [label for label in field.strip(b"[]").split() if label != b"-1"] or [b"0"]
