"""A word graph in arrays, with named costs on its arcs: the data under a Lattice."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from string import digits
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fstlm.errors import InputError
from fstlm.lattice.arrays import Flags, Floats, Ints, distinct
from fstlm.lattice.hypothesis import Hypothesis
from fstlm.lattice.order import arrange
from fstlm.lattice.symbols import EPSILON, NON_WORDS, Symbols

Weights = Mapping[str, float]

FIRST_PASS = "lattice"  # the name of a file's one cost
WORDS = "words"  # the name of the number of words, whose weight is the word penalty


@dataclass(frozen=True, eq=False)
class Tape:
    """The side of a transducer that does not hold its words.

    Attributes:
        fingerprint: of the encoding, if these are units on the output side of a subword lattice.
            With none they are the input side.
    """

    labels: Ints
    symbols: Symbols | None
    fingerprint: str | None = None


@dataclass(frozen=True, eq=False)
class Alignment:
    """Kaldi's transition ids, one a frame. Arc `a` has `length[a]` from `ids[first[a]]` on."""

    ids: NDArray[Any]
    first: Ints
    length: Ints

    def take(self, arcs: Ints) -> "Alignment":
        return Alignment(self.ids, self.first[arcs], self.length[arcs])


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """The arrays of a `Graph`, which describes them. The algorithms take this class."""

    key: str
    source: Ints
    target: Ints
    labels: Ints
    costs: Mapping[str, Floats]
    symbols: Symbols | None
    tape: Tape | None = None
    acyclic: bool = True
    default_weights: Weights = field(default_factory=dict)
    times: Floats | None = None
    alignment: Alignment | None = None
    error: str | None = None
    inputs: Mapping[str, Any] = field(default_factory=dict)

    @property
    def arcs(self) -> int:
        return len(self.source)

    @property
    def states(self) -> int:
        return self.end + 1 if self.arcs else 0

    @property
    def end(self) -> int:
        """The last state."""
        return int(self.source[-1]) + 1 if self.arcs else 0

    @property
    def has_symbols(self) -> bool:
        """Whether its labels have words."""
        return self.symbols is not None or not self.labels.any()

    @property
    def is_subword(self) -> bool:
        """Whether this is a subword lattice or mapping transducer, whose `tape` holds units."""
        return self.tape is not None and self.tape.fingerprint is not None

    @cached_property
    def first_arc(self) -> Ints:
        """[states + 1], where each state's arcs start."""
        return np.searchsorted(self.source, np.arange(self.states + 1))

    @cached_property
    def vocabulary(self) -> tuple[list[str], Ints]:
        """The words, after an empty string for no word; and each arc's place in that list."""
        used = distinct(self.labels)
        places = np.searchsorted(used, self.labels)
        symbols = [name_of(label, self.symbols) for label in used.tolist()]
        are_words = np.array([symbol not in NON_WORDS for symbol in symbols], np.bool_)
        words = [symbol for symbol in symbols if symbol not in NON_WORDS]
        return ["", *words], np.where(are_words, np.cumsum(are_words), 0)[places]

    @property
    def has_word(self) -> Flags:
        """[arcs]"""
        return self.vocabulary[1] > 0

    @cached_property
    def scores(self) -> dict[str, Floats]:
        """[arcs] by name: the costs, and the number of words."""
        return {**self.costs, WORDS: self.has_word.astype(np.float64)}

    def weights(self, changes: Weights | None = None) -> dict[str, float]:
        """A weight for each score: 1, and 0 for words, unless the file or `changes` say more."""
        weights = dict.fromkeys(self.costs, 1.0) | {WORDS: 0.0} | dict(self.default_weights)
        for name in changes or ():
            if name not in weights and not _is_sibling(name, weights):
                raise InputError(f"there is no score {name!r} to weigh, only {', '.join(weights)}")
        return weights | dict(changes or {})

    def check_weights(self, weights: Weights) -> None:
        """Refuse a weight for a score that there is not."""
        self.weights(weights)

    def weighted_costs(self, weights: Weights | None = None) -> Floats:
        """[arcs], the weighted sum of the scores."""
        chosen = self.weights(weights)
        return sum((chosen[name] * s for name, s in self.scores.items()), np.zeros(self.arcs))

    def words_on(self, path: Ints) -> tuple[str, ...]:
        words, places = self.vocabulary
        return tuple(words[place] for place in places[path].tolist() if place)

    def hypothesis(self, path: Ints, weights: Weights | None = None) -> Hypothesis:
        """What a path, given as its arcs, says and costs."""
        said = self.words_on(path)
        scores = {name: float(cost[path].sum()) for name, cost in self.costs.items()}
        scores[WORDS] = len(said)
        chosen = self.weights(weights)
        cost = sum(chosen[name] * score for name, score in scores.items())
        if self.times is None:
            return Hypothesis(said, cost, scores)
        spans = self.times[path[self.vocabulary[1][path] > 0]].tolist()
        return Hypothesis(said, cost, scores, tuple((start, end) for start, end in spans))

    def take(self, arcs: Ints, source: Ints, target: Ints, acyclic: bool = True) -> Self:
        """Copies of some arcs between other states, which must be in a lattice's order."""
        return type(self)(
            self.key,
            source,
            target,
            self.labels[arcs],
            {name: cost[arcs] for name, cost in self.costs.items()},
            self.symbols,
            self.tape and replace(self.tape, labels=self.tape.labels[arcs]),
            acyclic,
            self.default_weights,
            None if self.times is None else self.times[arcs],
            self.alignment and self.alignment.take(arcs),
            self.error,
            inputs=self.inputs,
        )

    def connect(self, arcs: Ints, start: int, end: int) -> Self:
        """The lattice of the paths over `arcs`; they need not be trimmed or in order."""
        kept, source, target, acyclic = arrange(self.source[arcs], self.target[arcs], start, end)
        return self.take(arcs[kept], source, target, acyclic)

    def to_last_state(self) -> tuple[int, int]:
        """For formats with one final state and no final costs: how many arcs to write, and it.

        That leaves out the last arc, if it is the only closing arc and costs nothing.
        """
        closing = np.flatnonzero(self.target == self.end)
        alone = closing.tolist() == [self.arcs - 1] and self.acyclic and self.end > 1
        if alone and not any(cost[-1] for cost in self.costs.values()):
            return self.arcs - 1, self.end - 1
        return self.arcs, self.end

    def with_weights(self, weights: Weights) -> Self:
        """With other default weights. Those for scores that it lacks are left out."""
        own = {name: weights.get(name, weight) for name, weight in self.weights().items()}
        return replace(self, default_weights=own)


def _is_sibling(name: str, others: Iterable[str]) -> bool:
    """Numbered features are sparse, so a lattice with `f1` may well lack `f2`."""
    stems = {other.rstrip(digits) for other in others if other[-1:].isdigit()}
    return name[-1:].isdigit() and name.rstrip(digits) in stems


def name_of(label: int, symbols: Symbols | None) -> str:
    """A label's symbol, or its number where there is no table."""
    if label == 0:
        return EPSILON
    return str(label) if symbols is None else symbols[label]
