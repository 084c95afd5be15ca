"""Kernels: functions over arrays that Numba compiles, once there is enough work to repay that.

A kernel must run both compiled and as plain Python. Numba infers a container's type from its
items, so a kernel writes an empty list of integers as `[0][:0]`.
"""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, ClassVar, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., object])


class Kernel:
    """A function that runs as plain Python for small jobs, and compiled by Numba after that.

    Starting Numba takes most of a second, which a small job would not repay.

    Attributes:
        interpreted_budget: how many more array elements may be processed in plain Python. All
            kernels share the budget, and all run compiled once it is spent.
    """

    interpreted_budget: ClassVar[float] = 100_000

    def __init__(self, function: Callable[..., object], **numba_options: Any) -> None:
        self._function = function
        self._numba_options = numba_options

    def __call__(self, *arguments: Any) -> Any:
        if Kernel.interpreted_budget > 0:
            Kernel.interpreted_budget -= sum(map(_estimate_work, arguments))
        if Kernel.interpreted_budget > 0:
            return self._function(*arguments)
        return self._compiled(*arguments)

    @cached_property
    def _compiled(self) -> Any:
        import numba

        compile_kernel = partial(numba.njit, self._function, nogil=True, **self._numba_options)
        try:
            return compile_kernel(cache=True)
        except RuntimeError:  # no cache folder is writable, so each process compiles for itself
            return compile_kernel()

    @property
    def _numba_type_(self) -> Any:
        """The type that Numba looks up when one compiled kernel calls another."""
        return self._compiled._numba_type_


def _estimate_work(argument: object) -> float:
    """Estimate the work that a kernel's argument implies, in array elements."""
    if isinstance(argument, np.ndarray):
        # A structured array forces compilation, because only Numba supports `record.field`.
        return math.inf if argument.dtype.names else argument.size
    if isinstance(argument, int):
        return 10 * abs(argument)
    return 0


def kernel(function: Function) -> Function:
    """Make a function a `Kernel`. It must then be called with positional arguments only."""
    return cast(Function, Kernel(function))


def fastmath_kernel(function: Function) -> Function:
    """Make a function a `Kernel` whose floating-point sums may be reordered, to allow SIMD."""
    return cast(Function, Kernel(function, fastmath={"reassoc", "contract"}))
