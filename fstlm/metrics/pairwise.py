"""Comparing each of a sentence's hypotheses with each other, as [hypothesis, reference] tables."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from fstlm.lattice.arrays import Floats

ORDER = 4


def word_errors(strings: Sequence[Sequence[str]]) -> Floats:
    return process.cdist(strings, strings, scorer=Levenshtein.distance, dtype=np.float64)


def bleu(strings: Sequence[Sequence[str]]) -> Floats:
    """From 0 to 1, with one added to the counts of orders above 1 (Lin and Och 2004)."""
    lengths = np.array([len(words) for words in strings], np.float64)
    product = _matches(strings, 1) / np.maximum(lengths, 1)[:, None]
    for order in range(2, ORDER + 1):
        ngrams = np.maximum(lengths - order + 1, 0)
        product *= (_matches(strings, order) + 1) / (ngrams + 1)[:, None]
    brevity = np.minimum(0, 1 - lengths / np.maximum(lengths, 1)[:, None])
    return product ** (1 / ORDER) * np.exp(brevity)


def _matches(strings: Sequence[Sequence[str]], order: int) -> Floats:
    """Each use of an n-gram is a feature of its own, so a product counts with clipping."""
    features: dict[tuple[tuple[str, ...], int], int] = {}
    rows, columns = [], []
    for row, words in enumerate(strings):
        ngrams = Counter(zip(*(words[skip:] for skip in range(order)), strict=False))
        for ngram, count in ngrams.items():
            for use in range(count):
                rows.append(row)
                columns.append(features.setdefault((ngram, use), len(features)))
    has = np.zeros((len(strings), len(features)))
    has[rows, columns] = 1
    return has @ has.T
