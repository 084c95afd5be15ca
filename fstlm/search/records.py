"""A table of records that grows at its end."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Records = NDArray[Any]


class GrowingTable:
    """The first `size` of `rows` are in use. Kernels fill the others."""

    def __init__(self, dtype: np.dtype[Any], *row_shape: int) -> None:
        self.rows: Records = np.empty((1024, *row_shape), dtype)
        self.size = 0

    @property
    def used(self) -> Records:
        return self.rows[: self.size]

    def reserve(self, more: int) -> None:
        if self.size + more > len(self.rows):
            rows = np.empty((2 * self.size + more, *self.rows.shape[1:]), self.rows.dtype)
            rows[: self.size].view(np.uint8)[:] = self.used.view(np.uint8)
            self.rows = rows
