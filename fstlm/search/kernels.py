"""The bookkeeping of the lattice search, compiled."""

import numpy as np

from fstlm.lattice.arrays import Flags, Floats, Ints
from fstlm.lattice.kernel import kernel
from fstlm.search.records import Records

NONE = -1
HYPOTHESIS = np.dtype(
    [
        ("cost", "f8"),  # weighted, from the start
        ("history", "i8"),  # a hash of its prefixes, once it has arrived
        ("read", "i4"),  # how many ticks it has been on its last arc
        ("unread", "i4"),  # how many it has left there
        ("state", "i4"),  # where that arc leads
        ("arc", "i4"),
        ("previous", "i4"),  # the hypothesis that it extends
        ("rival", "i4"),  # the one that reached the state before it
        ("heir", "i4"),  # the survivor that goes on for it: itself, another, or none
        ("pinned", "i4"),  # whether it is on the path that survives in any case
    ]
)
READING = np.dtype(  # a hypothesis has one for each model
    [
        ("prefix", "i8"),  # its units, as the model's reader knows them
        ("cost", "f8"),  # unweighted, of its last arc
    ]
)
HASH_FACTOR = 0x5851F42D4C957F2D


@kernel
def arrive(hypotheses: Records, readings: Records, moving: Ints, latest: Ints) -> Ints:
    """Count a tick. List each hypothesis that has read its arc at its state; return the others."""
    others, count = np.empty_like(moving), 0
    for index in moving:
        hypothesis = hypotheses[index]
        hypothesis.read += 1
        hypothesis.unread -= 1
        if hypothesis.unread > 0:
            others[count] = index
            count += 1
        else:
            hypothesis.history = 0
            for model in range(readings.shape[1]):
                prefix = readings[index, model].prefix
                hypothesis.history = hypothesis.history * HASH_FACTOR + prefix
            hypothesis.rival, latest[hypothesis.state] = latest[hypothesis.state], index
    return others[:count]


@kernel
def compete(hypotheses: Records, states: Ints, latest: Ints, width: int, ceiling: Floats) -> Ints:
    """The survivors at each state, from the cheapest, which is the state's winner.

    Of hypotheses with one history the cheapest is heir to the others. At most `width` histories
    survive, and none above the state's ceiling, but a pinned one always does. The winner is heir to
    the losers.
    """
    survivors = [0][:0]
    for state in states:
        rivals, pinned = [(0.0, 0)][:0], NONE
        index = latest[state]
        while index != NONE:
            rivals.append((hypotheses[index].cost, index))
            pinned = index if hypotheses[index].pinned else pinned
            index = hypotheses[index].rival
        if not rivals:
            continue
        rivals.sort()
        winner, heirs = NONE, {0: 0}
        heirs.clear()
        for cost, index in rivals:
            hypothesis = hypotheses[index]
            hypothesis.pinned = pinned != NONE and hypothesis.history == hypotheses[pinned].history
            if hypothesis.history in heirs:
                hypothesis.heir = heirs[hypothesis.history]
            elif hypothesis.pinned or (len(heirs) < width and cost <= ceiling[state]):
                hypothesis.heir = heirs[hypothesis.history] = index
                winner = index if winner == NONE else winner
                survivors.append(index)
            else:
                hypothesis.heir = winner
    return np.array(survivors)


@kernel
def depart(
    hypotheses: Records,
    readings: Records,
    size: int,
    survivors: Ints,
    first_arc: Ints,
    target: Ints,
    cost: Floats,
    ticks: Ints,
    ceiling: Floats,
    pinned: Flags,
) -> int:
    """Add a hypothesis for each arc that is open to a survivor, and return the new size."""
    for index in survivors:
        old = hypotheses[index]
        for arc in range(first_arc[old.state], first_arc[old.state + 1]):
            if pinned[arc] or old.cost <= ceiling[arc]:
                new = hypotheses[size]
                new.cost, new.read, new.unread = old.cost + cost[arc], 0, ticks[arc]
                new.state, new.arc, new.previous = target[arc], arc, index
                new.pinned = old.pinned and pinned[arc]
                for model in range(readings.shape[1]):
                    readings[size, model].prefix = readings[index, model].prefix
                    readings[size, model].cost = 0.0
                size += 1
    return size


@kernel
def next_units(
    hypotheses: Records,
    readings: Records,
    model: int,
    moving: Ints,
    units: Ints,
    first: Ints,
    length: Ints,
) -> tuple[Ints, Ints, Ints]:
    """The hypotheses that have a unit of this model's left to read, their prefixes, and those."""
    found, count = np.empty((3, len(moving)), np.int64), 0
    for index in moving:
        arc, read = hypotheses[index].arc, hypotheses[index].read
        if read < length[arc]:
            found[0, count], found[1, count] = index, readings[index, model].prefix
            found[2, count] = units[first[arc] + read]
            count += 1
    return found[0, :count], found[1, :count], found[2, :count]


@kernel
def charge(
    hypotheses: Records,
    readings: Records,
    model: int,
    rows: Ints,
    prefixes: Ints,
    costs: Floats,
    weight: float,
) -> None:
    """Note that hypotheses have read a unit, which has the cost and leads to the prefix given."""
    for row, index in enumerate(rows):
        readings[index, model].prefix = prefixes[row]
        readings[index, model].cost += costs[row]
        hypotheses[index].cost += weight * costs[row]


@kernel
def trace_back(hypotheses: Records, index: int) -> Ints:
    """The hypotheses that led to one, from the first that has an arc."""
    trail = [0][:0]
    while hypotheses[index].previous != NONE:
        trail.append(index)
        index = hypotheses[index].previous
    return np.array(trail[::-1])
