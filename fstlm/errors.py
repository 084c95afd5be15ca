"""The errors that users can cause."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """A file, lattice or setting cannot be used. The message gives the place and the cause."""


class ModelNotFoundError(InputError):
    """A worker cannot see the files of a model that the command has opened."""


@contextmanager
def error_context(place: object) -> Iterator[None]:
    """Put a place before the message of any `InputError` from the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error


def cause_of(error: Exception) -> str:
    """What went wrong, without the path that the system repeats."""
    return getattr(error, "strerror", None) or str(error)


@contextmanager
def requires_extra(extra: str) -> Iterator[None]:
    """Say what to install if an import in the block fails."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"needs the package {error.name}; install it with: pip install 'fstlm[{extra}]'"
        ) from error
