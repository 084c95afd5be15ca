"""The open file that each format's reader is given, and the size limits that readers enforce."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ParamSpec

from fstlm.errors import InputError
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.symbols import Symbols
from fstlm.stream import Stream

MAX_ARCS = 20_000_000  # in one lattice; also the limit on its states, lines and symbols
MAX_SCORES = 400_000_000  # in one lattice: its arcs times its named scores

Arguments = ParamSpec("Arguments")


@dataclass(frozen=True)
class LatticeFile:
    """An open file of lattices, with the user's options for reading it.

    Attributes:
        name: the file's name, for messages.
        default_key: the key of a lattice that has none in the file.
        stream: the file's decompressed bytes.
        symbols: the symbol table for lattices that have none of their own.
        score_type: what the file's numbers are (`--scores`), or None for the format's default.
        frame_shift: the seconds between two frames of a Kaldi alignment.
    """

    name: str
    default_key: str
    stream: Stream
    symbols: Symbols | None
    score_type: str | None
    frame_shift: float

    def try_build(
        self,
        key: str,
        build: Callable[Arguments, Lattice],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Lattice:
        """Call `build` and return its lattice, or an unreadable one if it raises InputError."""
        try:
            return build(*arguments, **keywords)
        except InputError as error:
            return self.unreadable(key, error)

    def unreadable(self, key: str, cause: object) -> Lattice:
        """Return a placeholder lattice with no path, whose `error` names this file and `cause`."""
        location = self.name if key == self.default_key else f"{self.name}, lattice {key}"
        return Lattice.unreadable(key, f"{location}: {cause}")


def check_count(count: int, noun: str) -> int:
    """Return `count`, or raise InputError if it is negative or above `MAX_ARCS`.

    Call this before allocating anything of that size. `noun` says what is counted, in the plural.
    """
    if not 0 <= count <= MAX_ARCS:
        raise InputError(f"has {count:,} {noun}, and the limit is {MAX_ARCS:,}")
    return count


def check_score_count(count: int) -> None:
    """Raise InputError if `count`, a lattice's arcs times its named scores, is too large."""
    if count > MAX_SCORES:
        raise InputError(
            f"its number of arcs times its number of scores is beyond the limit of {MAX_SCORES:,}"
        )
