"""Building a Lattice from arcs or from word strings."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.assembly import FINAL, assemble_graph
from fstlm.lattice.graph import WORDS, Tape, Weights
from fstlm.lattice.hypothesis import Hypothesis
from fstlm.lattice.lattice import Lattice


def assemble(
    key: str,
    start: int,
    source: Ints,
    target: Ints,
    words: Tape,
    costs: Mapping[str, Floats],
    **rest: Any,
) -> Lattice:
    """Build a Lattice from arcs in any order. `assemble_graph` describes the arguments."""
    return assemble_graph(Lattice, key, start, source, target, words, costs, **rest)


def lattice_of_words(key: str, words: Sequence[str]) -> Lattice:
    """One path, with no costs."""
    return lattice_of_hypotheses(key, [Hypothesis(tuple(words), 0, {})], {})


def lattice_of_hypotheses(key: str, hypotheses: Sequence[Hypothesis], weights: Weights) -> Lattice:
    """A tree whose paths share their beginnings, and have their scores on their closing arcs."""
    if not hypotheses:
        return empty_lattice(key)
    nodes: dict[tuple[int, str], int] = {}  # (parent, word) → node
    ends = [
        reduce(lambda node, word: nodes.setdefault((node, word), len(nodes) + 1), each.words, 0)
        for each in hypotheses
    ]
    inner, closing = np.arange(1, len(nodes) + 1), np.full(len(ends), FINAL)
    words = Tape(np.r_[inner, 0 * closing], {node: word for (_, word), node in nodes.items()})
    names = [name for name in hypotheses[0].scores if name != WORDS]
    costs = {n: np.r_[0.0 * inner, [each.scores[n] for each in hypotheses]] for n in names}
    source = np.array([*(parent for parent, _ in nodes), *ends])
    return assemble(key, 0, source, np.r_[inner, closing], words, costs, default_weights=weights)


def empty_lattice(key: str) -> Lattice:
    none = np.zeros(0, np.int64)
    return Lattice(key, none, none, none, {}, {})
