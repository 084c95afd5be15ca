"""Lattice pruning, to a beam or to a number of arcs."""

from collections.abc import Sequence

import numpy as np

from fstlm.errors import InputError
from fstlm.lattice.arrays import Flags, Ints
from fstlm.lattice.graph import Graph
from fstlm.lattice.order import Subgraph, trim_and_sort
from fstlm.lattice.paths import best_path, distances_from_start, distances_to_end, follow_arcs

COST_TOLERANCE = 1e-6  # path costs that differ by no more than this are taken to be equal


def check_beam(beam: float, flag: str) -> None:
    """Raise an InputError that names the option `flag` if a beam is negative or NaN."""
    if not beam >= 0:
        raise InputError(f"{flag} must be 0 or more, not {beam}")


def prune_to_beam(lattice: Graph, beam: float) -> Subgraph:
    """Select the arcs of the paths that cost at most `beam` more than the best path.

    The lattice must have a path.
    """
    costs = lattice.weighted_costs()
    forward, _ = distances_from_start(lattice, costs)
    backward, _ = distances_to_end(lattice, costs)
    best_cost_through = forward[lattice.source] + costs + backward[lattice.target]
    keep = best_cost_through <= backward[0] + beam + COST_TOLERANCE
    keep[best_path(lattice)] = True  # even if rounding errors exceed the tolerance
    return _select_arcs(lattice, keep)


def prune_to_size(lattice: Graph, max_arcs: int, paths: Sequence[Ints]) -> Subgraph:
    """Select the given paths, and then the best other paths while the total fits in `max_arcs`.

    Closing arcs are not counted. Arcs that tie are taken in a fixed random order, so that those
    selected are a fair sample.
    """
    is_inner = lattice.target != lattice.end
    if is_inner.sum() <= max_arcs:
        return Subgraph(np.arange(lattice.arcs), lattice.source, lattice.target, lattice.acyclic)
    costs = lattice.weighted_costs()
    forward, best_incoming = distances_from_start(lattice, costs)
    backward, best_outgoing = distances_to_end(lattice, costs)
    best_cost_through = forward[lattice.source] + costs + backward[lattice.target]
    shuffled = np.random.default_rng(0).permutation(lattice.arcs)
    best_first = shuffled[np.argsort(best_cost_through[shuffled], kind="stable")]

    keep = np.zeros(lattice.arcs, np.bool_)
    keep[np.concatenate(paths)] = True
    budget = max_arcs - (keep & is_inner).sum()
    for arc in best_first:
        if keep[arc]:
            continue
        before = follow_arcs(best_incoming, lattice.source, lattice.source[arc])
        after = follow_arcs(best_outgoing, lattice.target, lattice.target[arc])
        path = np.union1d([arc, *before], after)
        budget -= (is_inner[path] & ~keep[path]).sum()
        if budget < 0:
            break
        keep[path] = True
    return _select_arcs(lattice, keep)


def _select_arcs(lattice: Graph, keep: Flags) -> Subgraph:
    """Return the trimmed, sorted subgraph of the arcs in a mask."""
    arcs = np.flatnonzero(keep)
    trimmed = trim_and_sort(lattice.source[arcs], lattice.target[arcs], 0, lattice.end)
    return trimmed._replace(arcs=arcs[trimmed.arcs])
