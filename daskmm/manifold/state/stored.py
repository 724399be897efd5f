"""A model as JSON values and named arrays, and back.

Search indexes and the points of anchors that are plain rows are rebuilt, not stored. The anchors,
edges and charts could be made again from ``rows.point``, with ids and positions carried over.
"""

from dataclasses import asdict, astuple
from typing import Any

import numpy as np
from scipy import sparse

from daskmm.arrays import Array
from daskmm.manifold.neighbors.duplicates import KeyIndex
from daskmm.manifold.neighbors.search import Index
from daskmm.manifold.records import Event, Update
from daskmm.manifold.state.model import Chart, Group, Model, Scale
from daskmm.manifold.state.settings import Settings
from daskmm.manifold.state.table import Table

_TABLES = ("arrivals", "rows", "anchors", "edges", "guests")
_COUNTERS = (
    "provisional",
    "next_id",
    "rows_built",
    "rows_surveyed",
    "anchors_decomposed",
    "kept_share",
)
_CSR = ("data", "indices", "indptr")


def pack(model: Model) -> tuple[dict[str, Any], dict[str, Array]]:
    arrays = {
        f"{table}.{name}": column
        for table in _TABLES
        for name, column in getattr(model, table).columns().items()
    }
    points, blurred = (
        arrays.pop("anchors.point"),
        model.scale_of("blurred", np.arange(len(model.anchors))),
    )
    if sparse.issparse(points):
        rows = arrays.pop("rows.point")
        arrays |= {f"sparse.{part}": getattr(rows, part) for part in _CSR}
    else:
        arrays["means"] = points[blurred]
    charts = [model.charts[group] for group in model.groups]
    arrays |= {
        "groups": np.array([(g, *astuple(tally)) for g, tally in model.groups.items()], float),
        "charts": np.array([(len(c.landmarks), c.cover, c.n_anchors, *c.offset) for c in charts]),
        "landmarks": np.concatenate([chart.landmarks for chart in charts]),
        "projections": np.vstack([chart.projection for chart in charts]),
        "updates": np.array([astuple(update) for update in model.updates], float),
    }
    meta = {name: getattr(model, name) for name in _COUNTERS} | {
        "settings": asdict(model.settings),
        "width": points.shape[1],
        "runs": list(model.index.bounds),
        "scales": [asdict(scale) for scale in model.scales],
        "events": [[e.kind, e.update, list(e.sources), list(e.results)] for e in model.events],
    }
    return meta, arrays


def unpack(meta: dict[str, Any], arrays: dict[str, Array]) -> Model:
    settings, scales = Settings(**meta["settings"]), tuple(Scale(**s) for s in meta["scales"])
    columns: dict[str, dict[str, Any]] = {table: {} for table in _TABLES}
    for key, array in arrays.items():
        table, _, name = key.partition(".")
        if table in columns and name:
            columns[table][name] = np.require(array, requirements=["C", "W"])
    rows, anchors = columns["rows"], columns["anchors"]
    if "means" not in arrays:
        parts = tuple(arrays[f"sparse.{part}"] for part in _CSR)
        rows["point"] = sparse.csr_array(parts, shape=(len(rows["print"]), meta["width"]))
    anchors["point"] = rows["point"][anchors["row"]]
    if "means" in arrays:
        anchors["point"][np.array([s.blurred for s in scales])[anchors["scale"]]] = arrays["means"]

    groups, charts, start = {}, {}, 0
    for tally, chart in zip(arrays["groups"].tolist(), arrays["charts"], strict=True):
        group, n_anchors, n_rows, _, decomposed, surveyed = map(int, tally)
        groups[group] = Group(n_anchors, n_rows, tally[3], decomposed, surveyed)
        own = slice(start, start := start + int(chart[0]))
        charts[group] = Chart(
            arrays["landmarks"][own],
            arrays["projections"][own],
            chart[3:],
            float(chart[1]),
            int(chart[2]),
        )
    tables: dict[str, Any] = {table: Table(**columns[table]) for table in _TABLES}
    return Model(
        settings,
        **tables,
        index=Index(settings.manhattan, settings.exact).over(anchors["point"], tuple(meta["runs"])),
        seen=KeyIndex().grown(rows["print"]),
        seen_guests=KeyIndex().grown(columns["guests"]["print"]),
        scales=scales,
        groups=groups,
        charts=charts,
        events=tuple(Event(kind, at, tuple(a), tuple(b)) for kind, at, a, b in meta["events"]),
        updates=tuple(Update(int(a), int(b), moved) for a, b, moved in arrays["updates"].tolist()),
        **{name: meta[name] for name in _COUNTERS},
    )
