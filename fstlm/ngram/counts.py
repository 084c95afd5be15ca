"""Counting the n-grams of a text, one order at a time, by sorting their positions."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fstlm.ngram.trie import Numbers
from fstlm.ngram.vocabulary import END_WORD, START_WORD, UNKNOWN_WORDS

# The first words of an estimated model. The others follow in order of first use, as in lmplz.
SPECIAL_WORDS = UNKNOWN_WORDS[0], START_WORD, END_WORD
UNKNOWN_ID, START_ID, END_ID = range(3)
ROW_BITS = 32


class NgramCounts(NamedTuple):
    """The distinct n-grams of one order, sorted by their word IDs. Every array is [n-grams].

    Attributes:
        words: the last word.
        histories: the index, in the order below, of the n-gram without its last word.
        suffixes: the index, in the order below, of the n-gram without its first word.
        counts: the number of occurrences.
    """

    words: Numbers
    histories: Numbers
    suffixes: Numbers
    counts: Numbers


def count_ngrams(tokens: Numbers, vocabulary_size: int, order: int) -> Iterator[NgramCounts]:
    """Yield the n-grams of each order from 1 up. Every word is a unigram, even if it is unused.

    Args:
        tokens: the sentences' word IDs, end to end, each sentence between `<s>` and `</s>`.
        vocabulary_size: the number of word IDs.
        order: the highest order.
    """
    words = np.arange(vocabulary_size, dtype=np.int32)
    empty = np.zeros_like(words)
    yield NgramCounts(words, empty, empty, np.bincount(tokens, minlength=len(words)).astype("i4"))
    if order > 1:
        occurrences = _Occurrences(tokens, words)
        for _ in range(1, order):
            yield occurrences.extend()


class _Occurrences:
    """Where each n-gram of the current order starts in the text, sorted by n-gram."""

    def __init__(self, tokens: Numbers, words: Numbers) -> None:
        self._tokens = tokens
        self._last_words = words  # of each distinct n-gram
        self._ngrams, self._starts = _sort_stably(tokens)  # for each occurrence
        self._ngram_at = tokens.copy()  # for each position in the text

    def extend(self) -> NgramCounts:
        """Extend every occurrence by the word before it, and return the n-grams that result.

        They are already sorted by their other words, so a stable sort by that word is enough.
        """
        starts = self._starts - np.int32(1)
        previous_words = self._tokens[starts]
        in_sentence = previous_words != END_ID
        first_words, rows = _sort_stably(previous_words[in_sentence])
        self._starts = starts[in_sentence][rows]
        suffixes = self._ngrams[in_sentence][rows]
        del starts, previous_words, rows

        is_first = np.ones(len(suffixes), np.bool_)
        is_first[1:] = (first_words[1:] != first_words[:-1]) | (suffixes[1:] != suffixes[:-1])
        firsts = np.flatnonzero(is_first)
        counts = np.diff(firsts, append=len(is_first)).astype(np.int32)
        suffixes = suffixes[firsts]
        histories = self._ngram_at[self._starts[firsts]]

        self._last_words = self._last_words[suffixes]
        self._ngrams = np.cumsum(is_first, dtype=np.int32) - np.int32(1)
        self._ngram_at[self._starts] = self._ngrams
        return NgramCounts(self._last_words, histories, suffixes, counts)


def _sort_stably(words: Numbers) -> tuple[Numbers, Numbers]:
    """Return the words in order, and the row that each came from.

    Sorting keys that hold both is vectorised, and is several times as fast as `argsort`.
    """
    keys = words.astype(np.int64)
    keys <<= ROW_BITS
    keys |= np.arange(len(words), dtype=np.int32)
    keys.sort()
    rows = keys.astype(np.int32)
    keys >>= ROW_BITS
    return keys.astype(np.int32), rows
