"""Beam search for attention models, over many sources at once and with no lattice.

The first model proposes each hypothesis's next units, and all models score the best of those
(shallow fusion). The beam narrows by one for each hypothesis that ends, as in Bahdanau et al.
(2015). The end-of-sentence constraint and the coverage term are Chorowski and Jaitly's (2016).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fstlm.encoding.surfaces import surface_forms
from fstlm.encoding.units import END, START
from fstlm.lattice.arrays import Flags, Floats, Ints
from fstlm.lattice.graph import WORDS, Weights
from fstlm.lattice.hypothesis import Hypothesis
from fstlm.scorers.protocol import AttentionModel
from fstlm.scorers.slots import pad_to
from fstlm.search.lattice_search import Sessions
from fstlm.search.session import ScorerSession

SHORTLIST_FACTOR = 3  # all models score this many times the beam's width of candidates
SMALL_VOCABULARY = 100  # with no more units than this, as with characters, all are candidates
COVERAGE = "coverage"
BLOCKED = START  # replaces a proposed unit that is not allowed; `<s>` itself never is

# In `Beam.scores`, these follow the models' columns.
COVERAGE_COLUMN = -2
WORDS_COLUMN = -1


@dataclass(frozen=True)
class BeamSettings:
    """The settings of a beam search.

    Attributes:
        width: the number of hypotheses for each source.
        end_margin: how much more than the first model's best unit `</s>` may cost.
        threshold: the attention, summed over all steps, above which an encoder frame counts
            towards the score `coverage`. With None there is no such score.
    """

    width: int
    end_margin: float = math.inf
    threshold: float | None = None


class Decoded(NamedTuple):
    """A finished hypothesis, and its units in the first model's encoding, including `</s>`."""

    hypothesis: Hypothesis
    units: Sequence[int]


@dataclass
class Beam:
    """The hypotheses of all sources after the same number of steps, with a row for each.

    Attributes:
        source_index: [rows], the source that the hypothesis belongs to.
        units: [rows, steps], in the first model's encoding.
        prefixes: [rows, models], as numbered by each model's session.
        scores: [rows, models + 2], unweighted: the models' costs, the coverage and the word count.
        parent: [rows], the row in the previous beam. It is kept up only for the coverage.
        partial_word: [rows], the text of the unfinished last word.
    """

    source_index: Ints
    units: Ints
    prefixes: Ints
    scores: Floats
    parent: Ints
    partial_word: NDArray[np.object_]

    def take(self, rows: NDArray[Any]) -> "Beam":
        """Return a copy of some rows, given as indices or as a mask."""
        return Beam(*(column[rows] for column in vars(self).values()))


def decode(
    sources: Sequence[Any],
    max_lengths: Ints,
    sessions: Sessions,
    weights: Weights,
    settings: BeamSettings,
) -> list[list[Decoded]]:
    """Return each source's n-best list of distinct word strings, the best first.

    Args:
        max_lengths: for each source, the number of units after which a hypothesis must end.
        sessions: the models. The first proposes the units.
    """
    search = _BeamSearch(sessions, weights, settings)
    beam = search.start(sources)
    widths = np.full(len(sources), settings.width)
    finished_beams = []
    while len(beam.source_index):
        search.update_coverage(beam)
        must_end = max_lengths[beam.source_index] <= beam.units.shape[1]
        candidates = search.propose(beam, must_end)
        search.score_last_units(candidates)
        costs = candidates.scores @ search.weights
        beam = candidates.take(_best_rows(candidates.source_index, costs, widths))

        has_ended = beam.units[:, -1] == END
        finished_beams.append(beam.take(has_ended))
        widths -= np.bincount(beam.source_index[has_ended], minlength=len(sources))
        beam = beam.take(~has_ended)

    finished = [pair for ended in finished_beams for pair in search.to_hypotheses(ended)]
    return _nbest_lists(finished, len(sources))


