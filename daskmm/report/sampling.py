"""Which of a map's rows a page holds, and their columns."""

import math
from typing import Any

import numpy as np
import pandas as pd

from daskmm.arrays import Array
from daskmm.report.fields import Field, Role, rounded_up
from daskmm.report.panels import TEXT_CHARACTERS
from daskmm.report.rows import MapRows

# More points add nothing that a screen can show, and make dragging jerky.
_MOST_POINTS = 200_000
# Beyond this, the one sheet that holds the thumbnails leaves each too few pixels.
_MOST_PICTURES = 20_000
# Ids, texts and kept values together. Such a page can still be mailed, and is searched at once.
_MOST_CHARACTERS = 16_000_000
# The share of a sample that is spread evenly over groups, so that small ones stay visible.
_EVEN_SHARE = 0.1
_MOST_NOVEL_KEPT = 200


def sample(rows: MapRows) -> tuple[Array, list[dict[str, Any]]]:
    """The positions of the rows to draw, in order, and the JSON of their columns."""
    ranked = _ranked(rows, _MOST_POINTS if rows.pictures is None else _MOST_PICTURES)
    fields = _fields(rows, ranked)
    costs = sum((field.costs() for field in fields), np.zeros(len(ranked), int))
    count = max(1, np.searchsorted(np.cumsum(costs), _MOST_CHARACTERS, "right"))
    chosen = np.argsort(ranked[:count])
    return ranked[chosen], [field.encoded(chosen) for field in fields]


def _ranked(rows: MapRows, most: int) -> Array:
    """Up to `most` rows: those that the page names, the most novel, some of each group, others."""
    order = np.random.default_rng(0).permutation(len(rows))
    groups = pd.Series(rows.level.groups[order])
    quota = math.ceil(_EVEN_SHARE * most / groups.nunique())
    urgency = np.zeros(len(rows))
    urgency[order] = np.maximum(0, 1 - groups.groupby(groups).cumcount() / quota)
    if rows.novelty is not None:
        novel = np.flatnonzero(rows.novelty > 1)
        urgency[novel[np.argsort(-rows.novelty[novel])[:_MOST_NOVEL_KEPT]]] = 2
    urgency[rows.odd[:_MOST_NOVEL_KEPT]] = 3
    for level in rows.levels:
        urgency[[row for about in level.described.values() for row in about.examples]] = 3
    return order[np.argsort(-urgency[order], kind="stable")[:most]]


def _fields(rows: MapRows, ranked: Array) -> list[Field]:
    """Texts share the room evenly. Ids and labels are never cut."""
    longest = max(TEXT_CHARACTERS, _MOST_CHARACTERS // (len(ranked) * (2 + len(rows.kept))))
    is_scored = rows.novelty is not None and rows.novelty.any()
    reasons = pd.Series(rows.reasons, dtype=object).reindex(ranked).to_numpy()
    own: list[tuple[str, Role, Any, int]] = [
        ("Id", "id", rows.ids, 0),
        ("Text", "text", rows.texts, longest),
        ("Label", "label", rows.labels, 0),
        ("Time", "time", rows.times, 0),
        *((name, "kept", column, longest) for name, column in rows.kept.items()),
    ]
    fields = [
        Field.of(name, role, column, ranked, most)
        for name, role, column, most in own
        if column is not None
    ]
    every = np.arange(len(ranked))
    if rows.novelty is not None and is_scored:
        fields.append(Field.of("Novelty", "novelty", rounded_up(rows.novelty[ranked]), every))
    if rows.reasons:
        fields.append(Field.of("Why odd", "reason", reasons, every))
    return fields
