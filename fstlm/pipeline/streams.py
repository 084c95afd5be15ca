"""Going through a stream of lattices so that one that fails costs only itself."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar

from fstlm.errors import InputError
from fstlm.lattice.graph import Weights
from fstlm.lattice.lattice import Lattice

log = logging.getLogger(__name__)


@dataclass
class LatticeCounts:
    """How many lattices have gone by, how many were unreadable or refused, and how many empty."""

    lattices: int = 0
    failed: int = 0
    empty: int = 0
    things: ClassVar[str] = "lattices"

    def count(self, lattice: Lattice) -> Lattice:
        """Count a lattice, and say what is amiss with it."""
        self.note(lattice.key, lattice.error, not lattice.arcs)
        return lattice

    def note(self, key: str, error: str | None, pathless: bool) -> None:
        self.lattices += 1
        if error:
            self.failed += 1
            log.error("%s", error)
        elif pathless:
            self.empty += 1
            log.warning("lattice %s has no path", key)


def apply_weights(lattices: Iterable[Lattice], weights: Weights) -> Iterator[Lattice]:
    """Make `weights` the lattices' own. The first lattice with a path must have their scores."""
    checked = False
    for lattice in lattices:
        if lattice.arcs and not checked:
            lattice.check_weights(weights)
            checked = True
        yield lattice.with_weights(weights)


def failed_lattice(lattice: Lattice, cause: InputError) -> Lattice:
    """What stands in the place of a lattice that cannot be dealt with."""
    return Lattice.unreadable(lattice.key, f"lattice {lattice.key}: {cause}")


def attempt(change: Callable[[Lattice], Lattice], lattice: Lattice) -> Lattice:
    try:
        return lattice if lattice.error else change(lattice)
    except InputError as error:
        return failed_lattice(lattice, error)


def transform(
    lattices: Iterable[Lattice], change: Callable[[Lattice], Lattice], counts: LatticeCounts
) -> Iterator[Lattice]:
    """Change each readable lattice."""
    return (counts.count(attempt(change, lattice)) for lattice in lattices)


def find(lattices: Iterable[Lattice], key: str | None) -> Lattice:
    """The lattice with this key, or with none the first. `7` also finds `0007`."""
    keys, padded = [], None
    for lattice in lattices:
        keys.append(lattice.key)
        if key is None or key == lattice.key:
            break
        if key.isdigit() and lattice.key.lstrip("0") == key.lstrip("0"):
            padded = padded or lattice
    else:
        if padded is None:
            known = f"the keys go from {keys[0]!r} to {keys[-1]!r}" if keys else "there are none"
            raise InputError(f"no lattice has the key {key!r}; {known}")
        lattice = padded
    if lattice.error:
        raise InputError(lattice.error)
    return lattice
