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
    """Start a cluster of single-threaded workers, whose scheduler runs in this process."""
    dashboards = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], f"{LOOPBACK}:0")
    with (
        patch.dict(os.environ),  # Dask leaves its malloc setting there, which would slow later runs
        distributed.LocalCluster(
            n_workers=workers, threads_per_worker=1, host=LOOPBACK, **dashboards, **settings
        ) as cluster,
    ):
        yield cluster
