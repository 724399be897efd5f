"""Kernels on disk: when they are out of date, and how several processes share them."""

import hashlib
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

_PATIENCE_SECONDS = 60  # No kernel takes this long, so whoever is compiling it has stalled.


class Cache(FunctionCache):
    """Also reads what was compiled into a read-only install, a folder that Numba passes over."""

    def __init__(self, function: Callable[..., Any], fingerprint: str) -> None:
        super().__init__(function)
        self._fingerprint = fingerprint
        naming = self._impl.filename_base, self._impl.locator.get_source_stamp()
        installed = Path(inspect.getfile(function)).with_name("__pycache__")
        self._cache_file = _Files(self._cache_path, *naming)
        self._readable = [self._cache_file]
        if installed.is_dir() and not os.access(installed, os.W_OK):
            self._readable.append(_Files(installed, *naming))

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """Numba would miss a change to another file's kernel or constant, as after an upgrade."""
        return (*super()._index_key(signature, codegen), self._fingerprint)

    def holds(self, signature: Any, context: Any) -> bool:
        key = self._index_key(signature, context.codegen())
        return any(key in files._load_index() for files in self._readable)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own would first import all that compiling needs, which takes half a second."""
        rtsys.initialize(context)
        for files in self._readable:
            if (found := files.load(self._index_key(signature, context.codegen()))) is not None:
                return self._impl.rebuild(context, found)
        return None

    @contextmanager
    def turn(self, wait: bool) -> Iterator[None]:
        """One process compiles a kernel, and the others read it. Without ``wait``, they raise."""
        from filelock import FileLock

        lock = FileLock(Path(self._cache_path, f"{self._impl.filename_base}.lock"))
        with ExitStack() as held:
            if not wait:
                held.enter_context(lock.acquire(blocking=False))
            else:
                with suppress(OSError, NotImplementedError):  # A timeout, or a disk without locks.
                    held.enter_context(lock.acquire(_PATIENCE_SECONDS))
            yield


class _Files(IndexDataCacheFile):
    def save(self, key: Any, data: Any) -> None:
        """The code goes first, and is named by its key, so no index ever points at other code."""
        name = self._data_name(int(_hash(repr(key)), 16))
        self._save_data(name, data)
        self._save_index(self._load_index() | {key: name})


def fingerprint_of(function: Callable[..., Any], source: str) -> str:
    """A hash of a kernel's file, and of all that it may have built in from other files."""
    return _hash(source + repr(sorted(_within_reach(function, source))))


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
            yield name, getattr(value, "fingerprint", "")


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
def source_of(module: str) -> str:
    try:
        return inspect.getsource(sys.modules[module])
    except (KeyError, OSError, TypeError):  # Without its source, Numba does not cache it either.
        return ""


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
