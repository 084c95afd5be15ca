"""Where a neural scorer keeps its states."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fstlm.lattice.arrays import Ints


class Slots:
    """Tables with a row for each state, whose number is its handle. Rows are used again."""

    def __init__(self, *empty_tables: NDArray[Any]) -> None:
        self.tables = empty_tables
        self._free = np.zeros(0, np.int64)

    @property
    def in_use(self) -> int:
        return len(self.tables[0]) - len(self._free)

    def allocate(self, count: int) -> Ints:
        if count > len(self._free):
            old = len(self.tables[0])
            new = old + max(count, old // 8)
            for table in self.tables:  # in place, so that two copies never exist
                table.resize((new, *table.shape[1:]), refcheck=False)
            self._free = np.concatenate((self._free, np.arange(old, new)))
        taken, self._free = self._free[:count], self._free[count:]
        return taken.copy()

    def release(self, states: Ints) -> None:
        self._free = np.concatenate((states, self._free))


def grown(table: NDArray[Any], *sizes: int) -> NDArray[Any]:
    """The table, with zeros added if its first axes are smaller than these."""
    more = [max(0, size - own) for size, own in zip(sizes, table.shape, strict=False)]
    more += [0] * (table.ndim - len(more))
    return np.pad(table, [(0, each) for each in more]) if any(more) else table
