"""The N best distinct word strings of a lattice, as a tree of its arcs."""

import heapq

import numpy as np

from fstlm.errors import InputError
from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.graph import Graph, Weights
from fstlm.lattice.hypothesis import Hypothesis
from fstlm.lattice.kernel import kernel
from fstlm.lattice.order import Subgraph, arrange
from fstlm.lattice.paths import follow, to_end


def nbest_tree(lattice: Graph, n: int, weights: Weights | None = None) -> Subgraph:
    """The cheapest path of each of the `n` best strings. Paths share their common beginnings."""
    if n < 1:
        raise InputError(f"an n-best list needs at least 1 entry, not {n}")
    if not lattice.arcs:
        return Subgraph(lattice.source, lattice.source, lattice.target, True)
    costs = lattice.weighted_costs(weights)
    distance, best_arc = to_end(lattice, costs)
    detour = np.maximum(costs + distance[lattice.target] - distance[lattice.source], 0)
    arcs, parents = _grow_tree(
        lattice.first_arc, lattice.target, lattice.vocabulary[1], detour, best_arc, min(n, 2**62)
    )
    end = len(arcs) + 1
    nodes = np.where(lattice.target[arcs] == lattice.end, end, np.arange(1, end))
    tree = arrange(parents, nodes, 0, end)
    return tree._replace(arcs=arcs[tree.arcs])


def tree_paths(tree: Graph) -> list[Ints]:
    """The arcs of every path of a lattice whose paths part and meet only at its end."""
    into = np.full(tree.states, -1)
    into[tree.target] = np.arange(tree.arcs)
    paths = []
    for closing in np.flatnonzero(tree.target == tree.end):
        into[tree.end] = closing
        paths.append(follow(into, tree.source, tree.end)[::-1].copy())
    return paths


def tree_hypotheses(tree: Graph, weights: Weights | None = None) -> list[Hypothesis]:
    """What those paths say, the cheapest first."""
    hypotheses = [tree.hypothesis(path, weights) for path in tree_paths(tree)]
    return sorted(hypotheses, key=lambda hypothesis: hypothesis.cost)


@kernel
def _grow_tree(
    first_arc: Ints, target: Ints, words: Ints, detour: Floats, best_arc: Ints, n: int
) -> tuple[Ints, Ints]:
    """Take the cheapest detour from the paths found so far, then the best way to the end.

    A path stops where a cheaper one has been with the same words, so strings are distinct with no
    determinisation. Returns each node's arc and parent; the root, node 0, is not listed.
    """
    arcs, parents = [0][:0], [0][:0]
    prefixes = {(-1, -1): 0}  # (prefix, word) → prefix
    visited = {(0, 0): True}  # (state, prefix)
    queue = [(0.0, -1, 0, 0)]  # (extra cost, arc to take, node to leave, its prefix)
    while queue and n:
        extra, arc, node, prefix = heapq.heappop(queue)
        state = 0
        while True:
            if arc >= 0:
                state = target[arc]
                if words[arc]:
                    if (prefix, words[arc]) not in prefixes:
                        prefixes[prefix, words[arc]] = len(prefixes)
                    prefix = prefixes[prefix, words[arc]]
                if (state, prefix) in visited:
                    break
                visited[state, prefix] = True
                arcs.append(arc)
                parents.append(node)
                node = len(arcs)
            arc = best_arc[state]
            if arc < 0:
                n -= 1
                break
            for other in range(first_arc[state], first_arc[state + 1]):
                if other != arc:
                    heapq.heappush(queue, (extra + detour[other], other, node, prefix))
    return np.array(arcs, np.int64), np.array(parents, np.int64)
