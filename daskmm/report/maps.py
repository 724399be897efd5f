"""The section that shows a map, its groups and its rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from daskmm.manifold.answers.view import MapView
from daskmm.report.changes import batches_chart, lineage
from daskmm.report.describing import described
from daskmm.report.groups import levels
from daskmm.report.news import map_topics
from daskmm.report.page import Section, packed
from daskmm.report.panels import panel_section
from daskmm.report.rows import Change, Level, MapRows
from daskmm.report.sampling import sample
from daskmm.report.thumbnails import thumbnail_sheet


def model_section(
    title: str,
    view: MapView,
    caption: str = "",
    news: Mapping[str, Any] | None = None,
    **known: Any,
) -> Section:
    """The section for a fitted `IMMIsomap`. `known` holds further fields of `MapRows`."""
    model = view.model
    if not len(model.labels_):
        return panel_section(title, "This map has forgotten all of its rows.")
    stops = np.cumsum([update.rows_added for update in model.updates_]).tolist()
    events: list[list[Any]] = [[] for _ in stops]
    for event in model.events_:
        events[event.update].append(event)
    own: dict[str, Any] = {
        "embedding": model.embedding_,
        "level": Level(model.labels_, manifolds=model.manifolds_),
        "novelty": model.novelty_,
        "arrivals": model.rows_,
        "changes": list(map(Change, stops, (each.novel_rows for each in model.updates_), events)),
    }
    return map_section(title, described(MapRows(**own | known), view), caption, news)


def map_section(
    title: str, rows: MapRows, caption: str = "", news: Mapping[str, Any] | None = None
) -> Section:
    """The map, sampled if it is large. Its own news joins that of a workflow's run, if given."""
    shown, fields = sample(rows)
    plane = np.zeros((len(shown), 2))
    plane[:, : rows.embedding.shape[1]] = rows.embedding[shown, :2]
    # The page has no axes, so any units will do; these suit 32-bit floats.
    plane -= np.median(plane, axis=0)
    plane /= np.abs(plane).max() or 1
    data: dict[str, Any] = {
        "rows": len(rows),
        "components": rows.embedding.shape[1],
        "x": packed(plane[:, 0]),
        "y": packed(plane[:, 1]),
        # As steps, most of which are 1, they take a byte each.
        "numbers": packed(np.diff(rows.number[shown], prepend=0)),
        "fields": fields,
        "levels": levels(rows, shown, plane),
        "export": rows.export,
    }
    timeline = rows.timeline
    held, batch, sizes = np.unique(
        timeline.holding(rows.arrival), return_inverse=True, return_counts=True
    )
    if len(held) > 1:
        data["batches"] = {
            "values": list(map(timeline.name, timeline.starts[held], timeline.stops[held])),
            "codes": packed(batch[shown]),
            "totals": packed(sizes),
        }
    if len(timeline) > 1:
        data["changes"] = {"batches": batches_chart(rows), "lineage": lineage(rows)}
        data["recent"] = {
            "name": timeline.name(rows.news_start, timeline.stops[-1]),
            "first": np.searchsorted(shown, rows.n_earlier),
            "total": len(rows) - rows.n_earlier,
            "odd": len(rows.odd),
        }
    if news or len(timeline) > 1:
        data["news"] = _with_map(news or {"lead": [], "topics": []}, rows)
    if rows.pictures is not None:
        data["thumbnails"] = thumbnail_sheet(rows.pictures[shown])
    return Section("map", title, data, caption)


def _with_map(news: Mapping[str, Any], rows: MapRows) -> dict[str, Any]:
    lead, topics, stop = list(news["lead"]), map_topics(rows), rows.timeline.stops[-1]
    if 0 < rows.news_start < stop:
        link = {"text": rows.timeline.name(rows.news_start, stop), "recent": True}
        opening = "What is new came with " if rows.since else "The last batch was "
        lead += [" " * bool(lead) + opening, link, "."]
        lead += [" No group was born or grew unusually, and no row was odd."] * (not topics)
    return {**news, "lead": lead, "topics": [*topics, *news["topics"]]}
