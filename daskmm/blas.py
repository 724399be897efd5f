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


@cache
def _controller() -> Any:
    return ThreadpoolController()


def _in_own_thread(change: Callable[[], Any]) -> Any:
    """From threadpoolctl 3.8, a living thread that set OpenBLAS's limit bars others from it."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(change).result()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS until the last overlapping holder leaves. Also works as a decorator.

    The limit belongs to the process, so tasks that each restored it would undo each other.
    """
    global _holders, _limit
    with _lock:
        if _holders == 0:
            _limit = _in_own_thread(lambda: _controller().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _in_own_thread(_limit.restore_original_limits)
