"""Timing a call and printing a table."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any


def timed(function: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The least wall-clock seconds over ``repeats`` calls, and the last call's result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A Markdown table. Floats get four significant digits; pass a string for any other form."""
    cells = [
        [f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row]
        for row in (header, *rows)
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print `table`, and a blank line."""
    print(table(header, rows), end="\n\n", flush=True)
