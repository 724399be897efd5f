"""A model as JSON values and named arrays, and back.

The durable part has the tables, and each kept row's label and position. The engine's part is a
cache: a release that does not know its name and version restores an engine from the durable part.
"""

from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from operator import attrgetter
from typing import Any

import numpy as np
from scipy import sparse

from daskmm.arrays import Array
from daskmm.blas import one_blas_thread
from daskmm.manifold.neighbors.duplicates import KeyIndex
from daskmm.manifold.records import Event, Update
from daskmm.manifold.state.engine import Engine
from daskmm.manifold.state.model import Model
from daskmm.manifold.state.settings import Settings
from daskmm.manifold.state.table import Table, prefixed, unprefixed

VERSION = 2
_TABLES = ("arrivals", "rows", "unsampled")
_COUNTERS = ("n_arrived", "next_id", "kept_share")
_CSR = ("data", "indices", "indptr")
_UPDATE_VALUES = attrgetter(*(field.name for field in fields(Update)))

_Packed = tuple[dict[str, Any], dict[str, Array]]


def pack(model: Model) -> _Packed:
    engine, points, each = model.engine, model.rows.point, np.arange(len(model.rows))
    n_axes = model.settings.n_components
    cache, cached = engine.pack() if len(each) else ({}, {})
    arrays = prefixed("cache", cached) | {
        "labels": engine.labels(each) if len(each) else each,
        "positions": engine.positions(points, each) if len(each) else np.empty((0, n_axes)),
        "updates": np.array(list(map(_UPDATE_VALUES, model.updates)), float),
    }
    for table in _TABLES:
        arrays |= prefixed(table, getattr(model, table).columns())
    if sparse.issparse(points):
        del arrays["rows.point"]
        arrays |= prefixed("sparse", {part: getattr(points, part) for part in _CSR})
    meta = {name: getattr(model, name) for name in _COUNTERS} | {
        "settings": asdict(model.settings),
        "width": points.shape[1],
        "zoom": engine.zoom,
        "events": [[e.kind, e.update, list(e.sources), list(e.results)] for e in model.events],
        "cache": {"engine": engine.name, "version": engine.version, "meta": cache},
    }
    return meta, arrays


@one_blas_thread()
def unpack(
    version: int, meta: dict[str, Any], arrays: dict[str, Array], engines: Sequence[type[Engine]]
) -> Model:
    """A cache of another version is restored, by the first of ``engines`` if by none of them."""
    if version == 1:
        meta, arrays = _from_version_1(meta, arrays)
    arrays = {name: np.require(array, requirements=["C", "W"]) for name, array in arrays.items()}
    if csr := unprefixed("sparse", arrays):
        shape = len(arrays["rows.key"]), meta["width"]
        arrays["rows.point"] = sparse.csr_array(tuple(csr[part] for part in _CSR), shape=shape)
    shape = len(arrays["unsampled.key"]), meta["settings"]["n_components"]
    arrays.setdefault("unsampled.offset", np.zeros(shape, np.float32))
    tables: dict[str, Any] = {table: Table(**unprefixed(table, arrays)) for table in _TABLES}
    model = Model(
        Settings(**meta["settings"]),
        **tables,
        **{name: meta[name] for name in _COUNTERS},
        events=tuple(Event(kind, at, tuple(a), tuple(b)) for kind, at, a, b in meta["events"]),
        updates=tuple(
            Update(int(added), int(novel), moved, *map(int, forgotten))
            for added, novel, moved, *forgotten in arrays["updates"].tolist()
        ),
        row_keys=KeyIndex().grown(arrays["rows.key"]),
        unsampled_keys=KeyIndex().grown(arrays["unsampled.key"]),
    )
    model.rows.reserve(1)  # Or the next batch would copy all rows, and hold them twice.
    kept = replace(model.kept(len(model.rows)), zoom=meta.get("zoom", 1.0))
    durable = kept, arrays["labels"], arrays["positions"]
    cache = meta["cache"]
    kind = next((engine for engine in engines if engine.name == cache["engine"]), None)
    if not len(model.rows):  # All were forgotten.
        model.engine = engines[0].empty(model.settings, model.rows.point)
    elif kind and kind.version == cache["version"]:
        model.engine = kind.unpack(cache["meta"], unprefixed("cache", arrays), *durable)
    else:
        rng = np.random.default_rng(model.settings.seed)
        model.engine = (kind or engines[0]).restore(*durable, rng)
    return model


_RENAMED_SINCE_1 = {
    "rows.print": "rows.key",
    "rows.anchor": "cache.rows.anchor",
    "guests.print": "unsampled.key",
    "guests.hosts": "unsampled.supports",
    "guests.weights": "unsampled.weights",
    "guests.stray": "unsampled.outlying",
}


def _from_version_1(meta: dict[str, Any], arrays: dict[str, Array]) -> _Packed:
    """It mixed the durable part with version 1 of the atlas, which alone knows the positions."""
    renamed = {}
    for name, array in arrays.items():
        durable = name.partition(".")[0] in ("arrivals", "rows", "sparse", "updates")
        renamed[_RENAMED_SINCE_1.get(name, name if durable else f"cache.{name}")] = array
    count = len(arrays["arrivals.row"])
    renamed |= {
        "arrivals.number": np.arange(count),
        "labels": np.empty(0),
        "positions": np.empty(0),
    }
    scales = [[s["radius"], s["blurred"], s["low"], s["high"], s["width"]] for s in meta["scales"]]
    cache = {"engine": "atlas", "version": 1, "meta": meta | {"scales": scales, "n_pinned": 0}}
    return meta | {"n_arrived": count, "cache": cache}, renamed
