"""Shortest distances, the best path and the number of paths."""

import numpy as np

from fstlm.errors import InputError
from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.graph import Graph, Weights
from fstlm.lattice.kernel import kernel


def from_start(lattice: Graph, costs: Floats) -> tuple[Floats, Ints]:
    """[states]: the least cost from the start, and the last arc on that way (-1 at the start)."""
    return _distances(lattice, np.arange(lattice.arcs), lattice.source, lattice.target, costs, 0)


def to_end(lattice: Graph, costs: Floats) -> tuple[Floats, Ints]:
    """[states]: the least cost to the end, and the first arc on that way (-1 at the end)."""
    order = np.arange(lattice.arcs - 1, -1, -1)
    return _distances(lattice, order, lattice.target, lattice.source, costs, lattice.end)


def best_path(lattice: Graph, weights: Weights | None = None) -> Ints:
    """The arcs of the cheapest path of a lattice that has a path."""
    return follow(to_end(lattice, lattice.weighted_costs(weights))[1], lattice.target, 0)


def _distances(
    lattice: Graph, order: Ints, near: Ints, far: Ints, costs: Floats, origin: int
) -> tuple[Floats, Ints]:
    distance, arc = np.full(lattice.states, np.inf), np.full(lattice.states, -1)
    distance[origin] = 0
    for _ in range(lattice.states):  # Bellman and Ford's; one sweep is enough with no cycle
        if not relax(order, near, far, costs, distance, arc) or lattice.acyclic:
            return distance, arc
    raise InputError("has a cycle of negative cost, so no path is the best")


@kernel
def relax(order: Ints, near: Ints, far: Ints, costs: Floats, distance: Floats, via: Ints) -> bool:
    """Lower the distance of each arc's far state through its near one; say if any fell."""
    fell = False
    for arc in order:
        through = distance[near[arc]] + costs[arc]
        if through < distance[far[arc]]:
            distance[far[arc]], via[far[arc]], fell = through, arc, True
    return fell


@kernel
def follow(arc_at: Ints, leads_to: Ints, state: int) -> Ints:
    """The arcs met by taking each state's arc, up to a state that has -1."""
    path, length = np.empty(len(arc_at), np.int64), 0
    while arc_at[state] >= 0:
        path[length] = arc_at[state]
        state = leads_to[arc_at[state]]
        length += 1
    return path[:length]


@kernel
def count_paths(source: Ints, target: Ints, states: int) -> Floats:
    """[states], the number of paths from the start of an acyclic lattice."""
    paths = np.zeros(states)
    paths[0] = 1
    for arc in range(len(source)):
        paths[target[arc]] += paths[source[arc]]
    return paths
