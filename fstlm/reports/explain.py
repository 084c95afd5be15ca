"""Tables of each word's scores, which show why rescoring preferred one path to another."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from fstlm.errors import InputError
from fstlm.lattice.arrays import Floats, offsets
from fstlm.lattice.graph import WORDS
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.paths import best_path
from fstlm.pipeline.first_pass import linear_lattice
from fstlm.pipeline.rescorer import Rescorer

END_OF_SENTENCE = "</s>"

Table = list[tuple[str, ...]]  # rows of cells


def explain(lattice: Lattice, rescorer: Rescorer) -> str:
    """Return tables of each word's scores, side by side, for the best path before and after."""
    (rescored_lattice,) = rescorer.rescore_lattices([lattice], lattice_beam=0)
    if not rescored_lattice.arcs:
        raise InputError(f"lattice {lattice.key}: has no best path to explain")
    first_pass = with_first_pass_weights(lattice, rescorer)
    paths = [_keep_best_path(first_pass), _keep_best_path(rescored_lattice)]
    old_path, new_path = score_paths(paths, rescorer)
    left_lines, right_lines = map(_format_table, comparison_tables(old_path, new_path))
    line_pairs = zip_longest(left_lines, right_lines, fillvalue=" " * len(left_lines[0]))
    return "".join(f"{left}  |  {right}".rstrip() + "\n" for left, right in line_pairs)


def with_first_pass_weights(lattice: Lattice, rescorer: Rescorer) -> Lattice:
    """Return a lattice with the rescorer's weights for its own costs.

    The word penalty is left out, because it is tuned to offset the models' costs.
    """
    weights = {name: weight for name, weight in rescorer.weights.items() if name != WORDS}
    return lattice.with_weights(weights)


def score_paths(paths: Iterable[Lattice], rescorer: Rescorer) -> Iterator[Lattice]:
    """Score linear lattices afresh, so that each word has each model's exact cost.

    In a lattice with only one path, that holds even for a model that reads backwards.
    """

    def without_model_costs(path: Lattice) -> Lattice:
        costs = {name: cost for name, cost in path.costs.items() if name not in rescorer.names}
        return replace(path, costs=costs)

    rescored_paths = rescorer.rescore_lattices(map(without_model_costs, paths))
    return map(_keep_best_path, rescored_paths)


def comparison_tables(old_path: Lattice, new_path: Lattice) -> list[Table]:
    """Return the tables of scores for the first pass's best path and for the rescored one."""
    return [_score_table("first pass", old_path), _score_table("rescored", new_path)]


def _score_table(title: str, path: Lattice) -> Table:
    """Return a table with a column for each score whose weight is not 0, and one for the cost.

    The rows are the scores' names, their weights, their totals, each word, and the end of the
    sentence. An arc with no word counts towards the next word, or towards the end.
    """
    vocabulary, word_indices = path.vocabulary
    words = [vocabulary[index] for index in word_indices if index]
    row_of_arc = offsets(path.has_word)[:-1]

    def format_column(arc_scores: Floats) -> list[str]:
        word_scores = np.bincount(row_of_arc, arc_scores)
        return [f"{value:.2f}" for value in (arc_scores.sum(), *word_scores)]

    weights = path.weights()
    scores = {name: arc_scores for name, arc_scores in path.scores.items() if weights[name]}
    columns = [[title, "weight", "total", *words, END_OF_SENTENCE]]
    for name, arc_scores in {**scores, "cost": path.weighted_costs()}.items():
        weight = f"{weights[name]:g}" if name in scores else ""
        columns.append([name, weight, *format_column(arc_scores)])
    return list(zip(*columns, strict=True))


def _keep_best_path(lattice: Lattice) -> Lattice:
    return linear_lattice(lattice, best_path(lattice))


def _format_table(rows: Table) -> list[str]:
    """Return a table as lines of equal length: the first column aligned left, the others right."""
    columns = zip(*rows, strict=True)
    label_width, *cell_widths = (max(map(len, column)) for column in columns)
    lines = []
    for label, *cells in rows:
        padded_cells = map(str.rjust, cells, cell_widths)
        lines.append("  ".join([label.ljust(label_width), *padded_cells]))
    return lines
