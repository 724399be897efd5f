"""What the cells of a table mean: numbers, missing values, text and times."""

import json
import re
import unicodedata
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskmm.arrays import Array
from daskmm.errors import InputError
from daskmm.readers.messages import Message, Option, OptionError
from daskmm.readers.names import shown

Place = Callable[[int], str]
"""Says where a row of one column stands in its file."""

MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "-", "."})
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"

# Wider than what is read, so that a column of "1,234.5" or "12%" is refused and not left out.
_LIKE_NUMBER = (
    "(?i)^[-+−($€£ ]*([.,]?[0-9][0-9.,' \u00a0\u202f]*([ed][+-]?[0-9]+)?|inf|infinity)"
    "[-%)€ \u00a0]*$"
)
_DOTTED = r"^[0-9]+\.([0-9]{1,2}|[0-9]+\.[0-9]{1,2})\.[0-9]+|^[0-9]+(\.[0-9]+){2}\.[0-9]{1,2}$"
_like_number, _dotted = re.compile(_LIKE_NUMBER).match, re.compile(_DOTTED).match

# No-break spaces, and the zero-width space and NUL that pasting and fixed-width exports leave.
_UNSEEN = str.maketrans("\u00a0\u202f", "  ", "\u200b\0")

# A column is judged on this many of its filled cells.
_JUDGED_CELLS = 200


def is_missing(cell: str) -> bool:
    """Whether a cell in a column of numbers says that there is no value."""
    return cell.strip().lower() in MISSING


def like_number(cell: str) -> bool:
    """Whether a cell is meant as a number in some spelling. Dotted dates are not."""
    cell = cell.strip()
    return bool(_like_number(cell)) and not _dotted(cell)


def is_text(column: Any) -> bool:
    """Whether an Arrow column holds strings."""
    return column.type in (pa.string(), pa.large_string())


