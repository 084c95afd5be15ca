"""Operations on a stream of lattices, in which a lattice that fails does not stop the others."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar

from fstlm.errors import InputError
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.words import normal_form

log = logging.getLogger(__name__)


@dataclass
class LatticeCounts:
    """Running counts of the lattices that a command has processed.

    Attributes:
        lattices: How many there have been in all.
        failed: How many were unreadable or refused.
        empty: How many of the others had no path.
        item_name: What messages call the items that are counted.
    """

    lattices: int = 0
    failed: int = 0
    empty: int = 0
    item_name: ClassVar[str] = "lattices"

    def count(self, lattice: Lattice) -> Lattice:
        """Count a lattice, log it if it has failed or is empty, and return it."""
        self._record(lattice.key, lattice.error, is_empty=not lattice.arcs)
        return lattice

    def describe_count(self) -> str:
        """Return how many items there have been, as in `1 lattice` or `2 lattices`."""
        noun = self.item_name.removesuffix("s") if self.lattices == 1 else self.item_name
        return f"{self.lattices} {noun}"

    def _record(self, key: str, error: str | None, is_empty: bool) -> None:
        self.lattices += 1
        if error:
            self.failed += 1
            log.error("%s", error)
        elif is_empty:
            self.empty += 1
            log.warning("lattice %s has no path", key)


def failed_lattice(lattice: Lattice, cause: InputError) -> Lattice:
    """Return a placeholder for a lattice that failed: it has the key, the error and no path."""
    return Lattice.unreadable(lattice.key, f"lattice {lattice.key}: {cause}")


def try_transform(function: Callable[[Lattice], Lattice], lattice: Lattice) -> Lattice:
    """Return `function(lattice)`, or a failed lattice if that raises InputError.

    A lattice that has failed already is returned as it is.
    """
    if lattice.error:
        return lattice
    try:
        return function(lattice)
    except InputError as error:
        return failed_lattice(lattice, error)


def transform_lattices(
    lattices: Iterable[Lattice], function: Callable[[Lattice], Lattice], counts: LatticeCounts
) -> Iterator[Lattice]:
    """Apply `function` to each readable lattice, lazily, and count the results and failures."""
    return (counts.count(try_transform(function, lattice)) for lattice in lattices)


def find_lattice(lattices: Iterable[Lattice], key: str | None) -> Lattice:
    """Return the lattice with this key, or the first lattice if `key` is None.

    If no key matches exactly, keys are compared in normal form and without leading zeros, so `7`
    finds `0007`. Raise InputError if there is no such lattice, or if it could not be read.
    """
    lattice = _first_with_key(lattices, key)
    if lattice.error:
        raise InputError(lattice.error)
    return lattice


def _first_with_key(lattices: Iterable[Lattice], key: str | None) -> Lattice:
    keys = []
    close_match = None
    for lattice in lattices:
        if key is None or key == lattice.key:
            return lattice
        keys.append(lattice.key)
        is_same_number = key.isdigit() and lattice.key.lstrip("0") == key.lstrip("0")
        is_same_text = normal_form(key) == normal_form(lattice.key)
        if (is_same_number or is_same_text) and close_match is None:
            close_match = lattice
    if close_match is None:
        hint = f"the keys go from {keys[0]!r} to {keys[-1]!r}" if keys else "there are none"
        raise InputError(f"no lattice has the key {key!r}; {hint}")
    return close_match
