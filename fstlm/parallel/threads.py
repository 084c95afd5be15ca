"""Searching groups of lattices side by side, so that one's bookkeeping overlaps another's model."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Job = TypeVar("Job")
Worker = TypeVar("Worker")
Done = TypeVar("Done")

MAX_THREADS = 2  # more would wait for the interpreter; TensorFlow spreads over further cores


def threads_to_use() -> int:
    return min(_cores(), MAX_THREADS)


def limit_tensorflow_threads() -> None:
    """Where the threads fill the cores, sharing out each product as well only costs time.

    This holds for the whole process once TensorFlow has started, so only a command may ask for it.
    """
    if _cores() <= MAX_THREADS:
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_in_threads(
    work: Callable[[Job, Worker], Done],
    jobs: Iterable[Job],
    workers: Sequence[Worker],
    stop: Callable[[], None],
) -> Iterator[Done]:
    """Do the jobs with a thread for each worker, at most one job ahead, and yield in order.

    `stop` must make running jobs end soon. It is called at the end, and on an error or interrupt.
    """
    idle, pending = list(workers), deque[Future[Done]]()

    def with_a_worker(job: Job) -> Done:
        worker = idle.pop()
        try:
            return work(job, worker)
        finally:
            idle.append(worker)

    pool = ThreadPoolExecutor(len(workers))
    try:
        for job in jobs:
            pending.append(pool.submit(with_a_worker, job))
            if len(pending) > len(workers):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        stop()
        pool.shutdown(cancel_futures=True)
