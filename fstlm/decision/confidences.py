"""Word confidences, from paths that are sampled from a lattice."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from rapidfuzz.distance import Levenshtein

from fstlm.lattice.hypothesis import Hypothesis
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.posteriors import sample_paths

SAMPLES = 200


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
