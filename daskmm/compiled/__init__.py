"""The one way that kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from daskmm.compiled.dispatch import Kernel

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first call: serial, free of the GIL and cached on disk. Dask gives the threads."""
    return _compile(function, fastmath=False)


def sum_kernel(function: F) -> F:
    """As `kernel`, but sums may be reordered so that they vectorise. Infinities stay valid."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def _compile(function: F, fastmath: bool | set[str]) -> F:
    if numba.config.DISABLE_JIT:
        return function
    return cast(F, Kernel(function, fastmath))
