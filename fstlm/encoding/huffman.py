"""Huffman word codes in the Repeat-Symbol scheme of Chitnis and DeNero (2015)."""

import heapq
from collections import Counter
from collections.abc import Sequence

from fstlm.encoding.table import SpellingTable, by_frequency, learn_unk
from fstlm.errors import InputError


def learn_huffman(counts: Counter[str], size: int, keep: int) -> SpellingTable:
    """Keep the `keep` most frequent tokens, and code the others with `size` pseudo-words."""
    if size < 2:
        raise InputError(f"a Huffman code needs at least 2 pseudo-words, and --size is {size}")
    rare = by_frequency(counts)[keep:]
    names = [f"<p{digit}>" for digit in range(size)]
    codes = huffman_codes([counts[token] for token in rare], size)
    coded = {token: [names[d] for d in code] for token, code in zip(rare, codes, strict=True)}
    return SpellingTable({**learn_unk(counts, keep).spellings, **coded})


def huffman_codes(counts: Sequence[int], radix: int) -> list[tuple[int, ...]]:
    """For each count a string of digits: prefix-free, and of the least total length."""
    if len(counts) < 2:
        return [(0,)] * len(counts)
    heap = [(count, node) for node, count in enumerate(counts)]
    heapq.heapify(heap)
    families: list[list[int]] = []  # the children of node len(counts) + i, the commonest first
    # The first join takes just so many nodes that every later one, the root too, is full.
    take = 2 + (len(counts) - 2) % (radix - 1)
    while len(heap) > 1:
        children = [heapq.heappop(heap) for _ in range(take)]
        heapq.heappush(heap, (sum(count for count, _ in children), len(counts) + len(families)))
        families.append([node for _, node in reversed(children)])
        take = radix

    codes: list[tuple[int, ...]] = [()] * (len(counts) + len(families))
    for parent in reversed(range(len(counts), len(codes))):
        for digit, child in enumerate(families[parent - len(counts)]):
            codes[child] = (*codes[parent], digit)
    return codes[: len(counts)]
