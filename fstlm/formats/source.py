"""What each format's reader is given: an open file, and what the user said about it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ParamSpec

from fstlm.errors import InputError
from fstlm.lattice.lattice import Lattice
from fstlm.lattice.symbols import Symbols
from fstlm.stream import Stream

MAX_ARCS = 20_000_000  # in one lattice; also the most states, lines and symbols
MAX_SCORES = 400_000_000  # its arcs times its named scores

Arguments = ParamSpec("Arguments")


@dataclass(frozen=True)
class Source:
    """A file of lattices.

    Attributes:
        name: for messages.
        key: for a lattice that the file does not name.
        symbols: for lattices that have no table of their own.
        scores: what its numbers are, if the user has said.
        frame_shift: the seconds between two of Kaldi's frames.
    """

    name: str
    key: str
    stream: Stream
    symbols: Symbols | None
    scores: str | None
    frame_shift: float

    def attempt(
        self,
        key: str,
        build: Callable[Arguments, Lattice],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Lattice:
        """The lattice that `build` makes, or one that stands in its place and says why not."""
        try:
            return build(*arguments, **keywords)
        except InputError as error:
            return self.unreadable(key, error)

    def unreadable(self, key: str, cause: object) -> Lattice:
        place = self.name if key == self.key else f"{self.name}, lattice {key}"
        return Lattice.unreadable(key, f"{place}: {cause}")


def check_count(count: int, things: str) -> int:
    """Refuse a number that is negative or beyond the limit, before anything that size is made."""
    if not 0 <= count <= MAX_ARCS:
        raise InputError(f"has {count:,} {things}, and the limit is {MAX_ARCS:,}")
    return count


def check_scores(count: int) -> None:
    if count > MAX_SCORES:
        raise InputError(f"its arcs times its scores are beyond the limit of {MAX_SCORES:,}")
