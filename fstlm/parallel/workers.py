"""The base class for worker processes, which take lattices in chunks and return results in order.

Each worker builds one *resource* and uses it on every chunk. A resource is something costly to
set up, such as a search with its models loaded, or a transducer. The main process sends a pickled
*factory*, a function with no arguments that builds the resource.
"""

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
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeVar

from fstlm.errors import ModelNotFoundError
from fstlm.lattice.lattice import Lattice
from fstlm.parallel.batches import batches_by_size

log = logging.getLogger(__name__)

Resource = TypeVar("Resource")
Output = TypeVar("Output")
# Returns the factory. Its argument is True if workers may open models from their files, and False
# if the factory must carry the models itself.
FactoryProvider = Callable[[bool], Callable[[], Resource]]

# A chunk holds about as much as one batch of the search.
CHUNK_ARCS = 150_000
CHUNK_LATTICES = 500
PENDING_PER_WORKER = 2  # chunks that are submitted and not yet collected
WORKERS_KEEP_DYING = (
    "workers keep dying, perhaps because they run out of memory; try a lower --memory or fewer "
    "workers"
)

# Filled in the worker processes: the pickled factory of each run, by the run's id.
PICKLED_FACTORIES: dict[str, bytes] = {}


class PendingTask(NamedTuple):
    """A submitted task. Its bytes are kept so that it can be submitted again."""

    task: bytes
    future: Any


class Workers(ABC, Generic[Resource]):
    """A pool of processes that each build one resource and apply functions to chunks of lattices.

    Subclasses say how the processes are started and how a task reaches them.
    """

    def __init__(self, get_factory: FactoryProvider[Resource]) -> None:
        self._get_factory = get_factory
        self._started = False
        self._launches = 0
        self._pickle_factory(by_name=True)

    def start(self) -> None:
        """Start the workers if need be, and wait for those now present to build their resources."""
        if self._started:
            return
        with signals_blocked():
            self._launch()
        self._started = True
        warm_up_task = pickle.dumps((_do_nothing, []))
        for _ in self._run_in_order([warm_up_task] * max(1, self._count_workers())):
            pass

    def close(self) -> None:
        """Release the workers. The next call of `map` starts them again."""
        if self._started:
            self._started = False
            self._close()

    def map(
        self, function: Callable[[Resource, list[Lattice]], Output], lattices: Iterable[Lattice]
    ) -> Iterator[Output]:
        """Return `function(resource, chunk)` for each chunk of the lattices, lazily, in order."""
        self.start()
        chunks = batches_by_size(lattices, attrgetter("arcs"), CHUNK_ARCS, CHUNK_LATTICES)
        tasks = (pickle.dumps((function, chunk)) for chunk in chunks)
        return (pickle.loads(result) for result in self._run_in_order(tasks))

    def _launch(self) -> None:
        """Open a new set of workers, which know nothing of the tasks that are pending."""
        self._launches += 1
        self._open()

    def _pickle_factory(self, by_name: bool) -> None:
        """Pickle the factory under a new run id, so that no worker reuses an earlier resource."""
        self._pickled_factory = pickle.dumps(self._get_factory(by_name))
        self._run_id = f"fstlm-{uuid.uuid4()}"
        self._opens_models_by_name = by_name

    def _run_in_order(self, tasks: Iterable[bytes]) -> Iterator[bytes]:
        """Submit tasks a few at a time, and yield their pickled results in the tasks' order.

        Several of these streams may share the workers. One that is dropped leaves them running.
        """
        pending: deque[PendingTask] = deque()
        try:
            for task in tasks:
                with signals_blocked():
                    pending.append(self._submit(task))
                while len(pending) > PENDING_PER_WORKER * max(1, self._count_workers()):
                    yield from self._yield_next_result(pending)
            while pending:
                yield from self._yield_next_result(pending)
        except GeneratorExit:
            raise
        except BaseException:
            self.close()  # or the workers would go on with tasks that nobody will collect
            raise

    def _yield_next_result(self, pending: deque[PendingTask]) -> Iterator[bytes]:
        """Yield the oldest task's result, and submit the rest again if their workers have gone.

        While a stream waits to be read, `close` or another stream's failure may stop the workers.
        """
        result = self._next_result(pending)
        launches = self._launches
        yield result
        self.start()
        if self._launches != launches:
            self._submit_again([entry.task for entry in pending], pending)

    def _submit_again(self, tasks: list[bytes], pending: deque[PendingTask]) -> None:
        """Replace all that is pending with new submissions of `tasks`."""
        pending.clear()
        with signals_blocked():
            pending.extend(map(self._submit, tasks))

    def _next_result(self, pending: deque[PendingTask]) -> bytes:
        """Wait for the oldest pending task, and return its result.

        If a worker cannot find a model's files, restart the workers with the models pickled into
        the factory, and submit all pending tasks again.
        """
        tasks = [entry.task for entry in pending]
        try:
            return self._pop_result(pending)
        except ModelNotFoundError:
            if not self._opens_models_by_name:
                raise
        log.info("a worker cannot see a model's files, so the model is sent to the workers")
        self._close()
        self._pickle_factory(by_name=False)
        with signals_blocked():
            self._launch()
        self._submit_again(tasks, pending)
        return self._pop_result(pending)

    @abstractmethod
    def _open(self) -> None:
        """Start or connect to the workers, and put the factory in their `PICKLED_FACTORIES`."""

    @abstractmethod
    def _close(self) -> None:
        """Stop or disconnect from the workers."""

    @abstractmethod
    def _count_workers(self) -> int:
        """Return the current number of workers."""

    @abstractmethod
    def _submit(self, task: bytes) -> PendingTask:
        """Have a worker call `run_task` on a task, and return without waiting."""

    @abstractmethod
    def _pop_result(self, pending: deque[PendingTask]) -> bytes:
        """Remove the oldest pending task and wait for its result, rerunning a dead worker's."""


def run_task(run_id: str, task: bytes) -> bytes:
    """Run a pickled task in a worker, and return its pickled result.

    Tasks and results travel as bytes so that no scheduler inspects their contents.
    """
    resource = get_resource(run_id)
    function, chunk = pickle.loads(task)
    return pickle.dumps(function(resource, chunk))


# The cache is bounded because a run that is killed cannot tell a cluster's workers to clean up.
@lru_cache(maxsize=2)
def get_resource(run_id: str) -> Any:
    """Return this worker's resource for a run, building it on first use."""
    for variable in ("TF_NUM_INTRAOP_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    factory = pickle.loads(PICKLED_FACTORIES[run_id])
    return factory()


def _do_nothing(resource: object, chunk: list[Lattice]) -> None:
    """Serve as a task whose only effect is that the worker builds its resource."""


@contextmanager
def signals_blocked() -> Iterator[None]:
    """Block SIGINT and SIGPIPE. Threads and processes started in the block inherit that.

    They then ignore Ctrl-C, and see a broken pipe as an ordinary error.
    """
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGPIPE})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
