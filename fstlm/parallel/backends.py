"""The choice of where work runs: in this process, in local workers, or on a Dask cluster."""

from fstlm.errors import InputError, requires_extra
from fstlm.parallel.local_workers import LocalWorkers
from fstlm.parallel.workers import FactoryProvider, Resource, Workers

MAX_JOBS = 1024


def open_workers(
    get_factory: FactoryProvider[Resource], jobs: int | None, scheduler: str | None
) -> "Workers[Resource] | None":
    """Return the workers that `--jobs` or `--scheduler` asks for, not yet started.

    With neither option the result is None, and the caller does the work in its own process.
    """
    if jobs is not None and scheduler is not None:
        raise InputError("--jobs starts workers here, so it cannot go with --scheduler")
    if scheduler is not None:
        with requires_extra("cluster"):
            from fstlm.parallel.dask_workers import DaskWorkers
        return DaskWorkers(get_factory, scheduler)
    if jobs is None:
        return None
    check_jobs(jobs)
    return LocalWorkers(get_factory, jobs)


def check_jobs(jobs: int | None) -> None:
    """Raise InputError if a number of jobs is given and is out of range."""
    if jobs is not None and not 1 <= jobs <= MAX_JOBS:
        raise InputError(f"--jobs must be from 1 to {MAX_JOBS}, not {jobs}")
