"""fstlm's own tables for a back-off model: a trie in flat arrays, and how it is built."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fstlm.errors import InputError
from fstlm.lattice.arrays import Floats, Ints, offsets

EMPTY_STATE = 0  # the state of the empty history, in every kind of model
MAX_NGRAMS = 2**31 - 2
LOG_ZERO = -99.0  # what most tools write for log10(0)
MIN_LOG = -1e9  # anything lower, such as -inf, stands for log10(0)
ROWS_AT_ONCE = 2**16  # bounds the temporary arrays

# While a trie is built, an n-gram's key is its history's index in the order below, then its word.
WORD_BITS = 32
WORD_MASK = 2**WORD_BITS - 1
MISSING = -1

Logs = NDArray[np.float32]
Numbers = NDArray[np.int32]


class Section(NamedTuple):
    """N-grams of one order, as in a section of an ARPA file.

    Attributes:
        words: [n, order], word IDs, of any integer type.
        log_probs: [n], log10 probabilities.
        back_offs: [n], log10 back-off weights. Those of the highest order are ignored.
    """

    words: NDArray[np.integer[Any]]
    log_probs: NDArray[np.floating[Any]]
    back_offs: NDArray[np.floating[Any]]

    def take(self, rows: Any) -> "Section":
        """Return the rows that a slice, a mask or an array of indices selects."""
        return Section(self.words[rows], self.log_probs[rows], self.back_offs[rows])

    def blocks(self) -> Iterator["Section"]:
        """Yield the rows in blocks of `ROWS_AT_ONCE`."""
        return map(self.take, _blocks(len(self.words)))

    @classmethod
    def concatenate(cls, sections: Iterable["Section"]) -> "Section":
        """Join one or more sections of the same order."""
        return cls(*map(np.concatenate, zip(*sections, strict=True)))


class Trie(NamedTuple):
    """A node for each n-gram, sorted by order, then by the history's node, then by the last word.

    Node 0 is the empty history, and word `w`'s unigram is node `1 + w`. A node is a *state* if it
    affects the next word: if it has children or a back-off weight. *Inner* nodes are those below
    the highest order.

    Attributes:
        words: [nodes], the last word.
        log_probs: [nodes], the log10 probability.
        links: [nodes], the longest proper suffix that is a state.
        back_offs: [inner nodes], the log10 back-off weight.
        first_child: [inner nodes + 1]. A node's children end where those of the next node start.
    """

    words: Numbers
    log_probs: Logs
    links: Numbers
    back_offs: Logs
    first_child: Numbers

    @staticmethod
    def shapes(counts: Sequence[int]) -> list[tuple[int, str]]:
        """Return the length and type of each array, given the number of n-grams of each order."""
        nodes = 1 + sum(counts)
        inner = nodes - counts[-1]
        return [(nodes, "<i4"), (nodes, "<f4"), (nodes, "<i4"), (inner, "<f4"), (inner + 1, "<i4")]

    @classmethod
    def allocate(cls, counts: Sequence[int]) -> "Trie":
        """Return arrays of zeros for these numbers of n-grams."""
        return cls(*(np.zeros(length, dtype) for length, dtype in cls.shapes(counts)))

    def parents(self, counts: Sequence[int]) -> Numbers:
        """Return the node of each node's history, [nodes].

        Raises:
            InputError: if the arrays are not those of a trie with these counts.
        """
        order_starts = 1 + offsets(np.array(counts))
        child_counts = np.diff(self.first_child.astype(np.int64), prepend=0)
        is_intact = (
            child_counts.min() >= 0
            and np.array_equal(self.first_child[np.r_[0, order_starts[:-1]]], order_starts)
            and 0 <= self.words.min() <= self.words.max() < counts[0]
            and 0 <= self.links.min() <= self.links.max() < len(self.back_offs)
            and (self.links[1:] < np.arange(1, len(self.links), dtype=np.int32)).all()
        )
        if not is_intact:
            raise InputError("the n-gram model's tables are damaged")
        inner_nodes = np.arange(len(self.back_offs), dtype=np.int32)
        return np.r_[np.int32(EMPTY_STATE), inner_nodes].repeat(child_counts)

    def sections(self, counts: Sequence[int]) -> list[Section]:
        """List the n-grams of each order, sorted by their word IDs."""
        parents = self.parents(counts)
        sections = []
        histories = np.zeros((1, 0), np.int32)
        first_history, first = 0, 1
        for count in counts:
            nodes = slice(first, first + count)
            earlier_words = histories.take(parents[nodes] - first_history, axis=0)
            histories = np.column_stack([earlier_words, self.words[nodes]])
            is_inner = first < len(self.back_offs)
            back_offs = self.back_offs[nodes] if is_inner else np.zeros(count, np.float32)
            sections.append(Section(histories, self.log_probs[nodes], back_offs))
            first_history, first = first, first + count
        return sections


@dataclass
class _Level:
    """The n-grams of one order so far, sorted by key. A NaN probability is yet to be computed."""

    keys: Ints
    log_probs: Logs
    back_offs: Logs


class TrieBuilder:
    """Builds a Trie from n-grams that come order by order, in any sequence within an order.

    Of an n-gram that is given twice the first copy counts, as in KenLM. A history that is not given
    is added, with the probability that back-off gives it, which changes no other probability.

    Attributes:
        duplicates: how many n-grams were ignored as later copies.
    """

    def __init__(self) -> None:
        self.duplicates = 0
        self._levels: list[_Level] = []

    def add_order(self, blocks: Iterable[Section]) -> None:
        """Add all n-grams of the next order. The unigrams must have every word ID from 0 up."""
        keys, log_probs, back_offs = bytearray(), bytearray(), bytearray()  # these grow in place
        orphans = []  # n-grams whose history is missing
        for block in blocks:
            block_keys = self._keys(block.words)
            if (is_orphan := block_keys < 0).any():
                orphans.append(block.take(is_orphan))
                block, block_keys = block.take(~is_orphan), block_keys[~is_orphan]
            keys += block_keys.data
            log_probs += _finite(block.log_probs).data
            back_offs += _finite(block.back_offs).data
        level = _Level(
            np.frombuffer(keys, np.int64),
            np.frombuffer(log_probs, np.float32),
            np.frombuffer(back_offs, np.float32),
        )
        del keys, log_probs, back_offs  # so that sorting frees each in turn
        self._sort(level)
        self._levels.append(level)
        if orphans:
            self._insert(Section.concatenate(orphans))

    def _keys(self, words: NDArray[np.integer[Any]]) -> Ints:
        """Return each n-gram's key, which is negative if its history is missing."""
        keys = words[:, 0].astype(np.int64)
        for column in range(1, words.shape[1]):
            histories = _find(self._levels[column - 1].keys, keys) if column > 1 else keys
            keys = histories << WORD_BITS | words[:, column]
        return keys

    def _sort(self, level: _Level) -> None:
        """Sort a level by key, and drop later copies."""
        if (level.keys[1:] > level.keys[:-1]).all():
            return
        rows = np.argsort(level.keys)
        level.keys = level.keys[rows]
        is_first = np.r_[True, level.keys[1:] != level.keys[:-1]]
        if not is_first.all():
            self.duplicates += len(rows) - int(is_first.sum())
            rows = np.minimum.reduceat(rows, np.flatnonzero(is_first))
            level.keys = level.keys[is_first]
        level.log_probs = level.log_probs[rows]
        level.back_offs = level.back_offs[rows]

    def _insert(self, section: Section) -> None:
        """Insert new n-grams into an order that has been added, after any missing histories."""
        order = section.words.shape[1]
        missing = np.unique(section.words[self._keys(section.words) < 0, :-1], axis=0)
        if len(missing):
            self._insert(Section(missing, np.full(len(missing), np.nan), np.zeros(len(missing))))
        new = _Level(
            self._keys(section.words), _finite(section.log_probs), _finite(section.back_offs)
        )
        self._sort(new)
        level = self._levels[order - 1]
        positions = np.searchsorted(level.keys, new.keys)
        level.keys = np.insert(level.keys, positions, new.keys)
        level.log_probs = np.insert(level.log_probs, positions, new.log_probs)
        level.back_offs = np.insert(level.back_offs, positions, new.back_offs)
        if order < len(self._levels):  # the histories of the next order have moved
            keys = self._levels[order].keys
            keys += np.searchsorted(positions, keys >> WORD_BITS, "right") << WORD_BITS

    def finish(self) -> tuple[Trie, list[int]]:
        """Return the trie and the number of n-grams of each order. This uses the builder up.

        Raises:
            InputError: if there are more than `MAX_NGRAMS`.
        """
        counts = [len(level.keys) for level in self._levels]
        if sum(counts) > MAX_NGRAMS:
            raise InputError(f"has {sum(counts):,} n-grams, and the limit is {MAX_NGRAMS:,}")
        trie = Trie.allocate(counts)
        # The first node of each order from 0 up, and then the number of nodes.
        starts = offsets(np.array([1, *counts])).tolist()
        keys = self._move_into(trie, starts)
        for order in range(2, len(counts) + 1):
            for rows in _blocks(counts[order - 1]):
                _link(trie, keys, starts, order, rows)
        return trie, counts

    def _move_into(self, trie: Trie, starts: list[int]) -> list[Ints]:
        """Fill in all but the links, freeing each level in turn. Return each order's keys."""
        keys = []
        for order in range(1, len(starts) - 1):
            level = self._levels.pop(0)
            nodes = slice(starts[order], starts[order + 1])
            trie.log_probs[nodes] = level.log_probs
            if self._levels:
                trie.back_offs[nodes] = level.back_offs
            keys.append(level.keys)
            del level
            child_counts = trie.first_child[1 + starts[order - 1] :]
            for rows in _blocks(len(keys[-1])):
                trie.words[nodes][rows] = keys[-1][rows] & WORD_MASK
                np.add.at(child_counts, keys[-1][rows] >> WORD_BITS, np.int32(1))
        trie.first_child[0] = 1
        np.cumsum(trie.first_child, out=trie.first_child)
        return keys


