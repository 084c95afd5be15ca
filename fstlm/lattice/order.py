"""Trimming a graph and numbering its states in topological order."""

from typing import NamedTuple

import numpy as np

from fstlm.lattice.arrays import Flags, Ints
from fstlm.lattice.kernel import kernel


class Subgraph(NamedTuple):
    """The arcs that lie on a path, sorted by source, between states numbered anew."""

    arcs: Ints
    source: Ints
    target: Ints
    acyclic: bool

    @classmethod
    def of_path(cls, arcs: Ints) -> "Subgraph":
        return cls(arcs, np.arange(len(arcs)), np.arange(1, len(arcs) + 1), True)


def arrange(source: Ints, target: Ints, start: int, end: int) -> Subgraph:
    """Number the start 0 and the end last and, unless there is a cycle, make all arcs go up.

    No arc may leave `end`. States that are in such an order already stay in it.
    """
    return Subgraph(*_arrange(source, target, start, end))


@kernel
def _arrange(source: Ints, target: Ints, start: int, end: int) -> tuple[Ints, Ints, Ints, bool]:
    states = max(start, end) + 1
    for arc in range(len(source)):
        states = max(states, source[arc] + 1, target[arc] + 1)
    first, leaving = _group(source, states)
    useful = _reach(first, leaving, target, start)
    first_in, entering = _group(target, states)
    useful &= _reach(first_in, entering, source, end)

    waiting, acyclic, count = np.zeros(states, np.int64), True, 0
    for arc in range(len(source)):
        if useful[source[arc]] and useful[target[arc]]:
            waiting[target[arc]] += 1
            acyclic &= source[arc] < target[arc]
            count += 1
    order = np.flatnonzero(useful)
    if not acyclic:
        ordered = _topological_order(first, leaving, target, waiting, start)
        acyclic = len(ordered) == len(order)
        order = ordered if acyclic else _between(order, start, end)

    number, arcs, count = np.empty(states, np.int64), np.empty(count, np.int64), 0
    for place, state in enumerate(order):
        number[state] = place
        for arc in leaving[first[state] : first[state + 1]]:
            if useful[target[arc]]:
                arcs[count] = arc
                count += 1
    return arcs, number[source[arcs]], number[target[arcs]], acyclic


@kernel
def _group(owner: Ints, states: int) -> tuple[Ints, Ints]:
    """The arcs in the order of their owners, and where each owner's arcs start."""
    first, arcs = np.zeros(states + 2, np.int64), np.empty_like(owner)
    for state in owner:
        first[state + 2] += 1
    for state in range(states):
        first[state + 2] += first[state + 1]
    for arc, state in enumerate(owner):
        arcs[first[state + 1]] = arc
        first[state + 1] += 1
    return first[:-1], arcs


@kernel
def _reach(first: Ints, arcs: Ints, leads_to: Ints, origin: int) -> Flags:
    reached = np.zeros(len(first) - 1, np.bool_)
    reached[origin] = True
    stack = [origin]
    while stack:
        state = stack.pop()
        for arc in arcs[first[state] : first[state + 1]]:
            if not reached[leads_to[arc]]:
                reached[leads_to[arc]] = True
                stack.append(leads_to[arc])
    return reached


@kernel
def _topological_order(first: Ints, arcs: Ints, target: Ints, waiting: Ints, start: int) -> Ints:
    """Kahn's order, from the number of arcs into each state. It stops short of any cycle."""
    order = np.full(len(waiting), start)
    done, found = 0, int(waiting[start] == 0)
    while done < found:
        for arc in arcs[first[order[done]] : first[order[done] + 1]]:
            waiting[target[arc]] -= 1
            if waiting[target[arc]] == 0:
                order[found] = target[arc]
                found += 1
        done += 1
    return order[:found]


@kernel
def _between(states: Ints, start: int, end: int) -> Ints:
    """The same states, with `start` first and `end` last."""
    order, place = np.full(len(states), end), 1
    order[0] = start
    for state in states:
        if state != start and state != end:
            order[place] = state
            place += 1
    return order
