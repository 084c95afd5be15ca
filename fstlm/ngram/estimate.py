"""Interpolated modified Kneser-Ney smoothing, as KenLM's `lmplz` does it.

The method is Chen and Goodman's (1998), in the form of Heafield, Pouzyrevsky, Clark and Koehn
(2013): unigrams are interpolated with the uniform distribution, in which `<unk>` has a share.
"""

import logging
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from fstlm.lattice.arrays import Flags, Floats, Ints, offsets
from fstlm.ngram.counts import SPECIAL_WORDS, START_ID, NgramCounts
from fstlm.ngram.trie import LOG_ZERO, Logs, Numbers, Trie

log = logging.getLogger(__name__)

# For adjusted counts of 0, 1, 2 and more, as with `lmplz --discount_fallback`.
FALLBACK_DISCOUNTS = np.array([0, 0.5, 1, 1.5])


class Estimate(NamedTuple):
    """A model's tables, its number of n-grams of each order, and which words pruning has kept."""

    trie: Trie
    counts: list[int]
    is_word_kept: Flags


class _Level(NamedTuple):
    """The n-grams of one order that pruning keeps, and those of the order below as histories.

    Attributes:
        words: [n-grams], the last word.
        log_probs: [n-grams].
        suffixes: [n-grams], an index among the histories.
        back_offs: [histories], as log10.
        child_counts: [histories], the number of n-grams that extend each.
    """

    words: Numbers
    log_probs: Logs
    suffixes: Numbers
    back_offs: Logs
    child_counts: Numbers


def kneser_ney(orders: Iterable[NgramCounts], thresholds: Sequence[int]) -> Estimate:
    """Estimate a model, and warn of any orders whose discounts the counts leave undefined.

    Args:
        orders: the counts of each order from 1 up. Only two are held at a time.
        thresholds: for each order, the highest count with which an n-gram is pruned. They must not
            decrease, so that a kept n-gram's history and suffix are kept.
    """
    levels = []
    fallback_orders = []
    is_history_kept = np.ones(1, np.bool_)  # the empty history
    last = np.zeros(1, np.int64)
    for order, (ngrams, longer) in enumerate(pairwise(chain(orders, [None])), 1):
        assert ngrams is not None
        is_kept = ngrams.counts > thresholds[order - 1]
        adjusted = _adjusted_counts(ngrams, longer)
        if order == 1:
            is_kept[: len(SPECIAL_WORDS)] = True
            is_word_kept = is_kept
            adjusted[START_ID] = 0
            probabilities = np.array([1 / (np.count_nonzero(is_kept) - 1)])  # all but `<s>`

        # For the discounts, lmplz takes the plain count of the n-gram that is last in suffix order.
        last = np.flatnonzero(ngrams.suffixes == last)[-1:] if len(last) else last
        counts_of_counts = _counts_of_counts(adjusted)
        counts_of_counts += _counts_of_counts(ngrams.counts[last])
        counts_of_counts -= _counts_of_counts(adjusted[last])
        discounts = _discounts(counts_of_counts)
        if discounts is None:
            discounts = FALLBACK_DISCOUNTS
            fallback_orders.append(order)

        probabilities, back_offs = _interpolate(ngrams, adjusted, is_kept, discounts, probabilities)
        level = _Level(
            words=_renumber(ngrams.words[is_kept], is_word_kept),
            log_probs=_log10(probabilities)[is_kept],
            suffixes=_renumber(ngrams.suffixes[is_kept], is_history_kept),
            back_offs=_log10(back_offs)[is_history_kept],
            child_counts=_count_each(ngrams.histories[is_kept], len(back_offs))[is_history_kept],
        )
        levels.append(level)
        is_history_kept = is_kept

    if fallback_orders:
        log.warning(
            "the text is too small or repetitive to give Kneser-Ney discounts for order %s; "
            "falling back to 0.5, 1 and 1.5",
            ", ".join(map(str, fallback_orders)),
        )
    levels[0].log_probs[START_ID] = 0  # it is never predicted
    levels[0].back_offs[:] = 0  # the unigrams already hold the uniform distribution's share
    counts = [len(level.words) for level in levels]
    return Estimate(_to_trie(levels, counts), counts, is_word_kept)


