"""Huffman word codes, in the three schemes of Chitnis and DeNero (2015).

Each keeps the `keep` most frequent tokens whole, and codes the others with `size` pseudo-words.
"""

import heapq
from collections import Counter
from collections.abc import Sequence

from fstlm.encoding.table import Code, SpellingTable, coded_table, pseudo_word, split_rare
from fstlm.encoding.units import literal


def learn_repeat_symbol(counts: Counter[str], size: int, keep: int) -> SpellingTable:
    """Pseudo-words from one pool, in every position."""
    kept, rare = split_rare(counts, size, keep)
    return coded_table(kept, rare, huffman_codes([counts[token] for token in rare], size))


def learn_no_repeats(counts: Counter[str], size: int, keep: int) -> SpellingTable:
    """Pseudo-words from a pool of that size for each position."""
    kept, rare = split_rare(counts, size, keep)
    codes = huffman_codes([counts[token] for token in rare], size)
    return coded_table(kept, rare, codes, lambda place, digit: pseudo_word(place * size + digit))


def learn_repeat_all(counts: Counter[str], size: int, keep: int) -> SpellingTable:
    """A pseudo-word, and then any units, kept tokens among them."""
    kept, rare = split_rare(counts, size, keep)
    names = [*map(pseudo_word, range(size)), *map(literal, kept)]
    codes = huffman_codes([counts[token] for token in rare], len(names), size)
    return coded_table(kept, rare, codes, lambda place, digit: names[digit])


def huffman_codes(counts: Sequence[int], radix: int, first: int | None = None) -> list[Code]:
    """For each count a string of digits: prefix-free, and of the least total length.

    Args:
        first: the radix of the first digit, if it differs.
    """
    first = first or radix
    heap = [(count, node) for node, count in enumerate(counts)]
    heapq.heapify(heap)
    families: list[list[int]] = []  # the children of node len(counts) + i, the commonest first
    # The first join takes just so many nodes that every later one, the root too, is full.
    take = 2 + (len(counts) - first - 1) % (radix - 1)
    while len(heap) > first:
        children = [heapq.heappop(heap) for _ in range(take)]
        heapq.heappush(heap, (sum(count for count, _ in children), len(counts) + len(families)))
        families.append([node for _, node in reversed(children)])
        take = radix
    families.append([node for _, node in sorted(heap, reverse=True)])

    codes: list[Code] = [()] * (len(counts) + len(families))
    for parent in reversed(range(len(counts), len(codes))):
        for digit, child in enumerate(families[parent - len(counts)]):
            codes[child] = (*codes[parent], digit)
    return codes[: len(counts)]
