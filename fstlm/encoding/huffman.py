"""Huffman word codes, in the three schemes of Chitnis and DeNero (2015).

Each keeps the `keep` most frequent tokens whole, and codes the others with `size` pseudo-words.
"""

import heapq
from collections import Counter
from collections.abc import Sequence

from fstlm.encoding.table import Code, SpellingTable, coded_table, pseudo_word, split_rare
from fstlm.encoding.units import escape


def learn_repeat_symbol(counts: Counter[str], size: int, keep: int) -> SpellingTable:
    """Learn the Repeat-Symbol scheme: every position of a code uses the same pseudo-words."""
    frequent, rare = split_rare(counts, size, keep)
    codes = huffman_codes([counts[token] for token in rare], size)
    return coded_table(frequent, rare, codes)


def learn_no_repeats(counts: Counter[str], size: int, keep: int) -> SpellingTable:
    """Learn the No-Repeats scheme: each position of a code has `size` pseudo-words of its own."""
    frequent, rare = split_rare(counts, size, keep)
    codes = huffman_codes([counts[token] for token in rare], size)

    def unit_name(position: int, digit: int) -> str:
        return pseudo_word(position * size + digit)

    return coded_table(frequent, rare, codes, unit_name)


def learn_repeat_all(counts: Counter[str], size: int, keep: int) -> SpellingTable:
    """Learn the Repeat-All scheme: a code is a pseudo-word and then any units, whole words too."""
    frequent, rare = split_rare(counts, size, keep)
    names = [*map(pseudo_word, range(size)), *map(escape, frequent)]
    codes = huffman_codes([counts[token] for token in rare], len(names), root_radix=size)
    return coded_table(frequent, rare, codes, lambda position, digit: names[digit])


def huffman_codes(counts: Sequence[int], radix: int, root_radix: int | None = None) -> list[Code]:
    """Return a prefix-free code for each count, such that the mean length is minimal.

    Args:
        counts: how often each symbol occurs.
        radix: the number of values that a digit can take.
        root_radix: the number of values that the first digit can take, if it differs.
    """
    root_radix = root_radix or radix
    leaves = len(counts)
    heap = [(count, node) for node, count in enumerate(counts)]
    heapq.heapify(heap)
    children: list[list[int]] = []  # entry i has the children of node leaves + i, commonest first
    # The first merge takes just enough nodes that every later node, including the root, is full.
    merge_size = 2 + (leaves - root_radix - 1) % (radix - 1)
    while len(heap) > root_radix:
        rarest = [heapq.heappop(heap) for _ in range(merge_size)]
        total_count = sum(count for count, _ in rarest)
        heapq.heappush(heap, (total_count, leaves + len(children)))
        children.append([node for _, node in reversed(rarest)])
        merge_size = radix
    children.append([node for _, node in sorted(heap, reverse=True)])  # the root's

    codes: list[Code] = [()] * (leaves + len(children))
    for parent in reversed(range(leaves, len(codes))):
        for digit, child in enumerate(children[parent - leaves]):
            codes[child] = (*codes[parent], digit)
    return codes[:leaves]
