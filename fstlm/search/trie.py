"""A trie in flat arrays, over bytes or word IDs, that compiled kernels can walk."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fstlm.lattice.arrays import Floats, Ints, offsets
from fstlm.lattice.kernel import kernel, subroutine

ROOT = 0
NO_NODE = -1

Int32s = NDArray[np.int32]


class Trie(NamedTuple):
    """A trie whose nodes are numbered breadth first, with each node's children in symbol order.

    Attributes:
        first_child: [nodes + 1]. Node `n` has children `first_child[n]` up to `first_child[n + 1]`.
        symbols: [nodes], the symbol on the edge into each node.
        child_bits: [nodes], the `symbol_bit` of each of a node's children, combined. A symbol whose
            bit is not set can be ruled out without a search.
    """

    first_child: Int32s
    symbols: Int32s
    child_bits: Ints


@subroutine
def symbol_bit(symbol: int) -> int:
    """Return the bit that stands for a symbol in `Trie.child_bits`. It is never the lowest bit."""
    return 2 << (symbol % 61)


def build_trie(sequences: Sequence[Sequence[int]]) -> tuple[Trie, Ints]:
    """Build the trie of a sorted list of sequences, and return it with each sequence's node."""
    lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
    bounds = offsets(lengths)
    symbols = np.fromiter(chain.from_iterable(sequences), np.int64, bounds[-1])

    # A sequence adds a node at each depth beyond the prefix that it shares with the one before it.
    shared = np.zeros(len(sequences), np.int64)
    nodes_at_depth = np.zeros(lengths.max(initial=0), np.int64)
    _count_nodes(symbols, bounds, shared, nodes_at_depth)
    first_at_depth = 1 + offsets(nodes_at_depth)

    nodes = first_at_depth[-1]
    trie = Trie(np.zeros(nodes + 1, np.int32), np.zeros(nodes, np.int32), np.zeros(nodes, np.int64))
    last_nodes = np.full(len(sequences), ROOT)
    _number_nodes(symbols, bounds, shared, first_at_depth - 1, trie, last_nodes)
    return trie, last_nodes


def minimum_below(trie: Trie, nodes: Ints, costs: Floats, ceiling: float) -> Floats:
    """Return, for each node of the trie, the lowest cost at or below it, and at most `ceiling`.

    `costs[i]` is at node `nodes[i]`.
    """
    lowest = np.full(len(trie.symbols), float(ceiling))
    np.minimum.at(lowest, nodes, costs)
    _propagate_minimum(trie.first_child, lowest)
    return lowest


@subroutine
def find_child(trie: Trie, node: int, symbol: int) -> int:
    """Return the child of `node` that `symbol` leads to, or `NO_NODE`."""
    low = int(trie.first_child[node])
    count = int(trie.first_child[node + 1]) - low
    while count > 1:  # a binary search that compiles to no unpredictable branch
        half = count >> 1
        low += half * int(trie.symbols[low + half] <= symbol)
        count -= half
    return low if count == 1 and trie.symbols[low] == symbol else NO_NODE


@kernel
def _count_nodes(symbols: Ints, bounds: Ints, shared: Ints, nodes_at_depth: Ints) -> None:
    """Fill in the prefix length that each sequence shares with the last, and the nodes by depth."""
    previous_start = 0
    for sequence in range(len(shared)):
        start = bounds[sequence]
        length = bounds[sequence + 1] - start
        common = 0
        limit = min(length, start - previous_start)
        while common < limit and symbols[start + common] == symbols[previous_start + common]:
            common += 1
        shared[sequence] = common
        for depth in range(common, length):
            nodes_at_depth[depth] += 1
        previous_start = start


@kernel
def _number_nodes(
    symbols: Ints, bounds: Ints, shared: Ints, latest_at_depth: Ints, trie: Trie, last_nodes: Ints
) -> None:
    """Number the nodes breadth first, and fill in `trie`, which is all zeros, and `last_nodes`."""
    for sequence in range(len(shared)):
        start = bounds[sequence]
        node = latest_at_depth[shared[sequence] - 1] if shared[sequence] else ROOT
        for depth in range(shared[sequence], bounds[sequence + 1] - start):
            trie.first_child[node + 1] += 1  # a count, until they are summed below
            trie.child_bits[node] |= symbol_bit(int(symbols[start + depth]))
            latest_at_depth[depth] += 1
            node = latest_at_depth[depth]
            trie.symbols[node] = symbols[start + depth]
        last_nodes[sequence] = node
    trie.first_child[ROOT] = 1
    for node in range(len(trie.symbols)):
        trie.first_child[node + 1] += trie.first_child[node]


@kernel
def _propagate_minimum(first_child: Int32s, lowest: Floats) -> None:
    """Lower each node's value to the lowest of its descendants', in place."""
    for node in range(len(lowest) - 1, -1, -1):
        for child in range(first_child[node], first_child[node + 1]):
            lowest[node] = min(lowest[node], lowest[child])
