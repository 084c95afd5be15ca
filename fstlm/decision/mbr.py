"""Decisions that weigh all paths and not only the best: least risk, and word confidences.

A path's probability is in proportion to e to the minus its cost times a `scale`.
"""

from collections.abc import Callable, Sequence

import numpy as np

from fstlm.lattice.arrays import Floats
from fstlm.lattice.hypothesis import Hypothesis
from fstlm.metrics import pairwise

CANDIDATES = 100

# [n, n]: the loss of each string, if each other were right.
LOSSES: dict[str, Callable[[Sequence[Sequence[str]]], Floats]] = {
    "wer": pairwise.word_errors,
    "bleu": lambda strings: -pairwise.bleu(strings),
}


def rank_by_risk(hypotheses: Sequence[Hypothesis], metric: str, scale: float) -> list[Hypothesis]:
    """From the least expected loss against all of them. On a tie they keep their order."""
    costs = np.array([hypothesis.cost for hypothesis in hypotheses])
    losses = LOSSES[metric]([hypothesis.words for hypothesis in hypotheses])
    risks = losses @ np.exp(scale * (costs.min() - costs))
    return [hypotheses[place] for place in np.argsort(risks, kind="stable")]
