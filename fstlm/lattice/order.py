"""Trimming and topological sorting, like OpenFst's Connect followed by TopSort."""

from typing import NamedTuple

import numpy as np

from fstlm.lattice.arrays import Flags, Ints
from fstlm.lattice.kernel import kernel


class Subgraph(NamedTuple):
    """A selection of a graph's arcs between renumbered states, to be passed to `Graph.take`.

    Every selected arc lies on a path, and they are sorted by their new source state.

    Attributes:
        arcs: each arc's index in the original graph. An arc may be selected more than once.
        source: each arc's new source state.
        target: each arc's new target state.
        acyclic: whether the selection has no cycle.
    """

    arcs: Ints
    source: Ints
    target: Ints
    acyclic: bool

    @classmethod
    def of_path(cls, arcs: Ints) -> "Subgraph":
        """Return the linear subgraph that consists of one path."""
        return cls(arcs, np.arange(len(arcs)), np.arange(1, len(arcs) + 1), acyclic=True)


def trim_and_sort(source: Ints, target: Ints, start: int, end: int) -> Subgraph:
    """Select the arcs that lie on a path from `start` to `end`, and sort the states topologically.

    The start becomes state 0 and the end becomes the last state. Unless there is a cycle, every
    arc then leads to a higher state. States that are already sorted keep their order. No arc may
    leave `end`.
    """
    return Subgraph(*_trim_and_sort(source, target, start, end))


@kernel
def _trim_and_sort(
    source: Ints, target: Ints, start: int, end: int
) -> tuple[Ints, Ints, Ints, bool]:
    """Compute the fields of the `Subgraph` that `trim_and_sort` returns."""
    states = max(start, end) + 1
    for arc in range(len(source)):
        states = max(states, source[arc] + 1, target[arc] + 1)

    # Trim: a state is on a path if the start reaches it and it reaches the end.
    first_out, outgoing = _group_arcs(source, states)
    on_path = _reachable(first_out, outgoing, target, start)
    first_in, incoming = _group_arcs(target, states)
    on_path &= _reachable(first_in, incoming, source, end)

    in_degree = np.zeros(states, np.int64)
    is_sorted = True
    arc_count = 0
    for arc in range(len(source)):
        if on_path[source[arc]] and on_path[target[arc]]:
            in_degree[target[arc]] += 1
            is_sorted &= source[arc] < target[arc]
            arc_count += 1

    # Sort the states, unless they are sorted already.
    order = np.flatnonzero(on_path)
    acyclic = True
    if not is_sorted:
        sorted_states = _topological_order(first_out, outgoing, target, in_degree, start)
        acyclic = len(sorted_states) == len(order)
        order = sorted_states if acyclic else _start_first_end_last(order, start, end)

    # Renumber the states, and list their arcs in the new order.
    new_state = np.empty(states, np.int64)
    kept = np.empty(arc_count, np.int64)
    filled = 0
    for index, state in enumerate(order):
        new_state[state] = index
        for arc in outgoing[first_out[state] : first_out[state + 1]]:
            if on_path[target[arc]]:
                kept[filled] = arc
                filled += 1
    return kept, new_state[source[kept]], new_state[target[kept]], acyclic


@kernel
def _group_arcs(state_of_arc: Ints, states: int) -> tuple[Ints, Ints]:
    """Group arcs by state, with a stable counting sort.

    Returns:
        `first` and `arcs`, such that state `s` has `arcs[first[s] : first[s + 1]]`.
    """
    # The counts are shifted by two, so that `first[s + 1]` can be state s's write position.
    first = np.zeros(states + 2, np.int64)
    for state in state_of_arc:
        first[state + 2] += 1
    for state in range(states):
        first[state + 2] += first[state + 1]
    arcs = np.empty_like(state_of_arc)
    for arc, state in enumerate(state_of_arc):
        arcs[first[state + 1]] = arc
        first[state + 1] += 1
    return first[:-1], arcs


@kernel
def _reachable(first: Ints, arcs: Ints, next_state: Ints, origin: int) -> Flags:
    """Return a mask of the states that `origin` reaches over arcs grouped by `_group_arcs`."""
    reached = np.zeros(len(first) - 1, np.bool_)
    reached[origin] = True
    stack = [origin]
    while stack:
        state = stack.pop()
        for arc in arcs[first[state] : first[state + 1]]:
            if not reached[next_state[arc]]:
                reached[next_state[arc]] = True
                stack.append(next_state[arc])
    return reached


@kernel
def _topological_order(first: Ints, arcs: Ints, target: Ints, in_degree: Ints, start: int) -> Ints:
    """Sort the states by Kahn's algorithm, which overwrites `in_degree`.

    States on or after a cycle are missing from the result.
    """
    queue = np.full(len(in_degree), start)
    head = 0
    tail = 1 if in_degree[start] == 0 else 0
    while head < tail:
        state = queue[head]
        head += 1
        for arc in arcs[first[state] : first[state + 1]]:
            in_degree[target[arc]] -= 1
            if in_degree[target[arc]] == 0:
                queue[tail] = target[arc]
                tail += 1
    return queue[:tail]


@kernel
def _start_first_end_last(states: Ints, start: int, end: int) -> Ints:
    """Reorder states so that `start` is first and `end` is last. The others keep their order."""
    order = np.full(len(states), end)
    order[0] = start
    filled = 1
    for state in states:
        if state != start and state != end:
            order[filled] = state
            filled += 1
    return order
