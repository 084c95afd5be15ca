"""The lattice search: three sweeps over the states of many lattices at once.

Hypotheses compete only with others on the same state, and go on only if their whole path could come
near the best one known. That takes an estimate of the cost to the end, which each sweep improves
for the next.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fstlm.encoding.encoded_lattice import EncodedLattice
from fstlm.errors import InputError
from fstlm.lattice.arrays import Ints
from fstlm.lattice.paths import count_paths
from fstlm.scorers.protocol import is_expensive
from fstlm.search import kernels
from fstlm.search.batch import Batch
from fstlm.search.defaults import BEAM
from fstlm.search.kernels import HYPOTHESIS, NONE, READING
from fstlm.search.pruning import LookAhead, PruningLimits
from fstlm.search.records import GrowingTable
from fstlm.search.session import ScorerSession
from fstlm.search.trellis import Sweep, Trellis

Sessions = Mapping[str, ScorerSession]  # by the name of the model's score

# The margins of the first two sweeps, as multiples of the beam.
FIRST_MARGIN, SECOND_MARGIN = 0.6, 2.2
WIDEST = 1e6  # as good as infinite
MAX_HYPOTHESES = 20_000_000
NARROW_IT = "use a narrower beam or a shorter n-best list"


def width_of(beam: float) -> int:
    """The most hypotheses at a state in the last sweep."""
    return max(1, math.ceil(min(beam, WIDEST) ** 2 / 4))


def estimate_states(encoded: EncodedLattice, beam: float, every_arc: bool, recombines: bool) -> int:
    """About how many of the model's states a lattice needs. Refuses one that cannot be searched.

    Args:
        every_arc: whether more than its best path will be asked for.
        recombines: whether the models forget all but the last words, so that paths do not count.
    """
    lattice = encoded.lattice
    units = np.max([each.length for each in encoded.spellings.values()], axis=0, initial=1)
    if recombines:
        return int(units.sum() * width_of(min(beam, 2 * BEAM)) / width_of(BEAM))
    paths = count_paths(lattice.source, lattice.target, lattice.states)
    most = (np.minimum(paths, width_of(beam))[lattice.source] * units).sum()
    if most > MAX_HYPOTHESES and beam > BEAM:
        raise InputError(
            f"has {paths[-1]:.3g} paths, and could need more than {MAX_HYPOTHESES:,} hypotheses; "
            + NARROW_IT
        )
    share = min(max(beam, BEAM), 2 * BEAM) ** 2 / 100 + 0.3 * every_arc  # as measured on Multi30k
    return int(max(units.sum(), most / width_of(BEAM)) * share)


def search(
    encoded: Sequence[EncodedLattice], sessions: Sessions, beam: float, scale: float
) -> Trellis:
    """Search acyclic lattices that each have a path.

    They have the models' scores, with the same weights in all. Those costs are replaced.

    Args:
        beam: in the models' own costs, so that it suits any weights. Infinity prunes nothing.
        scale: the weight of those costs.
    """
    names, models = list(sessions), dict(enumerate(sessions.values()))
    batch, lattices = Batch.join(encoded, names), [each.lattice for each in encoded]
    roots = np.array([session.roots_of(lattices) for session in models.values()]).T
    sweep = partial(_sweep, batch, models, roots)
    if beam >= WIDEST:
        only = sweep(PruningLimits.none(batch, width_of(beam)))
        return Trellis(encoded, names, batch, only, lambda: only)

    look_ahead, margin = LookAhead(batch), scale * beam
    if cheap := {n: session for n, session in models.items() if not is_expensive(session.scorer)}:
        guess = sum(batch.weights[n] * look_ahead.estimates[n] for n in models if n not in cheap)
        guessed = replace(batch, cost=batch.cost + guess)
        look_ahead.learn(_sweep(guessed, cheap, roots, PruningLimits.none(batch, 1)), cheap)
    last = sweep(look_ahead.first_limits(FIRST_MARGIN * margin))
    last = sweep(look_ahead.limits_after(last, 1, SECOND_MARGIN * margin))
    last = sweep(look_ahead.limits_after(last, width_of(beam), margin))
    return Trellis(encoded, names, batch, last, partial(sweep, PruningLimits.none(batch, 1)))


def _sweep(
    batch: Batch, models: Mapping[int, ScorerSession], roots: Ints, limits: PruningLimits
) -> Sweep:
    """In each tick every hypothesis that is on an arc reads one unit with each of these models."""
    tables = hypotheses, readings = (
        GrowingTable(HYPOTHESIS),
        GrowingTable(READING, len(batch.weights)),
    )
    for table in tables:
        table.reserve(len(roots))
        table.size = len(roots)
    hypotheses.used[:], readings.used[:] = (0, 0, 0, 0, 0, NONE, NONE, NONE, NONE, True), 0
    hypotheses.used["state"], readings.used["prefix"] = batch.starts, roots
    latest, degree = np.full(batch.states, NONE), np.diff(batch.first_arc)
    arcs = batch.first_arc, batch.target, batch.cost, batch.ticks, limits.arc_ceiling, limits.pinned

    moving = np.arange(len(roots))
    for states in batch.schedule:
        moving = kernels.arrive(hypotheses.rows, readings.rows, moving, latest)
        survivors = kernels.compete(
            hypotheses.rows, states, latest, limits.width, limits.state_ceiling
        )
        before, more = hypotheses.size, degree[hypotheses.rows["state"][survivors]].sum()
        if before + more > 4 * MAX_HYPOTHESES:
            raise InputError(f"the search has grown to {before + more:,} hypotheses; {NARROW_IT}")
        for table in tables:
            table.reserve(more)
        rows = hypotheses.rows, readings.rows
        hypotheses.size = readings.size = kernels.depart(rows[0], rows[1], before, survivors, *arcs)
        moving = np.concatenate((moving, np.arange(before, hypotheses.size)))
        for model, session in models.items():
            spelling = batch.spellings[model][:3]
            busy, prefixes, units = kernels.next_units(*rows, model, moving, *spelling)
            kernels.charge(
                *rows, model, busy, *session.extend(prefixes, units), batch.weights[model]
            )
    return Sweep(hypotheses.used, readings.used["cost"])
