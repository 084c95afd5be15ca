"""Dividing a long recording's old and new path into passages, which the page lists one by one."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fstlm.lattice.arrays import Ints, offsets
from fstlm.lattice.lattice import Lattice
from fstlm.metrics.alignment import aligned_positions

MIN_WORDS = 12
MAX_WORDS = 30  # from here on, a passage ends at the next state that both paths pass
SETTLED_WORDS = 2  # before that, it ends only after this many words that did not change


class Passage(NamedTuple):
    """A stretch between two states that both paths pass, as ranges of each path.

    The ranges of words in a path's last passage include `</s>`.
    """

    old_arcs: slice
    new_arcs: slice
    old_words: slice
    new_words: slice


WHOLE_SENTENCE = Passage(*[slice(0, None)] * 4)


def divide(lattice: Lattice, old: Ints, new: Ints) -> list[Passage]:
    """Divide two paths of an acyclic lattice, each given as its arcs, into passages."""
    old_words = lattice.words_on(old)
    new_words = lattice.words_on(new)
    _, old_last_arcs, new_last_arcs = np.intersect1d(
        lattice.target[old], lattice.target[new], return_indices=True
    )
    old_positions = offsets(lattice.has_word[old])[old_last_arcs + 1]
    new_positions = offsets(lattice.has_word[new])[new_last_arcs + 1]
    shared = np.transpose([old_last_arcs + 1, new_last_arcs + 1, old_positions, new_positions])

    bounds: list[Sequence[int | None]] = [(0, 0, 0, 0)]
    start = 0
    for bound in shared.tolist():
        _, _, old_position, new_position = bound
        length = new_position - start
        if length < MIN_WORDS or len(new_words) - new_position < MIN_WORDS // 2:
            continue
        old_ending = old_words[old_position - SETTLED_WORDS : old_position]
        new_ending = new_words[new_position - SETTLED_WORDS : new_position]
        if old_ending == new_ending or length >= MAX_WORDS:
            bounds.append(bound)
            start = new_position
    bounds.append((None,) * 4)
    return [Passage(*map(slice, starts, stops)) for starts, stops in pairwise(bounds)]


def divide_reference(
    reference: Sequence[str], new_words: Sequence[str], passages: Sequence[Passage]
) -> list[slice]:
    """Return the range of a reference's words that is aligned with each passage's new words."""
    positions = aligned_positions(new_words, reference)
    bounds = [int(positions[passage.new_words.start]) for passage in passages[1:]]
    return [slice(start, stop) for start, stop in pairwise([0, *bounds, len(reference)])]
