"""The check that each weight is for a score that some lattice or model has."""

import logging
from collections.abc import Collection, Iterable, Iterator
from itertools import chain

from fstlm.errors import InputError
from fstlm.lattice.graph import WORDS
from fstlm.lattice.lattice import Lattice

log = logging.getLogger(__name__)

LOOK_AHEAD_ARCS = 200_000  # how far to look for a score that the first lattice lacks
MAX_NAMES_SHOWN = 5


def check_score_names(
    lattices: Iterable[Lattice],
    names: Iterable[str],
    models: Collection[str] = (),
    optional: Collection[str] = (),
) -> Iterator[Lattice]:
    """Yield the lattices, and say so if a weight has no score to apply to.

    A sparse feature may first occur in any lattice, so one that never does gets a warning at the
    end. Any other score must be in the first lattices, and is checked before they are yielded.

    Args:
        lattices: The lattices that the weights are for.
        names: The names of the weights.
        models: The names of the scores that models add.
        optional: The names that get a warning, and no error, if there is no such score.

    Raises:
        InputError: A name is not among the scores, and is neither optional nor a sparse feature.
    """
    remaining = iter(lattices)
    unseen = set(names) - {*models, WORDS}
    missing = set(unseen)
    scores: dict[str, None] = {}  # an ordered set
    first_lattices = []
    arc_count = 0
    while missing and arc_count < LOOK_AHEAD_ARCS and (lattice := next(remaining, None)):
        first_lattices.append(lattice)
        if lattice.arcs:
            arc_count += lattice.arcs
            scores |= dict.fromkeys(lattice.costs)
            missing = {name for name in missing if not lattice.may_have_score(name)}
    if arc_count:
        if required := missing.difference(optional):
            known = ", ".join(dict.fromkeys([*scores, *models, WORDS]))
            raise InputError(f"there is no score {min(required)!r} to weigh, only {known}")
        _warn_of_unused(missing)
        unseen -= missing

    for lattice in chain(first_lattices, remaining):
        unseen.difference_update(lattice.costs)
        yield lattice
    if arc_count:
        _warn_of_unused(unseen)


def _warn_of_unused(names: Collection[str]) -> None:
    if not names:
        return
    listed = ", ".join(sorted(names)[:MAX_NAMES_SHOWN])
    if len(names) > MAX_NAMES_SHOWN:
        listed += f" and {len(names) - MAX_NAMES_SHOWN} more"
    log.warning("weights are left unused, since the lattices have no such score: %s", listed)
