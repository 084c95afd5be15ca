"""Cutting a long lattice, such as that of a whole recording, into segments, and joining them.

A *cut state* is one that every path passes through.
"""

from collections.abc import Sequence

import numpy as np

from fstlm.lattice.arrays import Ints, offsets
from fstlm.lattice.graph import Graph
from fstlm.lattice.order import Subgraph, trim_and_sort
from fstlm.lattice.paths import best_path, distances_from_start
from fstlm.lattice.posteriors import state_posteriors

MAX_SENTENCE_WORDS = 200  # a lattice with a path of more words than this is long
MIN_SEGMENT_WORDS = 8  # between two of `likely_cuts`
MAX_SEGMENT_WORDS = 64


def is_long(lattice: Graph) -> bool:
    """Return whether a lattice is acyclic and has a path of more than `MAX_SENTENCE_WORDS`."""
    if not lattice.acyclic or lattice.states <= MAX_SENTENCE_WORDS:
        return False
    return bool(longest_lengths(lattice, lattice.has_word.astype(int))[-1] > MAX_SENTENCE_WORDS)


def longest_lengths(lattice: Graph, arc_lengths: Ints) -> Ints:
    """Return the length of the longest path from the start to each state of an acyclic lattice."""
    negated_lengths, _ = distances_from_start(lattice, -arc_lengths.astype(np.float64))
    return -negated_lengths.astype(np.int64)


def cut_states(lattice: Graph) -> Ints:
    """Return the cut states of an acyclic lattice in order, including its start and its end."""
    farthest_target = np.maximum.accumulate(lattice.target)
    states = np.arange(1, lattice.states)
    is_cut = farthest_target[lattice.first_arc[states] - 1] == states  # no earlier arc skips it
    return np.append(0, states[is_cut])


def likely_cuts(lattice: Graph, scale: float) -> list[int]:
    """Return states of the best path that divide it into segments, from the start to the end.

    Each is the first of the likeliest states in its range, where a path's probability is
    proportional to exp(-scale × cost). If the range has a cut state, that is as likely as any.
    """
    path = best_path(lattice)
    states = lattice.target[path]
    posteriors = state_posteriors(lattice, scale)[states].round(3)
    positions = np.cumsum(lattice.has_word[path])
    bounds = [0]
    position = 0
    while position + 2 * MIN_SEGMENT_WORDS <= positions[-1]:
        limits = position + MIN_SEGMENT_WORDS, position + MAX_SEGMENT_WORDS + 1
        first, stop = np.searchsorted(positions, limits)
        likeliest = first + posteriors[first:stop].argmax()
        position = positions[likeliest]
        if position < positions[-1]:
            bounds.append(int(states[likeliest]))
    return [*bounds, lattice.end]


def segment(lattice: Graph, first: int, last: int) -> Subgraph:
    """Select all paths from the state `first` to a later state `last` of an acyclic lattice.

    Unlike a Lattice's closing arcs, the arcs into the segment's end may have words.
    """
    arcs = np.arange(lattice.first_arc[first], lattice.first_arc[last])
    arcs = arcs[lattice.target[arcs] <= last]
    source = lattice.source[arcs] - first
    target = lattice.target[arcs] - first
    trimmed = trim_and_sort(source, target, 0, last - first)
    return trimmed._replace(arcs=arcs[trimmed.arcs])


def concatenate(segments: Sequence[Subgraph]) -> Subgraph:
    """Join acyclic subgraphs of one lattice, so that each starts at the end of the one before."""
    starts = offsets(np.array([each.target.max() for each in segments]))
    shifts = np.repeat(starts[:-1], [len(each.arcs) for each in segments])
    return Subgraph(
        arcs=np.concatenate([each.arcs for each in segments]),
        source=np.concatenate([each.source for each in segments]) + shifts,
        target=np.concatenate([each.target for each in segments]) + shifts,
        acyclic=True,
    )
