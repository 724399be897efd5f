"""The columns of a map's rows, as `assets/fields.js` reads them.

Each is its distinct values in order, and a code for every row. So the page searches each value
once, and sorts by the codes alone.
"""

import re
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from daskmm.arrays import Array
from daskmm.report.page import packed
from daskmm.report.panels import clipped

Role = Literal["id", "text", "label", "time", "kept", "novelty", "reason"]

# More numbers or times than this are a quantity, and get a colour ramp.
_MOST_CLASSES = 50
_WHOLE = re.compile(r"(-?\d+(\.0)?)?").fullmatch
_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.]+Z?)?").fullmatch


@dataclass(frozen=True)
class Field:
    """The values of one column, and for each of some rows the position of its own.

    ``totals`` counts each value among all rows, and ``cut`` marks those that lost their end.
    """

    name: str
    role: Role
    codes: Array
    values: Array
    totals: Array | None
    cut: Array

    @classmethod
    def of(cls, name: str, role: Role, column: Any, rows: Array, longest: int = 0) -> Self:
        """The column at `rows`. With `longest`, its values are cut to that many characters."""
        counted = role in ("label", "kept")
        codes, found = _factorized(column if counted else column[rows])
        totals = np.bincount(codes) if counted else None
        used, codes = np.unique(codes[rows] if counted else codes, return_inverse=True)
        values = found[used]
        cut = np.array([len(value) > longest > 0 for value in values])
        values[cut] = [clipped(value, longest) for value in values[cut]]
        return cls(name, role, codes, values, None if totals is None else totals[used], cut)

    def costs(self) -> Array:
        """The characters that each row adds to the page, after the rows before it."""
        costs, (_, firsts) = np.zeros(len(self.codes), int), np.unique(self.codes, True)
        costs[firsts] = list(map(len, self.values))
        return costs

    def encoded(self, chosen: Array) -> dict[str, Any]:
        """The JSON of the `chosen` ones among its rows. A gap is the empty text, and is first."""
        used, codes = np.unique(self.codes[chosen], return_inverse=True)
        merged, values = pd.factorize(self.values[used])
        kind, order = _ordered(values)
        rank = np.argsort(order)[merged]
        content = {
            "name": self.name,
            "role": self.role,
            "kind": kind if _is_quantity(self.role, kind, values) else "class",
            "values": values[order].tolist(),
            "codes": packed(rank[codes]),
            "cut": bool(self.cut[used].any()),
        }
        if self.totals is not None:
            content["totals"] = packed(np.bincount(rank, self.totals[used]).astype(int))
        return content


def classes(labels: Any) -> tuple[Array, Array] | None:
    """A code for each row and the name of each code, unless the labels are a quantity."""
    codes, names = _factorized(labels)
    return None if _is_quantity("label", _ordered(names)[0], names) else (codes, names)


def rounded_up(novelty: Array) -> Array:
    """To three digits, so that there are few values and none falls to the threshold of 1."""
    values = np.clip(novelty.astype(float), 0, 1e30)
    unit = 10 ** (np.floor(np.log10(np.maximum(values, 0.1))) - 2)
    found, codes = np.unique(np.ceil(values / unit * (1 - 1e-12)) * unit, return_inverse=True)
    return np.array([f"{float(f'{value:.3g}'):g}" for value in found], object)[codes]


def _is_quantity(role: Role, kind: str, values: Array) -> bool:
    """Labels that are whole numbers are classes, however many there are."""
    if kind == "class" or (role == "label" and all(map(_WHOLE, values))):
        return False
    return len(values) > _MOST_CLASSES or role in ("time", "novelty")


def _factorized(column: Any) -> tuple[Array, Array]:
    """A code for each row, and the text of each code."""
    values, gaps = np.ma.getdata(column), np.ma.getmaskarray(column)
    if gaps.any():
        gap: Any = np.datetime64("NaT", "s") if values.dtype.kind == "M" else None
        values = np.where(gaps, gap, values)
    # Objects are told apart by their text: 1 equals True, and a list has no hash.
    are_objects = values.dtype.hasobject
    codes, found = pd.factorize(_spelt(values) if are_objects else values, use_na_sentinel=False)
    return codes, found if are_objects else _spelt(found)


def _spelt(values: Array) -> Array:
    gaps = pd.isna(values)
    if values.dtype.kind == "M":
        known = values[~gaps]
        units = (unit for unit in "Dms" if (known.astype(f"M8[{unit}]") == known).all())
        unit: Any = next(units, None)
        values = np.char.replace(np.datetime_as_string(values, unit), "T", " ")
    return np.array(
        ["" if gap else str(own) for own, gap in zip(values, gaps, strict=True)], object
    )


def _ordered(values: Array) -> tuple[str, Array]:
    """Whether texts are numbers, times or neither, and their order as such."""
    known = values != ""
    numbers = np.asarray(pd.to_numeric(values, errors="coerce"), float)
    if known.any() and np.isfinite(numbers[known]).all():
        return "number", np.argsort(np.where(known, numbers, -np.inf), kind="stable")
    folded = [value.casefold() for value in values]
    order = np.array(sorted(range(len(values)), key=folded.__getitem__))
    return "time" if known.any() and all(map(_TIME, values[known])) else "class", order
