"""Spreading a stream of lattices over processes, with the results in the stream's order."""

import logging
import multiprocessing
import os
import pickle
import signal
import threading
import uuid
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from multiprocessing.connection import Connection
from typing import Any, Generic, TypeVar

from fstlm.errors import InputError, needing
from fstlm.lattice.graph import Lattice
from fstlm.pipeline.streams import in_groups

log = logging.getLogger(__name__)

Tool = TypeVar("Tool")
Done = TypeVar("Done")

CHUNK_ARCS, CHUNK_LATTICES = 150_000, 500  # about what one batch of the search holds
AHEAD = 2  # chunks under way for each worker
TRIES = 3
MOST_JOBS = 1024
DIED = "workers keep dying, perhaps for want of memory; try a lower --memory or fewer workers"

# In a worker: how to make each run's tool, pickled, by the run's name.
RECIPES: dict[str, bytes] = {}


def open_workers(
    make: Callable[[], Tool], jobs: int | None, scheduler: str | None
) -> "Workers[Tool] | None":
    """The workers that these settings ask for, if any. None is started yet."""
    if jobs is not None and scheduler is not None:
        raise InputError("--jobs starts workers here, so it cannot go with --scheduler")
    if scheduler is not None:
        with needing("cluster"):
            from fstlm.pipeline.cluster import Cluster
        return Cluster(make, scheduler)
    if jobs is not None and not 1 <= jobs <= MOST_JOBS:
        raise InputError(f"--jobs must be from 1 to {MOST_JOBS}, not {jobs}")
    return Processes(make, jobs) if jobs else None


class Workers(ABC, Generic[Tool]):
    """Each makes one tool, such as a search with its models, and uses it on chunks of lattices."""

    def __init__(self, make: Callable[[], Tool]) -> None:
        try:
            self._recipe = pickle.dumps(make)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise InputError(f"a model cannot be sent to workers: {error}") from error
        self._name, self._started = f"fstlm-{uuid.uuid4()}", False

    def start(self) -> None:
        """Return when the workers that there are now have made their tools."""
        if not self._started:
            with _without_signals():
                self._open()
            self._started = True
            for _ in self._in_order([pickle.dumps((_rest, []))] * max(1, self._count())):
                pass

    def close(self) -> None:
        if self._started:
            self._started = False
            self._close()

    def map(
        self, work: Callable[[Tool, list[Lattice]], Done], lattices: Iterable[Lattice]
    ) -> Iterator[Done]:
        """What `work` makes of each chunk."""
        self.start()
        tasks = (pickle.dumps((work, chunk)) for chunk in _chunks(lattices))
        return (pickle.loads(done) for done in self._in_order(tasks))

    def _in_order(self, tasks: Iterable[bytes]) -> Iterator[bytes]:
        pending = deque[Any]()
        try:
            for task in tasks:
                with _without_signals():
                    pending.append(self._submit(task))
                while len(pending) > AHEAD * max(1, self._count()):
                    yield self._take(pending)
            while pending:
                yield self._take(pending)
        except BaseException:
            self.close()  # or they would work on for nobody
            raise

    @abstractmethod
    def _open(self) -> None: ...

    @abstractmethod
    def _close(self) -> None: ...

    @abstractmethod
    def _count(self) -> int:
        """How many workers there are now."""

    @abstractmethod
    def _submit(self, task: bytes) -> Any:
        """Have a worker `perform` a task, and return what `_take` needs."""

    @abstractmethod
    def _take(self, pending: deque[Any]) -> bytes:
        """Remove the first, and wait for its result. A dead worker's tasks are done again."""


class Processes(Workers[Tool]):
    """On this machine. They end when their lifeline closes, as it does if this process dies."""

    def __init__(self, make: Callable[[], Tool], jobs: int) -> None:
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
        with _without_signals():
            self._open()
            for place, (task, future) in enumerate(list(pending)):
                if not future.done() or future.exception():
                    pending[place] = self._submit(task)


def perform(name: str, task: bytes) -> bytes:
    """In a worker. Tasks and results travel as bytes, which no scheduler looks into."""
    tool = tool_of(name)
    work, chunk = pickle.loads(task)
    return pickle.dumps(work(tool, chunk))


@lru_cache(maxsize=2)  # a killed run does not tell a cluster's workers that it has ended
def tool_of(name: str) -> Any:
    for variable in ("TF_NUM_INTRAOP_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    return pickle.loads(RECIPES[name])()


def _rest(tool: object, chunk: list[Lattice]) -> None:
    """The work that only has a worker make its tool."""


def _begin(name: str, recipe: bytes, lifeline: Connection) -> None:
    def end_with_it() -> None:
        lifeline.poll(None)
        os._exit(0)

    RECIPES[name] = recipe
    threading.Thread(target=end_with_it, daemon=True).start()


def _chunks(lattices: Iterable[Lattice]) -> Iterator[list[Lattice]]:
    return in_groups(lattices, lambda lattice: lattice.arcs, CHUNK_ARCS, CHUNK_LATTICES)


@contextmanager
def _without_signals() -> Iterator[None]:
    """What is started in the block hears no Ctrl-C, and takes a broken pipe for a plain error."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGPIPE})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
