"""Worker processes on this machine."""

import logging
import multiprocessing
import os
import threading
from collections import deque
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from multiprocessing.connection import Connection

from fstlm.errors import InputError
from fstlm.parallel.workers import DIED, RECIPES, Tool, ToolMaker, Workers, perform, without_signals

log = logging.getLogger(__name__)

TRIES = 3


class LocalWorkers(Workers[Tool]):
    """On this machine. They end when their lifeline closes, as it does if this process dies."""

    def __init__(self, make: ToolMaker[Tool], jobs: int) -> None:
        super().__init__(make)
        self._jobs = jobs

    def _open(self) -> None:
        context = multiprocessing.get_context("spawn")  # TensorFlow does not survive a fork
        their_end, self._lifeline = context.Pipe(duplex=False)
        given = self._name, self._recipe, their_end
        self._pool = ProcessPoolExecutor(self._jobs, context, _begin, given)

    def _close(self) -> None:
        self._lifeline.close()
        self._pool.shutdown()

    def _count(self) -> int:
        return self._jobs

    def _submit(self, task: bytes) -> tuple[bytes, Future[bytes]]:
        try:
            return task, self._pool.submit(perform, self._name, task)
        except BrokenExecutor as error:
            failed = Future[bytes]()
            failed.set_exception(error)
            return task, failed

    def _take(self, pending: deque[tuple[bytes, Future[bytes]]]) -> bytes:
        for tries in range(1, TRIES + 1):
            if not isinstance(pending[0][1].exception(), BrokenExecutor):
                return pending.popleft()[1].result()
            if tries < TRIES:
                log.warning("a worker has died; its lattices go to new workers")
                self._restart(pending)
        raise InputError(DIED)

    def _restart(self, pending: deque[tuple[bytes, Future[bytes]]]) -> None:
        self._close()
        with without_signals():
            self._open()
            for place, (task, future) in enumerate(list(pending)):
                if not future.done() or future.exception():
                    pending[place] = self._submit(task)


def _begin(name: str, recipe: bytes, lifeline: Connection) -> None:
    def end_with_it() -> None:
        lifeline.poll(None)
        os._exit(0)

    RECIPES[name] = recipe
    threading.Thread(target=end_with_it, daemon=True).start()
