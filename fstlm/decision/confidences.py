"""Word confidences, estimated from paths that are sampled from a lattice."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from rapidfuzz.distance import Levenshtein

from fstlm.lattice.arrays import Floats, Ints, offsets
from fstlm.lattice.hypothesis import Hypothesis
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.paths import best_path
from fstlm.lattice.posteriors import sample_paths
from fstlm.lattice.segments import is_long
from fstlm.lattice.words import normal_form
from fstlm.metrics.alignment import aligned_positions

SAMPLED_PATHS = 200
SEGMENT_WORDS = 100  # a long lattice's paths are aligned about this many words at a time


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
    vocabulary, word_indices = lattice.vocabulary
    word_ids = {normal_form(word): index for index, word in enumerate(vocabulary)}
    arc_words = np.array([word_ids[normal_form(word)] for word in vocabulary])[word_indices]

    def words_on(path: Ints) -> list[int]:
        words = arc_words[path]
        return words[words > 0].tolist()

    paths = sample_paths(lattice, scale, SAMPLED_PATHS)
    samples = [words_on(path) for path in paths]
    # A long lattice's samples are divided where they meet its best path, and so is each hypothesis.
    best = best_path(lattice) if is_long(lattice) else None
    meetings = [] if best is None else [_meeting_points(lattice, best, path) for path in paths]
    results = []
    for hypothesis in hypotheses:
        words = [word_ids.get(normal_form(word), -1) for word in hypothesis.words]
        divisions: list[list[tuple[int, int]]] = [[] for _ in samples]
        if best is not None:
            positions = aligned_positions(words_on(best), words)
            divisions = [
                list(zip(positions[on_best].tolist(), on_sample.tolist(), strict=True))
                for on_best, on_sample in meetings
            ]
        matches = np.ones(len(words))  # add-one smoothing avoids 0 and 1
        for sample, division in zip(samples, divisions, strict=True):
            _count_matches(words, sample, division, matches)
        confidences = tuple((matches / (SAMPLED_PATHS + 2)).tolist())
        results.append(replace(hypothesis, confidences=confidences))
    return results


def _meeting_points(lattice: Lattice, best: Ints, sample: Ints) -> tuple[Ints, Ints]:
    """Return the word positions in two paths of states that both pass, about one a segment."""
    _, in_best, in_sample = np.intersect1d(
        lattice.target[best], lattice.target[sample], assume_unique=True, return_indices=True
    )
    has_word = lattice.has_word
    best_positions = offsets(has_word[best])[in_best + 1]
    sample_positions = offsets(has_word[sample])[in_sample + 1]
    _, chosen = np.unique(best_positions // SEGMENT_WORDS, return_index=True)
    return best_positions[chosen[1:]], sample_positions[chosen[1:]]


def _count_matches(
    words: Sequence[int],
    sample: Sequence[int],
    division: Sequence[tuple[int, int]],
    matches: Floats,
) -> None:
    """Add 1 to `matches` for each word that the sample matches.

    Args:
        division: pairs of positions at which the two are divided, to be aligned part by part.
    """
    bounds = [(0, 0), *division, (len(words), len(sample))]
    for (start, sample_start), (stop, sample_stop) in pairwise(bounds):
        edits = Levenshtein.editops(words[start:stop], sample[sample_start:sample_stop])
        for offset, _, length in edits.as_matching_blocks():
            matches[start + offset : start + offset + length] += 1
