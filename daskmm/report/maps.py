"""The section that shows a map and its sub-manifolds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from daskmm.arrays import Array
from daskmm.manifold.records import Event, Manifold, Update
from daskmm.report.changes import batches_chart, lineage
from daskmm.report.page import Section, packed
from daskmm.report.panels import clipped
from daskmm.report.thumbnails import thumbnail_sheet

# More points add nothing that a screen can show, and make dragging jerky.
_MOST_POINTS = 50_000
# Fewer where each brings a picture or a text along.
_MOST_RICH_POINTS = 20_000
# The share of a sample that is spread evenly over sub-manifolds, so that small ones stay visible.
_EVEN_SHARE = 0.1
_MOST_NOVEL_KEPT = 200
_NOVEL_LISTED = 20
# More numeric labels than this are a quantity, and get a colour ramp.
_MOST_CLASSES = 50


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
    updates, events : sequence
        The batches that the rows came in, and what those did to the sub-manifolds.
    """

    embedding: Array
    manifold: Array
    labels: Array | None = None
    ids: Array | None = None
    texts: Array | None = None
    novelty: Array | None = None
    numbers: Array | None = None
    pictures: Array | None = None
    updates: Sequence[Update] = ()
    events: Sequence[Event] = ()


def model_section(title: str, model: Any, caption: str = "", **known: Any) -> Section:
    """The section for a fitted `IMMIsomap`. `known` holds further fields of `MapRows`."""
    rows = MapRows(
        embedding=model.embedding_,
        manifold=model.labels_,
        novelty=model.novelty_,
        updates=model.updates_,
        events=model.events_,
        **known,
    )
    return map_section(title, rows, model.manifolds_, caption)


def map_section(
    title: str, rows: MapRows, manifolds: Sequence[Manifold], caption: str = ""
) -> Section:
    """The map, sampled if it is large, with a table that counts every row."""
    rich = rows.pictures is not None or rows.texts is not None
    novel = _most_novel_of_last_batch(rows)
    shown = _sample(rows, novel, _MOST_RICH_POINTS if rich else _MOST_POINTS)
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
        data["ids"] = _spelt(rows.ids[shown])
    if rows.texts is not None:
        data["texts"] = _spelt(rows.texts[shown])
    if rows.novelty is not None and rows.novelty.any():
        data["novelty"] = packed(np.minimum(rows.novelty[shown], 1e30), "float32")
    if len(rows.updates) > 1:
        ends = np.cumsum([update.rows_added for update in rows.updates])
        data["batch"] = packed(1 + np.searchsorted(ends, shown, "right"), "int32")
        data["changes"] = {
            "batches": batches_chart(rows.updates),
            "lineage": lineage(rows.events, {entry.id for entry in manifolds}, len(ends)),
            "novel": [int(np.argmax(shown == row)) for row in novel],
        }
    if rows.pictures is not None:
        data["thumbnails"] = thumbnail_sheet(rows.pictures[shown])
    return Section("map", title, data, caption)


def _most_novel_of_last_batch(rows: MapRows) -> Array:
    if rows.novelty is None or len(rows.updates) < 2:
        return np.empty(0, int)
    size = next(update.rows_added for update in reversed(rows.updates) if update.rows_added)
    start = len(rows.novelty) - size
    top = start + np.argsort(-rows.novelty[start:], kind="stable")[:_NOVEL_LISTED]
    return np.compress(rows.novelty[top] > 0, top)


def _sample(rows: MapRows, listed: Array, most: int) -> Array:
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
    urgency = needed + 2 * np.isin(order, listed)
    return order[np.sort(np.argsort(-urgency, kind="stable")[:most])]


def _classes(labels: Array) -> tuple[Array, list[str], bool]:
    """A code per row, the names in order, and whether they are the values of a quantity."""
    codes, found = pd.factorize(labels, use_na_sentinel=False)
    names = np.array(_spelt(found), object)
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


def _spelt(values: Any) -> list[str]:
    return [
        "" if gap else clipped(value) for value, gap in zip(values, pd.isna(values), strict=True)
    ]
