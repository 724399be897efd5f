"""Compiling on spare cores the kernels that a first fit is about to call.

``paths.txt`` lists the calls of some usual fits, in their order. Those that are in every fit that
matches this process's calls so far go to helper processes, which work through them from the end.
The helpers only fill the cache, so if they fail, or the list is out of date, only time is lost.
"""

import atexit
import json
import multiprocessing
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from queue import Empty, LifoQueue
from typing import Any

import numba
from numba.core import types

PATHS = Path(__file__).with_name("paths.txt")
_MOST_HELPERS = 3  # Each takes 0.3 GB, and a further one would gain less than it takes to start.
_IDLE_SECONDS = 5

is_helper = False
_called: list[tuple[Callable[..., Any], Any]] = []
_helpers: dict[subprocess.Popen[bytes], set[str]] = {}  # With the calls that each was given.


def described(function: Callable[..., Any], signature: Any) -> str:
    """A call as ``paths.txt`` has it."""
    return json.dumps([f"{function.__module__}:{function.__name__}", *map(_described, signature)])


def note(function: Callable[..., Any], signature: Any) -> None:
    """Say that a kernel is called for the first time with these types."""
    _called.append((function, signature))


def start() -> None:
    """Say that the last one noted must be compiled, so that those to come probably must too."""
    if is_helper or multiprocessing.parent_process() or getattr(sys, "frozen", False):
        return
    with suppress(Exception):  # Such as an embedded Python, which has no executable.
        if not (expected := _expected([described(*call) for call in _called])):
            return
        count = _n_helpers()
        for helper in [helper for helper in _helpers if helper.poll() is not None]:
            _dismiss(helper)
        while len(_helpers) < count:
            _helpers[_hired()] = set()
        for helper, given in _helpers.items():
            assert helper.stdin
            helper.stdin.write("".join(f"{c}\n" for c in expected if c not in given).encode())
            given.update(expected)


def _n_helpers() -> int:
    """One for each spare core. Numba counts the machine's, and Dask heeds a container's quota."""
    cores = numba.config.NUMBA_NUM_THREADS
    # Array code may not import Dask, but every estimator has.
    if "NUMBA_NUM_THREADS" not in os.environ and (system := sys.modules.get("dask.system")):
        cores = min(cores, system.CPU_COUNT)
    return int(min(cores - 1, _MOST_HELPERS))


def _expected(called: list[str]) -> list[str]:
    """The calls still to come in every fit that has the latest of these."""
    paths = _paths()
    if called[-1] not in paths:
        return []
    fits = paths[called[-1]]
    for call in reversed(called):
        fits = fits & paths.get(call, fits) or fits
    return [call for call, among in paths.items() if fits <= among and call not in called]


@cache
def _paths() -> dict[str, frozenset[str]]:
    """For each call, the letters of the fits that make it."""
    lines = (line.split(" ", 1) for line in PATHS.read_text().splitlines() if line[0] != "#")
    return {call: frozenset(fits) for fits, call in lines}


def _hired() -> subprocess.Popen[bytes]:
    settings = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    if folder := numba.config.CACHE_DIR:
        settings["NUMBA_CACHE_DIR"] = os.path.abspath(folder)
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | settings,
    )


def _dismiss(helper: subprocess.Popen[bytes]) -> None:
    del _helpers[helper]
    with helper:
        helper.kill()


@atexit.register
def _dismiss_all() -> None:
    for helper in list(_helpers):
        _dismiss(helper)


def serve() -> None:
    """Compile the calls on standard input, the last first, until it ends or falls silent."""
    global is_helper
    is_helper = True
    # The few kernels whose modules need Dask compile sooner than it is imported, so they are left.
    sys.modules["dask"] = None  # type: ignore[assignment]
    calls: LifoQueue[str] = LifoQueue()

    def listen() -> None:
        for line in sys.stdin:
            calls.put(line)
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    with suppress(Empty):
        while True:
            name, *signature = json.loads(calls.get(timeout=_IDLE_SECONDS))
            with suppress(Exception):  # Another process has it, or the kernel has changed.
                resolve_name(name).compile(tuple(map(_type, signature)))
    os._exit(0)


def _described(kind: Any) -> Any:
    if isinstance(kind, types.BaseNamedTuple):
        home = kind.instance_class
        return {f"{home.__module__}:{home.__name__}": [*map(_described, kind)]}
    if isinstance(kind, types.BaseTuple):
        return [*map(_described, kind)]
    if isinstance(kind, types.Array):
        return f"{kind.dtype} {kind.ndim} {kind.layout}" + ("" if kind.mutable else " readonly")
    return str(kind)


def _type(text: Any) -> Any:
    """Undo `_described`."""
    if isinstance(text, dict):
        ((home, items),) = text.items()
        return types.BaseTuple.from_types([*map(_type, items)], resolve_name(home))
    if isinstance(text, list):
        return types.BaseTuple.from_types([*map(_type, text)])
    name, *array = text.split()
    scalar = types.boolean if name == "bool" else getattr(types, name)
    return types.Array(scalar, int(array[0]), array[1], len(array) > 2) if array else scalar
