"""The decoder of the thesis (Gao 2016), as a baseline: a left-to-right beam search over words.

Hypotheses of the same length compete wherever in the lattice they are, with no look-ahead.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

import fstlm
from fstlm.encoding.composition import spell_by_composition
from fstlm.encoding.encoded_lattice import Dictionary, Spelling
from fstlm.encoding.transducer import Transducer
from fstlm.encoding.units import END
from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.graph import Weights
from fstlm.search.prefix_cache import ROOT, PrefixCache
from fstlm.search.stats import SearchStats
from recipes.running import Outcome

DEFAULT_WIDTH = 12


class PartialPath(NamedTuple):
    """A hypothesis in the beam. Hypotheses sort by cost."""

    cost: float
    prefix: int  # its node in the prefix cache
    state: int
    arcs: tuple[int, ...]


Expansion = tuple[PartialPath, int]  # a hypothesis, and an arc that leaves its state

# How a step's expansions are batched for the model. The thesis made one call for each arc online,
# and one for each state after the FST transform. One call for the whole beam is the fastest.
BATCHING: dict[str, Callable[[list[list[Expansion]]], list[list[Expansion]]]] = {
    "arc": lambda by_state: [[expansion] for group in by_state for expansion in group],
    "state": lambda by_state: by_state,
    "beam": lambda by_state: [[expansion for group in by_state for expansion in group]],
}


def decode_all(
    lattices: Iterable[fstlm.Lattice],
    model: fstlm.Model,
    weights: Weights,
    batching: str,
    width: int = DEFAULT_WIDTH,
) -> Outcome:
    """Return the text and cost of each lattice's best path, with the LM steps and time taken.

    `batching` is a key of BATCHING, and `width` is the number of hypotheses in the beam.
    """
    dictionary = Dictionary(model.encoding)
    transducer = Transducer(model.encoding)
    scorer = model.scorer
    stats = SearchStats()
    texts = []
    costs = []
    started = time.perf_counter()
    cpu_started = time.process_time()
    for unweighted in lattices:
        lattice = unweighted.with_weights(weights)
        if batching == "state":
            spelling = spell_by_composition(lattice, transducer)
        else:
            spelling = dictionary.spell(lattice)
        with PrefixCache(scorer, stats=stats) as cache:
            best = _decode(lattice, spelling, cache, weights["nlm"], batching, width)
        texts.append(lattice.hypothesis(np.array(best.arcs)).text)
        costs.append(best.cost)
    return {
        "texts": texts,
        "costs": costs,
        "lm_steps": stats.steps,
        "seconds": time.perf_counter() - started,
        "cpu_seconds": time.process_time() - cpu_started,
    }


def _decode(
    lattice: fstlm.Lattice,
    spelling: Spelling,
    cache: PrefixCache,
    lm_weight: float,
    batching: str,
    width: int,
) -> PartialPath:
    """Extend the beam by one arc at a time, until its best hypothesis is a complete path."""
    arc_costs = lattice.weighted_costs()

    def expansions_of(path: PartialPath) -> list[Expansion]:
        arcs = range(lattice.first_arc[path.state], lattice.first_arc[path.state + 1])
        return [(path, arc) for arc in arcs]

    beam = [PartialPath(0.0, ROOT, 0, ())]
    while beam[0].state != lattice.end:
        candidates = [path for path in beam if path.state == lattice.end]
        by_state = [expansions_of(path) for path in beam if path.state != lattice.end]
        for batch in BATCHING[batching](by_state):
            prefixes, lm_costs = _score_expansions(lattice, spelling, batch, cache)
            for (path, arc), prefix, lm_cost in zip(batch, prefixes, lm_costs, strict=True):
                cost = float(path.cost + arc_costs[arc] + lm_weight * lm_cost)
                candidates.append(PartialPath(cost, prefix, lattice.target[arc], (*path.arcs, arc)))
        beam = sorted(candidates)[:width]
    return beam[0]


def _score_expansions(
    lattice: fstlm.Lattice, spelling: Spelling, expansions: Sequence[Expansion], cache: PrefixCache
) -> tuple[Ints, Floats]:
    """Return the prefix that each expansion leads to, and the LM's cost for its arc."""
    prefixes, arcs = np.array([(path.prefix, arc) for path, arc in expansions]).T.copy()
    is_final = lattice.target[arcs] == lattice.end
    lengths = np.where(is_final, 1, spelling.length[arcs])
    units = np.append(spelling.units, END)  # a final arc reads the last of these
    lm_costs = np.zeros(len(arcs))
    for position in range(lengths.max()):
        rows = np.flatnonzero(lengths > position)
        indices = np.where(is_final[rows], -1, spelling.first[arcs[rows]] + position)
        prefixes[rows], unit_costs = cache.extend(prefixes[rows], units[indices])
        lm_costs[rows] += unit_costs
    return prefixes, lm_costs
