"""Why a path won: each score on each word, for the first pass's choice and for the winner."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from fstlm.errors import InputError
from fstlm.lattice.arrays import offsets
from fstlm.lattice.graph import WORDS
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.order import Subgraph
from fstlm.lattice.paths import best_path
from fstlm.pipeline.rescorer import Rescorer

END = "</s>"


def explain(lattice: Lattice, rescorer: Rescorer) -> str:
    """Two tables side by side."""
    (rescored,) = rescorer.rescore_lattices([lattice], 0)
    if not rescored.arcs:
        raise InputError(f"lattice {lattice.key}: has no answer to explain")
    choices = _best_path(as_first_pass(lattice, rescorer)), _best_path(rescored)
    first, winner = scored_paths(choices, rescorer)
    left, right = (
        _aligned(word_costs("first pass", first)),
        _aligned(word_costs("rescored", winner)),
    )
    pairs = zip_longest(left, right, fillvalue=" " * len(left[0]))
    return "".join(f"{one}  |  {other}".rstrip() + "\n" for one, other in pairs)


def as_first_pass(lattice: Lattice, rescorer: Rescorer) -> Lattice:
    """With the rescorer's weights for its own costs. The word penalty offsets the models'."""
    return lattice.with_weights({n: x for n, x in rescorer.weights.items() if n != WORDS})


def scored_paths(paths: Iterable[Lattice], rescorer: Rescorer) -> Iterator[Lattice]:
    """On a lone path, even a model that reads backwards has its own cost on every word."""
    unscored = (
        replace(path, costs={n: cost for n, cost in path.costs.items() if n not in rescorer.names})
        for path in paths
    )
    return map(_best_path, rescorer.rescore_lattices(unscored))


def word_costs(title: str, path: Lattice) -> list[tuple[str, ...]]:
    """Rows of text: the scores' names, weights and totals, and then each word's.

    An arc with no word counts with the next word, or with the end.
    """
    (words, places), weights = path.vocabulary, path.weights()
    scores = {name: score for name, score in path.scores.items() if weights[name]}
    owners = offsets(path.has_word)[:-1]
    columns = [[title, "weight", "total", *(words[place] for place in places if place), END]]
    for name, score in {**scores, "cost": path.weighted_costs()}.items():
        figures = (f"{figure:.2f}" for figure in (score.sum(), *np.bincount(owners, score)))
        columns.append([name, f"{weights[name]:g}" if name in scores else "", *figures])
    return list(zip(*columns, strict=True))


def _best_path(lattice: Lattice) -> Lattice:
    return lattice.take(*Subgraph.of_path(best_path(lattice)))


def _aligned(rows: list[tuple[str, ...]]) -> list[str]:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        "  ".join([label.ljust(first), *map(str.rjust, cells, widths)]) for label, *cells in rows
    ]
