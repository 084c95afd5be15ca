"""One job's part of the lattices. The parts, in their order, make up the whole."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from fstlm.errors import InputError

Item = TypeVar("Item")


@dataclass(frozen=True)
class Shard:
    """Part `number`, from 1, of so many."""

    number: int = 1
    among: int = 1

    @classmethod
    def parse(cls, text: str | None) -> "Shard":
        if text is None:
            return cls()
        match = re.fullmatch("([0-9]{1,9})/([0-9]{1,9})", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise InputError(f"--shard takes I/N with I from 1 to N, as in 3/20, not {text!r}")
        return cls(int(match[1]), int(match[2]))

    def span(self, count: int) -> slice:
        return slice(count * (self.number - 1) // self.among, count * self.number // self.among)

    def of(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.span(len(items))]

    def of_stream(self, read: Callable[[], Iterable[Item]]) -> tuple[int, Iterator[Item]]:
        """How many items come before the part, and it. The stream is read once to count it."""
        logging.disable()  # the second reading says it all
        try:
            span = self.span(sum(1 for _ in read()))
        finally:
            logging.disable(logging.NOTSET)
        return span.start, islice(read(), span.start, span.stop)
