"""Letting threads share an estimator: many may read it at once, or one may change it.

Turns are given in the order asked, so neither side starves. They are kept outside the estimator,
which therefore pickles and clones as any other.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from threading import Condition
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class _Turn:
    holder: int
    alone: bool


_changed = Condition()
_queue: list[_Turn] = []
# Dask's threads inherit this, so a task that calls the estimator does not wait for its own caller.
_held: ContextVar[tuple[_Turn, ...]] = ContextVar("held", default=())


def reads(method: F) -> F:
    """The method sees its estimator as it was before a change or after it, never in between."""
    return _in_turn(method, alone=False)


def changes(method: F) -> F:
    """The method waits for those that read its estimator, and later ones wait for it."""
    return _in_turn(method, alone=True)


def _in_turn(method: F, alone: bool) -> F:
    @wraps(method)
    def waiting(self: Any, *arguments: Any, **options: Any) -> Any:
        with turn(self, alone):
            return method(self, *arguments, **options)

    return cast(F, waiting)


@contextmanager
def turn(estimator: Any, alone: bool) -> Iterator[None]:
    """As `reads`, or if ``alone`` as `changes`, for a block."""
    mine, held = _Turn(id(estimator), alone), _held.get()
    if any(outer.holder == mine.holder and outer in _queue for outer in held):
        yield
        return
    try:
        with _changed:
            _queue.append(mine)
            _changed.wait_for(lambda: _is_due(mine))
        _held.set((*held, mine))
        yield
    finally:
        _held.set(held)
        with _changed:
            _queue[:] = [other for other in _queue if other is not mine]
            _changed.notify_all()


def _is_due(mine: _Turn) -> bool:
    ahead = _queue[: _queue.index(mine)]
    return not any(other.holder == mine.holder and (other.alone or mine.alone) for other in ahead)
