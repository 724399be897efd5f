"""A map's groups at each level: where their names stand, and what they hold."""

import math
from typing import Any

import numpy as np
import pandas as pd

from daskmm.arrays import Array
from daskmm.report.fields import classes
from daskmm.report.page import packed
from daskmm.report.rows import Description, Level, MapRows

_TOP_LABELS = 3


def levels(rows: MapRows, shown: Array, plane: Array) -> list[dict[str, Any]]:
    """Coarse to fine. `plane` has the positions of the rows that are `shown`."""
    labels = None if rows.labels is None else classes(rows.labels)
    return [_level(level, rows, shown, plane, labels) for level in rows.levels]


def _level(
    level: Level, rows: MapRows, shown: Array, plane: Array, labels: tuple[Array, Array] | None
) -> dict[str, Any]:
    ids, codes, sizes = np.unique(level.groups, return_inverse=True, return_counts=True)
    known = {entry.id: entry for entry in level.manifolds}
    places = _places(codes[shown], plane)
    top = _top_labels(codes, *labels) if labels else {}
    recent = np.bincount(codes[rows.n_earlier :], minlength=len(ids)) * bool(rows.news_start)
    groups = []
    for code, key in enumerate(ids.tolist()):
        about = level.described.get(key, Description())
        group = {
            "id": key,
            "name": level.name(key),
            "size": sizes[code],
            "recent": recent[code],
            "new": level is rows.level and key in rows.new_groups,
            "traits": list(about.traits),
            "examples": rows.number[list(about.examples)].tolist(),
            "labels": top.get(code, []),
            "place": places.get(code),
        }
        if entry := known.get(key):
            residual = float(entry.residual_variance)
            group["dimension"] = entry.dimension
            group["residual"] = residual if math.isfinite(residual) else None
        groups.append(group)
    return {"own": level is rows.level, "codes": packed(codes[shown]), "groups": groups}


def _places(codes: Array, plane: Array) -> dict[int, list[float]]:
    """The member nearest each group's median, and the radius that holds half of the members."""
    median = pd.DataFrame(plane).groupby(codes).transform("median").to_numpy()
    away = pd.Series(np.hypot(*(plane - median).T)).groupby(codes)
    middles, radii = away.idxmin(), away.median()
    return {code: [*plane[row].tolist(), float(radii[code])] for code, row in middles.items()}


def _top_labels(groups: Array, codes: Array, names: Array) -> dict[int, list[tuple[str, int]]]:
    """The commonest labels of each group, with their counts."""
    pairs, counts = np.unique(groups * len(names) + codes, return_counts=True)
    top: dict[int, list[tuple[str, int]]] = {}
    for at in np.argsort(-counts, kind="stable"):
        group, code = divmod(int(pairs[at]), len(names))
        if names[code] and len(top.setdefault(group, [])) < _TOP_LABELS:
            top[group].append((names[code], counts[at]))
    return top
