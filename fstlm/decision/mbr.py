"""Minimum Bayes risk (MBR) decoding: reranking an n-best list by expected loss."""

from collections.abc import Callable, Sequence

import numpy as np

from fstlm.lattice.arrays import Floats
from fstlm.lattice.hypothesis import Hypothesis
from fstlm.metrics import pairwise

MBR_CANDIDATES = 100  # the size of the n-best list that is reranked

# Each function returns an [n, n] matrix: the loss of the row's string, were the column's right.
MBR_LOSSES: dict[str, Callable[[Sequence[Sequence[str]]], Floats]] = {
    "wer": pairwise.word_errors,
    "bleu": lambda strings: -pairwise.bleu(strings),
}


def rank_by_risk(hypotheses: Sequence[Hypothesis], metric: str, scale: float) -> list[Hypothesis]:
    """Sort hypotheses by their expected loss against the whole list, lowest first.

    Hypotheses that tie keep their order.

    Args:
        hypotheses: the candidates, which also serve as the possible references.
        metric: the loss, `wer` or `bleu`.
        scale: a hypothesis's probability is proportional to exp(-scale × its cost).
    """
    costs = np.array([hypothesis.cost for hypothesis in hypotheses])
    unnormalised_posteriors = np.exp(scale * (costs.min() - costs))
    losses = MBR_LOSSES[metric]([hypothesis.words for hypothesis in hypotheses])
    risks = losses @ unnormalised_posteriors
    return [hypotheses[index] for index in np.argsort(risks, kind="stable")]
