"""Subroutines: kernels that other kernels call in their inner loops."""

from typing import Any, cast

from fstlm.lattice.kernel import Function, Kernel


class Subroutine(Kernel):
    """A kernel that is compiled if its caller is, and otherwise runs as plain Python.

    It spends none of the budget for plain Python, which its caller has already been charged.
    """

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)


def subroutine(function: Function) -> Function:
    """Make a function a `Subroutine`. It must not create arrays or slices, or return them.

    It is inlined, and compiled without reference counting, which would otherwise cost two atomic
    operations for each array in each call.
    """
    return cast(Function, Subroutine(function, _nrt=False, forceinline=True, error_model="numpy"))
