"""Progress, notes and warnings, all on standard error."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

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
