"""A back-off n-gram model as a Scorer."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fstlm.encoding.encoding import LISTED, Encoding
from fstlm.encoding.units import END, SPECIAL_UNITS, START, UNKNOWN_NAME
from fstlm.errors import InputError
from fstlm.lattice.arrays import Floats, Ints
from fstlm.ngram.arpa import Section
from fstlm.scorers.protocol import Scorer

EMPTY = 0  # the node of the empty history
UNLISTED_COST = 100 * math.log(10)  # of `<unk>` where the file has none, as in KenLM


class NgramScorer(Scorer):
    """A trie with a node for each n-gram, in the order of their keys: the history, then the word.

    A state is the node of the longest end of the history that has a say in what follows.
    """

    unknown = 0.0
    recombines = True

    def __init__(
        self, vocabulary: Sequence[str], sections: Sequence[Section], encoding: Encoding
    ) -> None:
        """Words are spelled as by the encoding, and a unit outside the vocabulary is unknown."""
        places = {word: place for place, word in enumerate(vocabulary)}
        places.setdefault(UNKNOWN_NAME, places.pop("<UNK>", len(vocabulary)))
        if missing := [mark for mark in SPECIAL_UNITS if mark not in places]:
            raise InputError(f"has no unigram for {missing[0]}")
        units = list(dict.fromkeys([*SPECIAL_UNITS, *places]))
        self.encoding = replace(encoding, kind=LISTED, units=units)
        self._words = np.array([places[unit] for unit in units])

        self._radix = len(vocabulary) + 1
        self._keys, self._shorter = np.array([-1]), np.array([EMPTY])
        self._costs, self._back_off_costs = np.zeros(1), np.zeros(1)
        words, costs, back_off_costs, lines = sections[0]
        words, costs = np.r_[words, [[len(vocabulary)]]], np.r_[costs, UNLISTED_COST]
        self._add(Section(words, costs, np.r_[back_off_costs, 0], lines))  # with a spare `<unk>`
        for section in sections[1:]:
            self._add(section)

        has_say = np.zeros(len(self._keys), np.bool_)
        below_top = len(has_say) - len(sections[-1].costs) if len(sections) > 1 else 0
        has_say[:below_top] = self._back_off_costs[:below_top] != 0
        has_say[self._keys[1:] // self._radix] = True
        self._states = np.arange(len(has_say))
        for _ in sections:
            self._states = np.where(
                has_say[self._states], self._states, self._shorter[self._states]
            )

    def start(self) -> int:
        return int(self._states[1 + self._words[START]])

    def advance(self, states: Ints, units: Ints) -> Ints:
        ngrams, _ = self._match(states, self._words[units])
        return np.where(units == END, self.start(), self._states[ngrams])

    def cost(self, states: Ints, units: Ints) -> Floats:
        ngrams, back_off_costs = self._match(states, self._words[units])
        return back_off_costs + self._costs[ngrams]

    def fork(self) -> "NgramScorer":
        return self

    def adder(self, units: Ints) -> Callable[[Ints, Ints, Ints], Floats]:
        """A function from states, lows and highs to the probability of all of `units[low:high]`.

        A history has what it backs off to, and a surplus for each word that is listed after it.
        With the n-grams in the units' order, the surpluses of a run are a difference of two sums.
        """
        histories, words = np.divmod(self._keys[1:], self._radix)
        shorter, lower_costs = self._match(self._shorter[histories], words)
        lower_costs += self._costs[shorter] + self._back_off_costs[histories]
        surplus = np.exp(-self._costs[1:]) - (histories != EMPTY) * np.exp(-lower_costs)
        ranks = np.full(self._radix, len(units))
        ranks[self._words[units]] = np.arange(len(units))
        keys = histories * self._radix + ranks[words]
        order = np.argsort(keys)
        keys, sums = keys[order], np.r_[0, np.cumsum(surplus[order], dtype=np.longdouble)]

        def add(states: Ints, lows: Ints, highs: Ints) -> Floats:
            totals, shares = np.zeros(len(states)), np.ones(len(states))
            while shares.any():
                first, last = np.searchsorted(keys, states * self._radix + np.array([lows, highs]))
                totals += shares * (sums[last] - sums[first])
                shares *= (states != EMPTY) * np.exp(-self._back_off_costs[states])
                states = self._shorter[states]
            return totals

        return add

    def _child(self, nodes: Ints, words: Ints) -> Ints:
        """Each node followed by its word; EMPTY where there is no such n-gram."""
        keys = nodes * self._radix + words
        places = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        return np.where(self._keys[places] == keys, places, EMPTY)

    def _match(self, histories: Ints, words: Ints) -> tuple[Ints, Floats]:
        """The longest n-gram that ends each history and word, and the cost of backing off to it."""
        ngrams, costs = self._child(histories, words), np.zeros(len(words))
        rows = np.arange(len(words))
        while (missed := ngrams[rows] == EMPTY).any():
            rows, histories = rows[missed], histories[missed]
            costs[rows] += self._back_off_costs[histories]
            histories = self._shorter[histories]
            ngrams[rows] = self._child(histories, words[rows])
        return ngrams, costs

    def _add(self, section: Section) -> None:
        """Add the n-grams of the next order."""
        *earlier, words = section.words.T
        histories = shorter = np.full(len(words), EMPTY)
        for column in earlier:
            histories = self._child(histories, column)
            if not histories.all():
                line = section.lines[histories.argmin()]
                raise InputError(f"line {line}: this n-gram's history is not listed as an n-gram")
        if earlier:
            shorter, _ = self._match(self._shorter[histories], words)
        keys = histories * self._radix + words
        order = np.argsort(keys, kind="stable")
        if len(repeated := order[1:][np.diff(keys[order]) == 0]):
            raise InputError(f"line {section.lines[repeated[0]]}: this n-gram is listed twice")
        self._keys = np.append(self._keys, keys[order])
        self._shorter = np.append(self._shorter, shorter[order])
        self._costs = np.append(self._costs, section.costs[order])
        self._back_off_costs = np.append(self._back_off_costs, section.back_off_costs[order])
