"""Reading units and sentences with one model."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, Self

import numpy as np

from fstlm.encoding.encoded_lattice import Dictionary
from fstlm.encoding.text import split_words
from fstlm.encoding.units import END, UNKNOWN
from fstlm.errors import InputError
from fstlm.lattice.arrays import Floats, Ints, offsets
from fstlm.lattice.lattice import Lattice
from fstlm.scorers.protocol import Scorer
from fstlm.scorers.unknown import UnknownRule
from fstlm.search.stats import SearchStats

Context = Sequence[str]  # the sentences that come before one


class ScorerSession:
    """Knows a string of units by a number, its *prefix*. Use it in a `with` block.

    Here a prefix is the scorer's own handle, which suits a model that is cheap to ask.
    """

    def __init__(
        self, scorer: Scorer, unknown: UnknownRule | None = None, stats: SearchStats | None = None
    ) -> None:
        self.scorer, self.stats = scorer, stats or SearchStats()
        self.dictionary = Dictionary(scorer.encoding)
        self._unknown = scorer.unknown if unknown is None else unknown
        self._sources: dict[int, tuple[int, Any]] = {}  # each is held, so that its id stays its own
        with self.stats.timed(steps=1):
            self._root = scorer.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def extend(self, prefixes: Ints, units: Ints) -> tuple[Ints, Floats]:
        """Each prefix followed by its unit, and the cost of that unit there."""
        if self._unknown == "free":
            longer, costs, seen = prefixes.copy(), np.zeros(len(units)), units != UNKNOWN
            longer[seen], costs[seen] = self._extend(prefixes[seen], units[seen])
            return longer, costs
        longer, costs = self._extend(prefixes, units)
        return longer, costs + self._unknown * (units == UNKNOWN)

    def roots(self, contexts: Sequence[Context], sources: Sequence[Any] = ()) -> Ints:
        """The prefix at which each sentence starts: for its source, or else after its context.

        A backward model reads no context.
        """
        if self.scorer.reads and sources:
            by_identity = {id(each): each for each in sources if id(each) not in self._sources}
            if by_identity:
                with self.stats.timed(steps=len(by_identity)):
                    new = self._planted(self.scorer.start_from(list(by_identity.values())))
                for root, source in zip(new.tolist(), by_identity.values(), strict=True):
                    self._sources[id(source)] = root, source
            return np.array([self._sources[id(source)][0] for source in sources])
        roots = np.full(len(contexts), self._root)
        if self.scorer.backward or not any(contexts):
            return roots
        sentences = list(dict.fromkeys(chain.from_iterable(contexts)))
        spellings = self.dictionary.sentences(list(map(split_words, sentences)))
        units = dict(zip(sentences, spellings, strict=True))
        strings = [
            [unit for each in context for unit in (*units[each], END)] for context in contexts
        ]
        return self.read(roots, [each[-max_context_length(self.scorer) :] for each in strings])[0]

    def roots_of(self, lattices: Sequence[Lattice]) -> Ints:
        name = self.scorer.reads
        inputs = [each.source_for(name) for each in lattices] if name else []
        sources = [each for each in inputs if each is not None]
        return self.roots([each.context for each in lattices], sources)

    def read(self, prefixes: Ints, strings: Sequence[Sequence[int]]) -> tuple[Ints, Floats]:
        """Each prefix followed by its string of units, and the cost of that string."""
        units = np.fromiter(chain.from_iterable(strings), np.int64)
        lengths = np.fromiter(map(len, strings), np.int64)
        prefixes, first, totals = prefixes.copy(), offsets(lengths), np.zeros(len(strings))
        for place in range(lengths.max(initial=0)):
            going = np.flatnonzero(lengths > place)
            prefixes[going], costs = self.extend(prefixes[going], units[first[going] + place])
            totals[going] += costs
        return prefixes, totals

    def sentence_costs(self, sentences: Sequence[Sequence[str]], roots: Ints) -> Floats:
        """The model's own cost for each string of words, with its end."""
        in_order = [words[::-1] for words in sentences] if self.scorer.backward else sentences
        return self.read(roots, [(*units, END) for units in self.dictionary.sentences(in_order)])[1]

    def top_units(self, prefixes: Ints, count: int) -> tuple[Ints, Floats]:
        """[prefixes, count] each: the model's cheapest next units, and its costs for them."""
        states = self.states(prefixes)
        with self.stats.timed():
            return self.scorer.top_units(states, count)

    def states(self, prefixes: Ints) -> Ints:
        """The scorer's handles, which hold until the reader is next used."""
        return prefixes

    def _planted(self, states: Ints) -> Ints:
        """Prefixes for further empty histories."""
        return states

    def _extend(self, prefixes: Ints, units: Ints) -> tuple[Ints, Floats]:
        if not len(units):
            return prefixes, np.zeros(0)
        with self.stats.timed(steps=len(units)):
            costs = self._costs(prefixes, units)
            return np.asarray(self.scorer.advance(prefixes, units), np.int64), costs

    def _costs(self, states: Ints, units: Ints) -> Floats:
        costs = np.asarray(self.scorer.cost(states, units), np.float64)
        if costs.shape != units.shape or not np.isfinite(costs).all():
            raise InputError(f"{type(self.scorer).__name__} must give each unit a finite cost")
        return costs


def max_context_length(scorer: Scorer) -> int:
    """How many of a context's last units are read."""
    return scorer.max_units // 2
