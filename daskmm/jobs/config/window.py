"""How far back a workflow remembers."""

import re
from datetime import timedelta
from typing import Any

from daskmm.jobs.config.keys import mistake

_SPAN = re.compile(r"(\d{1,6}(?:\.\d+)?) ?([smhdw])")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
# Dates in nanoseconds reach back to 1678, and a window's start must be among them.
_LONGEST = timedelta(days=36_525)


def parse_window(given: Any) -> int | timedelta | None:
    """A number of rows, a span of time, or None for no window."""
    if given is None or (type(given) is int and given > 0):
        return given
    if isinstance(given, str) and (match := _SPAN.fullmatch(given.strip())):
        span = timedelta(**{_UNITS[match[2]]: float(match[1])})
        if timedelta(0) < span <= _LONGEST:
            return span
    raise mistake(
        "window",
        'expected a number of rows, or a time of up to 100 years such as "12h", "30d" or "8w", '
        f"not {given!r:.60}.",
    )
