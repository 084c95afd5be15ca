"""Looking n-grams up in fstlm's own tables. Whatever they hold, no read leaves them.

Numba's cache does not notice a change to this file in the kernels that call it from other files.
Delete the `__pycache__` folders after editing it.
"""

import numpy as np

from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.kernel import Subroutine, subroutine
from fstlm.ngram.trie import EMPTY_STATE, Trie

# Shifting a difference of two 32-bit numbers by this gives all ones if it is negative, and else 0.
# LLVM would make a comparison, or a shift by 63, into a branch.
SIGN_SHIFT = 40


@subroutine
def score_in_trie(trie: Trie, state: int, word: int) -> tuple[float, int]:
    """Return log10 P(word | state), and the next state. The word must be in the vocabulary."""
    words, log_probs, links, back_offs, first_child = trie
    back_off = 0.0
    node = 1 + word  # the unigram, unless a longer n-gram is listed
    while EMPTY_STATE < state < len(back_offs):
        low = max(int(first_child[state]), 0)
        count = min(int(first_child[state + 1]), len(words)) - low
        while count > 1:
            half = count >> 1
            if words[low + half] <= word:
                low += half
            count -= half
        if count == 1 and words[low] == word:
            node = low
            break
        back_off += float(back_offs[state])
        state = min(int(links[state]), state - 1)  # lower, so that backing off always ends
    log_prob = back_off + float(log_probs[node])
    if node < len(back_offs) and (first_child[node + 1] > first_child[node] or back_offs[node]):
        return log_prob, node
    return log_prob, int(links[node])


@Subroutine
def score_many_in_trie(trie: Trie, states: Ints, words: Ints) -> tuple[Floats, Ints]:
    """Do `score_in_trie` for many queries in step, which lets their cache misses overlap.

    A branch on a value from the tables would undo that. So each step is a short loop of its own,
    conditions are used as numbers, and indices are unsigned, which Numba does not test.
    """
    log_probs = np.zeros(len(words))
    nodes = 1 + words
    # The first `size` rows of these three are the queries that have not found their n-gram.
    queries, states, words = np.arange(len(words)), states.copy(), words.copy()
    size = _drop_finished(trie, queries, states, words, len(words))
    while size:
        children, is_found = _find_children(trie, states[:size], words)
        for row in range(size):
            query, state = np.uint64(queries[row]), np.uint64(states[row])
            nodes[query] += is_found[row] * (children[row] - nodes[query])
            log_probs[query] += (1 - is_found[row]) * trie.back_offs[state]
            states[row] = (1 - is_found[row]) * min(trie.links[state], states[row] - 1)
        size = _drop_finished(trie, queries, states, words, size)
    for row in range(len(nodes)):
        log_probs[row] += trie.log_probs[np.uint64(nodes[row])]
    return log_probs, _states_after(trie, nodes)


@subroutine
def _drop_finished(trie: Trie, queries: Ints, states: Ints, words: Ints, size: int) -> int:
    """Move the rows that have a history left to the front, and return how many they are."""
    kept = 0
    for row in range(size):
        front, state = np.uint64(kept), states[row]
        queries[front], states[front], words[front] = queries[row], state, words[row]
        kept += int((state > EMPTY_STATE) & (state < len(trie.back_offs)))
    return kept


@Subroutine
def _states_after(trie: Trie, nodes: Ints) -> Ints:
    """Return the longest suffix of each node's n-gram that is a state."""
    states = np.empty(len(nodes), np.int64)
    is_state = np.empty(len(nodes), np.int64)
    for row in range(len(nodes)):
        states[row] = trie.links[np.uint64(nodes[row])]
        inner = nodes[row] & ((nodes[row] - len(trie.back_offs)) >> SIGN_SHIFT)  # or else 0
        has_children = trie.first_child[np.uint64(inner + 1)] > trie.first_child[np.uint64(inner)]
        is_state[row] = (inner > 0) & (has_children | (trie.back_offs[np.uint64(inner)] != 0))
    for row in range(len(nodes)):
        states[row] += is_state[row] * (nodes[row] - states[row])
    return states


@Subroutine
def _find_children(trie: Trie, states: Ints, words: Ints) -> tuple[Ints, Ints]:
    """Return each state's child for its word, and 1 if there is one, by binary searches in step."""
    lows = np.empty(len(states), np.int64)
    counts = np.empty(len(states), np.int64)
    for row in range(len(states)):
        lows[row] = trie.first_child[np.uint64(states[row])]
        counts[row] = trie.first_child[np.uint64(states[row] + 1)]
    steps = 0  # a step is needed for each of its bits
    for row in range(len(states)):
        low, stop = int(lows[row]), int(counts[row])
        is_valid = int((low >= 0) & (low < stop) & (stop <= len(trie.words)))
        lows[row], counts[row] = is_valid * low, is_valid * (stop - low)
        steps |= int(counts[row])
    while steps:
        steps >>= 1
        for row in range(len(states)):
            half = counts[row] >> 1
            middle_word = trie.words[np.uint64(lows[row] + half)]
            lows[row] += half & ((middle_word - words[row] - 1) >> SIGN_SHIFT)
            counts[row] -= half
    is_found = np.empty(len(states), np.int64)
    for row in range(len(states)):
        is_found[row] = (counts[row] == 1) & (trie.words[np.uint64(lows[row])] == words[row])
    return lows, is_found
