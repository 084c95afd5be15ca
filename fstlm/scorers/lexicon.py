"""A word n-gram model composed with a spelling lexicon, so that it scores characters."""

import re

import numpy as np

from fstlm.encoding.encoding import Encoding
from fstlm.encoding.tokeniser import AnyEncoding
from fstlm.encoding.units import END, END_OF_WORD, UNKNOWN
from fstlm.errors import InputError
from fstlm.lattice.arrays import Floats, Ints
from fstlm.ngram.ranges import range_probability_function
from fstlm.ngram.vocabulary import ONLY_HASHES
from fstlm.scorers.ngram import NgramScorer
from fstlm.scorers.protocol import Scorer
from fstlm.scorers.unknown import UNKNOWN_COST

ROOT = 0  # the trie's node between words
OOV_NODE = 1  # its node inside a word that the n-gram model lacks
NO_WORD = -1  # the word of a node at which none ends
MIN_PROBABILITY = 1e-20  # for a node, since rounding can bring its sum to 0 or below
SURROGATE = re.compile("[\udc80-\udcff]")  # stands for a byte that is not UTF-8

Lexicon = dict[tuple[int, ...], int]  # from a spelling to the n-gram model's unit for the word


def with_lexicon(scorer: Scorer, encoding: AnyEncoding) -> Scorer:
    """Return a LexiconScorer for a plain word n-gram model and characters, else the scorer."""
    if not (isinstance(scorer, NgramScorer) and scorer.encoding.is_plain):
        return scorer
    if isinstance(encoding, Encoding) and encoding.kind == "char":
        return LexiconScorer(scorer, encoding)
    return scorer


class LexiconScorer(Scorer):
    """A scorer of characters that gives a word n-gram model's costs, with LM look-ahead.

    It equals the encoding's mapping transducer composed with the model, determinised, and with its
    weights pushed. It is composed on the fly, so back-off stays exact.

    A state is a pair of the n-gram model's state and a node in the trie of spellings. On reaching a
    node, a hypothesis has paid the cost of the total probability of the words below it.

    Args:
        model: an n-gram model of whole words.
        encoding: an encoding into characters.
    """

    unknown = 0.0
    recombines = True

    def __init__(self, model: NgramScorer, encoding: Encoding) -> None:
        self.encoding = encoding
        self._model = model
        self._end_of_word = encoding.units.index(END_OF_WORD)
        self._radix = len(encoding.units)  # an edge's key is its parent × radix + its unit
        lexicon = self._spell_vocabulary()
        spellings = sorted(lexicon)
        self._build_trie(spellings, lexicon)
        word_ids = model.encoding.units.word_ids[[lexicon[units] for units in spellings]]
        self._range_probability = range_probability_function(model.model, word_ids)

    def _spell_vocabulary(self) -> Lexicon:
        """Spell the model's words. Of several with the same spelling, keep the most probable."""
        model = self._model
        if not model.model.has_words:
            raise InputError(ONLY_HASHES)
        names = list(model.encoding.units)
        # Leave out a KenLM binary's unused copies of a word, and words that are not UTF-8.
        words = np.flatnonzero(model.encoding.units.find(names) == np.arange(len(names)))
        is_text = np.array([not SURROGATE.search(name) for name in names])
        words = words[(words > UNKNOWN) & is_text[words]]
        unigram_costs = model.cost(np.full_like(words, model.model.empty_state), words)
        rarest_first = words[np.argsort(-unigram_costs, kind="stable")].tolist()
        spellings = self.encoding.encode([names[word] for word in rarest_first])
        lexicon = {
            tuple(units): word
            for units, word in zip(spellings, rarest_first, strict=True)
            if UNKNOWN not in units and units.count(self._end_of_word) == 1
        }
        distinct_spellings = {tuple(units) for units in spellings}
        if not lexicon or 2 * len(lexicon) < len(distinct_spellings):
            raise InputError(
                "the first model cannot write most of this model's words; "
                "check that both use the same case"
            )
        return lexicon

    def _build_trie(self, spellings: list[tuple[int, ...]], lexicon: Lexicon) -> None:
        """Build the trie. The spellings are sorted, so the words below a node are a range."""
        children: dict[int, int] = {}  # by the edge's key
        range_starts = [0, 0]  # these lists begin with ROOT and OOV_NODE
        range_stops = [0, 0]
        words = [NO_WORD, UNKNOWN]
        for rank, units in enumerate(spellings):
            node = ROOT
            for unit in units:
                node = children.setdefault(node * self._radix + unit, len(words))
                if node == len(words):
                    range_starts.append(rank)
                    range_stops.append(rank)
                    words.append(NO_WORD)
                range_stops[node] = rank + 1
            words[node] = lexicon[units]
        self._node_count = len(words)
        self._range_starts = np.array(range_starts)
        self._range_stops = np.array(range_stops)
        self._word_of_node = np.array(words)
        self._edge_keys, self._edge_targets = np.array(sorted(children.items())).T

    def fork(self) -> "LexiconScorer":
        return self

    def start(self) -> int:
        return self._model.start() * self._node_count + ROOT

    def advance(self, states: Ints, units: Ints) -> Ints:
        histories, nodes = self._transition(states, units)
        return histories * self._node_count + nodes

    def cost(self, states: Ints, units: Ints) -> Floats:
        histories, nodes = np.divmod(states, self._node_count)
        children = self._child(nodes, units)
        costs = self._look_ahead_cost(histories, children) - self._look_ahead_cost(histories, nodes)
        is_end = units == END
        final_histories, _ = self._transition(states[is_end], units[is_end])
        costs[is_end] += self._model.cost(final_histories, units[is_end])
        return costs

    def _child(self, nodes: Ints, units: Ints) -> Ints:
        """Follow each unit in the trie. `</s>` also ends a word, and an empty word is skipped."""
        units = np.where(units == END, self._end_of_word, units)
        keys = nodes * self._radix + units
        edges = np.minimum(np.searchsorted(self._edge_keys, keys), len(self._edge_keys) - 1)
        children = np.where(self._edge_keys[edges] == keys, self._edge_targets[edges], OOV_NODE)
        is_empty_word = (nodes == ROOT) & (units == self._end_of_word)
        return np.where(is_empty_word, ROOT, children)

    def _transition(self, states: Ints, units: Ints) -> tuple[Ints, Ints]:
        """Return the n-gram state and the node after each unit. A finished word returns to ROOT."""
        histories, nodes = np.divmod(states, self._node_count)
        nodes = self._child(nodes, units)
        ends_word = (nodes != ROOT) & ((units == self._end_of_word) | (units == END))
        words = self._word_of_node[nodes[ends_word]]
        histories[ends_word] = self._model.advance(histories[ends_word], words)
        return histories, np.where(ends_word, ROOT, nodes)

    def _look_ahead_cost(self, histories: Ints, nodes: Ints) -> Floats:
        """Return how much of the current word's cost has been paid on reaching each node."""
        costs = UNKNOWN_COST * (nodes == OOV_NODE)
        words = self._word_of_node[nodes]
        has_word = words != NO_WORD
        costs[has_word] += self._model.cost(histories[has_word], words[has_word])

        is_inner = ~has_word & (nodes != ROOT)
        starts = self._range_starts[nodes[is_inner]]
        stops = self._range_stops[nodes[is_inner]]
        probabilities = self._range_probability(histories[is_inner], starts, stops)
        costs[is_inner] = -np.log(probabilities.clip(MIN_PROBABILITY))
        return costs
