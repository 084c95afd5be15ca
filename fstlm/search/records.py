"""A growable array of NumPy records, which compiled kernels append to."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Records = NDArray[Any]

INITIAL_ROWS = 1024


class GrowingTable:
    """An array with spare rows at its end. To append, call `reserve`, fill rows and set `size`.

    Attributes:
        rows: the whole array, with the spare rows. `reserve` may replace it.
        size: the number of rows in use.
    """

    def __init__(self, dtype: np.dtype[Any], *row_shape: int) -> None:
        self.rows: Records = np.empty((INITIAL_ROWS, *row_shape), dtype)
        self.size = 0

    @property
    def used(self) -> Records:
        """A view of the rows in use."""
        return self.rows[: self.size]

    def reserve(self, count: int) -> None:
        """Make sure that there are at least `count` spare rows."""
        if self.size + count > len(self.rows):
            larger = np.empty((2 * self.size + count, *self.rows.shape[1:]), self.rows.dtype)
            larger[: self.size].view(np.uint8)[:] = self.used.view(np.uint8)  # faster as bytes
            self.rows = larger
