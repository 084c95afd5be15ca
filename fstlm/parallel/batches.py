"""Cutting a stream into batches of bounded size."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def batches_by_size(
    items: Iterable[Item], size_of: Callable[[Item], int], room: int, most: int
) -> Iterator[list[Item]]:
    """Runs of at most `most` items whose loads fit in `room`. One that is larger goes alone."""
    group, load = list[Item](), 0
    for item in items:
        if group and (load + size_of(item) > room or len(group) == most):
            yield group
            group, load = [], 0
        group.append(item)
        load += size_of(item)
    if group:
        yield group
