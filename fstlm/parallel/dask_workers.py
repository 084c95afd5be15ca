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

import dask
import distributed

from fstlm.errors import InputError, cause_of
from fstlm.parallel.workers import (
    PICKLED_FACTORIES,
    WORKERS_KEEP_DYING,
    FactoryProvider,
    PendingTask,
    Resource,
    Workers,
    get_resource,
    run_task,
)

log = logging.getLogger(__name__)

CONNECT_SECONDS = 15  # how long to wait for the scheduler's first reply
RECOUNT_SECONDS = 1.0  # how often the workers are counted, since they come and go

# Parameters of glibc's `mallopt`, and the values at which glibc would settle by itself.
M_MMAP_THRESHOLD = -3
M_TRIM_THRESHOLD = -1
MALLOC_THRESHOLDS = {M_MMAP_THRESHOLD: 2**25, M_TRIM_THRESHOLD: 2**26}

# A single lattice can be large enough to set off Dask's warning about large task graphs.
NO_LARGE_GRAPH_WARNING = {"distributed.admin.large-graph-warning-threshold": "1 TB"}

_resource_lock = threading.Lock()  # all threads of a Dask worker share one resource


class DaskWorkers(Workers[Resource]):
    """The workers of the Dask scheduler at an address.

    The scheduler sends the factory to each worker as it joins, and reruns a dead worker's tasks.
    """

    def __init__(self, get_factory: FactoryProvider[Resource], address: str) -> None:
        super().__init__(get_factory)
        self._address = address
        self._worker_count = 0
        self._counted_at = -RECOUNT_SECONDS

    def _open(self) -> None:
        with self._as_input_errors():
            self._client = distributed.Client(
                self._address, timeout=CONNECT_SECONDS, set_as_default=False
            )
            self._client.register_plugin(_FactoryPlugin(self._run_id, self._pickled_factory))
        if not self._count_workers():
            log.info("%s: waiting for a worker", self._address)

    def _close(self) -> None:
        if self._client.status == "running":
            with suppress(OSError):
                self._client.unregister_worker_plugin(self._run_id)
        self._client.close()

    def _count_workers(self) -> int:
        if time.monotonic() > self._counted_at + RECOUNT_SECONDS:
            with self._as_input_errors():
                self._worker_count = len(self._client.nthreads())
            self._counted_at = time.monotonic()
        return self._worker_count

    def _submit(self, task: bytes) -> PendingTask:
        with self._as_input_errors(), dask.config.set(NO_LARGE_GRAPH_WARNING):
            future = self._client.submit(_run_task_with_lock, self._run_id, task, pure=False)
        return PendingTask(task, future)

    def _pop_result(self, pending: deque[PendingTask]) -> bytes:
        future = pending.popleft().future
        with self._as_input_errors():
            error = future.exception()
            if error is None or isinstance(error, distributed.KilledWorker | ImportError):
                return future.result()
        raise error  # the task itself raised it, so it must not be blamed on the scheduler

    @contextmanager
    def _as_input_errors(self) -> Iterator[None]:
        """Turn the cluster's failures in the block into InputErrors that give the address."""
        try:
            yield
        except distributed.KilledWorker as error:
            raise InputError(f"{self._address}: {WORKERS_KEEP_DYING}") from error
        except ImportError as error:
            raise InputError(
                f"{self._address}: a worker cannot import {error.name}; install the same packages "
                "on the workers as on this machine"
            ) from error
        except (OSError, ValueError, CancelledError, distributed.client.ClosedClientError) as error:
            first_line = cause_of(error).partition("\n")[0]
            raise InputError(f"{self._address}: no Dask scheduler answers: {first_line}") from error


@dataclass
class _FactoryPlugin(distributed.WorkerPlugin):
    """The Dask plugin that stores a run's factory on each worker, and removes it afterwards."""

    name: str  # the run's id; Dask knows a plugin by this attribute
    pickled_factory: bytes

    def setup(self, worker: object) -> None:
        PICKLED_FACTORIES[self.name] = self.pickled_factory
        _keep_freed_memory()

    def teardown(self, worker: object) -> None:
        del PICKLED_FACTORIES[self.name]
        if not PICKLED_FACTORIES:
            get_resource.cache_clear()


def _run_task_with_lock(run_id: str, task: bytes) -> bytes:
    with _resource_lock:
        return run_task(run_id, task)


def _keep_freed_memory() -> None:
    """Let glibc keep freed memory for reuse.

    Dask sets glibc to return every large block to the system, so each step of a model would pay
    the page faults for its arrays again.
    """
    if platform.libc_ver()[0] == "glibc":
        for parameter, size in MALLOC_THRESHOLDS.items():
            ctypes.CDLL(None).mallopt(parameter, size)