def _adjusted_counts(ngrams: NgramCounts, longer: NgramCounts | None) -> Numbers:
    """Return how many distinct words precede each n-gram.

    One of the highest order, or one that starts with `<s>`, keeps its plain count.
    """
    if longer is None:
        return ngrams.counts.copy()
    continuation_counts = _count_each(longer.suffixes, len(ngrams.counts))
    return np.where(continuation_counts > 0, continuation_counts, ngrams.counts)


def _counts_of_counts(counts: Numbers) -> Ints:
    """Return how many of the counts are 1, 2, 3 and 4."""
    return np.array([np.count_nonzero(counts == count) for count in range(1, 5)])


def _discounts(counts_of_counts: Ints) -> Floats | None:
    """Return the discounts for counts of 0, 1, 2 and more, or None if they are undefined."""
    if not counts_of_counts[:3].all():
        return None
    n = counts_of_counts.astype(np.float32)  # as in lmplz, so that a discount of 0 rounds alike
    count = np.arange(1, 4, dtype=np.float32)
    y = n[0] / (n[0] + 2 * n[1])
    discounts = count - (count + 1) * y * n[1:] / n[:-1]
    return np.append(0.0, discounts) if discounts.min() >= 0 else None


def _interpolate(
    ngrams: NgramCounts, adjusted: Numbers, is_kept: Flags, discounts: Floats, shorter: Floats
) -> tuple[Floats, Floats]:
    """Return each n-gram's probability, and each history's back-off weight.

    `shorter` has the probabilities of the order below. A pruned n-gram gives up its whole count.
    """
    given_up = discounts[adjusted.clip(max=3)]
    np.copyto(given_up, adjusted, where=~is_kept)
    totals = np.bincount(ngrams.histories, adjusted, len(shorter))
    reserved = np.bincount(ngrams.histories, given_up, len(shorter))
    back_offs = np.divide(reserved, totals, out=np.ones(len(shorter)), where=totals > 0)

    probabilities = shorter[ngrams.suffixes]
    probabilities *= reserved[ngrams.histories]
    probabilities += adjusted
    probabilities -= given_up
    probabilities /= totals[ngrams.histories]
    return probabilities, back_offs


def _count_each(indices: Numbers, size: int) -> Numbers:
    return np.bincount(indices, minlength=size).astype(np.int32)


def _renumber(indices: Numbers, is_kept: Flags) -> Numbers:
    """Convert indices among all items to indices among those that are kept."""
    return indices if is_kept.all() else np.cumsum(is_kept, dtype=np.int32)[indices] - np.int32(1)


def _log10(probabilities: Floats) -> Logs:
    logs = np.full(len(probabilities), LOG_ZERO, np.float32)
    np.log10(probabilities, out=logs, where=probabilities > 0)
    return np.minimum(logs, 0, out=logs)


def _to_trie(levels: list[_Level], counts: list[int]) -> Trie:
    """Move the levels into a trie. Their suffixes are known, so it needs none of the searches."""
    trie = Trie.allocate(counts)
    starts = offsets(np.array([1, *counts])).tolist()  # the first node of each order from 0 up
    trie.first_child[0] = 1
    for first_history, first, stop in zip(starts, starts[1:], starts[2:], strict=False):
        level = levels.pop(0)
        histories = slice(first_history, first)
        trie.words[first:stop] = level.words
        trie.log_probs[first:stop] = level.log_probs
        trie.back_offs[histories] = level.back_offs
        trie.first_child[1:][histories] = level.child_counts

        is_state = (level.child_counts > 0) | (level.back_offs != 0)
        nodes = np.arange(first_history, first, dtype=np.int32)
        trie.links[first:stop] = np.where(is_state, nodes, trie.links[histories])[level.suffixes]
    np.cumsum(trie.first_child, out=trie.first_child)
    return trie