def _link(trie: Trie, keys: list[Ints], starts: list[int], order: int, rows: slice) -> None:
    """Set the links of some n-grams of one order, and any probabilities that they lack."""
    nodes = slice(starts[order] + rows.start, starts[order] + rows.stop)
    words = keys[order - 1][rows] & WORD_MASK
    histories = starts[order - 1] + (keys[order - 1][rows] >> WORD_BITS)

    # Back off from each history until the word is listed, which gives the longest suffix.
    suffixes = 1 + words
    back_offs: Floats = trie.back_offs[histories].astype(np.float64)
    states = trie.links[histories].astype(np.int64)
    for length in range(order - 2, 0, -1):
        here = np.flatnonzero(states >= starts[length])
        found = _find(keys[length], (states[here] - starts[length]) << WORD_BITS | words[here])
        suffixes[here] = np.where(found == MISSING, suffixes[here], starts[length + 1] + found)
        missed = here[found == MISSING]
        back_offs[missed] += trie.back_offs[states[missed]]
        shorter_states = trie.links[states[missed]]
        states[here] = EMPTY_STATE
        states[missed] = shorter_states

    has_children = trie.first_child[1:][suffixes] > trie.first_child[suffixes]
    is_state = has_children | (trie.back_offs[suffixes] != 0)
    trie.links[nodes] = np.where(is_state, suffixes, trie.links[suffixes])
    added = np.flatnonzero(np.isnan(trie.log_probs[nodes]))
    trie.log_probs[nodes][added] = back_offs[added] + trie.log_probs[suffixes[added]]


def _find(keys: Ints, wanted: Ints) -> Ints:
    """Return the index of each wanted key in the sorted `keys`, or `MISSING`."""
    if not len(keys) or not len(wanted):
        return np.full(len(wanted), MISSING)
    if (wanted[1:] >= wanted[:-1]).all():
        low, high = np.searchsorted(keys, wanted[[0, -1]])
        positions = low + np.searchsorted(keys[low:high], wanted)
    else:  # searching in order misses the CPU's cache far less often
        rows = np.argsort(wanted)
        positions = np.empty(len(wanted), np.int64)
        positions[rows] = np.searchsorted(keys, wanted[rows])
    return np.where(keys.take(positions, mode="clip") == wanted, positions, MISSING)


def _finite(logs: NDArray[np.floating[Any]]) -> Logs:
    """Return logarithms in single precision, with `LOG_ZERO` for -inf and the like."""
    return np.where(logs < MIN_LOG, LOG_ZERO, logs).astype(np.float32)


def _blocks(count: int) -> Iterator[slice]:
    """Yield slices of at most `ROWS_AT_ONCE` that cover `range(count)`."""
    for first in range(0, count, ROWS_AT_ONCE):
        yield slice(first, min(first + ROWS_AT_ONCE, count))
