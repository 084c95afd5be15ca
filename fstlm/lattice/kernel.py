"""Kernels: functions over arrays that Numba compiles, once there is enough work to repay that.

Numba learns a container's type from its items, so a kernel writes an empty list as `[0][:0]`.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., object])


class Kernel:
    """Starting Numba takes most of a second, so a small job runs as plain Python.

    Attributes:
        patience: how many more array elements all kernels together may be given as plain Python.
    """

    interpreted_budget: ClassVar[float] = 100_000

    def __init__(self, function: Callable[..., object], **options: Any) -> None:
        self._function, self._options = function, options

    def __call__(self, *arguments: Any) -> Any:
        if Kernel.interpreted_budget > 0:
            Kernel.interpreted_budget -= sum(map(_work, arguments))
        return (self._function if Kernel.interpreted_budget > 0 else self._compiled)(*arguments)

    @cached_property
    def _compiled(self) -> Any:
        import numba

        return numba.njit(cache=True, nogil=True, **self._options)(self._function)

    @property
    def _numba_type_(self) -> Any:
        """Lets one compiled kernel call another."""
        return self._compiled._numba_type_


def _work(argument: object) -> float:
    if isinstance(argument, np.ndarray):
        return math.inf if argument.dtype.names else argument.size  # only Numba has `record.field`
    return 10 * abs(argument) if isinstance(argument, int) else 0


def kernel(function: Function) -> Function:
    return cast(Function, Kernel(function))


def fastmath_kernel(function: Function) -> Function:
    """A kernel that may add in any order, and so several numbers at once."""
    return cast(Function, Kernel(function, fastmath={"reassoc", "contract"}))
