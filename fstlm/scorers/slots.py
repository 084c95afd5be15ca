"""The arrays in which a neural scorer keeps its states, with a free list of their rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fstlm.lattice.arrays import Ints


class Slots:
    """An allocator for the rows of parallel arrays. A row's number is its state's handle.

    Args:
        empty_tables: arrays with no rows. They grow in place, so the caller can keep using them,
            but must not keep a view of one across a call to `allocate`.
    """

    def __init__(self, *empty_tables: NDArray[Any]) -> None:
        self.tables = empty_tables
        self._free = np.zeros(0, np.int64)

    @property
    def in_use(self) -> int:
        """The number of rows that are allocated."""
        return len(self.tables[0]) - len(self._free)

    def allocate(self, count: int) -> Ints:
        """Return `count` free rows, growing the tables if there are too few."""
        if count > len(self._free):
            old_size = len(self.tables[0])
            new_size = old_size + max(count, old_size // 8)
            for table in self.tables:  # in place, so that two copies never exist
                table.resize((new_size, *table.shape[1:]), refcheck=False)
            self._free = np.concatenate((self._free, np.arange(old_size, new_size)))
        rows = self._free[:count].copy()
        self._free = self._free[count:]
        return rows

    def release(self, states: Ints) -> None:
        """Make these rows free. They are the first to be used again."""
        self._free = np.concatenate((states, self._free))


def pad_to(table: NDArray[Any], *min_sizes: int) -> NDArray[Any]:
    """Pad an array's first axes with zeros to at least these sizes. It is copied only if padded."""
    padding = [(0, 0)] * table.ndim
    for axis, min_size in enumerate(min_sizes):
        padding[axis] = (0, max(0, min_size - table.shape[axis]))
    return np.pad(table, padding) if any(after for _, after in padding) else table
