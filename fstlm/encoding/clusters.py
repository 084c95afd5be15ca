"""Word codes from clustered embeddings, so that similar words share a prefix (thesis, section 6.1).

A token's code is its path from the root of a tree of clusters, so the codes are prefix-free.
"""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from fstlm.encoding.table import Code, SpellingTable, coded_table, split_rare
from fstlm.lattice.arrays import Floats, Ints

# Looks up the embeddings of tokens, [tokens, dimensions]. A token that has none gets zeros.
Vectors = Callable[[Sequence[str]], Floats]
# Gives each vector a code whose digits are less than a radix.
Coder = Callable[[Floats, int], list[Code]]


def learn_clusters(
    coder: Coder, counts: Counter[str], size: int, keep: int, using: Vectors
) -> SpellingTable:
    """Learn word codes by clustering the length-normalised embeddings of the rare tokens.

    Args:
        coder: the clustering method, `top_down` or `bottom_up`.
        counts: how often each token occurs.
        size: the number of pseudo-words.
        keep: how many of the most frequent tokens stay whole.
        using: the function that looks up embeddings.
    """
    frequent, rare = split_rare(counts, size, keep)
    if not rare:
        return coded_table(frequent, rare, [])
    vectors = using(rare)
    unit_vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    return coded_table(frequent, rare, coder(unit_vectors, size))


def top_down(vectors: Floats, radix: int) -> list[Code]:
    """Return each vector's code, from splitting recursively into `radix` clusters by k-means."""
    codes: list[Code] = [()] * len(vectors)
    clusters_to_split = [np.arange(len(vectors))]
    while clusters_to_split:
        members = clusters_to_split.pop()
        digits = _split_by_kmeans(vectors[members], radix)
        for member, digit in zip(members.tolist(), digits.tolist(), strict=True):
            codes[member] += (digit,)
        for shared_digit in np.flatnonzero(np.bincount(digits) > 1):
            clusters_to_split.append(members[digits == shared_digit])
    return codes


def bottom_up(vectors: Floats, radix: int) -> list[Code]:
    """Return each vector's code, from grouping near vectors, then their centroids, and so on.

    A group has at most `radix` members.
    """
    codes: list[Code] = [()] * len(vectors)
    ancestors = np.arange(len(vectors))  # each token's node on the current level of the tree
    while True:
        node_count = len(vectors)
        if node_count <= radix:
            group_size = node_count
        else:
            # Just below the root, smaller groups give the root a child for each pseudo-word.
            group_size = min(radix, math.ceil(node_count / radix))
        groups = _group_neighbours(vectors, group_size)

        digits = np.empty(node_count, np.int64)
        parents = np.empty(node_count, np.int64)
        for parent, group in enumerate(groups):
            digits[group] = np.arange(len(group))
            parents[group] = parent
        first_digits = digits[ancestors].tolist()
        codes = [(digit, *code) for digit, code in zip(first_digits, codes, strict=True)]
        if len(groups) == 1:
            return codes
        ancestors = parents[ancestors]
        vectors = np.array([vectors[group].mean(axis=0) for group in groups])


def _split_by_kmeans(vectors: Floats, radix: int) -> Ints:
    """Assign each vector to one of `radix` clusters.

    Vectors that are too few or too alike for k-means to split are assigned round-robin.
    """
    from scipy.cluster.vq import kmeans2

    if len(vectors) > radix:
        with warnings.catch_warnings(action="ignore"):  # SciPy warns about empty clusters
            _, clusters = kmeans2(vectors, radix, iter=20, minit="points", rng=0)
        if clusters.min() != clusters.max():
            return clusters
    return np.arange(len(vectors)) % radix


def _group_neighbours(vectors: Floats, size: int) -> list[Ints]:
    """Partition vectors into groups of at most `size`, and return each group's indices.

    Each group consists of the ungrouped vector that is furthest from the mean and its nearest
    ungrouped neighbours. Outliers go first so that none is left over with no neighbour.
    """
    # Squared distances are computed without the term that is the same for every vector.
    squared_norms = (vectors**2).sum(axis=1)
    closeness_to_mean = vectors @ (2 * vectors.mean(axis=0)) - squared_norms
    is_ungrouped = np.ones(len(vectors), np.bool_)
    groups = []
    for seed in np.argsort(closeness_to_mean, kind="stable"):
        if not is_ungrouped[seed]:
            continue
        candidates = np.flatnonzero(is_ungrouped)
        distances = (squared_norms - vectors @ (2 * vectors[seed]))[candidates]
        distances[candidates == seed] = -np.inf
        nearest = candidates[np.argsort(distances, kind="stable")[:size]]
        groups.append(np.sort(nearest))
        is_ungrouped[nearest] = False
    return groups
