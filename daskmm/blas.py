"""Holding BLAS to one thread while tasks run, since Dask already fills the cores."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_holders = 0
_limit: Any = None


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS for this thread, and so inside every task. Also works as a decorator."""
    with _process_limit(), _thread_limit():
        yield


@contextmanager
def _process_limit() -> Iterator[None]:
    """Hold until the last overlapping holder leaves, or tasks would undo each other's limit."""
    global _holders, _limit
    with _lock:
        if _holders == 0:
            _limit = _in_own_thread(lambda: _libraries().limit(limits=1))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _in_own_thread(_limit.restore_original_limits)


@contextmanager
def _thread_limit() -> Iterator[None]:
    """MKL and builds on OpenMP keep a limit for each thread, which the process's does not reach."""
    libraries = _libraries().lib_controllers
    unreached = [(each, count) for each in libraries if (count := each.num_threads or 1) > 1]
    try:
        for library, _ in unreached:
            library.set_num_threads(1)
        yield
    finally:
        for library, count in unreached:
            library.set_num_threads(count)


@cache
def _libraries() -> Any:
    return ThreadpoolController().select(user_api="blas")


def _in_own_thread(change: Callable[[], Any]) -> Any:
    """From threadpoolctl 3.8, a living thread that set OpenBLAS's limit bars others from it."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(change).result()
