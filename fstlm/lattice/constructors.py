"""Constructors of a Lattice: from arcs, from a sentence and from an n-best list."""

from collections.abc import Mapping, Sequence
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
    **fields: Any,
) -> Lattice:
    """Build a Lattice from arcs in any order. `assemble_graph` describes the arguments."""
    return assemble_graph(Lattice, key, start, source, target, words, costs, **fields)


def lattice_of_words(key: str, words: Sequence[str]) -> Lattice:
    """Build a linear lattice that has one sentence and no costs."""
    return lattice_of_hypotheses(key, [Hypothesis(tuple(words), 0, {})], {})


def lattice_of_hypotheses(key: str, hypotheses: Sequence[Hypothesis], weights: Weights) -> Lattice:
    """Build a prefix tree from an n-best list, with `weights` as its default weights.

    Each hypothesis has its scores on its closing arc.
    """
    if not hypotheses:
        return empty_lattice(key)
    children: dict[tuple[int, str], int] = {}  # (parent node, word) → node; the root is node 0
    last_nodes = []
    for hypothesis in hypotheses:
        node = 0
        for word in hypothesis.words:
            node = children.setdefault((node, word), len(children) + 1)
        last_nodes.append(node)

    # The word arcs come first, in the order of the nodes that they enter. The closing arcs follow.
    nodes = np.arange(1, len(children) + 1)
    parents = [parent for parent, _ in children]
    source = np.array([*parents, *last_nodes])
    target = np.r_[nodes, np.full(len(hypotheses), FINAL)]
    first_node_of: dict[str, int] = {}  # serves as the word's label
    word_labels = [first_node_of.setdefault(word, node) for (_, word), node in children.items()]
    labels = np.array(word_labels + [0] * len(hypotheses), np.int64)
    symbols = {label: word for word, label in first_node_of.items()}
    costs = {}
    for name in hypotheses[0].scores:
        if name != WORDS:
            final_costs = [hypothesis.scores[name] for hypothesis in hypotheses]
            costs[name] = np.r_[np.zeros(len(nodes)), final_costs]
    return assemble(key, 0, source, target, Tape(labels, symbols), costs, default_weights=weights)


def empty_lattice(key: str) -> Lattice:
    """Build a lattice that has no path."""
    no_arcs = np.zeros(0, np.int64)
    return Lattice(key, no_arcs, no_arcs, no_arcs, {}, {}, _trusted=True)
