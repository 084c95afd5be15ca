"""A word lattice with the units of each arc, which is what the search reads, and the dictionary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from fstlm.encoding.encoding import Fit
from fstlm.encoding.tokeniser import AnyEncoding, Tokeniser
from fstlm.encoding.units import UNKNOWN
from fstlm.lattice.arrays import Flags, Floats, Ints, offsets
from fstlm.lattice.graph import Lattice, Weights
from fstlm.lattice.order import Arrangement
from fstlm.lattice.paths import best_path


class Spelling(NamedTuple):
    """Arc `a` is spelled by the `length[a]` units from `units[first[a]]` on."""

    units: Ints
    first: Ints
    length: Ints

    def take(self, arcs: Ints) -> "Spelling":
        return Spelling(self.units, self.first[arcs], self.length[arcs])

    def has_unknown(self) -> Flags:
        """[arcs]"""
        unknown_before = offsets(self.units == UNKNOWN)
        return unknown_before[self.first + self.length] > unknown_before[self.first]

    def fit(self, lattice: Lattice) -> Fit:
        """How well the encoding suits the words on the arcs."""
        unknown = int(self.has_unknown().sum())
        return Fit(int(lattice.has_word.sum()), int(self.length.sum()), unknown)


@dataclass(frozen=True, eq=False)
class Spelled:
    """A lattice, and its spelling for each model, by the name of that model's score."""

    lattice: Lattice
    spellings: Mapping[str, Spelling]

    def take(self, arrangement: Arrangement) -> "Spelled":
        spellings = {name: each.take(arrangement.arcs) for name, each in self.spellings.items()}
        return Spelled(self.lattice.take(*arrangement), spellings)

    def with_costs(self, costs: Mapping[str, Floats]) -> "Spelled":
        return replace(self, lattice=replace(self.lattice, costs={**self.lattice.costs, **costs}))

    def with_weights(self, weights: Weights) -> "Spelled":
        return replace(self, lattice=self.lattice.with_weights(weights))

    def best_path(self) -> "Spelled":
        return self.take(Arrangement.of_path(best_path(self.lattice)))


class Dictionary:
    """Online encoding: each word is looked up, and spelled when it is first met."""

    def __init__(self, encoding: AnyEncoding) -> None:
        self.encoding = encoding
        self.spellings: dict[str, list[int]] = {}

    def look_up(self, words: Sequence[str]) -> list[list[int]]:
        new = list({word for word in words if word not in self.spellings})
        self.spellings.update(zip(new, self.encoding.encode(new), strict=True))
        return [self.spellings[word] for word in words]

    def spell(self, lattice: Lattice) -> Spelling:
        words, places = lattice.vocabulary
        spellings = self.look_up(words)
        lengths = np.array([len(units) for units in spellings])
        units = np.fromiter(chain.from_iterable(spellings), np.int64)
        return Spelling(units, offsets(lengths)[places], lengths[places])

    def sentences(self, sentences: Sequence[Sequence[str]]) -> list[list[int]]:
        """The units of each."""
        if isinstance(self.encoding, Tokeniser):
            return self.encoding.encode_sentences(sentences)
        self.look_up(list(chain.from_iterable(sentences)))
        return [[unit for word in words for unit in self.spellings[word]] for words in sentences]
