"""The workers of a Dask scheduler. Importing this module imports Dask."""

import ctypes
import logging
import platform
import threading
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import dask
import distributed

from fstlm.errors import InputError, cause_of
from fstlm.parallel.workers import DIED, RECIPES, Tool, ToolMaker, Workers, perform, tool_of

log = logging.getLogger(__name__)

PATIENCE = 15  # seconds, for the scheduler's first answer
RECOUNT = 1.0  # seconds, since workers come and go
MALLOC_LIMITS = {-3: 2**25, -1: 2**26}  # the mmap and trim thresholds, where glibc would settle
_ONE_AT_A_TIME = threading.Lock()  # a worker with several threads has one tool


class DaskWorkers(Workers[Tool]):
    """The scheduler hands the recipe to each worker as it joins, and reruns a dead one's tasks."""

    def __init__(self, make: ToolMaker[Tool], address: str) -> None:
        super().__init__(make)
        self._address, self._workers, self._counted = address, 0, -RECOUNT

    def _open(self) -> None:
        with self._explained():
            self._client = distributed.Client(self._address, timeout=PATIENCE, set_as_default=False)
            self._client.register_plugin(_Recipe(self._name, self._recipe))
        if not self._count():
            log.info("%s: waiting for a worker", self._address)

    def _close(self) -> None:
        if self._client.status == "running":
            with suppress(OSError):
                self._client.unregister_worker_plugin(self._name)
        self._client.close()

    def _count(self) -> int:
        if time.monotonic() > self._counted + RECOUNT:
            with self._explained():
                self._workers, self._counted = len(self._client.nthreads()), time.monotonic()
        return self._workers

    def _submit(self, task: bytes) -> tuple[bytes, Any]:
        large = {"distributed.admin.large-graph-warning-threshold": "1 TB"}  # as one lattice may be
        with self._explained(), dask.config.set(large):
            return task, self._client.submit(_perform_alone, self._name, task, pure=False)

    def _take(self, pending: deque[Any]) -> bytes:
        _, future = pending.popleft()
        with self._explained():
            error = future.exception()
            if error is None or isinstance(error, distributed.KilledWorker | ImportError):
                return future.result()
        raise error  # the work's own, which says nothing about the scheduler

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except distributed.KilledWorker as error:
            raise InputError(f"{self._address}: {DIED}") from error
        except ImportError as error:
            raise InputError(
                f"{self._address}: a worker lacks {error.name}; install there what is here"
            ) from error
        except (OSError, ValueError, CancelledError, distributed.client.ClosedClientError) as error:
            cause = cause_of(error).partition("\n")[0]
            raise InputError(f"{self._address}: no Dask scheduler answers: {cause}") from error


@dataclass
class _Recipe(distributed.WorkerPlugin):
    name: str
    recipe: bytes

    def setup(self, worker: object) -> None:
        RECIPES[self.name] = self.recipe
        _keep_freed_memory()

    def teardown(self, worker: object) -> None:
        del RECIPES[self.name]
        if not RECIPES:
            tool_of.cache_clear()


def _perform_alone(name: str, task: bytes) -> bytes:
    with _ONE_AT_A_TIME:
        return perform(name, task)


def _keep_freed_memory() -> None:
    """Dask has glibc give back every large block, so each step would fault in its arrays anew."""
    if platform.libc_ver()[0] == "glibc":
        for parameter, size in MALLOC_LIMITS.items():
            ctypes.CDLL(None).mallopt(parameter, size)
