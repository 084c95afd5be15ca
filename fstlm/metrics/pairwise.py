"""Metrics between all pairs of a sentence's hypotheses, for minimum Bayes risk (MBR) decoding.

Each function returns a square matrix. A row is the hypothesis that is scored, and a column is the
hypothesis that serves as its reference.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from fstlm.lattice.arrays import Floats
from fstlm.lattice.words import normal_form

MAX_ORDER = 4


def word_errors(hypotheses: Sequence[Sequence[str]]) -> Floats:
    """Return the word-level edit distance between each pair of hypotheses."""
    hypotheses = _in_normal_form(hypotheses)
    return process.cdist(hypotheses, hypotheses, scorer=Levenshtein.distance, dtype=np.float64)


def bleu(hypotheses: Sequence[Sequence[str]]) -> Floats:
    """Return the sentence BLEU, from 0 to 1, of each hypothesis against each other one.

    The counts of orders above 1 have add-one smoothing (Lin and Och 2004).
    """
    hypotheses = _in_normal_form(hypotheses)
    lengths = np.array([len(words) for words in hypotheses], np.float64)
    row_lengths = np.maximum(lengths, 1)[:, None]
    precision_product = _clipped_matches(hypotheses, 1) / row_lengths
    for order in range(2, MAX_ORDER + 1):
        ngrams = np.maximum(lengths - order + 1, 0)
        precision_product *= (_clipped_matches(hypotheses, order) + 1) / (ngrams + 1)[:, None]
    log_brevity_penalty = np.minimum(0, 1 - lengths / row_lengths)
    return precision_product ** (1 / MAX_ORDER) * np.exp(log_brevity_penalty)


def _in_normal_form(hypotheses: Sequence[Sequence[str]]) -> list[list[str]]:
    return [[normal_form(word) for word in words] for words in hypotheses]


def _clipped_matches(hypotheses: Sequence[Sequence[str]], order: int) -> Floats:
    """Count the n-grams of one order that each pair of hypotheses shares, clipped as in BLEU.

    The k-th occurrence of an n-gram is a binary feature of its own. The dot product of two
    hypotheses' features then counts each n-gram as often as the one with fewer of it has it.
    """
    feature_ids: dict[tuple[tuple[str, ...], int], int] = {}
    rows = []
    columns = []
    for row, words in enumerate(hypotheses):
        shifted = (words[start:] for start in range(order))
        ngram_counts = Counter(zip(*shifted, strict=False))
        for ngram, count in ngram_counts.items():
            for occurrence in range(count):
                rows.append(row)
                columns.append(feature_ids.setdefault((ngram, occurrence), len(feature_ids)))
    features = np.zeros((len(hypotheses), len(feature_ids)))
    features[rows, columns] = 1
    return features @ features.T
