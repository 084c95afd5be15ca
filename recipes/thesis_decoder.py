"""The decoder of the thesis (Gao 2016), as a baseline: a left-to-right beam over words.

Hypotheses of one length compete wherever in the lattice they are, with no look-ahead.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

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

WIDTH = 12


class Partial(NamedTuple):
    cost: float
    prefix: int
    state: int
    arcs: tuple[int, ...]


Move = tuple[Partial, int]  # a hypothesis, and an arc that leaves its state

# How a step's moves are grouped into calls of the model. The thesis made one call an arc online,
# and one a state after the FST transform. One for the whole beam is the decoder at its best.
CALLS: dict[str, Callable[[list[list[Move]]], list[list[Move]]]] = {
    "arc": lambda by_state: [[move] for moves in by_state for move in moves],
    "state": lambda by_state: by_state,
    "beam": lambda by_state: [[move for moves in by_state for move in moves]],
}


def decode_all(
    lattices: Iterable[fstlm.Lattice],
    model: fstlm.Model,
    weights: Weights,
    calls: str,
    width: int = WIDTH,
) -> dict[str, Any]:
    """The answers' texts and costs, and the work that they took."""
    dictionary, transducer, effort = (
        Dictionary(model.encoding),
        Transducer(model.encoding),
        SearchStats(),
    )
    scorer, texts, costs = model.scorer, [], []
    began, cpu = time.perf_counter(), time.process_time()
    for each in lattices:
        lattice = each.with_weights(weights)
        composed = calls == "state"
        spelling = (
            spell_by_composition(lattice, transducer) if composed else dictionary.spell(lattice)
        )
        with PrefixCache(scorer, stats=effort) as cache:
            best = _decode(lattice, spelling, cache, weights["nlm"], calls, width)
        texts.append(lattice.hypothesis(np.array(best.arcs)).text)
        costs.append(best.cost)
    times = {"seconds": time.perf_counter() - began, "cpu_seconds": time.process_time() - cpu}
    return {"texts": texts, "costs": costs, "lm_steps": effort.steps, **times}


def _decode(
    lattice: fstlm.Lattice,
    spelling: Spelling,
    cache: PrefixCache,
    weight: float,
    calls: str,
    width: int,
) -> Partial:
    own = lattice.weighted_costs()
    beam = [Partial(0.0, ROOT, 0, ())]
    while beam[0].state != lattice.end:
        going = [each for each in beam if each.state != lattice.end]
        rivals = [each for each in beam if each.state == lattice.end]
        by_state = [
            [(h, a) for a in range(*lattice.first_arc[h.state : h.state + 2])] for h in going
        ]
        for moves in CALLS[calls](by_state):
            prefixes, charges = _read(lattice, spelling, moves, cache)
            for (old, arc), prefix, charge in zip(moves, prefixes, charges, strict=True):
                cost = old.cost + own[arc] + weight * charge
                rivals.append(Partial(float(cost), prefix, lattice.target[arc], (*old.arcs, arc)))
        beam = sorted(rivals)[:width]
    return beam[0]


def _read(
    lattice: fstlm.Lattice, spelling: Spelling, moves: Sequence[Move], cache: PrefixCache
) -> tuple[Ints, Floats]:
    """The prefix after each move, and the model's cost for it."""
    prefixes, arcs = np.array([(old.prefix, arc) for old, arc in moves]).T.copy()
    closing = lattice.target[arcs] == lattice.end
    lengths, charges = np.where(closing, 1, spelling.length[arcs]), np.zeros(len(arcs))
    units = np.append(spelling.units, END)
    for place in range(lengths.max()):
        rows = np.flatnonzero(lengths > place)
        at = np.where(closing[rows], -1, spelling.first[arcs[rows]] + place)
        prefixes[rows], costs = cache.extend(prefixes[rows], units[at])
        charges[rows] += costs
    return prefixes, charges
