"""Searching groups of lattices side by side, so that one's bookkeeping overlaps another's model."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from fstlm.scorers.protocol import Scorer

Job = TypeVar("Job")
Done = TypeVar("Done")

MOST_THREADS = 2  # more would wait for the interpreter; TensorFlow spreads over further cores


def threads_to_use() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MOST_THREADS)


def side_by_side(
    work: Callable[[Job, Scorer], Done],
    jobs: Iterable[Job],
    scorers: Sequence[Scorer],
    stop: Callable[[], None],
) -> Iterator[Done]:
    """Do the jobs with a thread for each scorer, at most one job ahead, and yield in order.

    `stop` must make running jobs end soon. It is called at the end, and on an error or interrupt.
    """
    idle, pending = list(scorers), deque[Future[Done]]()

    def with_a_scorer(job: Job) -> Done:
        scorer = idle.pop()
        try:
            return work(job, scorer)
        finally:
            idle.append(scorer)

    pool = ThreadPoolExecutor(len(scorers))
    try:
        for job in jobs:
            pending.append(pool.submit(with_a_scorer, job))
            if len(pending) > len(scorers):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        stop()
        pool.shutdown(cancel_futures=True)
