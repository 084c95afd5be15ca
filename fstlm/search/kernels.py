"""The bookkeeping of the lattice search, compiled."""

import numpy as np

from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.kernel import kernel
from fstlm.search.records import Records

NONE = -1
HYPOTHESIS = np.dtype(
    [
        ("cost", "f8"),  # weighted, from the start
        ("lm_cost", "f8"),  # unweighted, of its last arc
        ("prefix", "i8"),  # its units, as a node of the cache
        ("position", "i8"),  # of the next unit to read on its last arc
        ("unread", "i4"),  # how many units that arc has left
        ("state", "i4"),  # where that arc leads
        ("arc", "i4"),
        ("previous", "i4"),  # the hypothesis that it extends
        ("rival", "i4"),  # the one that reached the state before it
        ("heir", "i4"),  # the survivor that goes on for it: itself, another, or none
    ]
)


@kernel
def arrive(hypotheses: Records, moving: Ints, latest: Ints) -> Ints:
    """List each hypothesis that has read its arc at that arc's state, and return the others."""
    others, count = np.empty_like(moving), 0
    for index in moving:
        hypothesis = hypotheses[index]
        if hypothesis.unread:
            others[count] = index
            count += 1
        else:
            hypothesis.rival, latest[hypothesis.state] = latest[hypothesis.state], index
    return others[:count]


@kernel
def compete(
    hypotheses: Records, states: Ints, latest: Ints, width: int, ceiling: Floats, pinned: Ints
) -> Ints:
    """The survivors at each state, from the cheapest, which is the state's winner.

    Of hypotheses with one prefix the cheapest is heir to the others. At most `width` prefixes
    survive, and none above the state's ceiling, but the state's pinned prefix always does. The
    winner is heir to the losers.
    """
    survivors = [0][:0]
    for state in states:
        rivals = [(0.0, 0)][:0]
        index = latest[state]
        while index != NONE:
            rivals.append((hypotheses[index].cost, index))
            index = hypotheses[index].rival
        if not rivals:
            continue
        rivals.sort()
        winner, heirs = NONE, {NONE: NONE}
        for cost, index in rivals:
            hypothesis = hypotheses[index]
            fits = len(heirs) <= width and cost <= ceiling[state]
            if hypothesis.prefix in heirs:
                hypothesis.heir = heirs[hypothesis.prefix]
            elif fits or hypothesis.prefix == pinned[state]:
                hypothesis.heir = heirs[hypothesis.prefix] = index
                winner = index if winner == NONE else winner
                survivors.append(index)
            else:
                hypothesis.heir = winner
    return np.array(survivors)


@kernel
def depart(
    hypotheses: Records,
    size: int,
    survivors: Ints,
    first_arc: Ints,
    target: Ints,
    cost: Floats,
    first_unit: Ints,
    length: Ints,
    ceiling: Floats,
) -> int:
    """Add a hypothesis for each arc whose ceiling a survivor is within; return the new size."""
    for index in survivors:
        old = hypotheses[index]
        for arc in range(first_arc[old.state], first_arc[old.state + 1]):
            if old.cost <= ceiling[arc]:
                new = hypotheses[size]
                new.cost, new.lm_cost, new.prefix = old.cost + cost[arc], 0.0, old.prefix
                new.position, new.unread = first_unit[arc], length[arc]
                new.state, new.arc, new.previous = target[arc], arc, index
                size += 1
    return size


@kernel
def read_unit(
    hypotheses: Records, rows: Ints, prefixes: Ints, costs: Floats, weight: float
) -> None:
    """Move hypotheses on by one unit, which has the cost and leads to the prefix given."""
    for row, index in enumerate(rows):
        hypothesis = hypotheses[index]
        hypothesis.prefix = prefixes[row]
        hypothesis.lm_cost += costs[row]
        hypothesis.cost += weight * costs[row]
        hypothesis.position += 1
        hypothesis.unread -= 1


@kernel
def trace_back(hypotheses: Records, index: int) -> Ints:
    """The hypotheses that led to one, from the first that has an arc."""
    trail = [0][:0]
    while hypotheses[index].previous != NONE:
        trail.append(index)
        index = hypotheses[index].previous
    return np.array(trail[::-1])
