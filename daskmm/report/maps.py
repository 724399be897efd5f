"""The section that shows a map, its groups and its rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from daskmm.manifold.answers.view import MapView
from daskmm.manifold.records import UNPLACED
from daskmm.news.maps import last_batch_news
from daskmm.report.changes import batches_chart, lineage
from daskmm.report.counts import Counts
from daskmm.report.descriptions import described
from daskmm.report.groups import levels
from daskmm.report.news import RunNews, news_panel
from daskmm.report.page import Section, packed
from daskmm.report.panels import panel_section
from daskmm.report.rows import LevelGroups, MapChange, MapRows
from daskmm.report.sample import candidates, ranked_rows, sample
from daskmm.report.thumbnails import thumbnail_sheet
from daskmm.report.trends import Trends


def model_section(
    title: str, view: MapView, run: RunNews | None = None, step: str = "the map", **known: Any
) -> Section:
    """The section for a fitted `IMMIsomap`. `known` holds further fields of `MapRows`.

    If `known` has no ``news``, the last batch's is worked out here, and calls the map `step`.
    """
    model = view.model
    if not len(view.labels):
        return panel_section(title, "This map has forgotten all of its rows.")
    stops = np.cumsum([update.rows_added for update in model.updates_]).tolist()
    events: list[list[Any]] = [[] for _ in stops]
    for event in model.events_:
        events[event.update].append(event)
    own: dict[str, Any] = {
        "embedding": view.positions,
        "level": LevelGroups(view.labels, manifolds=model.manifolds_),
        "novelty": view.novelty,
        "arrivals": view.numbers,
        "candidates": candidates(view),
        "changes": list(
            map(MapChange, stops, (each.novel_rows for each in model.updates_), events)
        ),
    }
    rows = MapRows(**own | known)
    if "news" not in known:
        rows = replace(rows, news=last_batch_news(step, view, rows.times))
    return map_section(title, described(rows, view), run)


def map_section(title: str, rows: MapRows, run: RunNews | None = None) -> Section:
    """The section for a map, or a sample of a large one. It opens with the news of a `run`."""
    ranked = ranked_rows(rows)
    counts = Counts.of(rows, np.sort(ranked))
    shown, fields = sample(rows, ranked, counts.totals)
    embedding, plane = rows.embedding[shown], np.zeros((len(shown), 2))
    plane[:, : embedding.shape[1]] = embedding[:, :2]
    # The page holds 32-bit floats, which are most exact around 0.
    origin = np.median(plane, axis=0)
    unit = float(np.abs(plane - origin).max()) or 1
    plane = (plane - origin) / unit
    trends = Trends.of(rows, counts)
    data: dict[str, Any] = {
        "rows": len(rows),
        "components": embedding.shape[1],
        "x": packed(plane[:, 0]),
        "y": packed(plane[:, 1]),
        "origin": origin[: embedding.shape[1]].tolist(),
        "unit": unit,
        # The differences between row numbers are mostly 1, and so take a byte each.
        "numbers": packed(np.diff(rows.number_at(shown), prepend=0)),
        "fields": fields,
        "levels": levels(rows, shown, plane, counts, trends),
        "trends": trends and trends.encoded(),
        "export": rows.export,
        "correct": rows.correct,
    }
    timeline, (held, stops) = rows.timeline, rows.held_batches
    if len(held) > 1:
        data["batches"] = {
            "values": list(map(timeline.name, timeline.starts[held], timeline.stops[held])),
            "codes": packed(np.searchsorted(stops, shown, "right")),
            "totals": packed(np.diff(stops, prepend=0)),
        }
    if len(timeline) > 1:
        alive = set(counts.by_place[len(rows.coarser)].groups.tolist()) - {UNPLACED}
        data["changes"] = {"batches": batches_chart(rows), "lineage": lineage(rows, alive)}
        data["recent"] = {
            "name": timeline.name(rows.first_new, timeline.stops[-1]),
            "first": np.searchsorted(shown, rows.n_earlier),
            "total": len(rows) - rows.n_earlier,
            "odd": len(rows.odd),
        }
    if run or rows.news or len(timeline) > 1:
        data["news"] = news_panel(run, rows)
    if rows.pictures is not None:
        data["thumbnails"] = thumbnail_sheet(rows.pictures[shown])
    return Section("map", title, data)
