"""Arc posteriors, by the forward-backward algorithm."""

import numpy as np

from fstlm.errors import InputError
from fstlm.lattice.arrays import Floats, Ints
from fstlm.lattice.graph import Lattice
from fstlm.lattice.hypothesis import Posterior
from fstlm.lattice.kernel import kernel


def arc_posteriors(lattice: Lattice) -> Floats:
    """[arcs], where a path's probability is in proportion to e to the minus its cost."""
    if not lattice.acyclic:
        raise InputError("has a cycle, so it has no posteriors")
    costs, order = lattice.weigh(), np.arange(lattice.arcs)
    source, target, states = lattice.source, lattice.target, lattice.states
    forward = _log_sums(order, source, target, costs, states, 0)
    backward = _log_sums(order[::-1].copy(), target, source, costs, states, lattice.end)
    return np.exp(np.minimum(forward[source] - costs + backward[target] - backward[0], 0))


def word_posteriors(lattice: Lattice) -> list[Posterior]:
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
