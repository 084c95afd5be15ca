"""Spreading a stream of lattices over processes, with the results in the stream's order."""

import logging
import os
import pickle
import signal
import uuid
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Generic, TypeVar

from fstlm.errors import ModelNotFoundError
from fstlm.lattice.lattice import Lattice
from fstlm.parallel.batches import batches_by_size

log = logging.getLogger(__name__)

Tool = TypeVar("Tool")
Done = TypeVar("Done")
# Given whether workers may open models by name, it returns the function that makes the tool.
ToolMaker = Callable[[bool], Callable[[], Tool]]

CHUNK_ARCS, CHUNK_LATTICES = 150_000, 500  # about what one batch of the search holds
AHEAD = 2  # chunks under way for each worker
DIED = "workers keep dying, perhaps for want of memory; try a lower --memory or fewer workers"

# In a worker: how to make each run's tool, pickled, by the run's name.
RECIPES: dict[str, bytes] = {}


class Workers(ABC, Generic[Tool]):
    """Each makes one tool, such as a search with its models, and uses it on chunks of lattices."""

    def __init__(self, make: ToolMaker[Tool]) -> None:
        self._make, self._started = make, False
        self._prepare(by_name=True)

    def _prepare(self, by_name: bool) -> None:
        self._recipe = pickle.dumps(self._make(by_name))
        self._name, self._by_name = f"fstlm-{uuid.uuid4()}", by_name

    def start(self) -> None:
        """Return when the workers that there are now have made their tools."""
        if not self._started:
            with without_signals():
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
                with without_signals():
                    pending.append(self._submit(task))
                while len(pending) > AHEAD * max(1, self._count()):
                    yield self._next_result(pending)
            while pending:
                yield self._next_result(pending)
        except BaseException:
            self.close()  # or they would work on for nobody
            raise

    def _next_result(self, pending: deque[tuple[bytes, Any]]) -> bytes:
        """Wait for the first pending task. Send the models to workers that cannot see them."""
        tasks = [task for task, _ in pending]
        try:
            return self._take(pending)
        except ModelNotFoundError:
            if not self._by_name:
                raise
        log.info("a worker cannot see a model's files, so the model is sent to the workers")
        self._close()
        self._prepare(by_name=False)
        pending.clear()
        with without_signals():
            self._open()
            pending.extend(map(self._submit, tasks))
        return self._take(pending)

    @abstractmethod
    def _open(self) -> None: ...

    @abstractmethod
    def _close(self) -> None: ...

    @abstractmethod
    def _count(self) -> int:
        """How many workers there are now."""

    @abstractmethod
    def _submit(self, task: bytes) -> tuple[bytes, Any]:
        """Have a worker `perform` a task. Return the task and its future."""

    @abstractmethod
    def _take(self, pending: deque[Any]) -> bytes:
        """Remove the first, and wait for its result. A dead worker's tasks are done again."""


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


def _chunks(lattices: Iterable[Lattice]) -> Iterator[list[Lattice]]:
    return batches_by_size(lattices, lambda lattice: lattice.arcs, CHUNK_ARCS, CHUNK_LATTICES)


@contextmanager
def without_signals() -> Iterator[None]:
    """What is started in the block hears no Ctrl-C, and takes a broken pipe for a plain error."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGPIPE})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
