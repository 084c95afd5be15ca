"""The part of the edit-distance table through which a long lattice's oracle paths pass.

The whole table, states × reference positions, is too large to keep. So errors alone are counted,
once forwards and once backwards, and only a few rows are kept, at *checkpoints*. Where the two
counts add up to the minimum, an oracle path may pass.

Each count skips the cells that exceed a limit, which doubles until a path stays within it
(Ukkonen 1985). The time is therefore proportional to arcs × the oracle's errors.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fstlm.lattice.arrays import Ints, offsets
from fstlm.lattice.graph import Graph
from fstlm.lattice.kernel import kernel

UNREACHED = 2**30  # the error count of a cell that no path reaches
FIRST_LIMIT = 16  # errors

Counts = NDArray[Any]  # 32-bit integers, so that more of them fit in a SIMD register


def oracle_band(lattice: Graph, words: Ints, reference: Ints) -> tuple[Ints, Ints]:
    """Return bounds on the reference positions that any oracle path has at each state.

    Args:
        words: [arcs], each arc's word ID, or 0 for none.
        reference: the reference's word IDs.

    Returns:
        The lowest and the highest position, each [states].
    """
    # This many states between checkpoints balances their memory against that of the band.
    stride = math.isqrt(lattice.states // 2) + 1
    stretch_of_state = np.arange(lattice.states) // stride
    last_stretch = int(stretch_of_state[-1])
    reference_ids = reference.astype(np.int32)

    def count_errors(backward: bool, limit: int) -> tuple[int, Counts]:
        """Return the fewest errors, and a row for each checkpoint, in the direction counted."""
        source, target = lattice.source, lattice.target
        stretches = stretch_of_state
        ids = reference_ids
        if backward:
            source, target = lattice.end - target, lattice.end - source
            stretches = last_stretch - stretch_of_state[::-1]
            ids = reference_ids[::-1].copy()
        by_target = np.argsort(target, kind="stable")
        first_incoming = offsets(np.bincount(target))
        last_target = np.zeros(lattice.states, np.int64)
        np.maximum.at(last_target, source, target)
        checkpoints = np.full((last_stretch, len(ids) + 1), limit + 1, np.int32)
        incoming = first_incoming, source[by_target], words[by_target]
        errors = _count_errors(*incoming, last_target, ids, limit, stretches, checkpoints)
        return errors, checkpoints

    limit = FIRST_LIMIT
    errors, forward = count_errors(False, limit)
    while errors > limit:
        limit *= 2
        errors, forward = count_errors(False, limit)

    # Neither count includes the arc that crosses a checkpoint. If that arc consumes a reference
    # word, the backward count from the position before it is at most one higher.
    _, backward = count_errors(True, errors + 1)
    forward += backward[::-1, ::-1]
    may_pass = forward <= errors + 1
    lowest = np.append(0, may_pass.argmax(axis=1))
    highest = len(reference) - np.append(may_pass[:, ::-1].argmax(axis=1), 0)
    return lowest[stretch_of_state], highest[stretch_of_state]


@kernel
def _count_errors(
    first_incoming: Ints,
    source: Ints,
    words: Ints,
    last_target: Ints,
    reference: Counts,
    limit: int,
    stretch_of_state: Ints,
    checkpoints: Counts,
) -> int:
    """Return the edit distance between a lattice and a reference, or UNREACHED if above `limit`.

    A state's row has the fewest errors up to that state and each reference position. It is kept
    only from its first to its last cell within the limit, and only while an arc still needs it.

    Args:
        first_incoming: [states + 1], where each state's arcs begin in `source` and `words`.
        last_target: [states], the highest state that an arc from each state enters.
        checkpoints: [stretches - 1, positions]. Row k is lowered to the minimum of the rows of the
            states that have an arc from stretch k or before to a later one.
    """
    states = len(last_target)
    positions = len(reference) + 1
    no_row = np.zeros(0, np.int32)
    rows = [no_row for _ in range(states)]
    starts = np.zeros(states, np.int64)  # the position of each row's first cell
    cells = np.empty(positions, np.int32)
    for state in range(states):
        incoming = range(first_incoming[state], first_incoming[state + 1])
        start = 0 if state == 0 else positions
        stop = 1 if state == 0 else 0
        for arc in incoming:
            if len(rows[source[arc]]):
                start = min(start, starts[source[arc]])
                stop = max(stop, starts[source[arc]] + len(rows[source[arc]]) + 1)
        stop = min(stop, positions)
        cells[start:stop] = 0 if state == 0 else UNREACHED

        for arc in incoming:
            first = starts[source[arc]]
            _follow_arc(rows[source[arc]], np.int32(words[arc]), reference[first:], cells[first:])
        for arc in incoming:
            if last_target[source[arc]] == state:
                rows[source[arc]] = no_row
        if start >= stop:
            continue

        errors = UNREACHED
        row = cells[start:stop]
        for index in range(len(row)):  # delete reference words
            errors = min(errors + 1, row[index])
            row[index] = errors
        while stop < positions and errors < limit:
            errors += 1
            cells[stop] = errors
            stop += 1
        while start < stop and cells[start] > limit:
            start += 1
        while start < stop and cells[stop - 1] > limit:
            stop -= 1
        rows[state] = cells[start:stop].copy()
        starts[state] = start
        for stretch in range(stretch_of_state[state], stretch_of_state[last_target[state]]):
            kept = checkpoints[stretch, start:stop]
            kept[:] = np.minimum(kept, rows[state])

    if len(rows[-1]) and starts[-1] + len(rows[-1]) == positions:
        return int(rows[-1][-1])
    return UNREACHED


@kernel
def _follow_arc(row: Counts, word: Any, reference: Counts, cells: Counts) -> None:
    """Lower `cells` by following an arc from `row`. All three arrays start at the same position."""
    insertion = np.int32(word != 0)
    for index in range(len(row)):
        cells[index] = min(cells[index], np.int32(row[index] + insertion))
    if word:
        next_cells = cells[1:]
        for index in range(min(len(row), len(reference))):
            errors = np.int32(row[index] + np.int32(reference[index] != word))
            next_cells[index] = min(next_cells[index], errors)
