"""Thread-safe counters for the work that a search does."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager


class SearchStats:
    """Model steps and elapsed time, which several threads may add to at once.

    Attributes:
        steps: the number of states that the model has computed.
        seconds: the wall-clock time during which at least one thread was in a `timed` block.
    """

    def __init__(self, steps: int = 0, seconds: float = 0.0) -> None:
        self.steps = steps
        self.seconds = seconds
        self._abandoned = False
        self._lock = threading.Lock()
        self._active_threads = 0
        self._last_update = 0.0

    def __add__(self, other: "SearchStats") -> "SearchStats":
        return SearchStats(self.steps + other.steps, self.seconds + other.seconds)

    def __reduce__(self) -> tuple[type["SearchStats"], tuple[int, float]]:
        return SearchStats, (self.steps, self.seconds)  # a lock cannot be pickled

    @contextmanager
    def timed(self, steps: int = 0) -> Iterator[None]:
        """Time a block, and count `steps` for it. Raise CancelledError after `abandon`."""
        if self._abandoned:
            raise CancelledError
        self._update(1, steps)
        try:
            yield
        finally:
            self._update(-1, 0)

    def abandon(self) -> None:
        """Stop the searches that count their work here, each at its next `timed` block."""
        self._abandoned = True

    def _update(self, thread_change: int, steps: int) -> None:
        with self._lock:
            now = time.perf_counter()
            if self._active_threads > 0:
                self.seconds += now - self._last_update
            self._last_update = now
            self._active_threads += thread_change
            self.steps += steps
