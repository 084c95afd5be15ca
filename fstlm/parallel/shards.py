"""Shards: consecutive parts of the input, one for each job of an array job.

The outputs of all shards, joined in order, are the output for the whole input.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from fstlm.errors import InputError

Item = TypeVar("Item")


@dataclass(frozen=True)
class Shard:
    """Part `number` of `total` nearly equal parts, counting from 1."""

    number: int = 1
    total: int = 1

    @classmethod
    def parse(cls, text: str | None) -> "Shard":
        """Parse the value of `--shard`, such as `3/20`. None stands for the whole input."""
        if text is None:
            return cls()
        match = re.fullmatch("([0-9]{1,9})/([0-9]{1,9})", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise InputError(f"--shard takes I/N with I from 1 to N, as in 3/20, not {text!r}")
        return cls(int(match[1]), int(match[2]))

    def span(self, count: int) -> slice:
        """Return the indices that belong to this shard, out of `count` items in all."""
        start = count * (self.number - 1) // self.total
        stop = count * self.number // self.total
        return slice(start, stop)

    def select(self, items: Sequence[Item]) -> Sequence[Item]:
        """Return this shard's part of a sequence."""
        return items[self.span(len(items))]

    def select_from_stream(self, items: Iterable[Item], count: int) -> tuple[int, Iterator[Item]]:
        """Return the index of this shard's first item among `count`, and the shard's items."""
        span = self.span(count)
        return span.start, islice(items, span.start, span.stop)
