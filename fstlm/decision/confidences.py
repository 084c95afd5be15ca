"""Word confidences, estimated from paths that are sampled from a lattice."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from rapidfuzz.distance import Levenshtein

from fstlm.lattice.hypothesis import Hypothesis
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.posteriors import sample_paths
from fstlm.lattice.words import normal_form

SAMPLED_PATHS = 200


def with_confidences(
    hypotheses: Sequence[Hypothesis], lattice: Lattice, scale: float
) -> list[Hypothesis]:
    """Return the hypotheses with a confidence for each word.

    Paths are sampled from the lattice, and each is aligned with the hypothesis by edit distance. A
    word's confidence is the fraction of the paths that match it.

    Args:
        hypotheses: the word strings to give confidences to.
        lattice: the lattice that they came from.
        scale: a path's probability is proportional to exp(-scale × its cost).
    """
    paths = sample_paths(lattice, scale, SAMPLED_PATHS)
    samples = [list(map(normal_form, lattice.words_on(path))) for path in paths]
    return [
        replace(hypothesis, confidences=_confidences(hypothesis.words, samples))
        for hypothesis in hypotheses
    ]


def _confidences(words: Sequence[str], samples: Sequence[Sequence[str]]) -> tuple[float, ...]:
    """Return the fraction of samples that match each word, add-one smoothed to avoid 0 and 1."""
    words = list(map(normal_form, words))
    matches = np.ones(len(words))
    for sample in samples:
        for start, _, length in Levenshtein.editops(words, sample).as_matching_blocks():
            matches[start : start + length] += 1
    return tuple((matches / (SAMPLED_PATHS + 2)).tolist())
