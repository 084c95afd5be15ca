"""Word codes from embeddings (the thesis's section 6.1): like words start alike.

A code is the way down a tree of clusters to one token, so no code starts another.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from fstlm.encoding.table import Code, SpellingTable, coded_table, split_rare
from fstlm.lattice.arrays import Floats, Ints

Vectors = Callable[[Sequence[str]], Floats]  # [tokens, width]; zeros for a token with none
Coder = Callable[[Floats, int], list[Code]]


def learn_clusters(
    coder: Coder, counts: Counter[str], size: int, keep: int, using: Vectors
) -> SpellingTable:
    """Keep the `keep` most frequent tokens, and code the others by their vectors' directions."""
    kept, rare = split_rare(counts, size, keep)
    if not rare:
        return coded_table(kept, rare, [])
    vectors = using(rare)
    directions = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    return coded_table(kept, rare, coder(directions, size))


def top_down(vectors: Floats, radix: int) -> list[Code]:
    """Split into `radix` clusters by k-means, and each of those again."""
    codes: list[Code] = [()] * len(vectors)
    pending = [np.arange(len(vectors))]
    while pending:
        members = pending.pop()
        digits = _split(vectors[members], radix)
        for member, digit in zip(members.tolist(), digits.tolist(), strict=True):
            codes[member] += (digit,)
        pending += [members[digits == d] for d in np.flatnonzero(np.bincount(digits) > 1)]
    return codes


def bottom_up(vectors: Floats, radix: int) -> list[Code]:
    """Gather near vectors into groups of at most `radix`, and the groups' centres again."""
    codes: list[Code] = [()] * len(vectors)
    nodes = np.arange(len(vectors))  # where each token is on the present level
    while True:
        count = len(vectors)
        # The last groups are small enough to leave the root a child for each pseudo-word.
        groups = _gather(vectors, min(radix, -(-count // radix)) if count > radix else count)
        digits, parents = np.empty((2, count), np.int64)
        for number, group in enumerate(groups):
            digits[group], parents[group] = np.arange(len(group)), number
        codes = [(digit, *code) for digit, code in zip(digits[nodes].tolist(), codes, strict=True)]
        if len(groups) == 1:
            return codes
        nodes, vectors = parents[nodes], np.array([vectors[each].mean(axis=0) for each in groups])


def _split(vectors: Floats, radix: int) -> Ints:
    """Each vector's cluster. Few or equal vectors are dealt out in turn."""
    from scipy.cluster.vq import kmeans2

    if len(vectors) > radix:
        with warnings.catch_warnings(action="ignore"):  # that a cluster is empty
            _, clusters = kmeans2(vectors, radix, iter=20, minit="points", rng=0)
        if np.ptp(clusters):
            return clusters
    return np.arange(len(vectors)) % radix


def _gather(vectors: Floats, size: int) -> list[Ints]:
    """Each group is the nearest to the most outlying vector left, so that none is left alone."""
    squares, left = (vectors**2).sum(axis=1), np.ones(len(vectors), np.bool_)
    groups = []
    for seed in np.argsort(vectors @ (2 * vectors.mean(axis=0)) - squares, kind="stable"):
        if left[seed]:
            others = np.flatnonzero(left)
            distances = (squares - vectors @ (2 * vectors[seed]))[others]
            distances[others == seed] = -np.inf
            groups.append(np.sort(others[np.argsort(distances, kind="stable")[:size]]))
            left[groups[-1]] = False
    return groups
