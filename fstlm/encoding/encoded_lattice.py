"""A word lattice with the units of each arc, which is what the search reads, and the dictionary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from fstlm.encoding.encoding import EncodingStats
from fstlm.encoding.tokeniser import AnyEncoding, Tokeniser
from fstlm.encoding.units import UNKNOWN
from fstlm.lattice.arrays import Flags, Floats, Ints, offsets
from fstlm.lattice.graph import Weights
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.order import Subgraph
from fstlm.lattice.paths import best_path


class Spelling(NamedTuple):
    """Arc `a` is spelled by the `length[a]` units from `units[first[a]]` on.

    Attributes:
        owners: if some arcs have several spellings, `a` numbers those, and this is each one's arc.
    """

    units: Ints
    first: Ints
    length: Ints
    owners: Ints | None = None

    def take(self, arcs: Ints) -> "Spelling":
        return Spelling(self.units, self.first[arcs], self.length[arcs])

    def on(self, path: Ints) -> list[int]:
        """The units of these arcs, in a row."""
        spans = zip(self.first[path].tolist(), self.length[path].tolist(), strict=True)
        return [unit for at, length in spans for unit in self.units[at : at + length].tolist()]

    def has_unknown(self) -> Flags:
        """[arcs]"""
        unknown_before = offsets(self.units == UNKNOWN)
        return unknown_before[self.first + self.length] > unknown_before[self.first]

    def fit(self, lattice: Lattice) -> EncodingStats:
        """How well the encoding suits the words on the arcs."""
        unknown = int(self.has_unknown().sum())
        words = lattice.has_word if self.owners is None else lattice.has_word[self.owners]
        return EncodingStats(int(words.sum()), int(self.length.sum()), unknown)


@dataclass(frozen=True, eq=False)
class EncodedLattice:
    """A lattice, and its spelling for each model, by the name of that model's score."""

    lattice: Lattice
    spellings: Mapping[str, Spelling]

    def take(self, arrangement: Subgraph) -> "EncodedLattice":
        spellings = {name: each.take(arrangement.arcs) for name, each in self.spellings.items()}
        return EncodedLattice(self.lattice.take(*arrangement), spellings)

    def with_spelling(self, name: str, spelling: Spelling) -> "EncodedLattice":
        """With one more. An arc is copied for each of its spellings, and the search chooses."""
        known, lattice, arcs = self, self.lattice, spelling.owners
        if arcs is not None:
            known = self.take(Subgraph(arcs, lattice.source[arcs], lattice.target[arcs], True))
        return EncodedLattice(
            known.lattice, {**known.spellings, name: spelling._replace(owners=None)}
        )

    def with_costs(self, costs: Mapping[str, Floats]) -> "EncodedLattice":
        return replace(self, lattice=replace(self.lattice, costs={**self.lattice.costs, **costs}))

    def with_weights(self, weights: Weights) -> "EncodedLattice":
        return replace(self, lattice=self.lattice.with_weights(weights))

    def best_path(self) -> "EncodedLattice":
        return self.take(Subgraph.of_path(best_path(self.lattice)))


class Dictionary:
    """Online encoding: each word is looked up, and spelled when it is first met."""

    def __init__(self, encoding: AnyEncoding) -> None:
        self.encoding = encoding
        self._variants: dict[str, list[list[int]]] = {}

    def variants(self, words: Sequence[str]) -> list[list[list[int]]]:
        new = list({word for word in words if word not in self._variants})
        self._variants.update(zip(new, self.encoding.variants(new), strict=True))
        return [self._variants[word] for word in words]

    def look_up(self, words: Sequence[str]) -> list[list[int]]:
        """Each word's usual spelling."""
        return [variants[0] for variants in self.variants(words)]

    def spell(self, lattice: Lattice) -> Spelling:
        words, places = lattice.vocabulary
        variants, owners = self.variants(words), None
        spellings = list(chain.from_iterable(variants))
        if len(spellings) > len(words):
            counts = np.array([len(own) for own in variants])
            owners = np.repeat(np.arange(lattice.arcs), counts[places])
            shifts = offsets(counts)[places] - offsets(counts[places])[:-1]
            places = shifts[owners] + np.arange(len(owners))
        lengths = np.array([len(units) for units in spellings])
        units = np.fromiter(chain.from_iterable(spellings), np.int64)
        return Spelling(units, offsets(lengths)[places], lengths[places], owners)

    def sentences(self, sentences: Sequence[Sequence[str]]) -> list[list[int]]:
        """The units of each."""
        if isinstance(self.encoding, Tokeniser):
            return self.encoding.encode_sentences(sentences)
        self.variants(list(chain.from_iterable(sentences)))
        return [[unit for word in words for unit in self._variants[word][0]] for words in sentences]
