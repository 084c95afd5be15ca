"""Byte-pair encoding with `</w>` as its own symbol. Characters are BPE with no merges."""

import heapq
import math
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import pairwise

from fstlm.encoding.table import SpellingTable, by_frequency
from fstlm.encoding.units import END_OF_WORD, characters_in, literal

Pair = tuple[str, str]
MEAN_LENGTH = 3  # of a unit in characters, under either prior


class Merges:
    """Spells a token by merging its lowest-ranked pair wherever it stands, again and again.

    Attributes:
        whole: the tokens that are one unit each, whatever the merges.
    """

    def __init__(self, pairs: Iterable[Pair], whole: Iterable[str] = ()) -> None:
        self.ranks = {pair: rank for rank, pair in enumerate(dict.fromkeys(pairs))}
        self.whole = {token: literal(token) + END_OF_WORD for token in whole}

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[str]]) -> "Merges":
        listed = list(rows)
        pairs = ((left, right) for left, right in (row for row in listed if len(row) > 1))
        return cls(pairs, (row[0] for row in listed if len(row) == 1))

    def rows(self) -> list[Sequence[str]]:
        return [*self.ranks, *((token,) for token in self.whole)]

    def spell(self, token: str) -> list[str]:
        return [self.whole[token]] if token in self.whole else self.apply(_characters(token))

    def apply(self, symbols: list[str]) -> list[str]:
        while known := [pair for pair in pairwise(symbols) if pair in self.ranks]:
            _merge(symbols, *min(known, key=self.ranks.__getitem__))
        return symbols

    def units(self, tokens: Iterable[str]) -> list[str]:
        """The characters of `tokens`, what each merge makes, and the whole tokens."""
        alphabet = map(literal, sorted(set("".join(tokens))))
        made = map("".join, self.ranks)
        return list(dict.fromkeys([END_OF_WORD, *alphabet, *made, *self.whole.values()]))


def poisson(length: int) -> float:
    return math.exp(length * math.log(MEAN_LENGTH) - MEAN_LENGTH - math.lgamma(length + 1))


def geometric(length: int) -> float:
    return (1 - 1 / MEAN_LENGTH) ** (length - 1) / MEAN_LENGTH


def learn_bpe(
    counts: Counter[str], size: int, keep: int = 0, prior: Callable[[int], float] | None = None
) -> Merges:
    """Merge the most frequent pair `size` times, or until none occurs twice.

    A tie goes to the lexicographically largest pair, as in subword-nmt. A merge visits only the
    words that hold its pair.

    Args:
        keep: how many frequent tokens stay whole, and have no say in the merges.
        prior: the chance of a unit of so many characters, by which a pair's count is multiplied.
    """
    tokens = by_frequency(counts) if keep else list(counts)
    words = [_characters(token) for token in tokens[keep:]]
    frequencies = [counts[token] for token in tokens[keep:]]
    pair_counts: defaultdict[Pair, int] = defaultdict(int)
    holders: defaultdict[Pair, list[int]] = defaultdict(list)  # may list a word that lost the pair
    for word, symbols in enumerate(words):
        for pair in pairwise(symbols):
            pair_counts[pair] += frequencies[word]
            holders[pair].append(word)

    @cache
    def descending(symbol: str) -> tuple[int, ...]:
        return (*(-ord(character) for character in symbol), 1)

    def merit(pair: Pair) -> float:
        count = pair_counts[pair] if pair_counts[pair] > 1 else 0
        return count * prior(characters_in("".join(pair))) if prior else count

    def entry(pair: Pair) -> tuple[float, tuple[int, ...], tuple[int, ...], Pair]:
        return -merit(pair), descending(pair[0]), descending(pair[1]), pair

    queue = sorted(
        map(entry, pair_counts)
    )  # a pair's entry may overstate its merit, never understate it
    merges: list[Pair] = []
    while queue and len(merges) < size:
        stated, _, _, best = heapq.heappop(queue)
        if -stated != merit(best):
            heapq.heappush(queue, entry(best))
            continue
        if not stated:
            break
        merges.append(best)
        grown = set()
        for word in set(holders.pop(best)):
            for old, new in _merge(words[word], *best):
                pair_counts[old] -= frequencies[word]
                pair_counts[new] += frequencies[word]
                holders[new].append(word)
                grown.add(new)
        pair_counts[best] = 0
        for pair in grown:
            heapq.heappush(queue, entry(pair))
    return Merges(merges, tokens[:keep])


def learn_bpe_unk(counts: Counter[str], size: int, keep: int) -> SpellingTable:
    """Split the `keep` most frequent tokens by the merges of the whole text, and no others."""
    merges = learn_bpe(counts, size)
    return SpellingTable({token: merges.spell(token) for token in by_frequency(counts)[:keep]})


def _characters(token: str) -> list[str]:
    return [*map(literal, token), END_OF_WORD]


def _merge(symbols: list[str], left: str, right: str) -> list[tuple[Pair, Pair]]:
    """Join each `left right` in place, from the left and without overlap.

    Returns each neighbouring pair that this ends, with the pair that takes its place.
    """
    changes, at, joined = [], -1, sys.intern(left + right)
    while left in symbols[at + 1 : -1]:
        at = symbols.index(left, at + 1)
        if symbols[at + 1] == right:
            symbols[at : at + 2] = (joined,)
            if at:
                changes.append(((symbols[at - 1], left), (symbols[at - 1], joined)))
            if at + 1 < len(symbols):
                changes.append(((right, symbols[at + 1]), (joined, symbols[at + 1])))
    return changes