def is_list(column: Any) -> bool:
    """Whether an Arrow column holds a list per row."""
    return isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def kind(column: Any, typed: bool) -> str:
    """'numbers', 'empty' or 'text'. Strings count by their majority, unless the file has types."""
    if column.null_count == len(column):
        return "empty"
    if is_list(column):
        return "numbers" if kind(column.flatten(), typed) == "numbers" else "text"
    if not is_text(column):
        tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
        return "numbers" if any(test(column.type) for test in tests) else "text"
    if typed:
        return "text"
    if not column.null_count and _plain_numbers(column.slice(0, _JUDGED_CELLS)) is not None:
        return "numbers"
    filled = _without_missing(column).drop_null()
    if not len(filled):
        return "empty"
    sample = filled.take(np.arange(0, len(filled), 1 + len(filled) // _JUDGED_CELLS)).to_pylist()
    return "numbers" if 2 * sum(map(like_number, sample)) >= len(sample) else "text"


def numbers(column: Any, decimal: str, place: Place) -> Array:
    """A column as floats, with NaN where a value is missing."""
    if not is_text(column):
        if pa.types.is_temporal(column.type) or pa.types.is_nested(column.type):
            raise InputError(f"{place(0)}: this column holds {column.type}, not numbers.")
        narrow = column.type in (pa.float16(), pa.float32())
        return _to_numpy(column.cast(pa.float32() if narrow else pa.float64(), safe=False))
    if decimal == "." and (plain := _plain_numbers(column)) is not None:
        return _to_numpy(plain)
    text = pc.replace_substring(_without_missing(column), "−", "-")
    if decimal == ",":
        # A point would be a thousands mark here, so it must not get through as a decimal one.
        text = pc.replace_substring(pc.replace_substring(text, ".", "_"), ",", ".")
    if (plain := _plain_numbers(text)) is None:
        row = pc.index(pc.match_substring_regex(text, _NUMBER), False).as_py()
        _refuse(column[row].as_py(), decimal, place(row))
    return _to_numpy(plain)


def vectors(column: Any, place: Place) -> Array:
    """A column of equally long lists as a matrix, with NaN for a missing list."""
    filled = np.flatnonzero(_to_numpy(column.is_valid()))
    lengths = _to_numpy(pc.list_value_length(column).drop_null())
    width = int(np.bincount(lengths, minlength=1).argmax())
    if len(odd := np.flatnonzero(lengths != width)):
        raise OptionError(
            f"{place(filled[odd[0]])}: a list of {lengths[odd[0]]} values, where other rows have "
            f"{width}. Mend it, or leave the column out with ",
            Option("exclude"),
            ".",
        )
    values = numbers(column.flatten(), ".", lambda at: place(filled[at // width]))
    matrix = np.full((len(column), width), np.nan, values.dtype)
    matrix[filled] = values.reshape(len(filled), width)
    return matrix


def texts(column: Any) -> Array:
    """A column as Python strings without outer spaces. A missing cell is empty."""
    if pa.types.is_nested(column.type):
        column = pa.array([_spelt(value) for value in column.to_pylist()], pa.string())
    return _to_numpy(pc.utf8_trim_whitespace(column.cast(pa.large_string())).fill_null(""))


def values(column: Any) -> Array:
    """Labels or ids: whole numbers and booleans where the file says so, otherwise text."""
    native = pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)
    return _to_numpy(column) if native and not column.null_count else texts(column)


def labels(column: Any) -> Array:
    """As `values`, with one form of accent and space, so that labels that look alike are one."""
    found = values(column)
    if found.dtype != object:
        return found
    forms = {label: _plain_label(label) for label in set(found)}
    if all(label == form for label, form in forms.items()):
        return found
    return np.array([forms[label] for label in found], object)


def _plain_label(label: str) -> str:
    return unicodedata.normalize("NFC", label).translate(_UNSEEN).strip()


def times(column: Any, pattern: str | None, place: Place) -> Array:
    """A column as times in UTC, with NaT where one is missing."""
    import pandas as pd

    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return _to_numpy(column).astype("datetime64[ns]")
    text = _without_missing(pa.array(texts(column), pa.string())).to_pandas()
    try:
        if pattern == "epoch":
            seconds = pd.to_numeric(text, errors="coerce")
            parsed = pd.to_datetime(seconds, unit="s", utc=True, errors="coerce")
        else:
            parsed = pd.to_datetime(text, format=pattern or "ISO8601", utc=True, errors="coerce")
    except ValueError as error:
        raise OptionError(Option("time_format"), f": {error}") from error
    bad = text.notna() & ~parsed.dt.year.between(1678, 2261)
    if pattern is None:
        bad |= text.str.fullmatch(r"\d{1,7}(\.\d*)?", na=False)  # a count, though ISO has "2024"
    if bad.any():
        row = int(np.argmax(bad))
        raise OptionError(
            f"{place(row)}: {shown(text[row])} is not a time like "
            f"{pattern or '2024-01-31 or 2024-01-31T14:30:00Z'} between 1678 and 2261. Give its "
            "form, such as ",
            Option("time_format", "%d/%m/%Y"),
            ", or ",
            Option("time_format", "epoch"),
            " for seconds since 1970.",
        )
    return np.asarray(parsed.dt.tz_localize(None), "datetime64[ns]")


def _to_numpy(column: Any) -> Array:
    return np.asarray(column.to_numpy(zero_copy_only=False))


def _plain_numbers(column: Any) -> Any:
    try:
        return column.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _without_missing(column: Any) -> Any:
    text = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(MISSING)), None, text)


def _spelt(value: Any) -> str | None:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return None if value is None else json.dumps(value, ensure_ascii=False, default=str)


def _refuse(cell: str, decimal: str, place: str) -> NoReturn:
    remedy = Message("Mend the cell, or leave the column out with ", Option("exclude"), ".")
    if like_number(cell):
        remedy = Message(
            f"The decimal mark is taken to be {decimal!r} (see ",
            Option("decimal"),
            "). Thousands marks, units and other signs are not read: save plain numbers, or ",
            Option("exclude"),
            " the column.",
        )
    raise OptionError(f"{place}: {shown(cell)} is not a number. ", remedy)
