"""Where a kernel's machine code is kept on disk.

Numba's cache notices a change only in the kernel's own file, though the code also has the kernels
and constants of other files built in. So each kernel gets a folder named by a hash of all of
those. Numba also does not lock its cache, so each folder has a lock.
"""

import hashlib
import inspect
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any

import numba
import numpy as np
from filelock import FileLock

_PATIENCE_SECONDS = 60  # No kernel takes this long, so whoever holds its lock has stalled.
_COMPILER = "numpy", "numba", "llvmlite"  # Left out of the hash: Numba checks versions itself.


class KernelCache:
    """One kernel's folder, which is None if nowhere can be written."""

    def __init__(self, kernel: Callable[..., Any]) -> None:
        digest = hashlib.sha256(_described(kernel).encode()).hexdigest()
        name = f"{kernel.__name__}-{digest[:12]}"
        in_package = Path(inspect.getfile(inspect.unwrap(kernel))).with_name("__pycache__")
        root = _first_writable(numba.config.CACHE_DIR, in_package, _user_cache())
        self.folder = root and root / name
        self._lock = root and FileLock(root / f"{name}.lock", timeout=_PATIENCE_SECONDS)
        if self.folder and not self.folder.exists() and os.path.isdir(in_package / name):
            _copy(in_package / name, self.folder)  # `daskmm compile` ran before it was read-only.

    def njit(self, function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
        """`numba.njit`, caching in this folder. Users' own functions keep their usual folder."""
        usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(self.folder or "")
        try:
            jitted: Callable[..., Any] = numba.njit(cache=bool(self.folder), **options)(function)
        finally:
            numba.config.CACHE_DIR = usual
        return jitted

    def lock(self) -> None:
        """Wait for any other process that is compiling this kernel. Calls may be nested."""
        if self._lock:
            try:
                self._lock.acquire()
            except (OSError, NotImplementedError):  # A timeout, or a disk without locks.
                self._lock = None

    def unlock(self) -> None:
        if self._lock:
            self._lock.release()


def _user_cache() -> str:
    folder = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(folder, "daskmm", "kernels") if os.path.isabs(folder) else ""


@cache
def _first_writable(*folders: str | Path) -> Path | None:
    for folder in filter(None, folders):
        with suppress(OSError):
            os.makedirs(folder, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return Path(folder).absolute()
    return None


def _copy(source: Path, target: Path) -> None:
    """Copy a folder's files, writable, and all at once. If that fails the kernel is compiled."""
    with suppress(OSError), tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        for file in source.glob("*/*"):
            copy = Path(scratch, target.name, file.relative_to(source))
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        Path(scratch, target.name).rename(target)


def _described(value: Any) -> str:
    """Text that changes with anything that Numba would build into a kernel that names ``value``.

    It is taken from what this process has imported, since an upgrade may have replaced the files.
    """
    if hasattr(value, "numba_options"):  # A kernel or an intrinsic.
        return _described_kernel(value)
    if inspect.isfunction(value):
        return _described((value.__code__, value.__defaults__, *_named_by(value)))
    if isinstance(value, CodeType):
        return _described((value.co_code, value.co_names, value.co_consts))
    if isinstance(value, np.ndarray):
        return _described((value.dtype, value.shape, value.tobytes()))
    if isinstance(value, tuple):
        return f"({getattr(value, '_fields', '')}{', '.join(map(_described, value))})"
    if isinstance(value, dict | set):
        return _described(tuple(sorted(value.items() if isinstance(value, dict) else value)))
    if isinstance(value, type):
        return f"{value.__module__}.{value.__name__}{getattr(value, '_fields', '')}"
    is_constant = isinstance(value, int | float | complex | str | bytes | np.generic | np.dtype)
    return repr(value) if is_constant else ""


@cache  # Many kernels call the same ones.
def _described_kernel(kernel: Any) -> str:
    return _described((kernel.numba_options, kernel.__wrapped__))


def _named_by(function: Callable[..., Any]) -> list[Any]:
    """The globals that a function names, and the attributes that it names of global modules."""
    names = _names(function.__code__)
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    for module in [value for value in values if inspect.ismodule(value)]:
        if module.__name__.partition(".")[0] not in _COMPILER:
            values += [vars(module)[name] for name in names if name in vars(module)]
    return [value for value in values if value is not function]  # A method may share its name.


def _names(code: CodeType) -> list[str]:
    """The global and attribute names in a function's code, and in that of its inner functions."""
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [*code.co_names, *(name for each in inner for name in _names(each))]