class _BeamSearch:
    """The steps of the search, and what they share: the models, weights and total attention."""

    def __init__(self, sessions: Sessions, weights: Weights, settings: BeamSettings) -> None:
        self._sessions = list(sessions.values())
        self._settings = settings
        self._score_names = [*sessions, COVERAGE, WORDS]
        self.weights = np.array([weights.get(name, 0) for name in self._score_names])
        self._total_attention = np.zeros((1, 0))  # [rows of the previous beam, encoder frames]
        self._encoding = self._sessions[0].scorer.encoding
        self._unit_texts = np.array(surface_forms(self._encoding), object)
        self._is_word_boundary = np.array([" " in text for text in self._unit_texts])

    def start(self, sources: Sequence[Any]) -> Beam:
        """Return a beam with one empty hypothesis for each source."""
        count = len(sources)
        no_contexts = [()] * count
        roots = np.array([session.roots(no_contexts, sources) for session in self._sessions]).T
        return Beam(
            source_index=np.arange(count),
            units=np.zeros((count, 0), np.int64),
            prefixes=roots,
            scores=np.zeros((count, len(self._score_names))),
            parent=np.zeros(count, int),
            partial_word=np.full(count, "", object),
        )

    def update_coverage(self, beam: Beam) -> None:
        """Add each row's attention for its next unit, and count the encoder frames it covers."""
        session = self._sessions[0]
        threshold = self._settings.threshold
        if threshold is None or not isinstance(session.scorer, AttentionModel):
            return
        attention = session.scorer.attention(session.states(beam.prefixes[:, 0]))
        self._total_attention = pad_to(self._total_attention[beam.parent], *attention.shape)
        self._total_attention[:, : attention.shape[1]] += attention
        beam.scores[:, COVERAGE_COLUMN] = (self._total_attention > threshold).sum(axis=1)
        beam.parent = np.arange(len(attention))

    def propose(self, beam: Beam, must_end: Flags) -> Beam:
        """Return a shortlist of hypotheses with one more unit, whose cost is not yet added."""
        width = self._settings.width
        if len(self._unit_texts) <= SMALL_VOCABULARY:
            units_per_row = SMALL_VOCABULARY
            shortlist_size = width * SMALL_VOCABULARY
        else:
            units_per_row = width + 2  # two of them may be blocked
            shortlist_size = width * SHORTLIST_FACTOR

        units, costs = self._sessions[0].top_units(beam.prefixes[:, 0], units_per_row)
        max_end_cost = costs[:, :1] + self._settings.end_margin
        units[(units == END) & (costs > max_end_cost)] = BLOCKED
        units[must_end] = BLOCKED
        units[must_end, 0] = END
        rows, columns = np.nonzero(units != BLOCKED)
        units = units[rows, columns]
        costs = costs[rows, columns]

        estimates = (beam.scores @ self.weights)[rows] + self.weights[0] * costs
        adds_word = self._is_word_boundary[units] & (units != END)
        estimates += self.weights[WORDS_COLUMN] * adds_word
        sizes = np.full(beam.source_index.max() + 1, shortlist_size)
        kept = _best_rows(beam.source_index[rows], estimates, sizes)
        candidates = beam.take(rows[kept])
        candidates.units = np.c_[candidates.units, units[kept]]
        return candidates

    def score_last_units(self, beam: Beam) -> None:
        """Add each model's cost for each row's last unit.

        A model with another encoding than the first model's scores each word when it is complete.
        """
        units = beam.units[:, -1]
        rows, words = self._complete_words(beam)
        for model, session in enumerate(self._sessions):
            if session.scorer.encoding.fingerprint == self._encoding.fingerprint:
                beam.prefixes[:, model], costs = session.extend(beam.prefixes[:, model], units)
                beam.scores[:, model] += costs
            else:
                strings = _encode_words(session, words, ends_sentence=units[rows] == END)
                beam.prefixes[rows, model], costs = session.read(
                    beam.prefixes[rows, model], strings
                )
                beam.scores[rows, model] += costs

    def _complete_words(self, beam: Beam) -> tuple[Ints, list[list[str]]]:
        """Append each row's last unit to its partial word, and count the words that this completes.

        Returns:
            The rows whose last unit has a word boundary, and the words that each has completed.
        """
        units = beam.units[:, -1]
        beam.partial_word += self._unit_texts[units]
        rows = np.flatnonzero(self._is_word_boundary[units])
        splits = [text.rpartition(" ") for text in beam.partial_word[rows]]
        words = [complete.split() for complete, _, _ in splits]
        beam.partial_word[rows] = [partial for _, _, partial in splits]
        beam.scores[rows, WORDS_COLUMN] += [len(row_words) for row_words in words]
        return rows, words

    def to_hypotheses(self, beam: Beam) -> list[tuple[int, Decoded]]:
        """Return each row of a finished beam as its source's index and its hypothesis."""
        finished = []
        rows = zip(beam.source_index.tolist(), beam.units, beam.scores, strict=True)
        for source_index, units, scores in rows:
            words = tuple("".join(self._unit_texts[units]).split())
            named_scores = dict(zip(self._score_names, scores.tolist(), strict=True))
            named_scores[WORDS] = len(words)
            if self._settings.threshold is None:
                del named_scores[COVERAGE]
            hypothesis = Hypothesis(words, float(scores @ self.weights), named_scores)
            finished.append((source_index, Decoded(hypothesis, units.tolist())))
        return finished


def _encode_words(
    session: ScorerSession, words: Sequence[Sequence[str]], ends_sentence: Flags
) -> list[list[int]]:
    """Return each row's words as the session's units, with `</s>` where the sentence ends."""
    strings = zip(session.dictionary.encode_sentences(words), ends_sentence, strict=True)
    return [[*units, END] if ends else units for units, ends in strings]


def _best_rows(source_indices: Ints, costs: Floats, widths: Ints) -> Ints:
    """Return the `widths[n]` lowest-cost rows of each source `n`, sorted by source and cost."""
    order = np.lexsort((costs, source_indices))
    sorted_sources = source_indices[order]
    ranks = np.arange(len(order)) - np.searchsorted(sorted_sources, sorted_sources)
    return order[ranks < widths[sorted_sources]]


def _nbest_lists(finished: Sequence[tuple[int, Decoded]], source_count: int) -> list[list[Decoded]]:
    """Group hypotheses by source, the best first, keeping the best one for each word string."""
    by_words: list[dict[tuple[str, ...], Decoded]] = [{} for _ in range(source_count)]
    for source_index, decoded in sorted(finished, key=lambda pair: pair[1].hypothesis.cost):
        by_words[source_index].setdefault(decoded.hypothesis.words, decoded)
    return [list(nbest.values()) for nbest in by_words]
