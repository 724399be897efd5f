"""The one way that kernels are compiled."""

import hashlib
import inspect
import logging
import multiprocessing
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])

_LOGGER = logging.getLogger(__name__)
_ONCE = "Compiling daskmm's kernels for this machine. Later runs read them from a cache."
_EVERY_TIME = (
    "Compiling daskmm's kernels. No folder could hold them, so every run will do this. "
    "Set NUMBA_CACHE_DIR to a writable folder."
)

# What to say when each kernel compiles, and a hash of all the code that it may have built in.
_notices: dict[Any, str] = {}
_fingerprints: dict[Any, str] = {}


def kernel(function: F) -> F:
    """Compile on first call: serial, free of the GIL and cached on disk. Dask gives the threads."""
    return _compile(function, fastmath=False)


def sum_kernel(function: F) -> F:
    """As `kernel`, but sums may be reordered so that they vectorise. Infinities stay valid."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def _compile(function: F, fastmath: bool | set[str]) -> F:
    options: dict[str, Any] = {"nogil": True, "fastmath": fastmath, "error_model": "numpy"}
    compiled, name, borrowed = numba.njit(**options)(function), function.__qualname__, ""
    if fingerprints := _imported_fingerprints(function):
        # Numba renews a cache when the kernel's own file changes, but not when one that it calls
        # from another file does, as after an upgrade. It names the cache after the function.
        borrowed = _hash("".join(fingerprints))
        function.__qualname__ = f"{name}_{borrowed}"
    try:
        compiled.enable_caching()
        _notices[compiled] = _ONCE
    except RuntimeError:  # Numba found no writable folder: a read-only install and home.
        _notices[compiled] = _EVERY_TIME
    function.__qualname__ = name
    _fingerprints[compiled] = _module_hash(inspect.getmodule(function)) + borrowed
    return cast(F, compiled)


def _imported_fingerprints(function: Callable[..., Any]) -> list[str]:
    kernels = filter(numba.extending.is_jitted, function.__globals__.values())
    imported = (other for other in kernels if other.__module__ != function.__module__)
    return sorted({_fingerprints.get(other, "") for other in imported})


@cache
def _module_hash(module: Any) -> str:
    try:
        return _hash(inspect.getsource(module))
    except (OSError, TypeError):  # Without its source, Numba does not cache it either.
        return ""


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


@cache
def _say_once(notice: str) -> None:
    if multiprocessing.parent_process() is None:  # Local workers share their parent's terminal.
        _LOGGER.warning(notice, extra={"event": "compiling"})


class _Explainer(event.Listener):
    """Numba sends these events only for what it did not find in the cache."""

    def on_start(self, event: Any) -> None:
        if notice := _notices.get(event.data["dispatcher"]):
            _say_once(notice)

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _Explainer())
