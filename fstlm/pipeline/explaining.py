"""Why a path won: each score on each word, for the first pass's choice and for the winner."""

from collections.abc import Collection
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from fstlm.errors import InputError
from fstlm.lattice.arrays import offsets
from fstlm.lattice.graph import WORDS, Lattice
from fstlm.lattice.order import Arrangement
from fstlm.lattice.paths import best_path
from fstlm.pipeline.rescoring import Rescorer

END = "</s>"


def explain(lattice: Lattice, rescorer: Rescorer) -> str:
    """Two tables side by side. An arc with no word counts with the next word, or with the end."""
    (rescored,) = rescorer.rescore_lattices([lattice], 0)
    if not rescored.arcs:
        raise InputError(f"lattice {lattice.key}: has no answer to explain")
    own = {name: weight for name, weight in rescorer.weights.items() if name != WORDS}
    # On a lone path, even a model that reads backwards has its own cost on every word.
    choices = _best_path(lattice.with_weights(own)), _less(_best_path(rescored), rescorer.names)
    first, winner = map(_best_path, rescorer.rescore_lattices(choices))
    left, right = _table("first pass", first), _table("rescored", winner)
    pairs = zip_longest(left, right, fillvalue=" " * len(left[0]))
    return "".join(f"{one}  |  {other}".rstrip() + "\n" for one, other in pairs)


def _best_path(lattice: Lattice) -> Lattice:
    return lattice.take(*Arrangement.of_path(best_path(lattice)))


def _less(path: Lattice, names: Collection[str]) -> Lattice:
    return replace(path, costs={n: cost for n, cost in path.costs.items() if n not in names})


def _table(title: str, path: Lattice) -> list[str]:
    (words, places), weights = path.vocabulary, path.weights()
    scores = {name: score for name, score in path.scores.items() if weights[name]}
    owners = offsets(path.has_word)[:-1]
    columns = [[title, "weight", "total", *(words[place] for place in places if place), END]]
    for name, score in {**scores, "cost": path.weigh()}.items():
        figures = (f"{figure:.2f}" for figure in (score.sum(), *np.bincount(owners, score)))
        columns.append([name, f"{weights[name]:g}" if name in scores else "", *figures])
    widths = [max(map(len, column)) for column in columns]
    return [
        "  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for label, *cells in zip(*columns, strict=True)
    ]
