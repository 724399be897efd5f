"""Bringing a map that an earlier release stored into today's form, once, as it is opened."""

from typing import Any

import numpy as np

from daskmm.base.arrays import Array
from daskmm.manifold.state.arrivals import NO_LEADER, RecordTally, placed_at, unsampled_code
from daskmm.manifold.state.parts import Packed, joined
from daskmm.manifold.state.table import prefixed, unprefixed

_RENAMED_IN_2 = {
    "rows.print": "rows.key",
    "rows.anchor": "cache.rows.anchor",
    "guests.print": "unsampled.key",
    "guests.hosts": "unsampled.supports",
    "guests.weights": "unsampled.weights",
    "guests.stray": "unsampled.outlying",
}
_RENAMED_IN_3 = {
    "arrivals.row": "arrivals.code",
    "rows.key": "sampled.key",
    "rows.point": "sampled.point",
    "near": "neighbors",
    "gap": "distances",
    "anchors.near": "anchors.neighbors",
    "anchors.gap": "anchors.distances",
}


def upgraded(version: int, packed: Packed) -> Packed:
    """A map's stored form of any released ``version``, as the present one."""
    for step in (_from_version_1, _from_version_2)[version - 1 :]:
        packed = step(packed)
    return packed


def _from_version_1(packed: Packed) -> Packed:
    """Version 1 mixed the record with the atlas, which alone knew the labels and positions."""
    (meta, arrays), renamed = packed, {}
    for name, array in arrays.items():
        is_record = name.partition(".")[0] in ("arrivals", "rows", "sparse", "updates")
        renamed[_RENAMED_IN_2.get(name, name if is_record else f"cache.{name}")] = array
    count, unknown = len(arrays["arrivals.row"]), np.empty(0)
    renamed |= {"arrivals.number": np.arange(count), "labels": unknown, "positions": unknown}
    scales = [[s["radius"], s["blurred"], s["low"], s["high"], s["width"]] for s in meta["scales"]]
    cache = {"engine": "atlas", "meta": meta | {"scales": scales, "n_pinned": 0}}
    return meta | {"n_arrived": count, "cache": cache}, renamed


def _from_version_2(packed: Packed) -> Packed:
    """Version 2 stored graph, groups and layout as one, and did not count a row's copies."""
    meta, settings = packed[0], dict(packed[0]["settings"])
    arrays = {name: array for name, array in _renamed(packed[1]).items() if "cache." not in name}
    name, old = meta["cache"]["engine"], (meta["cache"]["meta"], unprefixed("cache", packed[1]))
    count, codes = len(arrays["sampled.key"]), arrays["arrivals.code"]
    copies = np.bincount(codes[codes >= 0], minlength=count) * meta["kept_share"]
    arrays = _with_records(arrays, settings["n_components"])
    arrays["sampled.copies"] = np.ceil(copies).astype(np.int64).clip(1)
    arrays["sampled.batch"] = old[1].get("batch", np.zeros(count, np.int32))

    version, zoom = 1, meta.get("zoom", 1.0)
    n_chosen = old[0].get("n_surveyed", old[0].get("rows_surveyed", 0))
    if settings.get("layout", "stored") == "stored":  # It was begun before there were layouts.
        settings["layout"], n_chosen = "auto", 0
        version = int(name == "atlas")  # A cloud is restored, under the positions that it has.
    if not count:
        cache: Packed = {}, {}
    elif name == "cloud":
        cache = joined(**_cloud_parts(old, zoom))
    elif name == "atlas":
        pinned = arrays["positions"][: old[0]["n_pinned"]].reshape(-1, settings["n_components"])
        cache = _atlas(old, pinned.copy())
    else:  # The atlas's groups, in the layout of a cloud.
        atlas, cloud = ((old[0][own], unprefixed(own, old[1])) for own in ("atlas", "cloud"))
        parts = _cloud_parts(cloud, zoom)
        name = "atlas"
        cache = _atlas(atlas, old[1]["pinned"], neighbors=parts["layout"], lists=parts["graph"])
    return meta | {
        "settings": settings,
        "sampled_share": meta["kept_share"],
        "n_chosen": n_chosen,
        "n_unsampled": int(np.count_nonzero(codes < 0)),
        "n_settled": count,
        "zoom": None if zoom == 1 else zoom,
        "cache": {"rules": name, "version": version, "meta": cache[0]},
    }, arrays | prefixed("cache", cache[1])


def _with_records(arrays: dict[str, Array], n_axes: int) -> dict[str, Array]:
    """Give each arrival a whole record. The next batch seals them into segments.

    Version 2 had a table of the unsampled rows, whose place p an arrival gave as the code -2 - p.
    """
    codes, table = arrays["arrivals.code"], unprefixed("unsampled", arrays)
    others = np.flatnonzero(codes < 0)
    records = unprefixed("arrivals", arrays) | placed_at(codes, n_axes)
    table["code"] = unsampled_code(table["key"])
    table["leader"] = np.where(table["outlying"], NO_LEADER, table["supports"][:, 0])
    for name in records.keys() & table.keys():
        records[name][others] = table[name][-2 - codes[others]]
    tally, members = RecordTally.of(records), np.zeros(len(arrays["sampled.key"]), np.int64)
    members[tally.leaders] = tally.members
    return (
        {name: array for name, array in arrays.items() if not name.startswith("unsampled.")}
        | prefixed("arrivals", records)
        | prefixed("sampled", {"members": members, "number": tally.numbers})
        | {"segments": np.empty((0, 3), np.int64)}
    )


def _cloud_parts(old: Packed, zoom: float) -> dict[str, Packed]:
    """Version 2's cloud, as the stored forms of a graph, a grouper and a layout."""
    meta, arrays = old[0], _renamed(old[1])
    n_reviewed, groups = meta["n_reviewed"], arrays.pop("groups")
    layout: Packed = {"zoom": zoom, "n_settled": n_reviewed}, {}
    if "unit" in meta:
        layout = {"unit": meta["unit"]}, {own: arrays[own] for own in ("geodesic", "projection")}
    graph: dict[str, Any] = {name: meta[name] for name in ("runs", "index") if name in meta}
    graph["counters"] = [meta["threshold"]]
    grouper = {"level": meta["level"], "n_reviewed": n_reviewed}
    return {"graph": (graph, arrays), "grouper": (grouper, {"groups": groups}), "layout": layout}


def _atlas(old: Packed, restored: Array, **others: Packed) -> Packed:
    """Version 2's atlas in today's form. ``restored`` is as in `ChartLayout`."""
    meta, arrays = old[0], _renamed(old[1])
    groups = {"group": arrays.pop("anchors.group"), "tallies": arrays.pop("groups")}
    charts = {name: arrays.pop(f"anchors.{name}") for name in ("geodesic", "lag")}
    charts |= {name: arrays.pop(name) for name in ("charts", "landmarks", "projections")}
    counters = [meta.get("threshold", 0.0), meta.get("rows_calibrated", 0)]
    new_meta, new_arrays = joined(
        graph=({"counters": counters, "runs": meta["runs"], "scales": meta["scales"]}, arrays),
        grouper=(
            {"provisional": meta["provisional"], "n_reviewed": meta["anchors_decomposed"]},
            groups,
        ),
        charts=({}, charts | {"restored": restored}),
        **others,
    )
    return new_meta | {"n_surveyed": meta["rows_surveyed"]}, new_arrays


def _renamed(arrays: dict[str, Array]) -> dict[str, Array]:
    return {_RENAMED_IN_3.get(name, name): array for name, array in arrays.items()}
