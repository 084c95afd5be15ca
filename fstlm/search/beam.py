"""The lattice search: three sweeps over the states of many lattices at once.

Hypotheses compete only with others on the same state, and go on only if their whole path could come
near the best one known. That takes an estimate of the cost to the end, which each sweep improves
for the next.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from fstlm.encoding.spelled import Spelled
from fstlm.errors import InputError
from fstlm.lattice.paths import count_paths
from fstlm.search import kernels
from fstlm.search.batch import Batch
from fstlm.search.cache import ROOT, PrefixCache
from fstlm.search.defaults import BEAM
from fstlm.search.kernels import HYPOTHESIS, NONE
from fstlm.search.limits import Limits, LookAhead
from fstlm.search.records import Growing, Records
from fstlm.search.trellis import Trellis

# The margins of the first two sweeps, as multiples of the beam.
FIRST_MARGIN, SECOND_MARGIN = 0.6, 2.2
WIDEST = 1e6  # as good as infinite
MOST_HYPOTHESES = 20_000_000


def width_of(beam: float) -> int:
    """The most hypotheses at a state in the last sweep."""
    return max(1, math.ceil(min(beam, WIDEST) ** 2 / 4))


def load_of(spelled: Spelled, beam: float, every_arc: bool) -> int:
    """About how many of the model's states a lattice needs. Refuses one that cannot be searched.

    Args:
        every_arc: whether more than its best path will be asked for.
    """
    lattice = spelled.lattice
    units = np.maximum(spelled.length, 1)
    paths = count_paths(lattice.source, lattice.target, lattice.states)
    most = (np.minimum(paths, width_of(beam))[lattice.source] * units).sum()
    if most > MOST_HYPOTHESES and beam > BEAM:
        raise InputError(
            f"has {paths[-1]:.3g} paths, and could need more than {MOST_HYPOTHESES:,} hypotheses; "
            "use a narrower beam or a shorter n-best list"
        )
    share = min(max(beam, BEAM), 2 * BEAM) ** 2 / 100 + 0.3 * every_arc  # as measured on Multi30k
    return int(max(units.sum(), most / width_of(BEAM)) * share)


def search(spelled: Sequence[Spelled], cache: PrefixCache, name: str, beam: float) -> Trellis:
    """Search acyclic lattices that each have a path.

    Args:
        name: of the model's score, which the lattices have with one weight. Its costs are replaced.
        beam: in the model's own costs, so that it suits any weight. Infinity prunes nothing.
    """
    batch = Batch.join(spelled, name)
    sweep = partial(_sweep, batch, cache)
    if beam >= WIDEST:
        hypotheses = sweep(Limits.none(batch, width_of(beam)))
        return Trellis(spelled, name, batch, hypotheses, lambda: hypotheses)
    look_ahead = LookAhead(batch)
    hypotheses = sweep(look_ahead.first_limits(FIRST_MARGIN * beam))
    hypotheses = sweep(look_ahead.limits_after(hypotheses, 1, SECOND_MARGIN * beam))
    hypotheses = sweep(look_ahead.limits_after(hypotheses, width_of(beam), beam))
    return Trellis(spelled, name, batch, hypotheses, partial(sweep, Limits.none(batch, 1)))


def _sweep(batch: Batch, cache: PrefixCache, limits: Limits) -> Records:
    """All the hypotheses made. In each tick every one that is on an arc reads one unit."""
    table = Growing(HYPOTHESIS)
    table.reserve(len(batch.starts))
    table.size = len(batch.starts)
    table.used[:] = (0, 0, ROOT, 0, 0, 0, NONE, NONE, NONE, NONE)
    table.used["state"] = batch.starts
    latest, degree = np.full(batch.states, NONE), np.diff(batch.first_arc)
    arcs = batch.first_arc, batch.target, batch.cost, batch.first_unit, batch.length

    moving = np.arange(table.size)
    for states in batch.schedule:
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
        prefixes, costs = cache.extend(rows["prefix"][reading], units)
        kernels.read_unit(rows, reading, prefixes, costs, batch.lm_weight)
    return table.used
