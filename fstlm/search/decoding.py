"""The beam search with no lattice, over many sources at once.

The first model proposes each hypothesis's next units, and all models score the best of those. The
beam narrows by one with each hypothesis that ends, as in Bahdanau et al. (2015).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fstlm.encoding.surfaces import surfaces
from fstlm.encoding.units import END, START
from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.graph import WORDS, Weights
from fstlm.lattice.hypothesis import Hypothesis
from fstlm.search.beam import Readers

SHORTLIST = 3  # times the width: the candidates that the other models score


class Decoded(NamedTuple):
    hypothesis: Hypothesis
    units: Sequence[int]  # the first model's, with `</s>`


@dataclass
class Beam:
    """A row for each hypothesis.

    Attributes:
        owner: its source.
        units: [rows, steps]
        prefixes: [rows, models]
        scores: [rows, models + 1], the last being its words.
        begun: the text of the word that it is in.
    """

    owner: Ints
    units: Ints
    prefixes: Ints
    scores: Floats
    begun: NDArray[np.object_]

    def take(self, rows: NDArray[Any]) -> "Beam":
        return Beam(*(column[rows] for column in vars(self).values()))


def decode(
    sources: Sequence[Any], limits: Ints, readers: Readers, weights: Weights, width: int
) -> list[list[Decoded]]:
    """For each source, distinct word strings of at most so many units, the cheapest first."""
    search = _Search(readers, weights)
    roots = np.array([reader.roots([()] * len(sources), sources) for reader in readers.values()]).T
    nothing = (
        np.zeros((len(sources), 0), np.int64),
        roots,
        np.zeros((len(sources), len(search.names))),
    )
    beam = Beam(np.arange(len(sources)), *nothing, np.full(len(sources), "", object))
    room, ended = np.full(len(sources), width), list[Beam]()
    while len(beam.owner):
        candidates = search.proposed(beam, width, limits[beam.owner] <= beam.units.shape[1])
        search.score(candidates)
        beam = candidates.take(
            _cheapest(candidates.owner, candidates.scores @ search.weights, room)
        )
        ends = beam.units[:, -1] == END
        ended.append(beam.take(ends))
        room -= np.bincount(beam.owner[ends], minlength=len(room))
        beam = beam.take(~ends)

    found: list[dict[tuple[str, ...], Decoded]] = [{} for _ in sources]
    pairs = (pair for each in ended for pair in search.hypotheses(each))
    for owner, decoded in sorted(pairs, key=lambda pair: pair[1].hypothesis.cost):
        found[owner].setdefault(decoded.hypothesis.words, decoded)
    return [list(each.values()) for each in found]


class _Search:
    def __init__(self, readers: Readers, weights: Weights) -> None:
        self.readers, self.names = list(readers.values()), [*readers, WORDS]
        self.weights = np.array([weights.get(name, 0) for name in self.names])
        self._encoding = self.readers[0].scorer.encoding
        self._texts = np.array(surfaces(self._encoding), object)
        self._breaks = np.array([" " in text for text in self._texts])

    def proposed(self, beam: Beam, width: int, must_end: NDArray[np.bool_]) -> Beam:
        """The shortlist: hypotheses with one more unit, which is not yet scored."""
        units, costs = self.readers[0].likeliest(beam.prefixes[:, 0], width + 1)
        units[must_end] = START
        units[must_end, 0] = END
        rows, columns = np.nonzero(units != START)
        units, costs = units[rows, columns], costs[rows, columns]
        guesses = (beam.scores @ self.weights)[rows] + self.weights[0] * costs
        guesses += self.weights[-1] * (self._breaks[units] & (units != END))
        kept = _cheapest(
            beam.owner[rows], guesses, np.full(beam.owner.max() + 1, SHORTLIST * width)
        )
        longer = beam.take(rows[kept])
        longer.units = np.c_[longer.units, units[kept]]
        return longer

    def score(self, beam: Beam) -> None:
        """Add the last units' costs. A model with another encoding reads each word as it ends."""
        units = beam.units[:, -1]
        beam.begun += self._texts[units]
        breaking = np.flatnonzero(self._breaks[units])
        parts = [text.rpartition(" ") for text in beam.begun[breaking]]
        words, beam.begun[breaking] = [p[0].split() for p in parts], [p[2] for p in parts]
        beam.scores[breaking, -1] += list(map(len, words))
        for model, reader in enumerate(self.readers):
            if reader.scorer.encoding.fingerprint == self._encoding.fingerprint:
                beam.prefixes[:, model], costs = reader.extend(beam.prefixes[:, model], units)
                beam.scores[:, model] += costs
                continue
            spelled = zip(reader.dictionary.sentences(words), units[breaking] == END, strict=True)
            strings = [[*own, *[END] * int(ends)] for own, ends in spelled]
            beam.prefixes[breaking, model], costs = reader.read(
                beam.prefixes[breaking, model], strings
            )
            beam.scores[breaking, model] += costs

    def hypotheses(self, beam: Beam) -> list[tuple[int, Decoded]]:
        found = []
        for owner, units, scores in zip(beam.owner.tolist(), beam.units, beam.scores, strict=True):
            words = tuple("".join(self._texts[units]).split())
            named = dict(zip(self.names, scores.tolist(), strict=True)) | {WORDS: len(words)}
            hypothesis = Hypothesis(words, float(scores @ self.weights), named)
            found.append((owner, Decoded(hypothesis, units.tolist())))
        return found


def _cheapest(owners: Ints, costs: Floats, room: Ints) -> Ints:
    """The rows of each owner's cheapest, as many as it has room for."""
    order = np.lexsort((costs, owners))
    ranks = np.arange(len(order)) - np.searchsorted(owners[order], owners[order])
    return order[ranks < room[owners[order]]]
