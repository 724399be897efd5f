"""Progress, notes and warnings, all on standard error."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from daskmm import progress


def note(message: str) -> None:
    """Tell the user something about their input."""
    print(message, file=sys.stderr, flush=True)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show announced stages: beside a spinner on a terminal, and elsewhere a line for each."""
    with ExitStack() as stack:
        show = note
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.text import Text

            spinner = stack.enter_context(Console(stderr=True, soft_wrap=True).status(""))

            def show(message: str) -> None:
                spinner.update(Text(message))

        stack.enter_context(progress.listen(lambda stage: show(stage[:1].upper() + stage[1:])))
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
        yield


@contextmanager
def noting_compilation() -> Iterator[None]:
    """Explain the wait, once, if Numba has to compile in this process."""
    from numba.core import event

    explain = cache(lambda: note("Compiling for this machine. Later runs skip this step."))

    class Listener(event.Listener):
        def on_start(self, event: Any) -> None:
            explain()

        def on_end(self, event: Any) -> None:
            """The next stage shows that it is over."""

    with event.install_listener("numba:compile", Listener()):
        yield
