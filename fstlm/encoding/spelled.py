"""A word lattice with the units of each arc, which is what the search reads, and the dictionary."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from fstlm.encoding.encoding import Encoding, Fit
from fstlm.encoding.units import UNKNOWN
from fstlm.lattice.arrays import Floats, Ints, offsets
from fstlm.lattice.graph import Lattice
from fstlm.lattice.order import Arrangement
from fstlm.lattice.paths import best_path


@dataclass(frozen=True, eq=False)
class Spelled:
    """Arc `a` of the lattice is spelled by the `length[a]` units from `units[first[a]]` on."""

    lattice: Lattice
    units: Ints
    first: Ints
    length: Ints

    def take(self, arrangement: Arrangement) -> "Spelled":
        arcs = arrangement.arcs
        lattice = self.lattice.take(*arrangement)
        return Spelled(lattice, self.units, self.first[arcs], self.length[arcs])

    def with_cost(self, name: str, cost: Floats) -> "Spelled":
        return replace(self, lattice=self.lattice.with_cost(name, cost))

    def best_path(self) -> "Spelled":
        return self.take(Arrangement.of_path(best_path(self.lattice)))

    def fit(self) -> Fit:
        """How well the encoding suits the words on the arcs."""
        unknown_before = offsets(self.units == UNKNOWN)
        unknown = unknown_before[self.first + self.length] > unknown_before[self.first]
        return Fit(int(self.lattice.has_word.sum()), int(self.length.sum()), int(unknown.sum()))


class Dictionary:
    """Online encoding: each word is looked up, and spelled when it is first met."""

    def __init__(self, encoding: Encoding) -> None:
        self.encoding = encoding
        self.spellings: dict[str, list[int]] = {}

    def look_up(self, words: Sequence[str]) -> list[list[int]]:
        new = list({word for word in words if word not in self.spellings})
        self.spellings.update(zip(new, self.encoding.encode(new), strict=True))
        return [self.spellings[word] for word in words]

    def spell(self, lattice: Lattice) -> Spelled:
        words, places = lattice.vocabulary
        spellings = self.look_up(words)
        lengths = np.array([len(units) for units in spellings])
        units = np.fromiter(chain.from_iterable(spellings), np.int64)
        return Spelled(lattice, units, offsets(lengths)[places], lengths[places])
