"""Compiles the receiver's inner loops with numba, which is imported only then.

A kernel is a function of plain loops over arrays, whose indices numba does not check. It takes
constants and subroutines only from its own file, since numba's cache notices no change elsewhere.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Function = TypeVar("_Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
# After a change to these, delete `__pycache__` here, or numba loads the old code.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
}

KERNELS: list["Kernel[..., Any]"] = []
"""The kernels of every module that has been imported."""
_unregistered_subroutines: list[Callable[..., Any]] = []


class Kernel(Generic[_Arguments, _Result]):
    """A function that is compiled once, for one signature. Other types raise a `TypeError`."""

    def __init__(self, function: Callable[_Arguments, _Result], signature: str) -> None:
        self._function, self._signature = function, signature

    def __call__(self, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        result: _Result = self.compiled(*args, **kwargs)
        return result

    @cached_property
    def compiled(self) -> Any:
        """The machine code, from numba's cache on disk if it is there."""
        from numba import njit
        from numba.extending import register_jitable

        while _unregistered_subroutines:
            register_jitable(forceinline=True, **_OPTIONS)(_unregistered_subroutines.pop())
        try:
            return njit(self._signature, cache=True, **_OPTIONS)(self._function)
        except Exception:
            # The cache is unwritable or damaged. A fault in the function itself is raised again.
            return njit(self._signature, **_OPTIONS)(self._function)


def kernel(
    signature: str,
) -> Callable[[Callable[_Arguments, _Result]], Kernel[_Arguments, _Result]]:
    """Mark a function as a kernel, whose arguments have the types in numba's `signature`."""

    def register(function: Callable[_Arguments, _Result]) -> Kernel[_Arguments, _Result]:
        KERNELS.append(made := Kernel(function, signature))
        return made

    return register


def subroutine(function: _Function) -> _Function:
    """Mark a function that kernels may call. It is compiled into each that does."""
    _unregistered_subroutines.append(function)
    return function


def compile_kernels() -> None:
    """Compile or load every kernel now, so that no later call waits for it."""
    for each in KERNELS:
        _ = each.compiled
