"""Two paths compared word by word: which words changed, and what each score made of that."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Indel

from fstlm.lattice.arrays import Floats, offsets
from fstlm.lattice.graph import Weights
from fstlm.lattice.lattice import Lattice

END_OF_SENTENCE = "</s>"


@dataclass(frozen=True)
class WordScores:
    """The scores of a path, or of a passage of it, word by word.

    Attributes:
        labels: The words, and then `</s>` if the path ends here.
        scores: [labels] for each score whose weight is not 0, unweighted.
        weights: The weight of each score.
    """

    labels: Sequence[str]
    scores: Mapping[str, Floats]
    weights: Weights

    @classmethod
    def of(cls, path: Lattice) -> "WordScores":
        """Sum a linear lattice's scores by word. An arc with no word counts towards the next."""
        labels = (*path.words_on(np.arange(path.arcs)), END_OF_SENTENCE)
        label_of_arc = offsets(path.has_word)[:-1]
        weights = path.weights()
        scores = {
            name: np.bincount(label_of_arc, arc_scores, len(labels)).astype(np.float64)
            for name, arc_scores in path.scores.items()
            if weights[name]
        }
        return cls(labels, scores, weights)

    @property
    def words(self) -> Sequence[str]:
        """The labels without `</s>`."""
        return [label for label in self.labels if label != END_OF_SENTENCE]

    def costs(self) -> Floats:
        """Return the weighted sum of the scores, [labels]."""
        weighted = (self.weights[name] * values for name, values in self.scores.items())
        return sum(weighted, np.zeros(len(self.labels)))

    def passage(self, span: slice) -> "WordScores":
        """Return the scores of a range of the labels."""
        scores = {name: values[span] for name, values in self.scores.items()}
        return replace(self, labels=self.labels[span], scores=scores)


class Difference(NamedTuple):
    """One score of the old and of the new words, unweighted. None stands for no word."""

    name: str
    weight: float
    old: float | None
    new: float | None

    @property
    def weighted(self) -> float:
        """What the score adds to the new cost, compared with the old."""
        return self.weight * ((self.new or 0) - (self.old or 0))


class Row(NamedTuple):
    """An old and a new word that are aligned, with their scores. Either word may be empty."""

    old: str
    new: str
    changed: bool
    differences: Sequence[Difference]

    @property
    def weighted(self) -> float:
        """The new word's cost minus the old word's."""
        return sum(difference.weighted for difference in self.differences)


@dataclass(frozen=True)
class Comparison:
    """The first pass's words and the rescored ones, both scored with the rescoring weights."""

    old: WordScores
    new: WordScores

    @property
    def weighted(self) -> float:
        """The new cost minus the old cost."""
        return sum(difference.weighted for difference in self.totals())

    def totals(self) -> list[Difference]:
        """Return each score's sum over the old and over the new words."""
        return [
            Difference(name, self.new.weights[name], self.old.scores[name].sum(), values.sum())
            for name, values in self.new.scores.items()
        ]

    def spans(self) -> Iterator[tuple[str, str, str]]:
        """Yield a word-level diff: the kept, the deleted and the inserted text of each span."""
        old_words = self.old.words
        new_words = self.new.words
        for changed, old, new in _aligned_spans(old_words, new_words):
            old_text = " ".join(old_words[old.start : old.stop])
            new_text = " ".join(new_words[new.start : new.stop])
            yield ("", old_text, new_text) if changed else (old_text, "", "")

    def rows(self) -> Iterator[Row]:
        """Yield the aligned words in order."""
        for changed, old_span, new_span in _aligned_spans(self.old.labels, self.new.labels):
            for old, new in zip_longest(old_span, new_span):
                differences = [
                    Difference(
                        name,
                        self.new.weights[name],
                        None if old is None else float(self.old.scores[name][old]),
                        None if new is None else float(values[new]),
                    )
                    for name, values in self.new.scores.items()
                ]
                old_word = "" if old is None else self.old.labels[old]
                new_word = "" if new is None else self.new.labels[new]
                yield Row(old_word, new_word, changed, differences)


def _aligned_spans(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[bool, range, range]]:
    """Yield the spans of a longest common subsequence and those between, as ranges of each side.

    The first item says whether the span's words changed.
    """
    old_stop = new_stop = 0
    for old_start, new_start, length in Indel.opcodes(old, new).as_matching_blocks():
        if (old_start, new_start) != (old_stop, new_stop):
            yield True, range(old_stop, old_start), range(new_stop, new_start)
        old_stop = old_start + length
        new_stop = new_start + length
        if length:
            yield False, range(old_start, old_stop), range(new_start, new_stop)
