"""Byte-pair encoding (BPE), in which `</w>` starts as a symbol of its own.

The character encoding is BPE with no merges.
"""

import heapq
import math
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import pairwise

from fstlm.encoding.table import SpellingTable, by_frequency
from fstlm.encoding.units import END_OF_WORD, count_characters, escape

Pair = tuple[str, str]
MEAN_LENGTH = 3  # the mean length of a unit in characters, under either length prior


class Merges:
    """A BPE speller, which repeatedly merges every occurrence of a token's lowest-ranked pair.

    Attributes:
        ranks: each merge's position in the order in which they were learned.
        whole: the tokens that stay whole, whatever the merges, and the unit for each.
    """

    def __init__(self, pairs: Iterable[Pair], whole: Iterable[str] = ()) -> None:
        self.ranks = {pair: rank for rank, pair in enumerate(dict.fromkeys(pairs))}
        self.whole = {token: escape(token) + END_OF_WORD for token in whole}

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[str]]) -> "Merges":
        """Load the rows that `rows` returns."""
        pairs = []
        whole = []
        for row in rows:
            if len(row) == 1:
                whole.append(row[0])
            else:
                left, right = row
                pairs.append((left, right))
        return cls(pairs, whole)

    def rows(self) -> list[Sequence[str]]:
        """Return a two-column row for each merge, then a one-column row for each whole token."""
        return [*self.ranks, *((token,) for token in self.whole)]

    def spell(self, token: str) -> list[str]:
        """Return the names of a token's units."""
        if token in self.whole:
            return [self.whole[token]]
        return self.apply(_initial_symbols(token))

    def apply(self, symbols: list[str]) -> list[str]:
        """Apply the merges to a list of symbols in place, and return that list."""
        while mergeable := [pair for pair in pairwise(symbols) if pair in self.ranks]:
            left, right = min(mergeable, key=self.ranks.__getitem__)
            _merge(symbols, left, right)
        return symbols

    def units(self, tokens: Iterable[str]) -> list[str]:
        """Return `</w>`, the characters of `tokens`, each merge's result, and the whole tokens."""
        alphabet = map(escape, sorted(set("".join(tokens))))
        merged = (left + right for left, right in self.ranks)
        return list(dict.fromkeys([END_OF_WORD, *alphabet, *merged, *self.whole.values()]))


def poisson(length: int) -> float:
    """Return the probability of a unit's length under a Poisson prior."""
    return math.exp(length * math.log(MEAN_LENGTH) - MEAN_LENGTH - math.lgamma(length + 1))


def geometric(length: int) -> float:
    """Return the probability of a unit's length under a geometric prior."""
    return (1 - 1 / MEAN_LENGTH) ** (length - 1) / MEAN_LENGTH


def learn_bpe(
    counts: Counter[str], size: int, keep: int = 0, prior: Callable[[int], float] | None = None
) -> Merges:
    """Learn BPE: merge the most frequent pair `size` times, or until no pair occurs twice.

    A tie goes to the lexicographically largest pair, as in subword-nmt. A merge visits only the
    words that contain its pair.

    Args:
        counts: how often each token occurs.
        size: the maximum number of merges.
        keep: how many of the most frequent tokens stay whole. They do not affect the merges.
        prior: the probability of a unit of a given length in characters, which multiplies the
            count of the pair that would form that unit.
    """
    tokens = by_frequency(counts) if keep else list(counts)
    words = [_initial_symbols(token) for token in tokens[keep:]]
    frequencies = [counts[token] for token in tokens[keep:]]
    pair_counts, words_with_pair = _count_pairs(words, frequencies)

    @cache
    def descending_key(symbol: str) -> tuple[int, ...]:
        """Return a sort key that reverses lexicographic order. The 1 puts a prefix last."""
        return (*(-ord(character) for character in symbol), 1)

    def score(pair: Pair) -> float:
        count = pair_counts[pair] if pair_counts[pair] > 1 else 0
        return count * prior(count_characters("".join(pair))) if prior else count

    def heap_entry(pair: Pair) -> tuple[float, tuple[int, ...], tuple[int, ...], Pair]:
        return -score(pair), descending_key(pair[0]), descending_key(pair[1]), pair

    # The heap is updated lazily: a pair's entry may overstate its score, but never understates it.
    heap = sorted(map(heap_entry, pair_counts))
    merges: list[Pair] = []
    while heap and len(merges) < size:
        negated_score, _, _, best = heapq.heappop(heap)
        if -negated_score != score(best):
            heapq.heappush(heap, heap_entry(best))
            continue
        if negated_score == 0:
            break
        merges.append(best)
        new_pairs = set()
        for index in set(words_with_pair.pop(best)):
            for old, new in _merge(words[index], *best):
                pair_counts[old] -= frequencies[index]
                pair_counts[new] += frequencies[index]
                words_with_pair[new].append(index)
                new_pairs.add(new)
        pair_counts[best] = 0
        for pair in new_pairs:
            heapq.heappush(heap, heap_entry(pair))
    return Merges(merges, tokens[:keep])


def learn_bpe_unk(counts: Counter[str], size: int, keep: int) -> SpellingTable:
    """Learn BPE on all tokens, but spell only the `keep` most frequent. The rest are `<unk>`."""
    merges = learn_bpe(counts, size)
    return SpellingTable({token: merges.spell(token) for token in by_frequency(counts)[:keep]})


def _initial_symbols(token: str) -> list[str]:
    """Return a token's symbols before any merge: its characters and `</w>`."""
    return [*map(escape, token), END_OF_WORD]


def _count_pairs(
    words: Sequence[Sequence[str]], frequencies: Sequence[int]
) -> tuple[defaultdict[Pair, int], defaultdict[Pair, list[int]]]:
    """Return each pair's count, and the indices of the words that contain it.

    A word stays listed under a pair after a merge has removed that pair from it.
    """
    pair_counts: defaultdict[Pair, int] = defaultdict(int)
    words_with_pair: defaultdict[Pair, list[int]] = defaultdict(list)
    for index, symbols in enumerate(words):
        for pair in pairwise(symbols):
            pair_counts[pair] += frequencies[index]
            words_with_pair[pair].append(index)
    return pair_counts, words_with_pair


def _merge(symbols: list[str], left: str, right: str) -> list[tuple[Pair, Pair]]:
    """Merge each occurrence of `left right` in place, from the left and without overlap.

    Returns:
        Each neighbouring pair that a merge removed, with the pair that replaced it.
    """
    merged = sys.intern(left + right)
    changes = []
    index = -1
    while left in symbols[index + 1 : -1]:
        index = symbols.index(left, index + 1)
        if symbols[index + 1] == right:
            symbols[index : index + 2] = (merged,)
            if index > 0:
                previous = symbols[index - 1]
                changes.append(((previous, left), (previous, merged)))
            if index + 1 < len(symbols):
                following = symbols[index + 1]
                changes.append(((right, following), (merged, following)))
    return changes
