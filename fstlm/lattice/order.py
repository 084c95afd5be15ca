"""Trimming a graph and numbering its states in topological order."""

from typing import NamedTuple

import numpy as np

from fstlm.lattice.arrays import Flags, Ints, kernel, offsets


class Arrangement(NamedTuple):
    """The arcs that lie on a path, sorted by source, between states numbered anew."""

    arcs: Ints
    source: Ints
    target: Ints
    acyclic: bool

    @classmethod
    def of_path(cls, arcs: Ints) -> "Arrangement":
        return cls(arcs, np.arange(len(arcs)), np.arange(1, len(arcs) + 1), True)


def arrange(source: Ints, target: Ints, start: int, end: int) -> Arrangement:
    """Number the start 0 and the end last and, unless there is a cycle, make all arcs go up.

    No arc may leave `end`. States that are in such an order already stay in it.
    """
    states = max(start, end, source.max(initial=0), target.max(initial=0)) + 1
    useful = _reach(*_successors(source, target, states), start)
    useful &= _reach(*_successors(target, source, states), end)
    arcs = np.flatnonzero(useful[source] & useful[target])
    source, target = source[arcs], target[arcs]

    order, acyclic = np.flatnonzero(useful), bool((source < target).all())
    if not acyclic:
        ordered = _topological_order(*_successors(source, target, states), start)
        acyclic = len(ordered) == len(order)
        others = order[(order != start) & (order != end)]
        order = ordered if acyclic else np.concatenate(([start], others, [end]))
    number = np.zeros(states, np.int64)
    number[order] = np.arange(len(order))
    by_source = np.argsort(number[source], kind="stable")
    source, target = number[source[by_source]], number[target[by_source]]
    return Arrangement(arcs[by_source], source, target, acyclic)


def _successors(source: Ints, target: Ints, states: int) -> tuple[Ints, Ints]:
    first = offsets(np.bincount(source, minlength=states))
    return first, _group_by_source(source, target, first)


@kernel
def _group_by_source(source: Ints, target: Ints, first: Ints) -> Ints:
    grouped, free = np.empty_like(target), first.copy()
    for arc in range(len(source)):
        grouped[free[source[arc]]] = target[arc]
        free[source[arc]] += 1
    return grouped


@kernel
def _reach(first: Ints, successors: Ints, origin: int) -> Flags:
    reached = np.zeros(len(first) - 1, np.bool_)
    reached[origin] = True
    stack = [origin]
    while stack:
        state = stack.pop()
        for successor in successors[first[state] : first[state + 1]]:
            if not reached[successor]:
                reached[successor] = True
                stack.append(successor)
    return reached


@kernel
def _topological_order(first: Ints, successors: Ints, start: int) -> Ints:
    """Kahn's order. It stops short of the states on or after a cycle."""
    waiting = np.zeros(len(first) - 1, np.int64)
    for successor in successors:
        waiting[successor] += 1
    order = np.full(len(waiting), start)
    done, found = 0, int(waiting[start] == 0)
    while done < found:
        for successor in successors[first[order[done]] : first[order[done] + 1]]:
            waiting[successor] -= 1
            if waiting[successor] == 0:
                order[found] = successor
                found += 1
        done += 1
    return order[:found]
