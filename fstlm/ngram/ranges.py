"""The total probability of a range of words after a state, for LM look-ahead in a lexicon."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.kernel import kernel
from fstlm.ngram.lookup import LN_10, NgramTables, score_word
from fstlm.ngram.model import NgramModel
from fstlm.ngram.trie import EMPTY_STATE

RangeProbability = Callable[[Ints, Ints, Ints], Floats]


def range_probability_function(model: NgramModel, word_ids: Ints) -> RangeProbability:
    """Return a function from states, starts and stops to P(any of word_ids[start:stop] | state).

    A KenLM binary cannot list the words that follow a history, so its time grows with the range.
    """
    if model.is_kenlm:
        return partial(_sum_directly, model, word_ids)
    return _PrefixSums(model, word_ids)


class _PrefixSums:
    """Sums any range of words with two binary searches for each order.

    A history's distribution is the one that it backs off to, scaled, plus a surplus for each word
    that is listed after it. With the n-grams sorted by history and then by the word's rank, the
    surpluses of a range are the difference of two prefix sums.
    """

    def __init__(self, model: NgramModel, word_ids: Ints) -> None:
        trie = model.tables.trie
        self._links = trie.links[: len(trie.back_offs)].astype(np.int64)
        self._back_offs = np.exp(LN_10 * trie.back_offs.astype(np.float64))
        self._back_offs[EMPTY_STATE] = 0
        self._radix = model.vocabulary.size + 1

        histories = trie.parents(model.counts)[1:].astype(np.int64)
        words = trie.words[1:].astype(np.int64)
        shorter_costs, _ = model.score(self._links[histories], words)
        surpluses = np.exp(LN_10 * trie.log_probs[1:].astype(np.float64))
        surpluses -= self._back_offs[histories] * np.exp(-shorter_costs)

        ranks = np.full(model.vocabulary.size, len(word_ids))
        ranks[word_ids] = np.arange(len(word_ids))
        keys = histories * self._radix + ranks[words]
        rows = np.argsort(keys)
        self._keys = keys[rows]
        self._sums = np.r_[0, np.cumsum(surpluses[rows], dtype=np.longdouble)]

    def __call__(self, states: Ints, starts: Ints, stops: Ints) -> Floats:
        totals = np.zeros(len(states))
        scales = np.ones(len(states))
        while scales.any():
            bounds = states * self._radix + np.array([starts, stops])
            first, last = np.searchsorted(self._keys, bounds)
            totals += scales * (self._sums[last] - self._sums[first])
            scales *= self._back_offs[states]
            states = self._links[states]
        return totals


def _sum_directly(
    model: NgramModel, word_ids: Ints, states: Ints, starts: Ints, stops: Ints
) -> Floats:
    """Add up the words of each distinct range, one by one."""
    ranges, range_ids = np.unique(np.c_[states, starts, stops], axis=0, return_inverse=True)
    word_count = int((ranges[:, 2] - ranges[:, 1]).sum())
    return _sum_ranges(model.tables, word_ids, np.ascontiguousarray(ranges), word_count)[range_ids]


@kernel
def _sum_ranges(tables: NgramTables, word_ids: Ints, ranges: Ints, _work: int) -> Floats:
    """Sum each row's (state, start, stop). `_work` only tells `Kernel` the size of the job."""
    totals = np.zeros(len(ranges))
    for row in range(len(ranges)):
        for rank in range(ranges[row, 1], ranges[row, 2]):
            cost, _ = score_word(tables, int(ranges[row, 0]), int(word_ids[rank]))
            totals[row] += np.exp(-cost)
    return totals
