"""The lattice search: two sweeps over the states of many lattices at once.

Hypotheses compete only with others on the same state. The first sweep keeps one a state, which
gives every arc an estimate of its cost, and so every state an estimated cost to the end. The
second keeps several, but only those whose whole path could come within the beam of the best.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fstlm.encoding.spelled import Spelled
from fstlm.errors import InputError
from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.paths import count_paths
from fstlm.search import kernels
from fstlm.search.batch import Batch
from fstlm.search.cache import ROOT, PrefixCache
from fstlm.search.defaults import BEAM
from fstlm.search.kernels import HYPOTHESIS, NONE
from fstlm.search.records import Growing, Records
from fstlm.search.trellis import Trellis, winners

MOST_HYPOTHESES = 20_000_000
ROUNDING = 1e-6


class Limits(NamedTuple):
    """What a sweep prunes."""

    width: int  # the most prefixes at a state
    state_ceiling: Floats  # the most that a hypothesis at the state may cost
    arc_ceiling: Floats  # the most that one may cost before the arc, to take it
    pinned: Ints  # a prefix that survives at the state in any case


def width_of(beam: float) -> int:
    """The most hypotheses at a state: 17 at the default beam, growing with its square."""
    return max(1, math.ceil(min(beam, 1e6) ** 2 / 6))


def load_of(spelled: Spelled, beam: float) -> int:
    """About how many of the model's states a lattice needs. Refuses one that cannot be searched."""
    lattice = spelled.lattice
    units = np.maximum(spelled.length, 1)
    paths = count_paths(lattice.source, lattice.target, lattice.states)
    most = (np.minimum(paths, width_of(beam))[lattice.source] * units).sum()
    if most > MOST_HYPOTHESES and beam > BEAM:
        raise InputError(
            f"has {paths[-1]:.3g} paths, too many for --beam {beam:g}, which could score more "
            f"than {MOST_HYPOTHESES:,} hypotheses; use a narrower beam"
        )
    return int(max(units.sum(), most / width_of(BEAM)))


def search(spelled: Sequence[Spelled], cache: PrefixCache, name: str, beam: float) -> Trellis:
    """Search acyclic lattices that each have a path.

    Args:
        name: of the model's score, which the lattices have with one weight. Its costs are replaced.
        beam: 0 stops after the first sweep, and infinity prunes nothing.
    """
    lm_weight = spelled[0].lattice.weights()[name]
    batch = Batch.join(spelled, [each.lattice.weigh({name: 0}) for each in spelled])
    schedule = batch.schedule()
    arcs = len(batch.source)
    pinned = np.full(batch.states, NONE)
    greedy = Limits(1, np.full(batch.states, np.inf), np.full(arcs, np.inf), pinned)
    hypotheses = _sweep(batch, schedule, cache, lm_weight, greedy)
    estimates, moved = np.empty(arcs), hypotheses[len(spelled) :]
    estimates[moved["arc"]] = moved["lm_cost"]
    if beam > 0:
        for winner in winners(batch, hypotheses)[batch.ends]:
            trail = hypotheses[kernels.trace_back(hypotheses, winner)]
            pinned[trail["state"]] = trail["prefix"]
        expected = batch.cost + lm_weight * estimates
        ahead = batch.to_end(expected)
        best = np.repeat(ahead[batch.starts], np.diff(batch.state_bounds))
        ceiling = best + beam + ROUNDING - ahead
        limits = Limits(width_of(beam), ceiling, ceiling[batch.target] - expected, pinned)
        hypotheses = _sweep(batch, schedule, cache, lm_weight, limits)
    return Trellis(spelled, name, batch, hypotheses, estimates)


def _sweep(
    batch: Batch, schedule: list[Ints], cache: PrefixCache, lm_weight: float, limits: Limits
) -> Records:
    """All the hypotheses made. In each tick every one that is on an arc reads one unit."""
    table = Growing(HYPOTHESIS)
    table.reserve(len(batch.starts))
    table.size = len(batch.starts)
    table.used[:] = (0, 0, ROOT, 0, 0, 0, NONE, NONE, NONE, NONE)
    table.used["state"] = batch.starts
    latest, degree = np.full(batch.states, NONE), np.diff(batch.first_arc)
    arcs = batch.first_arc, batch.target, batch.cost, batch.first_unit, batch.length

    moving = np.arange(table.size)
    for states in schedule:
        moving = kernels.arrive(table.rows, moving, latest)
        survivors = kernels.compete(
            table.rows, states, latest, limits.width, limits.state_ceiling, limits.pinned
        )
        table.reserve(degree[table.rows["state"][survivors]].sum())
        rows, before = table.rows, table.size
        table.size = kernels.depart(rows, before, survivors, *arcs, limits.arc_ceiling)
        moving = np.concatenate((moving, np.arange(before, table.size)))
        reading = moving[rows["unread"][moving] > 0]
        units = batch.units[rows["position"][reading]]
        kernels.read_unit(rows, reading, *cache.extend(rows["prefix"][reading], units), lm_weight)
    return table.used
