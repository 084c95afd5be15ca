"""Arc posteriors, by the forward-backward algorithm."""

import numpy as np

from fstlm.errors import InputError
from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.graph import Graph
from fstlm.lattice.hypothesis import Posterior
from fstlm.lattice.kernel import kernel


def arc_posteriors(lattice: Graph) -> Floats:
    """[arcs], where a path's probability is in proportion to e to the minus its cost."""
    if not lattice.acyclic:
        raise InputError("has a cycle, so it has no posteriors")
    costs, order = lattice.weighted_costs(), np.arange(lattice.arcs)
    source, target, states = lattice.source, lattice.target, lattice.states
    forward = _log_sums(order, source, target, costs, states, 0)
    backward = _log_sums(order[::-1].copy(), target, source, costs, states, lattice.end)
    return np.exp(np.minimum(forward[source] - costs + backward[target] - backward[0], 0))


def sample_paths(lattice: Graph, scale: float, count: int) -> list[Ints]:
    """Paths of an acyclic lattice, drawn with a fixed seed, by their costs times `scale`."""
    costs, source, target = scale * lattice.weighted_costs(), lattice.source, lattice.target
    order = np.arange(lattice.arcs - 1, -1, -1)
    ahead = _log_sums(order, target, source, costs, lattice.states, lattice.end)
    # A state's arcs have shares that sum to 1, so its own lie between its number and the next.
    edges = np.cumsum(np.exp(ahead[target] - costs - ahead[source]))
    random, states, steps = np.random.default_rng(0), np.zeros(count, np.int64), []
    while (going := states != lattice.end).any():
        drawn = np.searchsorted(edges, states + random.random(count))
        arcs = np.clip(drawn, lattice.first_arc[states], lattice.first_arc[states + 1] - 1)
        steps.append(np.where(going, arcs, -1))
        states = target[arcs]
    return [path[path >= 0] for path in np.transpose(steps)]


def word_posteriors(lattice: Graph) -> list[Posterior]:
    probabilities, (words, places) = arc_posteriors(lattice), lattice.vocabulary
    return [
        Posterior(
            int(lattice.source[arc]),
            int(lattice.target[arc]),
            words[places[arc]],
            float(probabilities[arc]),
            None if lattice.times is None else tuple(lattice.times[arc].tolist()),
        )
        for arc in np.flatnonzero(places)
    ]


@kernel
def _log_sums(
    order: Ints, near: Ints, far: Ints, costs: Floats, states: int, origin: int
) -> Floats:
    """[states], the log of the summed probability of all ways from the origin."""
    sums = np.full(states, -np.inf)
    sums[origin] = 0
    for arc in order:
        sums[far[arc]] = np.logaddexp(sums[far[arc]], sums[near[arc]] - costs[arc])
    return sums
