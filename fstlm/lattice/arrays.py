"""The array types of the package."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


def distinct(numbers: Ints) -> Ints:
    """Each number once, in order; none may be negative. Several times as fast as `np.unique`."""
    if numbers.max(initial=0) < 2 * len(numbers):
        return np.flatnonzero(np.bincount(numbers))
    ordered, is_first = np.sort(numbers), np.ones(len(numbers), np.bool_)
    np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:])
    return ordered[is_first]


def offsets(lengths: Ints | Flags) -> Ints:
    """Where runs of these lengths start when laid end to end, and where the last one ends."""
    return np.concatenate(([0], np.cumsum(lengths, dtype=np.int64)))


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """The numbers of several ranges, one range after another."""
    bounds = offsets(lengths)
    return np.repeat(starts - bounds[:-1], lengths) + np.arange(bounds[-1])


def padded(rows: Sequence[NDArray[Any]], filler: int) -> NDArray[Any]:
    """[longest, rows, ...]: each row as a column, filled up at its end."""
    table = np.full((max(map(len, rows)), len(rows), *rows[0].shape[1:]), filler, rows[0].dtype)
    for column, row in enumerate(rows):
        table[: len(row), column] = row
    return table
