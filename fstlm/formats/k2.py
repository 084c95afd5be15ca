"""k2's text: `from to label [aux] score`, where label -1 leads into the final state."""

import numpy as np

from fstlm.errors import InputError
from fstlm.formats import columns
from fstlm.formats.source import Source
from fstlm.lattice.assembly import FINAL
from fstlm.lattice.building import assemble
from fstlm.lattice.graph import FIRST_PASS, Tape
from fstlm.lattice.lattice import Lattice


def parse(source: Source, lines: list[int], rows: list[list[bytes]]) -> Lattice:
    """The words are the last auxiliary labels, which may be a list in brackets, or the labels."""
    arcs = [row for row in rows if len(row) > 2]
    arc_lines = [line for line, row in zip(lines, rows, strict=True) if len(row) > 2]
    ends = {line: row[0] for line, row in zip(lines, rows, strict=True) if len(row) <= 2}
    if rows and len(ends) != 1:
        raise InputError(f"has {len(ends)} lines for a final state, and k2's text has one")
    phrases = [[word for word in _words(arc) if word != b"-1"] or [b"0"] for arc in arcs]
    origins, goals = (columns.integers([a[n] for a in arcs], arc_lines, "a state") for n in (0, 1))
    final = columns.integers(list(ends.values()), list(ends), "a state")
    scores = [arc[-1] if len(arc) > 3 and arc[-1] != b"]" else b"0" for arc in arcs]

    states, target, heads, words = columns.chains(origins, goals, phrases)
    costs = np.zeros(len(states) + len(final))
    costs[heads] = columns.as_costs(columns.reals(scores, arc_lines), source.scores or "log")
    word_lines = np.repeat(arc_lines, np.diff(heads, append=len(states))).tolist()
    labels = np.append(columns.integers(words, word_lines, "a label"), 0 * final)
    states, target = np.append(states, final), np.append(target, np.full_like(final, FINAL))
    tape = Tape(labels, source.symbols)
    return assemble(source.key, 0, states, target, tape, {FIRST_PASS: costs})


def _words(arc: list[bytes]) -> list[bytes]:
    if b"[" in arc[3:] and b"]" in arc:
        return b" ".join(arc).rpartition(b"[")[2].partition(b"]")[0].split()
    return [arc[max(2, len(arc) - 2)]]
