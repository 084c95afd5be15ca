"""A back-off n-gram model as a Scorer."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fstlm.encoding.encoding import LISTED_KIND, Encoding
from fstlm.encoding.units import END, SPECIAL_UNITS, START, UNKNOWN_NAME
from fstlm.errors import InputError
from fstlm.lattice.arrays import Floats, Ints
from fstlm.ngram.arpa import Section
from fstlm.scorers.protocol import Scorer

EMPTY = 0  # the node of the empty history
MISSING_UNKNOWN_COST = 100 * math.log(10)  # for `<unk>` if the file does not list it, as in KenLM


class NgramScorer(Scorer):
    """The scorer of an ARPA model, held as a trie in sorted arrays.

    The trie has a node for each n-gram. A node's key combines its history's node and its last word,
    and nodes are numbered in the order of their keys, so a look-up is a binary search. A state is
    the node of the longest suffix of the history that affects what follows.

    Args:
        vocabulary: the file's unigrams. A unit that is not among them is unknown.
        sections: the n-grams of each order, from the unigrams up.
        encoding: how words are turned into the file's tokens.
    """

    unknown = 0.0
    recombines = True

    def __init__(
        self, vocabulary: Sequence[str], sections: Sequence[Section], encoding: Encoding
    ) -> None:
        spare_word = len(vocabulary)  # serves as `<unk>` if the file has none
        word_indices = {word: index for index, word in enumerate(vocabulary)}
        word_indices.setdefault(UNKNOWN_NAME, word_indices.pop("<UNK>", spare_word))
        for name in SPECIAL_UNITS:
            if name not in word_indices:
                raise InputError(f"has no unigram for {name}")
        units = list(dict.fromkeys([*SPECIAL_UNITS, *word_indices]))
        self.encoding = replace(encoding, kind=LISTED_KIND, units=units)
        self._word_of_unit = np.array([word_indices[unit] for unit in units])

        # Each of the four arrays has an entry for each node, beginning with EMPTY.
        self._radix = len(vocabulary) + 1
        self._keys = np.array([-1])  # the history's node × radix + the last word
        self._back_off_nodes = np.array([EMPTY])  # the longest proper suffix that is listed
        self._costs = np.zeros(1)
        self._back_off_costs = np.zeros(1)
        self._add_order(_with_spare_unknown(sections[0], spare_word))
        for section in sections[1:]:
            self._add_order(section)
        self._state_of_node = self._minimise_states(sections)

    def start(self) -> int:
        unigram_node = 1 + self._word_of_unit[START]
        return int(self._state_of_node[unigram_node])

    def advance(self, states: Ints, units: Ints) -> Ints:
        ngrams, _ = self._longest_match(states, self._word_of_unit[units])
        return np.where(units == END, self.start(), self._state_of_node[ngrams])

    def cost(self, states: Ints, units: Ints) -> Floats:
        ngrams, back_off_costs = self._longest_match(states, self._word_of_unit[units])
        return back_off_costs + self._costs[ngrams]

    def fork(self) -> "NgramScorer":
        return self

    def range_probability_function(self, units: Ints) -> Callable[[Ints, Ints, Ints], Floats]:
        """Return a function that sums the probabilities of a range of `units` after a state.

        It takes arrays of states, starts and stops, and gives the total for `units[start:stop]`.

        A word's probability is what back-off would give it, plus a surplus if it is listed after
        the history. With the n-grams sorted by history and then in the order of `units`, the
        surplus of a range is the difference of two cumulative sums.
        """
        histories, words = np.divmod(self._keys[1:], self._radix)
        lower_ngrams, lower_costs = self._longest_match(self._back_off_nodes[histories], words)
        lower_costs += self._costs[lower_ngrams] + self._back_off_costs[histories]
        by_back_off = (histories != EMPTY) * np.exp(-lower_costs)
        surplus = np.exp(-self._costs[1:]) - by_back_off

        rank_of_word = np.full(self._radix, len(units))
        rank_of_word[self._word_of_unit[units]] = np.arange(len(units))
        keys = histories * self._radix + rank_of_word[words]
        order = np.argsort(keys)
        sorted_keys = keys[order]
        cumulative_surplus = np.r_[0, np.cumsum(surplus[order], dtype=np.longdouble)]

        def range_probability(states: Ints, starts: Ints, stops: Ints) -> Floats:
            totals = np.zeros(len(states))
            back_off_weights = np.ones(len(states))
            while back_off_weights.any():
                bounds = states * self._radix + np.array([starts, stops])
                first, last = np.searchsorted(sorted_keys, bounds)
                totals += back_off_weights * (cumulative_surplus[last] - cumulative_surplus[first])
                back_off_weights *= (states != EMPTY) * np.exp(-self._back_off_costs[states])
                states = self._back_off_nodes[states]
            return totals

        return range_probability

    def _child(self, nodes: Ints, words: Ints) -> Ints:
        """Return the node of each n-gram followed by its word, or EMPTY if that is not listed."""
        keys = nodes * self._radix + words
        children = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        return np.where(self._keys[children] == keys, children, EMPTY)

    def _longest_match(self, histories: Ints, words: Ints) -> tuple[Ints, Floats]:
        """Return the longest listed n-gram for each history and word, and the back-off cost."""
        ngrams = self._child(histories, words)
        costs = np.zeros(len(words))
        rows = np.arange(len(words))
        while (is_missing := ngrams[rows] == EMPTY).any():
            rows = rows[is_missing]
            histories = histories[is_missing]
            costs[rows] += self._back_off_costs[histories]
            histories = self._back_off_nodes[histories]
            ngrams[rows] = self._child(histories, words[rows])
        return ngrams, costs

    def _add_order(self, section: Section) -> None:
        """Add the n-grams of the next order to the trie."""
        *history_columns, words = section.words.T
        histories = np.full(len(words), EMPTY)
        for column in history_columns:
            histories = self._child(histories, column)
            if not histories.all():
                line = section.lines[histories.argmin()]
                raise InputError(f"line {line}: this n-gram's history is not listed as an n-gram")
        if history_columns:
            back_off_nodes, _ = self._longest_match(self._back_off_nodes[histories], words)
        else:
            back_off_nodes = np.full(len(words), EMPTY)

        keys = histories * self._radix + words
        order = np.argsort(keys, kind="stable")
        repeated = order[1:][np.diff(keys[order]) == 0]
        if len(repeated):
            raise InputError(f"line {section.lines[repeated[0]]}: this n-gram is listed twice")
        self._keys = np.append(self._keys, keys[order])
        self._back_off_nodes = np.append(self._back_off_nodes, back_off_nodes[order])
        self._costs = np.append(self._costs, section.costs[order])
        self._back_off_costs = np.append(self._back_off_costs, section.back_off_costs[order])

    def _minimise_states(self, sections: Sequence[Section]) -> Ints:
        """Return each node's state: its longest suffix that affects the cost of what follows.

        An n-gram does so if it is the history of a longer one, or if it has a back-off cost and is
        not of the highest order.
        """
        node_count = len(self._keys)
        below_top_order = node_count - len(sections[-1].costs) if len(sections) > 1 else 0
        is_state = np.zeros(node_count, np.bool_)
        is_state[:below_top_order] = self._back_off_costs[:below_top_order] != 0
        is_state[self._keys[1:] // self._radix] = True
        states = np.arange(node_count)
        for _ in sections:
            states = np.where(is_state[states], states, self._back_off_nodes[states])
        return states


def _with_spare_unknown(unigrams: Section, word: int) -> Section:
    """Return the unigrams with one more, which has the cost of an unlisted `<unk>`."""
    words, costs, back_off_costs, lines = unigrams
    return Section(
        np.r_[words, [[word]]], np.r_[costs, MISSING_UNKNOWN_COST], np.r_[back_off_costs, 0], lines
    )
