"""The look-up kernel: a word's cost after a state, in any kind of n-gram model.

Numba's cache does not notice a change to this file in the kernels that call it from other files.
Delete the `__pycache__` folders after editing it.
"""

import math
from typing import NamedTuple

import numpy as np

from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.kernel import kernel
from fstlm.ngram.kenlm_lookup import LAYOUT, KenlmTables, score_in_kenlm
from fstlm.ngram.subroutine import subroutine
from fstlm.ngram.trie import EMPTY_STATE, Trie

LN_10 = math.log(10)


class NgramTables(NamedTuple):
    """A model's arrays. They have one Numba type for every kind of file, so callers compile once.

    Attributes:
        vocabulary_size: word IDs are below this.
        trie: fstlm's own tables, or empty arrays for a KenLM binary.
        kenlm: a KenLM binary, or a layout of length 0 for any other model.
    """

    vocabulary_size: int
    trie: Trie
    kenlm: KenlmTables

    @classmethod
    def of(cls, vocabulary_size: int, tables: Trie | KenlmTables) -> "NgramTables":
        """Wrap either kind of tables, and make their arrays read-only, as mapped ones are."""
        trie = tables if isinstance(tables, Trie) else Trie.allocate([0])
        no_file = np.zeros(4, np.int64)[::2]  # with strides, as a file has
        no_kenlm = KenlmTables(no_file, np.zeros(0, LAYOUT), np.zeros(0, np.int64))
        kenlm = tables if isinstance(tables, KenlmTables) else no_kenlm
        for array in (*trie, kenlm.file, kenlm.layout):
            array.flags.writeable = False
        return cls(vocabulary_size, trie, kenlm)


@subroutine
def score_word(tables: NgramTables, state: int, word: int) -> tuple[float, int]:
    """Score one word with exact back-off. Call this from other kernels, and from any thread.

    Args:
        tables: the model's `tables`.
        state: the model's `start_state`, `EMPTY_STATE`, or a state that this function returned for
            these very tables.
        word: a word's ID in the model's vocabulary.

    Returns:
        -ln P(word | state), and the next state. That stands for the longest end of the history
        that can affect a later cost, so histories that differ only before it share a state. The
        cost is finite, except that it is NaN for a word ID out of range or a damaged entry.
    """
    if not 0 <= word < tables.vocabulary_size:
        return math.nan, EMPTY_STATE
    if len(tables.kenlm.layout):
        log_prob, next_state = score_in_kenlm(tables.kenlm, state, word)
    else:
        log_prob, next_state = _score_in_trie(tables.trie, state, word)
    return -LN_10 * log_prob, next_state


@subroutine
def _score_in_trie(trie: Trie, state: int, word: int) -> tuple[float, int]:
    """Return log10 P(word | state), and the next state. No table's content is trusted."""
    words, log_probs, links, back_offs, first_child = trie
    back_off = 0.0
    node = 1 + word  # the unigram, unless a longer n-gram is listed
    while EMPTY_STATE < state < len(back_offs):
        low = max(int(first_child[state]), 0)
        count = min(int(first_child[state + 1]), len(words)) - low
        while count > 1:  # a binary search that compiles to no unpredictable branch
            half = count >> 1
            low += half * int(words[low + half] <= word)
            count -= half
        if count == 1 and words[low] == word:
            node = low
            break
        back_off += float(back_offs[state])
        state = min(int(links[state]), state - 1)
    log_prob = back_off + float(log_probs[node])
    if node < len(back_offs) and (first_child[node + 1] > first_child[node] or back_offs[node]):
        return log_prob, node
    return log_prob, int(links[node])


@kernel
def score_words(tables: NgramTables, states: Ints, words: Ints) -> tuple[Floats, Ints]:
    """Return the cost of each word after its state, and the next state. All arrays are [n]."""
    costs = np.empty(len(words))
    next_states = np.empty(len(words), np.int64)
    for row in range(len(words)):
        costs[row], next_states[row] = score_word(tables, int(states[row]), int(words[row]))
    return costs, next_states


@kernel
def score_sentences(
    tables: NgramTables, start_and_end: tuple[int, int], words: Ints, bounds: Ints
) -> Floats:
    """Return the cost of each sentence `words[bounds[i] : bounds[i + 1]]`, with its end.

    `start_and_end` is the state in which a sentence starts, and the ID of the word that ends it.
    """
    start_state, end_id = start_and_end
    costs = np.zeros(len(bounds) - 1)
    for sentence in range(len(costs)):
        state = start_state
        stop = bounds[sentence + 1]
        for position in range(bounds[sentence], stop + 1):
            word = int(words[position]) if position < stop else end_id
            cost, state = score_word(tables, state, word)
            costs[sentence] += cost
    return costs
