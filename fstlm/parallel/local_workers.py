"""Worker processes on this machine."""

import logging
import multiprocessing
import os
import threading
from collections import deque
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from multiprocessing.connection import Connection

from fstlm.errors import InputError
from fstlm.parallel.workers import (
    PICKLED_FACTORIES,
    WORKERS_KEEP_DYING,
    FactoryProvider,
    PendingTask,
    Resource,
    Workers,
    run_task,
    signals_blocked,
)

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 3  # for a task whose worker dies


class LocalWorkers(Workers[Resource]):
    """A pool of `jobs` processes on this machine, which is restarted if one of them dies.

    Each worker watches a pipe from this process and exits when the pipe closes, so no worker is
    left behind even if this process is killed.
    """

    def __init__(self, get_factory: FactoryProvider[Resource], jobs: int) -> None:
        super().__init__(get_factory)
        self._jobs = jobs

    def _open(self) -> None:
        context = multiprocessing.get_context("spawn")  # TensorFlow does not survive a fork
        read_end, self._write_end = context.Pipe(duplex=False)
        self._pool = ProcessPoolExecutor(
            self._jobs,
            context,
            initializer=_initialise_worker,
            initargs=(self._run_id, self._pickled_factory, read_end),
        )

    def _close(self) -> None:
        self._write_end.close()
        self._pool.shutdown()

    def _count_workers(self) -> int:
        return self._jobs

    def _submit(self, task: bytes) -> PendingTask:
        try:
            future = self._pool.submit(run_task, self._run_id, task)
        except BrokenExecutor as error:  # `_pop_result` restarts the pool when it gets this far
            future = Future()
            future.set_exception(error)
        return PendingTask(task, future)

    def _pop_result(self, pending: deque[PendingTask]) -> bytes:
        for attempt in range(1, MAX_ATTEMPTS + 1):
            error = pending[0].future.exception()
            if not isinstance(error, BrokenExecutor):
                return pending.popleft().future.result()
            if attempt < MAX_ATTEMPTS:
                log.warning("a worker has died; its lattices go to new workers")
                self._restart(pending)
        raise InputError(WORKERS_KEEP_DYING)

    def _restart(self, pending: deque[PendingTask]) -> None:
        """Replace the pool, and submit again each pending task that has no result."""
        self._close()
        with signals_blocked():
            self._launch()
            for index, (task, future) in enumerate(list(pending)):
                if not future.done() or future.exception():
                    pending[index] = self._submit(task)


def _initialise_worker(run_id: str, pickled_factory: bytes, parent_pipe: Connection) -> None:
    """Store the factory in a new worker, and make the worker exit when the pipe closes."""

    def exit_when_pipe_closes() -> None:
        parent_pipe.poll(None)
        os._exit(0)

    PICKLED_FACTORIES[run_id] = pickled_factory
    threading.Thread(target=exit_when_pipe_closes, daemon=True).start()
