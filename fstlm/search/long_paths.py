"""The models' costs for a few whole paths of a long lattice."""

import logging
from collections.abc import Sequence

import numpy as np

from fstlm.encoding.encoded_lattice import EncodedLattice
from fstlm.encoding.tokeniser import Tokeniser
from fstlm.encoding.units import END
from fstlm.lattice.arrays import Floats, Ints, offsets, pad_sequences
from fstlm.lattice.order import trim_and_sort
from fstlm.lattice.segments import cut_states
from fstlm.metrics.alignment import aligned_positions
from fstlm.search.lattice_search import Sessions
from fstlm.search.prefix_cache import session_capacity
from fstlm.search.session import ScorerSession
from fstlm.search.windows import max_window_units

log = logging.getLogger(__name__)

MAX_STRIDE = 128  # the units that are scored after each sliding context, which has as many
PADDING = -1


def score_long_paths(
    encoded: EncodedLattice, paths: Sequence[Ints], sessions: Sessions
) -> tuple[EncodedLattice, EncodedLattice]:
    """Score each path from start to end with every model.

    Returns:
        A tree with a branch for each path, in order, and the models' costs on each arc. And the
        lattice, shifted so that the first path has the same totals as in the tree.
    """
    costs_by_model = {
        name: _arc_costs(encoded, paths, name, session) for name, session in sessions.items()
    }
    shifted = {
        name: _shift_at_cuts(encoded, name, paths[0], costs[0])
        for name, costs in costs_by_model.items()
    }

    arcs = np.concatenate(paths)
    bounds = offsets(np.array([len(path) for path in paths]))
    source = np.arange(len(arcs))
    target = source + 1
    source[bounds[:-1]] = 0
    target[bounds[1:] - 1] = len(arcs)
    branches = trim_and_sort(source, target, 0, len(arcs))
    tree = encoded.take(branches._replace(arcs=arcs[branches.arcs]))
    tree_costs = {
        name: np.concatenate(costs)[branches.arcs] for name, costs in costs_by_model.items()
    }
    return tree.with_costs(tree_costs), encoded.with_costs(shifted)


def _shift_at_cuts(encoded: EncodedLattice, name: str, path: Ints, path_costs: Floats) -> Floats:
    """Return a model's arc costs, changed so that `path` sums to `path_costs` between cut states.

    All arcs into a cut state change alike, so the differences between paths stay as they are.
    """
    lattice = encoded.lattice
    costs = lattice.costs[name]
    shortfall = np.zeros(lattice.states)
    shortfall[lattice.target[path]] = np.cumsum(path_costs - costs[path])
    cuts = cut_states(lattice)
    shifts = np.zeros(lattice.states)
    shifts[cuts[1:]] = np.diff(shortfall[cuts])
    return costs + shifts[lattice.target]


def _arc_costs(
    encoded: EncodedLattice, paths: Sequence[Ints], name: str, session: ScorerSession
) -> list[Floats]:
    """Return one model's cost for each arc of each path. The last arc read has that of `</s>`."""
    lattice = encoded.lattice
    scorer = session.scorer
    spelling = encoded.spellings[name]
    direction = -1 if scorer.backward else 1
    strings = []
    arcs_of_units = []
    for path in paths:
        arcs = path[::direction]
        units = [*spelling.units_on(arcs), END]
        arc_of_unit = np.repeat(np.arange(len(arcs)), spelling.length[arcs])
        arc_of_unit = np.append(arc_of_unit, len(arcs) - 1)
        if isinstance(scorer.encoding, Tokeniser):  # whose tokens can merge across arcs
            (tokens,) = session.dictionary.encode_sentences([lattice.words_on(arcs)])
            arc_of_unit = arc_of_unit[aligned_positions(tokens, units[:-1])]
            units = [*tokens, END]
        strings.append(np.array(units))
        arcs_of_units.append(arc_of_unit)

    (root,) = session.lattice_roots([lattice])
    limit = max_window_units(scorer, lattice)
    length = max(map(len, strings)) - 1
    if length <= limit:
        unit_costs = _unit_costs(session, root, strings)
    else:
        stride = max(min(limit // 2, MAX_STRIDE), 1)
        message = "lattice %s: %s reads its %d units through a sliding context of %d to %d"
        log.info(message, lattice.key, name, length, stride, 2 * stride)
        unit_costs = [_sliding_costs(session, root, units, stride) for units in strings]
    return [
        np.bincount(arc_of_unit, costs, len(path)).astype(np.float64)[::direction]
        for path, arc_of_unit, costs in zip(paths, arcs_of_units, unit_costs, strict=True)
    ]


def _sliding_costs(session: ScorerSession, root: int, units: Ints, stride: int) -> Floats:
    """Return each unit's cost, where every `stride` units are read after the `stride` before."""
    starts = range(0, len(units), stride)
    rows = [units[max(start - stride, 0) : start + stride] for start in starts]
    batch_size = max(session_capacity(session) // (8 * stride), 1)  # a quarter of the memory
    costs = []
    for first in range(0, len(rows), batch_size):
        costs += _unit_costs(session, root, rows[first : first + batch_size])
    return np.concatenate([costs[0], *(row[stride:] for row in costs[1:])])


def _unit_costs(session: ScorerSession, root: int, strings: Sequence[Ints]) -> list[Floats]:
    """Return the cost of each unit of each string, read from the prefix `root`."""
    padded = pad_sequences(strings, PADDING)
    costs = np.zeros(padded.shape)
    prefixes = np.full(len(strings), root)
    for position, units in enumerate(padded):
        rows = np.flatnonzero(units != PADDING)
        prefixes[rows], costs[position, rows] = session.extend(prefixes[rows], units[rows])
    return [costs[: len(string), row] for row, string in enumerate(strings)]
