"""The section that shows a map and its sub-manifolds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from daskmm.arrays import Array
from daskmm.report.page import Section, packed
from daskmm.report.thumbnails import thumbnail_sheet

# More points add nothing that a screen can show, and make dragging jerky.
_MOST_POINTS = 50_000
# Fewer where each brings a picture or a text along.
_MOST_RICH_POINTS = 20_000
# The share of a sample that is spread evenly over sub-manifolds, so that small ones stay visible.
_EVEN_SHARE = 0.1
_MOST_NOVEL_KEPT = 200
_TEXT_CHARACTERS = 240
# More numeric labels than this are a quantity, and get a colour ramp.
_MOST_CLASSES = 50


class Manifold(Protocol):
    """What the table shows of a sub-manifold."""

    @property
    def id(self) -> int: ...
    @property
    def dimension(self) -> int: ...
    @property
    def residual_variance(self) -> float: ...


@dataclass(frozen=True, kw_only=True)
class MapRows:
    """What is known of each row of a map, in order of arrival.

    Attributes
    ----------
    embedding : ndarray of shape (n_rows, n_components)
        The first two components are drawn.
    manifold : ndarray of shape (n_rows,)
        Sub-manifold ids, and -1 for unplaced rows.
    labels, ids, texts, novelty : ndarray of shape (n_rows,), optional
    numbers : ndarray of shape (n_rows,), optional
        The number that each row goes by, if not its position from 1.
    pictures : ndarray of shape (n_rows, height, width) or (n_rows, height, width, 3), optional
    update_sizes : sequence of int
        How many rows each update added.
    """

    embedding: Array
    manifold: Array
    labels: Array | None = None
    ids: Array | None = None
    texts: Array | None = None
    novelty: Array | None = None
    numbers: Array | None = None
    pictures: Array | None = None
    update_sizes: Sequence[int] = ()


def model_section(title: str, model: Any, caption: str = "", **known: Any) -> Section:
    """The section for a fitted `IMMIsomap`. `known` holds further fields of `MapRows`."""
    rows = MapRows(
        embedding=model.embedding_,
        manifold=model.labels_,
        novelty=model.novelty_,
        update_sizes=[update.rows_added for update in model.updates_],
        **known,
    )
    return map_section(title, rows, model.manifolds_, caption)


def map_section(
    title: str, rows: MapRows, manifolds: Sequence[Manifold], caption: str = ""
) -> Section:
    """The map, sampled if it is large, with a table that counts every row."""
    rich = rows.pictures is not None or rows.texts is not None
    shown = _sample(rows, _MOST_RICH_POINTS if rich else _MOST_POINTS)
    plane = np.zeros((len(shown), 2))
    plane[:, : rows.embedding.shape[1]] = rows.embedding[shown, :2]
    # The page has no axes, so any units will do; these suit 32-bit floats.
    plane -= np.median(plane, axis=0)
    plane /= np.abs(plane).max() or 1
    data: dict[str, Any] = {
        "rows": len(rows.manifold),
        "components": rows.embedding.shape[1],
        "x": packed(plane[:, 0], "float32"),
        "y": packed(plane[:, 1], "float32"),
        "manifold": packed(rows.manifold[shown], "int32"),
        "number": packed(shown + 1 if rows.numbers is None else rows.numbers[shown], "int32"),
    }
    codes = None
    names: list[str] = []
    if rows.labels is not None:
        codes, names, quantity = _classes(rows.labels)
        used, data_codes = np.unique(codes[shown], return_inverse=True)
        data["labels"] = {
            "code": packed(data_codes, "int32"),
            "names": [names[code] for code in used],
            "counts": np.bincount(codes)[used].tolist(),
            "quantity": quantity,
        }
        codes = None if quantity else codes
    data["manifolds"] = _table(rows.manifold, manifolds, codes, names)
    if rows.ids is not None:
        data["ids"] = _clipped(rows.ids[shown])
    if rows.texts is not None:
        data["texts"] = _clipped(rows.texts[shown])
    if rows.novelty is not None and rows.novelty.any():
        data["novelty"] = packed(np.minimum(rows.novelty[shown], 1e30), "float32")
    if len(rows.update_sizes) > 1:
        update = np.searchsorted(np.cumsum(rows.update_sizes), shown, "right")
        data["update"] = packed(update, "int32")
    if rows.pictures is not None:
        data["thumbnails"] = thumbnail_sheet(rows.pictures, shown)
    return Section("map", title, data, caption)


def _sample(rows: MapRows, most: int) -> Array:
    """Rows to draw, in random order, so that no group is painted over the others."""
    order = np.random.default_rng(0).permutation(len(rows.manifold))
    if len(order) <= most:
        return order
    groups = pd.Series(rows.manifold[order])
    quota = math.ceil(_EVEN_SHARE * most / groups.nunique())
    needed = np.array(groups.groupby(groups).cumcount() < quota)
    if rows.novelty is not None:
        novelty = rows.novelty[order]
        top = np.argpartition(novelty, -_MOST_NOVEL_KEPT)[-_MOST_NOVEL_KEPT:]
        needed[top[novelty[top] > 1]] = True
    return order[np.sort(np.argsort(~needed, kind="stable")[:most])]


def _classes(labels: Array) -> tuple[Array, list[str], bool]:
    """A code per row, the names in order, and whether they are the values of a quantity."""
    codes, found = pd.factorize(labels, use_na_sentinel=False)
    names = np.array(_clipped(["" if pd.isna(name) else name for name in found]), object)
    values = np.asarray(pd.to_numeric(names, errors="coerce"), float)
    numeric = bool((np.isfinite(values) | (names == "")).all())
    order = np.argsort(values if numeric else names, kind="stable")
    return np.argsort(order)[codes], names[order].tolist(), numeric and len(names) > _MOST_CLASSES


def _table(
    manifold: Array, manifolds: Sequence[Manifold], codes: Array | None, names: list[str]
) -> list[dict[str, Any]]:
    known = {entry.id: entry for entry in manifolds}
    table = []
    order = np.argsort(manifold)
    keys, starts = np.unique(manifold[order], return_index=True)
    for key, members in zip(keys, np.split(order, starts[1:]), strict=True):
        line: dict[str, Any] = {"id": int(key), "size": len(members)}
        if entry := known.get(line["id"]):
            residual = float(entry.residual_variance)
            line["dimension"] = int(entry.dimension)
            line["residual"] = residual if math.isfinite(residual) else None
        if codes is not None:
            present, counts = np.unique(codes[members], return_counts=True)
            line["label"] = names[present[counts.argmax()]]
            line["share"] = float(counts.max() / len(members))
        table.append(line)
    return sorted(table, key=lambda line: (line["id"] < 0, line["id"]))


def _clipped(values: Any) -> list[str]:
    texts = map(str, values)
    return [t if len(t) <= _TEXT_CHARACTERS else t[:_TEXT_CHARACTERS] + "…" for t in texts]
