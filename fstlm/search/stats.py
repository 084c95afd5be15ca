"""Counting the work of several threads."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager


class SearchStats:
    """The states that the model has computed, and the time for which any thread was at work."""

    def __init__(self, steps: int = 0, seconds: float = 0.0) -> None:
        self.steps, self.seconds = steps, seconds
        self._abandoned = False
        self._lock, self._working, self._since = threading.Lock(), 0, 0.0

    def __add__(self, other: "SearchStats") -> "SearchStats":
        return SearchStats(self.steps + other.steps, self.seconds + other.seconds)

    def __reduce__(self) -> tuple[type["SearchStats"], tuple[int, float]]:
        return SearchStats, (self.steps, self.seconds)

    @contextmanager
    def timed(self, steps: int = 0) -> Iterator[None]:
        if self._abandoned:
            raise CancelledError
        self._change(1, steps)
        try:
            yield
        finally:
            self._change(-1, 0)

    def abandon(self) -> None:
        """Make any thread fail that comes to do more of this work."""
        self._abandoned = True

    def _change(self, threads: int, steps: int) -> None:
        with self._lock:
            now = time.perf_counter()
            self.seconds += (now - self._since) * (self._working > 0)
            self._since, self._working, self.steps = (
                now,
                self._working + threads,
                self.steps + steps,
            )
