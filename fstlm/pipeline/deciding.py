"""Decisions that weigh all paths and not only the best: least risk, and word confidences.

A path's probability is in proportion to e to the minus its cost times a `scale`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from rapidfuzz.distance import Levenshtein

from fstlm.lattice.arrays import Floats
from fstlm.lattice.graph import Lattice
from fstlm.lattice.hypothesis import Hypothesis
from fstlm.lattice.posteriors import sample_paths
from fstlm.metrics import pairwise

CANDIDATES = 100
SAMPLES = 200

# [n, n]: the loss of each string, if each other were right.
LOSSES: dict[str, Callable[[Sequence[Sequence[str]]], Floats]] = {
    "wer": pairwise.word_errors,
    "bleu": lambda strings: -pairwise.bleu(strings),
}


def by_risk(hypotheses: Sequence[Hypothesis], metric: str, scale: float) -> list[Hypothesis]:
    """From the least expected loss against all of them. On a tie they keep their order."""
    costs = np.array([hypothesis.cost for hypothesis in hypotheses])
    losses = LOSSES[metric]([hypothesis.words for hypothesis in hypotheses])
    risks = losses @ np.exp(scale * (costs.min() - costs))
    return [hypotheses[place] for place in np.argsort(risks, kind="stable")]


def with_confidences(
    hypotheses: Sequence[Hypothesis], lattice: Lattice, scale: float
) -> list[Hypothesis]:
    """A word's confidence is the share of sampled paths that, aligned with its string, have it."""
    samples = list(map(lattice.words_on, sample_paths(lattice, scale, SAMPLES)))

    def confidences(words: Sequence[str]) -> tuple[float, ...]:
        agreeing = np.ones(len(words))  # one sample for and one against, so that none is 0 or 1
        for sample in samples:
            for start, _, size in Levenshtein.editops(words, sample).as_matching_blocks():
                agreeing[start : start + size] += 1
        return tuple((agreeing / (SAMPLES + 2)).tolist())

    return [replace(each, confidences=confidences(each.words)) for each in hypotheses]
