"""A word n-gram model composed with a spelling lexicon, so that it scores characters."""

import numpy as np

from fstlm.encoding.encoding import Encoding
from fstlm.encoding.table import WholeWords
from fstlm.encoding.tokeniser import AnyEncoding
from fstlm.encoding.units import END, END_OF_WORD, SPECIAL_UNITS, UNKNOWN
from fstlm.errors import InputError
from fstlm.lattice.arrays import Floats, Ints
from fstlm.scorers.ngram import EMPTY, NgramScorer
from fstlm.scorers.protocol import Scorer
from fstlm.scorers.unknown import UNKNOWN_COST

ROOT, OUTSIDE = 0, 1  # nodes: between words, and in one that the model lacks
INSIDE = -1  # as a node's word
LEAST = 1e-20  # of a node's probability, which is rounded


def with_lexicon(scorer: Scorer, encoding: AnyEncoding) -> Scorer:
    """A word n-gram model as a scorer of these units, if they are characters; else as it is."""
    own = scorer.encoding
    if not (isinstance(scorer, NgramScorer) and isinstance(own, Encoding)):
        return scorer
    is_plain = isinstance(own.speller, WholeWords) and own.normaliser.name == "none"
    if is_plain and isinstance(encoding, Encoding) and encoding.kind == "char":
        return LexiconScorer(scorer, encoding)
    return scorer


class LexiconScorer(Scorer):
    """The encoding's mapping transducer composed with the model, determinised, its weights pushed.

    It is built as the search goes, so back-off stays exact. A state is the model's and a node of
    the tree of spellings. At a node, the cost of all the words below it has been paid.
    """

    unknown = 0.0
    recombines = True

    def __init__(self, model: NgramScorer, encoding: Encoding) -> None:
        self.encoding, self._model = encoding, model
        self._space, self._radix = encoding.units.index(END_OF_WORD), len(encoding.units)
        words = np.arange(len(SPECIAL_UNITS), len(model.encoding.units))
        words = words[np.argsort(-model.cost(np.full_like(words, EMPTY), words), kind="stable")]
        spellings = encoding.encode([model.encoding.units[word] for word in words.tolist()])
        lexicon = {  # of words with one spelling, the likeliest
            tuple(units): word
            for units, word in zip(spellings, words.tolist(), strict=True)
            if UNKNOWN not in units and units.count(self._space) == 1
        }
        if 2 * len(lexicon) < len(set(map(tuple, spellings))) or not lexicon:
            raise InputError(
                "the first model cannot write most of its words; is their case another?"
            )
        in_order = sorted(lexicon)
        children: dict[int, int] = {}  # by the parent and the unit
        nodes = [[0, 0, INSIDE], [0, 0, UNKNOWN]]  # the run of words below, and the word
        for rank, units in enumerate(in_order):
            node = ROOT
            for unit in units:
                node = children.setdefault(node * self._radix + unit, len(nodes))
                if node == len(nodes):
                    nodes.append([rank, rank, INSIDE])
                nodes[node][1] = rank + 1
            nodes[node][2] = lexicon[units]
        self._lows, self._highs, self._words = np.array(nodes).T
        self._keys, self._children = np.array(sorted(children.items())).T
        self._add = model.adder(np.array([lexicon[units] for units in in_order]))

    def fork(self) -> "LexiconScorer":
        return self

    def start(self) -> int:
        return self._model.start() * len(self._words)

    def advance(self, states: Ints, units: Ints) -> Ints:
        histories, nodes = self._moved(states, units)
        return histories * len(self._words) + nodes

    def cost(self, states: Ints, units: Ints) -> Floats:
        histories, nodes = np.divmod(states, len(self._words))
        costs = self._paid(histories, self._child(nodes, units)) - self._paid(histories, nodes)
        ends = units == END
        costs[ends] += self._model.cost(self._moved(states[ends], units[ends])[0], units[ends])
        return costs

    def _child(self, nodes: Ints, units: Ints) -> Ints:
        """The end of a sentence ends any word too, and no word is empty."""
        units = np.where(units == END, self._space, units)
        keys = nodes * self._radix + units
        places = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        children = np.where(self._keys[places] == keys, self._children[places], OUTSIDE)
        return np.where((nodes == ROOT) & (units == self._space), ROOT, children)

    def _moved(self, states: Ints, units: Ints) -> tuple[Ints, Ints]:
        histories, nodes = np.divmod(states, len(self._words))
        nodes = self._child(nodes, units)
        done = (nodes != ROOT) & ((units == self._space) | (units == END))
        histories[done] = self._model.advance(histories[done], self._words[nodes[done]])
        return histories, np.where(done, ROOT, nodes)

    def _paid(self, histories: Ints, nodes: Ints) -> Floats:
        paid, words = UNKNOWN_COST * (nodes == OUTSIDE), self._words[nodes]
        known, inside = words != INSIDE, (words == INSIDE) & (nodes != ROOT)
        paid[known] += self._model.cost(histories[known], words[known])
        below = self._add(histories[inside], self._lows[nodes[inside]], self._highs[nodes[inside]])
        paid[inside] = -np.log(below.clip(LEAST))
        return paid
