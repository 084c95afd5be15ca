"""The beam search with no lattice, over many sources at once.

The first model proposes each hypothesis's next units, and all models score the best of those. The
beam narrows by one with each hypothesis that ends, as in Bahdanau et al. (2015). The constraint on
ending and the coverage term are Chorowski and Jaitly's (2016).
"""

import math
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
from fstlm.scorers.protocol import AttentionModel
from fstlm.scorers.slots import grown
from fstlm.search.lattice_search import Sessions

SHORTLIST = 3  # times the width: the candidates that the other models score
FEW_UNITS = 100  # with no more, as with characters, all are candidates
COVERAGE = "coverage"


@dataclass(frozen=True)
class BeamSettings:
    """Of one search.

    Attributes:
        end_margin: how far above the first model's cheapest unit `</s>` may be.
        threshold: the attention, over all steps, beyond which a place counts in the score
            `coverage`. With None there is no such score.
    """

    width: int
    end_margin: float = math.inf
    threshold: float | None = None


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
        scores: [rows, models + 2], the last being its coverage and its words.
        parent: its row in the last beam.
        begun: the text of the word that it is in.
    """

    owner: Ints
    units: Ints
    prefixes: Ints
    scores: Floats
    parent: Ints
    begun: NDArray[np.object_]

    def take(self, rows: NDArray[Any]) -> "Beam":
        return Beam(*(column[rows] for column in vars(self).values()))


def decode(
    sources: Sequence[Any], limits: Ints, sessions: Sessions, weights: Weights, rules: BeamSettings
) -> list[list[Decoded]]:
    """For each source, distinct word strings of at most so many units, the cheapest first."""
    search, count = _Search(sessions, weights, rules), len(sources)
    roots = np.array([session.roots([()] * count, sources) for session in sessions.values()]).T
    units, scores = np.zeros((count, 0), np.int64), np.zeros((count, len(search.names)))
    beam = Beam(
        np.arange(count), units, roots, scores, np.zeros(count, int), np.full(count, "", "O")
    )
    room, ended = np.full(count, rules.width), list[Beam]()
    while len(beam.owner):
        search.cover(beam)
        candidates = search.proposed(beam, limits[beam.owner] <= beam.units.shape[1])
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
    def __init__(self, sessions: Sessions, weights: Weights, rules: BeamSettings) -> None:
        self.sessions, self.names = list(sessions.values()), [*sessions, COVERAGE, WORDS]
        self._rules, self._attended = rules, np.zeros((1, 0))  # [rows of the last beam, places]
        self.weights = np.array([weights.get(name, 0) for name in self.names])
        self._encoding = self.sessions[0].scorer.encoding
        self._texts = np.array(surfaces(self._encoding), object)
        self._breaks = np.array([" " in text for text in self._texts])

    def cover(self, beam: Beam) -> None:
        """Count the places that each row has attended to, with its next unit."""
        first = self.sessions[0]
        if self._rules.threshold is not None and isinstance(first.scorer, AttentionModel):
            attention = first.scorer.attention(first.states(beam.prefixes[:, 0]))
            self._attended = grown(self._attended[beam.parent], *attention.shape)
            self._attended[:, : attention.shape[1]] += attention
            beam.scores[:, -2] = (self._attended > self._rules.threshold).sum(axis=1)
            beam.parent = np.arange(len(attention))

    def proposed(self, beam: Beam, must_end: NDArray[np.bool_]) -> Beam:
        """The shortlist: hypotheses with one more unit, which is not yet scored."""
        width, few = self._rules.width, len(self._texts) <= FEW_UNITS
        units, costs = self.sessions[0].top_units(
            beam.prefixes[:, 0], FEW_UNITS if few else width + 2
        )
        units[(units == END) & (costs > costs[:, :1] + self._rules.end_margin)] = START
        units[must_end] = START
        units[must_end, 0] = END
        rows, columns = np.nonzero(units != START)
        units, costs = units[rows, columns], costs[rows, columns]
        guesses = (beam.scores @ self.weights)[rows] + self.weights[0] * costs
        guesses += self.weights[-1] * (self._breaks[units] & (units != END))
        room = np.full(beam.owner.max() + 1, width * (FEW_UNITS if few else SHORTLIST))
        kept = _cheapest(beam.owner[rows], guesses, room)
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
        for model, session in enumerate(self.sessions):
            if session.scorer.encoding.fingerprint == self._encoding.fingerprint:
                beam.prefixes[:, model], costs = session.extend(beam.prefixes[:, model], units)
                beam.scores[:, model] += costs
                continue
            encoded = zip(session.dictionary.sentences(words), units[breaking] == END, strict=True)
            strings = [[*own, *[END] * int(ends)] for own, ends in encoded]
            beam.prefixes[breaking, model], costs = session.read(
                beam.prefixes[breaking, model], strings
            )
            beam.scores[breaking, model] += costs

    def hypotheses(self, beam: Beam) -> list[tuple[int, Decoded]]:
        found = []
        for owner, units, scores in zip(beam.owner.tolist(), beam.units, beam.scores, strict=True):
            words = tuple("".join(self._texts[units]).split())
            named = dict(zip(self.names, scores.tolist(), strict=True)) | {WORDS: len(words)}
            if self._rules.threshold is None:
                del named[COVERAGE]
            hypothesis = Hypothesis(words, float(scores @ self.weights), named)
            found.append((owner, Decoded(hypothesis, units.tolist())))
        return found


def _cheapest(owners: Ints, costs: Floats, room: Ints) -> Ints:
    """The rows of each owner's cheapest, as many as it has room for."""
    order = np.lexsort((costs, owners))
    ranks = np.arange(len(order)) - np.searchsorted(owners[order], owners[order])
    return order[ranks < room[owners[order]]]
