"""A Dask scheduler and its workers on loopback, for the benchmark and the tests."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import distributed

LOOPBACK = "127.0.0.1"


@contextmanager
def local_cluster(workers: int, **settings: Any) -> Iterator[distributed.LocalCluster]:
    """Its scheduler is this process, and each worker has one thread."""
    boards = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], f"{LOOPBACK}:0")
    with (
        patch.dict(os.environ),  # Dask leaves its malloc setting there, which would slow later runs
        distributed.LocalCluster(
            n_workers=workers, threads_per_worker=1, host=LOOPBACK, **boards, **settings
        ) as cluster,
    ):
        yield cluster
