"""The one way that kernels are compiled."""

import hashlib
import inspect
import logging
import multiprocessing
import os
import re
from collections.abc import Callable, Iterator
from copy import copy
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.registry import CPUDispatcher

F = TypeVar("F", bound=Callable[..., Any])

_LOGGER = logging.getLogger(__name__)
_ONCE = "Compiling daskmm's kernels for this machine. Later runs read them from a cache."
_EVERY_TIME = (
    "Compiling daskmm's kernels. No folder could hold them, so every run will do this. "
    "Set NUMBA_CACHE_DIR to a writable folder."
)

# What to say when each kernel compiles, and a hash of all that it may have built in.
_notices: dict[Any, str] = {}
_fingerprints: dict[Any, str] = {}


def kernel(function: F) -> F:
    """Compile on first call: serial, free of the GIL and cached on disk. Dask gives the threads."""
    return _compile(function, fastmath=False)


def sum_kernel(function: F) -> F:
    """As `kernel`, but sums may be reordered so that they vectorise. Infinities stay valid."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


class _Interruptible(CPUDispatcher):
    """A kernel from which Ctrl-C comes out as itself.

    A signal's handler runs while Numba builds the result, and Numba goes on building, so that
    Python wraps what the handler raised in a SystemError for each further array.
    """

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().__call__(*arguments, **options)
        except SystemError as error:
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__:
                cause = cause.__cause__
            raise cause from None


class _Cache(FunctionCache):
    """Also reads what was compiled into a read-only install, a folder that Numba passes over."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        found = super().load_overload(signature, context)  # type: ignore[no-untyped-call]
        folder = Path(inspect.getfile(self._py_func)).with_name("__pycache__")
        if found is not None or os.access(folder, os.W_OK):
            return found
        installed, stamp = copy(self), self._impl.locator.get_source_stamp()
        installed._cache_file = IndexDataCacheFile(folder, self._impl.filename_base, stamp)
        return (
            FunctionCache.load_overload(installed, signature, context) if folder.is_dir() else None
        )


def _compile(function: F, fastmath: bool | set[str]) -> F:
    options: dict[str, Any] = {"nogil": True, "fastmath": fastmath, "error_model": "numpy"}
    compiled, name, borrowed = numba.njit(**options)(function), function.__qualname__, ""
    compiled.__class__ = _Interruptible
    source = _source(inspect.getmodule(function))
    if fingerprints := sorted(_within_reach(function, source)):
        # Numba renews a cache when the kernel's own file changes, but not when a kernel or constant
        # from another file does, as after an upgrade. It names the cache after the function.
        borrowed = _hash(repr(fingerprints))
        function.__qualname__ = f"{name}_{borrowed}"
    try:
        compiled._cache = _Cache(function)  # type: ignore[no-untyped-call]
        _notices[compiled] = _ONCE
    except RuntimeError:  # Numba found no writable folder: a read-only install and home.
        _notices[compiled] = _EVERY_TIME
    function.__qualname__ = name
    _fingerprints[compiled] = _hash(source) + borrowed
    return cast(F, compiled)


def _within_reach(function: Callable[..., Any], source: str) -> Iterator[tuple[str, str]]:
    """The constants and other files' kernels that the function's file names, with fingerprints."""
    words = _words(source)
    found = {name: value for name, value in function.__globals__.items() if name in words}
    for name, module in list(found.items()):
        if inspect.ismodule(module):
            found |= {f"{name}.{word}": vars(module)[word] for word in words & vars(module).keys()}
    for name, value in found.items():
        if not numba.extending.is_jitted(value):
            if fingerprint := _of_constant(value):
                yield name, fingerprint
        elif value.__module__ != function.__module__:
            yield name, _fingerprints.get(value, "")


def _of_constant(value: Any) -> str:
    """Text that changes with a value that Numba would freeze into a kernel; else nothing."""
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
    if isinstance(value, tuple):
        return repr([*getattr(value, "_fields", ()), *map(_of_constant, value)])
    is_scalar_type = isinstance(value, type) and issubclass(value, np.generic)
    is_scalar = isinstance(value, int | float | complex | str | np.generic | np.dtype)
    return repr(value) if is_scalar or is_scalar_type else ""


@cache
def _words(source: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", source))


@cache
def _source(module: Any) -> str:
    try:
        return inspect.getsource(module)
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
