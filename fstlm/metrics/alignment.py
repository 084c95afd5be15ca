"""The alignment of two sequences by edit distance."""

from collections.abc import Hashable, Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein

from fstlm.lattice.arrays import Ints


def aligned_positions(items: Sequence[Hashable], others: Sequence[Hashable]) -> Ints:
    """Return the position in `others` of each of `items`, and then that of their end.

    An item with no counterpart gets the position of the next one that has.
    """
    positions = np.full(len(items) + 1, len(others))
    for edit in Levenshtein.opcodes(items, others):
        counterparts = edit.dest_start + np.arange(edit.src_end - edit.src_start)
        positions[edit.src_start : edit.src_end] = np.minimum(counterparts, edit.dest_end)
    return positions
