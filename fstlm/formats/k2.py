"""k2's text format: `from to label [aux_labels] score`, where label -1 enters the final state."""

import numpy as np

from fstlm.errors import InputError
from fstlm.formats import columns
from fstlm.formats.lattice_file import LatticeFile
from fstlm.lattice.assembly import FINAL
from fstlm.lattice.constructors import assemble
from fstlm.lattice.graph import FIRST_PASS, Tape
from fstlm.lattice.lattice import Lattice


def parse_lattice(file: LatticeFile, line_numbers: list[int], rows: list[list[bytes]]) -> Lattice:
    """Build a lattice from the lines of a k2 FSA, each already split into fields."""
    arcs = []
    arc_lines = []
    final_fields = []
    final_lines = []
    for line_number, row in zip(line_numbers, rows, strict=True):
        if len(row) > 2:
            arcs.append(row)
            arc_lines.append(line_number)
        else:
            final_fields.append(row[0])
            final_lines.append(line_number)
    if rows and len(final_fields) != 1:
        raise InputError(f"has {len(final_fields)} lines for a final state, and k2's text has one")

    phrase_source = columns.parse_integers([arc[0] for arc in arcs], arc_lines, "a state")
    phrase_target = columns.parse_integers([arc[1] for arc in arcs], arc_lines, "a state")
    finals = columns.parse_integers(final_fields, final_lines, "a state")
    phrases = [_word_labels(arc) for arc in arcs]
    word_arcs = columns.split_phrase_arcs(phrase_source, phrase_target, phrases, arc_lines)

    score_fields = [arc[-1] if len(arc) > 3 and arc[-1] != b"]" else b"0" for arc in arcs]
    scores = columns.parse_floats(score_fields, arc_lines)
    costs = np.zeros(len(word_arcs.source) + len(finals))
    costs[word_arcs.first_arcs] = columns.to_costs(scores, file.score_type or "log")

    labels = columns.parse_integers(word_arcs.words, word_arcs.line_numbers, "a label")
    words = Tape(np.append(labels, np.zeros_like(finals)), file.symbols)
    source = np.append(word_arcs.source, finals)
    target = np.append(word_arcs.target, np.full_like(finals, FINAL))
    return assemble(file.default_key, 0, source, target, words, {FIRST_PASS: costs})


def _word_labels(arc: list[bytes]) -> list[bytes]:
    """Return the labels of an arc's words, or epsilon if it has none.

    They are its last auxiliary label, which may be a list in brackets, or else its own label.
    """
    if b"[" in arc[3:] and b"]" in arc:
        after_last_bracket = b" ".join(arc).rpartition(b"[")[2]
        labels = after_last_bracket.partition(b"]")[0].split()
    else:
        labels = [arc[max(2, len(arc) - 2)]]  # the field before the score, if there is a score
    return [label for label in labels if label != b"-1"] or [b"0"]
