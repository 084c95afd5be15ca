"""Rescoring a long lattice as many overlapping windows, which are searched in batches.

A neural model never recombines hypotheses. Over a long lattice, those that survive would differ
only in their distant past, and would crowd out the choices at hand. A Transformer also has a
length limit. So the lattice is cut into *cores*, and each is searched within a *window* that adds
the lattice to its left, as context, and some to its right, as look-ahead.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fstlm.encoding.encoded_lattice import EncodedLattice, Spelling
from fstlm.lattice.arrays import Floats, Ints, concat_ranges, offsets
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.order import Subgraph, trim_and_sort
from fstlm.lattice.paths import distances_to_end, follow_arcs
from fstlm.lattice.segments import (
    concatenate,
    cut_states,
    is_long,
    likely_cuts,
    longest_lengths,
    segment,
)
from fstlm.scorers.protocol import Scorer, has_few_states
from fstlm.search.directions import rescore_both_directions, total_weight
from fstlm.search.lattice_search import INFINITE_BEAM, Sessions, estimate_states
from fstlm.search.prefix_cache import session_capacity
from fstlm.search.session import max_context_length

log = logging.getLogger(__name__)

# A Transformer's step takes time in proportion to its history. On a long lattice it reads no more
# units than this at once, even if its own limit is higher.
MAX_HISTORY = 2048
# The fewest words of a core. A window adds half as many on the left, and a quarter on the right.
# The first size whose windows fit every model is used.
CORE_SIZES = 32, 16, 8, 4
# The name of a score of weight 0 that carries each arc's index in the long lattice.
ARC_INDEX = "index of the arc"


class Window(NamedTuple):
    """The cut states that bound a window and its core.

    Attributes:
        joints: the cut states at which the rescored core keeps a single history, so that they are
            cut states of the rescored lattice too. The last is the end of the core.
    """

    start: int
    core_start: int
    joints: tuple[int, ...]
    end: int


class _Core(NamedTuple):
    """A rescored core: its arcs in the long lattice, and each model's cost for them."""

    subgraph: Subgraph
    costs: Mapping[str, Floats]


def max_path_units(scorer: Scorer, lattice: Lattice) -> int:
    """Return the most units of a path that a model can read after the lattice's context."""
    context_units = max_context_length(scorer) if lattice.context else 0
    return scorer.max_units - 1 - context_units


def max_window_units(scorer: Scorer, lattice: Lattice) -> int:
    """Return the most units of a long lattice that a model reads at once."""
    limit = max_path_units(scorer, lattice)
    return min(limit, MAX_HISTORY) if scorer.needs_ancestors and not scorer.reads else limit


def cut_to_fit(
    encoded: EncodedLattice, scorers: Mapping[str, Scorer], beam: float
) -> EncodedLattice | None:
    """Return a lattice for which `plan_windows` has windows, or None if it must be searched whole.

    If the lattice's own cut states are too far apart for a model's limit, the likeliest states of
    its best path are made cut states, by dropping the paths that avoid them.
    """
    if plan_windows(encoded, scorers, beam):
        return encoded
    lattice = encoded.lattice
    if not _suits_windows(lattice, scorers, beam):
        return None
    bounds = likely_cuts(lattice, 1 / max(total_weight([encoded], scorers), 1))
    cut = encoded.take(concatenate([segment(lattice, *ends) for ends in pairwise(bounds)]))
    if not plan_windows(cut, scorers, beam):
        return None
    log.warning(
        "lattice %s: too few states are on all paths to cut it to the model's length; it is cut at "
        "its likeliest states, which drops %d of its %d arcs",
        lattice.key,
        lattice.arcs - cut.lattice.arcs,
        lattice.arcs,
    )
    return cut


def _suits_windows(lattice: Lattice, scorers: Mapping[str, Scorer], beam: float) -> bool:
    """Return whether a lattice is long, and has a pruned search by a neural language model."""
    all_recombine = all(map(has_few_states, scorers.values()))
    reads_source = any(scorer.reads for scorer in scorers.values())
    return beam < INFINITE_BEAM and not all_recombine and not reads_source and is_long(lattice)


def plan_windows(
    encoded: EncodedLattice, scorers: Mapping[str, Scorer], beam: float
) -> list[Window]:
    """Return the windows in which to search a lattice, or none if it is to be searched whole.

    It is searched whole if it is not long, if nothing is to be pruned, if all the models are
    n-grams, if a model attends to a source, or if no windows fit the models' length limits.
    """
    lattice = encoded.lattice
    if not _suits_windows(lattice, scorers, beam):
        return []

    cuts = cut_states(lattice)
    positions = longest_lengths(lattice, lattice.has_word.astype(int))[cuts]
    units_and_limits = [
        (
            longest_lengths(lattice, encoded.spellings[name].length),
            max_window_units(scorer, lattice),
        )
        for name, scorer in scorers.items()
    ]
    for core_size in CORE_SIZES:
        windows = list(_windows(cuts, positions, core_size))
        starts = [window.start for window in windows]
        ends = [window.end for window in windows]
        if all((units[ends] - units[starts]).max() <= limit for units, limit in units_and_limits):
            return windows
    return []


