"""Cutting a lattice down to its best arcs."""

from collections.abc import Sequence

import numpy as np

from fstlm.errors import InputError
from fstlm.lattice.arrays import Flags, Ints
from fstlm.lattice.graph import Graph
from fstlm.lattice.order import Subgraph, arrange
from fstlm.lattice.paths import best_path, follow, from_start, to_end

ROUNDING = 1e-6


def check_beam(beam: float, flag: str) -> None:
    if not beam >= 0:
        raise InputError(f"{flag} must be 0 or more, not {beam}")


def within_beam(lattice: Graph, beam: float) -> Subgraph:
    """The arcs of the paths that cost at most `beam` more than the best, which there must be."""
    costs = lattice.weighted_costs()
    before, after = from_start(lattice, costs)[0], to_end(lattice, costs)[0]
    through = before[lattice.source] + costs + after[lattice.target]
    near = through <= after[0] + beam + ROUNDING
    near[best_path(lattice)] = True  # whatever the rounding
    return _arranged(lattice, near)


def within_size(lattice: Graph, arcs: int, paths: Sequence[Ints]) -> Subgraph:
    """These paths, and the best others while they fit in `arcs` arcs, closing arcs aside.

    Arcs that tie are taken in a fixed random order, so that those shown are a fair sample.
    """
    inner = lattice.target != lattice.end
    if inner.sum() <= arcs:
        return Subgraph(np.arange(lattice.arcs), lattice.source, lattice.target, lattice.acyclic)
    costs = lattice.weighted_costs()
    (before, arc_into), (after, arc_from) = from_start(lattice, costs), to_end(lattice, costs)
    through = before[lattice.source] + costs + after[lattice.target]
    shuffled = np.random.default_rng(0).permutation(lattice.arcs)

    kept = np.zeros(lattice.arcs, np.bool_)
    kept[np.concatenate(paths)] = True
    room = arcs - (kept & inner).sum()
    for arc in shuffled[np.argsort(through[shuffled], kind="stable")]:
        if kept[arc]:
            continue
        way_in = follow(arc_into, lattice.source, lattice.source[arc])
        path = np.union1d([arc, *way_in], follow(arc_from, lattice.target, lattice.target[arc]))
        room -= (inner[path] & ~kept[path]).sum()
        if room < 0:
            break
        kept[path] = True
    return _arranged(lattice, kept)


def _arranged(lattice: Graph, chosen: Flags) -> Subgraph:
    arcs = np.flatnonzero(chosen)
    kept = arrange(lattice.source[arcs], lattice.target[arcs], 0, lattice.end)
    return kept._replace(arcs=arcs[kept.arcs])
