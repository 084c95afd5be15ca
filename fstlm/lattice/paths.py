"""Shortest distances, the best path and the number of paths."""

import numpy as np

from fstlm.errors import InputError
from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.graph import Graph, Weights
from fstlm.lattice.kernel import kernel

MAX_PATH_COUNT = 1e300


def distances_from_start(lattice: Graph, costs: Floats) -> tuple[Floats, Ints]:
    """Compute the shortest distance from the start to each state, given each arc's cost.

    Returns:
        The distances, [states], and the last arc of each state's best path (-1 at the start).
    """
    order = np.arange(lattice.arcs)
    return _shortest_distances(lattice, order, lattice.source, lattice.target, costs, 0)


def distances_to_end(lattice: Graph, costs: Floats) -> tuple[Floats, Ints]:
    """Compute the shortest distance from each state to the end, given each arc's cost.

    Returns:
        The distances, [states], and the first arc of each state's best path (-1 at the end).
    """
    order = np.arange(lattice.arcs - 1, -1, -1)
    return _shortest_distances(lattice, order, lattice.target, lattice.source, costs, lattice.end)


def best_path(lattice: Graph, weights: Weights | None = None) -> Ints:
    """Return the arcs of the lowest-cost path. The lattice must have a path."""
    _, best_arc = distances_to_end(lattice, lattice.weighted_costs(weights))
    return follow_arcs(best_arc, lattice.target, 0)


def _shortest_distances(
    lattice: Graph, order: Ints, from_state: Ints, to_state: Ints, costs: Floats, origin: int
) -> tuple[Floats, Ints]:
    """Run Bellman-Ford from `origin`, and return each state's distance and backpointer.

    For an acyclic lattice, one sweep over the arcs in `order` is enough.
    """
    distance = np.full(lattice.states, np.inf)
    distance[origin] = 0
    best_arc = np.full(lattice.states, -1)
    for _ in range(lattice.states):
        improved = relax(order, from_state, to_state, costs, distance, best_arc)
        if lattice.acyclic or not improved:
            return distance, best_arc
    raise InputError("has a cycle of negative cost, so no path is the best")


@kernel
def relax(
    order: Ints, from_state: Ints, to_state: Ints, costs: Floats, distance: Floats, best_arc: Ints
) -> bool:
    """Relax the arcs in `order` once, and return whether any distance improved.

    `distance` and `best_arc`, both [states], are updated in place. For distances to the end, pass
    the arcs' targets as `from_state` and their sources as `to_state`.
    """
    improved = False
    for arc in order:
        candidate = distance[from_state[arc]] + costs[arc]
        if candidate < distance[to_state[arc]]:
            distance[to_state[arc]] = candidate
            best_arc[to_state[arc]] = arc
            improved = True
    return improved


@kernel
def follow_arcs(arc_of_state: Ints, next_state: Ints, state: int) -> Ints:
    """Follow one arc per state, from `state` until a state whose arc is -1, and return the arcs."""
    path = np.empty(len(arc_of_state), np.int64)
    length = 0
    while arc_of_state[state] >= 0:
        arc = arc_of_state[state]
        path[length] = arc
        length += 1
        state = next_state[arc]
    return path[:length]


@kernel
def count_paths(source: Ints, target: Ints, states: int) -> Floats:
    """Return the number of paths from the start to each state of an acyclic lattice.

    A count stops at `MAX_PATH_COUNT`, so that it cannot overflow.
    """
    paths = np.zeros(states)
    paths[0] = 1
    for arc in range(len(source)):
        paths[target[arc]] = min(paths[target[arc]] + paths[source[arc]], MAX_PATH_COUNT)
    return paths
