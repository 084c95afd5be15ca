"""Batching of a stream by the size and number of its items."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def batches_by_size(
    items: Iterable[Item], size_of: Callable[[Item], int], capacity: int, max_items: int
) -> Iterator[list[Item]]:
    """Yield batches of at most `max_items` consecutive items, of total size at most `capacity`.

    An item that is larger than `capacity` gets a batch to itself.
    """
    batch: list[Item] = []
    batch_size = 0
    for item in items:
        size = size_of(item)
        is_full = batch_size + size > capacity or len(batch) == max_items
        if batch and is_full:
            yield batch
            batch = []
            batch_size = 0
        batch.append(item)
        batch_size += size
    if batch:
        yield batch