def _windows(cuts: Ints, positions: Ints, core_size: int) -> Iterator[Window]:
    """Yield windows whose cores cover the lattice. `positions` counts the words before each cut."""
    last = len(cuts) - 1

    def cut_after(index: int, words: int) -> int:
        return min(int(np.searchsorted(positions, positions[index] + words)), last)

    def spaced(first: int, final: int, words: int) -> list[int]:
        indices = [first]
        while indices[-1] < final:
            indices.append(min(cut_after(indices[-1], words), final))
        return indices

    for core_start, core_end in pairwise(spaced(0, last, core_size)):
        context_start = positions[core_start] - core_size // 2
        start = max(int(np.searchsorted(positions, context_start, "right")) - 1, 0)
        end = cut_after(core_end, core_size // 4)
        joints = cuts[spaced(core_start, core_end, core_size // 4)[1:]].tolist()
        yield Window(int(cuts[start]), int(cuts[core_start]), tuple(joints), int(cuts[end]))


def rescore_in_windows(
    encoded: EncodedLattice,
    windows: Sequence[Window],
    sessions: Sessions,
    beam: float,
    every_arc: bool,
) -> EncodedLattice:
    """Return the lattice with the costs that the models give each core within its window.

    Each core is expanded as `Trellis.lattices` describes, except at its start and its joints.
    """
    lattice = encoded.lattice
    indexed = encoded.with_costs({ARC_INDEX: np.arange(lattice.arcs, dtype=np.float64)})
    indexed = indexed.with_weights({ARC_INDEX: 0})
    cores = []
    for batch in _batches(indexed, windows, sessions, beam, every_arc):
        rescored = rescore_both_directions(list(batch.values()), sessions, beam, every_arc)
        for window, each in zip(batch, rescored, strict=True):
            cores.append(_extract_core(lattice, window, each.lattice, list(sessions)))
    joined = encoded.take(concatenate([core.subgraph for core in cores]))
    return joined.with_costs(
        {name: np.concatenate([core.costs[name] for core in cores]) for name in sessions}
    )


def _batches(
    encoded: EncodedLattice,
    windows: Sequence[Window],
    sessions: Sessions,
    beam: float,
    every_arc: bool,
) -> Iterator[dict[Window, EncodedLattice]]:
    """Yield the windows' lattices in order, in batches whose model states fit in memory."""
    capacity = min(map(session_capacity, sessions.values()))
    batch: dict[Window, EncodedLattice] = {}
    load = 0
    for window in windows:
        part = _with_own_units(encoded.take(segment(encoded.lattice, window.start, window.end)))
        states = estimate_states(part, beam, every_arc, recombines=False)
        if batch and load + states > capacity:
            yield batch
            batch = {}
            load = 0
        batch[window] = part
        load += states
    yield batch


def _with_own_units(part: EncodedLattice) -> EncodedLattice:
    """Return a part of a lattice without the other parts' units, which a batch would copy."""
    spellings = {}
    for name, (units, first, length, _) in part.spellings.items():
        spellings[name] = Spelling(
            units[concat_ranges(first, length)], offsets(length)[:-1], length
        )
    return EncodedLattice(part.lattice, spellings)


def _extract_core(whole: Lattice, window: Window, rescored: Lattice, names: Sequence[str]) -> _Core:
    """Return the core of a rescored window.

    The core starts after the best path's history. The copies of a joint are merged into the best
    path's, so the arcs into each copy are charged for how much more the rest costs from there.
    """
    original_arcs = rescored.costs[ARC_INDEX].astype(np.int64)
    original_source = whole.source[original_arcs]
    original_target = whole.target[original_arcs]
    in_core = (window.core_start <= original_source) & (original_source < window.joints[-1])
    into_joint = np.isin(original_target, window.joints)
    to_end, best_arc = distances_to_end(rescored, rescored.weighted_costs())
    best = follow_arcs(best_arc, rescored.target, 0)
    start = int(rescored.source[best[in_core[best]][0]])
    kept_copies = rescored.target[best[into_joint[best]]]
    target = rescored.target.copy()
    target[into_joint] = kept_copies[np.searchsorted(window.joints, original_target[into_joint])]

    costs = {name: rescored.costs[name] for name in names}
    weights = rescored.weights()
    heaviest = max(names, key=lambda name: abs(weights[name]))
    if weights[heaviest]:
        extra_costs = to_end[rescored.target] - to_end[target]
        costs[heaviest] = costs[heaviest] + extra_costs / weights[heaviest]

    arcs = np.flatnonzero(in_core)
    trimmed = trim_and_sort(rescored.source[arcs], target[arcs], start, int(kept_copies[-1]))
    kept = arcs[trimmed.arcs]
    kept_costs = {name: cost[kept] for name, cost in costs.items()}
    return _Core(trimmed._replace(arcs=original_arcs[kept]), kept_costs)
