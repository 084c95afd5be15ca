"""The error of `fstlm.ctc`, which a program written for pyctcdecode can still catch."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real

from fstlm.errors import InputError


class DecoderError(InputError, ValueError):
    """An InputError that is also a ValueError, which is what pyctcdecode raises."""


@contextmanager
def as_value_errors() -> Iterator[None]:
    """Raise any InputError of a block, or of a function that this decorates, as a DecoderError."""
    try:
        yield
    except DecoderError:
        raise
    except InputError as error:
        raise DecoderError(str(error)) from error


def check_number(name: str, value: object, *, finite: bool = True) -> None:
    """Raise DecoderError if an argument is no number, is NaN, or is infinite and must not be."""
    if not isinstance(value, Real) or math.isnan(value) or (finite and math.isinf(value)):
        raise DecoderError(f"{name} must be a {'finite ' * finite}number, not {value!r}")
