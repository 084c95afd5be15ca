"""What can be asked of the search: the best strings of lattices, and the lattices rescored."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fstlm.encoding.encoded_lattice import EncodedLattice
from fstlm.encoding.tokeniser import Tokeniser
from fstlm.encoding.units import END
from fstlm.lattice.arrays import Floats, Ints, offsets
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.nbest import nbest_tree, tree_paths
from fstlm.lattice.paths import best_path
from fstlm.lattice.prune import ROUNDING
from fstlm.search.directions import rescored, scale_of
from fstlm.search.lattice_search import Sessions, search
from fstlm.search.trellis import shortfalls

FINALISTS = 10  # scored again as whole sentences, where the search's own costs are not exact


class SearchGoal(NamedTuple):
    strings: int = 1
    lattice: bool = False

    @property
    def every_arc(self) -> bool:
        """Whether it takes costs for arcs that are far from the best path."""
        return self.lattice or self.strings > 1


class SearchResult(NamedTuple):
    strings: EncodedLattice  # a tree, in which each path has the models' own costs
    lattice: Lattice | None = None  # whose best path is the tree's


def answer(
    encoded: Sequence[EncodedLattice], sessions: Sessions, beam: float, goal: SearchGoal
) -> list[SearchResult]:
    """For each lattice, as many strings as are asked for or more."""
    scorers = [session.scorer for session in sessions.values()]
    exact = not any(each.backward or isinstance(each.encoding, Tokeniser) for each in scorers)
    if exact and not goal.every_arc:
        trellis = search(encoded, sessions, beam, scale_of(encoded, sessions))
        return list(map(SearchResult, trellis.best_paths()))

    lattices = rescored(encoded, sessions, beam, goal.every_arc)
    count = max(goal.strings, 1 if exact else FINALISTS)
    finalists = [nbest_tree(each.lattice, count) for each in lattices]
    trees = list(map(EncodedLattice.take, lattices, finalists))
    wholes = [each.lattice for each in lattices]
    if count > 1:  # where hypotheses were merged their costs are estimates
        trees = _scored_as_sentences(trees, sessions)
        if goal.lattice:
            wholes = list(map(_agreeing, lattices, trees, (each.arcs for each in finalists)))
    return list(map(SearchResult, trees, wholes) if goal.lattice else map(SearchResult, trees))


def _scored_as_sentences(
    trees: Sequence[EncodedLattice], sessions: Sessions
) -> list[EncodedLattice]:
    """The trees with each path's costs put right on its closing arc."""
    lattices = [tree.lattice for tree in trees]
    paths = list(map(tree_paths, lattices))
    counts = np.array([len(own) for own in paths])
    sentences = [each.words_on(p) for each, own in zip(lattices, paths, strict=True) for p in own]
    trees = list(trees)
    for name, session in sessions.items():
        roots = np.repeat(session.roots_of(lattices), counts)
        if session.scorer.encoding.has_variants:  # the search has chosen among them
            way = -1 if session.scorer.backward else 1
            spellings = zip((tree.spellings[name] for tree in trees), paths, strict=True)
            strings = [(*each.on(path[::way]), END) for each, own in spellings for path in own]
            _, totals = session.read(roots, strings)
        else:
            totals = session.sentence_costs(sentences, roots)
        for number, (first, stop) in enumerate(pairwise(offsets(counts))):
            costs = _summing_to(lattices[number].costs[name], paths[number], totals[first:stop])
            trees[number] = trees[number].with_costs({name: costs})
    return trees


def _summing_to(costs: Floats, paths: Sequence[Ints], totals: Floats) -> Floats:
    costs = costs.copy()
    for path, total in zip(paths, totals, strict=True):
        costs[path[-1]] = total - costs[path[:-1]].sum()
    return costs


def _agreeing(whole: EncodedLattice, tree: EncodedLattice, originals: Ints) -> Lattice:
    """The lattice with the tree's costs on the tree's best path, and no path cheaper than that."""
    in_tree, lattice = best_path(tree.lattice), whole.lattice
    path = originals[in_tree]
    costs = {name: lattice.costs[name].copy() for name in whole.spellings}
    for name, cost in costs.items():
        cost[path] = tree.lattice.costs[name][in_tree]
    weights = lattice.weights()
    heaviest = max(costs, key=lambda name: abs(weights[name]))
    if weights[heaviest]:
        weighed, reached = (
            whole.with_costs(costs).lattice.weighted_costs(),
            np.full(lattice.states, np.inf),
        )
        reached[0], reached[lattice.target[path]] = 0, np.cumsum(weighed[path])
        raised = shortfalls(lattice.source, lattice.target, weighed, reached)
        raised += 2 * ROUNDING  # so that none ties with it
        raised[path] = 0
        costs[heaviest] += raised / weights[heaviest]
    return whole.with_costs(costs).lattice
