"""The columns of a map's rows, as `assets/fields.js` reads them.

A column is sent as its distinct values, sorted, and for every row the position of its value, which
is called its code. So the page searches each value once, and sorts rows by their codes alone.
"""

import re
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from daskmm.base.arrays import Array
from daskmm.manifold.answers.tallies import GroupTally, concatenated, factorized_texts
from daskmm.readers.options import ReadOptions
from daskmm.report.page import packed
from daskmm.report.panels import clipped

Role = Literal["id", "text", "label", "time", "kept", "novelty", "reason"]

# More numbers or times than this are a quantity, and get a colour ramp.
_MOST_CLASSES = 50
_WHOLE = re.compile(r"(-?\d+(\.0)?)?").fullmatch
_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.]+Z?)?").fullmatch


@dataclass(frozen=True)
class ColumnField:
    """One column: its distinct ``values``, and the ``codes`` of the rows that the page may show.

    ``totals`` counts each value among all rows, and ``cut`` marks the values that were shortened.
    """

    name: str
    role: Role
    codes: Array
    values: Array
    totals: Array | None
    cut: Array

    @classmethod
    def of(
        cls, name: str, role: Role, column: Any, longest: int = 0, whole: GroupTally | None = None
    ) -> Self:
        """The field of the rows that have the values `column`. `whole` counts those of all rows.

        With `longest`, its values are cut to that many characters.
        """
        both = column if whole is None else concatenated([column, whole.values])
        codes, found = factorized(both)
        totals = None if whole is None else np.bincount(codes[len(column) :], whole.rows)
        used, codes = np.unique(codes[: len(column)], return_inverse=True)
        values = found[used]
        cut = np.array([len(value) > longest > 0 for value in values])
        values[cut] = [clipped(value, longest) for value in values[cut]]
        return cls(name, role, codes, values, None if totals is None else totals[used], cut)

    def costs(self) -> Array:
        """For each row, the characters that it adds to the page: none if its value came before."""
        costs, (_, firsts) = np.zeros(len(self.codes), int), np.unique(self.codes, True)
        costs[firsts] = list(map(len, self.values))
        return costs

    def encoded(self, chosen: Array) -> dict[str, Any]:
        """The JSON for the rows at `chosen`. A gap is the empty text, sorted first."""
        used, codes = np.unique(self.codes[chosen], return_inverse=True)
        merged, values = factorized_texts(self.values[used])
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


def headings_in(options: ReadOptions) -> dict[str, str]:
    """The names of the columns that the options give a role. Some give a position or a suffix."""
    text = options.text[0] if len(options.text) == 1 else None
    given = {"id": options.id, "label": options.label, "time": options.time, "text": text}
    return {
        role: name
        for role, name in given.items()
        if name and not name.isdecimal() and not name.startswith(".")
    }


def are_classes(labels: Any) -> bool:
    """Whether some labels name classes, and are not a quantity."""
    names = factorized(labels)[1]
    return not _is_quantity("label", _ordered(names)[0], names)


def rounded_up(novelty: Array) -> Array:
    """Novelty as text with three digits. It is rounded up, so that no novel row shows as 1."""
    values = np.clip(novelty.astype(float), 0, 1e30)
    unit = 10 ** (np.floor(np.log10(np.maximum(values, 0.1))) - 2)
    found, codes = np.unique(np.ceil(values / unit * (1 - 1e-12)) * unit, return_inverse=True)
    return np.array([f"{float(f'{value:.3g}'):g}" for value in found], object)[codes]


def _is_quantity(role: Role, kind: str, values: Array) -> bool:
    """Whether a column gets a colour ramp. Whole-number labels are classes, however many."""
    if kind == "class" or (role == "label" and all(map(_WHOLE, values))):
        return False
    return len(values) > _MOST_CLASSES or role in ("time", "novelty")


def factorized(column: Any) -> tuple[Array, Array]:
    """A code for each row, and the text of each code."""
    values, gaps = np.ma.getdata(column), np.ma.getmaskarray(column)
    if gaps.any():
        gap: Any = np.datetime64("NaT", "s") if values.dtype.kind == "M" else None
        values = np.where(gaps, gap, values)
    # Objects are told apart by their text: 1 equals True, and a list has no hash.
    if values.dtype.kind in "OU":
        return factorized_texts(_as_text(values))
    codes, found = pd.factorize(values, use_na_sentinel=False)
    return codes, _as_text(found)


def _as_text(values: Array) -> Array:
    """Each value as text, and a gap as the empty one. Times show no finer unit than they need."""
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
    """The kind of these texts ("number", "time" or "class"), and the order that sorts them."""
    known = values != ""
    numbers = np.asarray(pd.to_numeric(values, errors="coerce"), float)
    if known.any() and np.isfinite(numbers[known]).all():
        return "number", np.argsort(np.where(known, numbers, -np.inf), kind="stable")
    folded = [value.casefold() for value in values]
    order = np.array(sorted(range(len(values)), key=folded.__getitem__))
    return "time" if known.any() and all(map(_TIME, values[known])) else "class", order
