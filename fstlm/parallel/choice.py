"""Choosing between local workers, Dask workers and none."""

from fstlm.errors import InputError, requires_extra
from fstlm.parallel.local_workers import LocalWorkers
from fstlm.parallel.workers import Tool, ToolMaker, Workers

MAX_JOBS = 1024


def open_workers(
    make: ToolMaker[Tool], jobs: int | None, scheduler: str | None
) -> "Workers[Tool] | None":
    """The workers that these settings ask for, if any. None is started yet."""
    if jobs is not None and scheduler is not None:
        raise InputError("--jobs starts workers here, so it cannot go with --scheduler")
    if scheduler is not None:
        with requires_extra("cluster"):
            from fstlm.parallel.dask_workers import DaskWorkers
        return DaskWorkers(make, scheduler)
    if jobs is not None and not 1 <= jobs <= MAX_JOBS:
        raise InputError(f"--jobs must be from 1 to {MAX_JOBS}, not {jobs}")
    return LocalWorkers(make, jobs) if jobs else None
