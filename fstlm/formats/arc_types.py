"""The weights of binary FSTs: how long each is, and what it costs. Sizes count 4-byte cells."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.graph import FIRST_PASS

Cells = NDArray[np.int32]


class ArcType(NamedTuple):
    """A weight has `size` cells, and as many further items of `item` cells as one of them says."""

    size: int
    costs: Callable[[Cells, Ints], dict[str, Floats]]  # of the weights that start at some cells
    count_at: int = 0
    item: int = 0


def singles(data: Cells, at: Ints) -> Floats:
    return data.view("<f4")[at].astype(np.float64)


def doubles(data: Cells, at: Ints) -> Floats:
    return data[at[:, None] + np.arange(2)].view("<f8")[:, 0]


SINGLE = ArcType(1, lambda data, at: {FIRST_PASS: singles(data, at)})
DOUBLE = ArcType(2, lambda data, at: {FIRST_PASS: doubles(data, at)})

ARC_TYPES = {"standard": SINGLE, "log": SINGLE, "tropical64": DOUBLE, "log64": DOUBLE}
