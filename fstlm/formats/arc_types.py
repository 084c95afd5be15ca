"""The weights of binary FSTs: how long each is, and what it costs. Sizes count 4-byte cells."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fstlm.formats.source import check_scores
from fstlm.lattice.arrays import Floats, Ints, ranges
from fstlm.lattice.graph import FIRST_PASS

Cells = NDArray[np.int32]

GRAPH, ACOUSTIC = "graph", "acoustic"
UNWEIGHTED = ("second", "f-")  # how the names start of the scores that HiFST gives no weight


class ArcType(NamedTuple):
    """A weight has `size` cells, and as many further items of `item` cells as one of them says."""

    size: int
    costs: Callable[[Cells, Ints], dict[str, Floats]]  # of the weights that start at some cells
    count_at: int = 0
    item: int = 0
    is_kaldi: bool = False
    width: int = 1  # of each of its numbers


def _reals(names: tuple[str, ...], width: int, data: Cells, at: Ints) -> dict[str, Floats]:
    """Numbers of `width` cells each, one after another."""
    cells = data[at[:, None] + np.arange(width * len(names))]
    return dict(zip(names, cells.view(f"<f{4 * width}").T.astype(np.float64, "C"), strict=True))


def _features(data: Cells, at: Ints) -> dict[str, Floats]:
    """HiFST's tuple: a default, a first feature (numbered -1 if none), a count, and the others."""
    values, counts = data.view("<f4"), data[at + 3].astype(np.int64)
    has_first = np.flatnonzero(data[at + 1] != -1)
    owners = np.append(has_first, np.repeat(np.arange(len(at)), counts))
    further = np.repeat(at + 5, counts) + 2 * ranges(0 * counts, counts)
    pairs = np.append(at[has_first] + 1, further)
    numbers, columns = np.unique(data[pairs], return_inverse=True)
    check_scores(len(numbers) * len(at))
    table = np.zeros((len(numbers), len(at)))
    np.add.at(table, (columns, owners), values[pairs + 1])
    features = {f"f{number}": row for number, row in zip(numbers, table, strict=True)}
    return {FIRST_PASS: values[at].astype(np.float64), **features}


def _plain(width: int) -> ArcType:
    return ArcType(width, partial(_reals, (FIRST_PASS,), width), width=width)


def _kaldi(width: int, compact: bool) -> ArcType:
    """A compact weight goes on with a count, and so many transition ids."""
    costs = partial(_reals, (GRAPH, ACOUSTIC), width)
    return ArcType(2 * width + compact, costs, 2 * width, int(compact), is_kaldi=True, width=width)


ARC_TYPES = {
    "standard": _plain(1),
    "log": _plain(1),
    "tropical64": _plain(2),
    "log64": _plain(2),
    "lattice4": _kaldi(1, compact=False),
    "lattice8": _kaldi(2, compact=False),
    "compactlattice44": _kaldi(1, compact=True),
    "compactlattice84": _kaldi(2, compact=True),
    "tropical_LT_tropical": ArcType(2, partial(_reals, (FIRST_PASS, "second"), 1)),
    "tropicalsparsetuple": ArcType(5, _features, count_at=3, item=2),
}
