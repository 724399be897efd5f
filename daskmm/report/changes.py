"""How a map came to be: its batches, and what each did to the groups."""

from typing import Any

import numpy as np

from daskmm.report.panels import MOST_LINES, Panel, series
from daskmm.report.rows import Level, MapRows

# As many lines as stay apart in a panel. Those that changed last are kept.
_MOST_LIVES = 40
# A sentence names no more groups than this, and counts the rest.
_MOST_NAMED = 4

Words = list[Any]
"""Text, and between it the links that `assets/news.js` follows."""


def batches_chart(rows: MapRows) -> Panel:
    """The rows of each batch, how many were novel, and a flag wherever the map was rebuilt."""
    batches = rows.timeline
    steps = batches.steps(batches.starts, batches.stops)
    where = batches.holding([change.stop - 1 for change in rows.changes])

    def per_batch(values: list[Any]) -> Any:
        return steps.total(np.bincount(where, values, len(batches)))

    return steps.chart(
        "Rows in each batch",
        series("rows", "bar", 0, steps.total(batches.stops - batches.starts)),
        series("novel", "bar", 1, per_batch([change.novel_rows for change in rows.changes])),
        series("map rebuilt", "flag", 3, per_batch([change.rebuilt for change in rows.changes])),
    )


def lineage(rows: MapRows) -> dict[str, Any]:
    """The batches in which each group began and ended, and the latest events."""
    alive = set(np.unique(rows.level.groups).tolist()) - {-1}
    first: dict[int, int] = {}
    last: dict[int, int] = {}
    listed: list[dict[str, Any]] = []
    for change in rows.changes:
        batch = int(rows.timeline.holding(change.stop - 1))
        for event in change.events:
            results = event.results
            for key in event.sources + results:
                first.setdefault(key, 0 if key in event.sources else batch)
                last[key] = batch
            follows_birth = listed and listed[-1]["batch"] == batch and not listed[-1]["sources"]
            if follows_birth and not event.sources:
                results = listed.pop()["results"] + results
            listed.append({"batch": batch, "sources": event.sources, "results": results})
    known = sorted({*last, *alive}, key=lambda key: (-last.get(key, 0), key))
    lives = [
        {"id": key, "first": first.get(key, 0), "last": None if key in alive else last[key]}
        for key in sorted(known[:_MOST_LIVES])
    ]
    notes = [f"The {len(lives)} that changed last, of {len(known):,}."] * (len(known) > len(lives))
    notes += [f"The last {MOST_LINES} of {len(listed):,} events."] * (len(listed) > MOST_LINES)
    timeline, starts = rows.timeline, rows.timeline.starts
    return {
        "ticks": list(map(timeline.tick, starts, timeline.stops)),
        "lives": lives,
        "events": [
            event
            | {"words": event_words(rows.level, event["sources"], event["results"])}
            | {"when": timeline.name(starts[event["batch"]], timeline.stops[event["batch"]])}
            for event in listed[-MOST_LINES:]
        ],
        "note": " ".join(notes),
    }


def event_words(level: Level, sources: tuple[int, ...], results: tuple[int, ...]) -> Words:
    """A birth, fusion, split or end as a sentence."""
    parted = tuple(key for key in results if key not in sources)
    joined = tuple(key for key in sources if key not in results)
    before, after = _named(level, sources), _named(level, results)
    if not sources:
        return [*after, " were born." if len(results) > 1 else " was born."]
    if not results:
        return [*before, " ended."]
    if not (parted or joined):
        return ["Rows moved between ", *before, "."]
    if len(results) == 1 and joined:
        return [*_named(level, joined), " fused with ", *after, "."]
    if parted and not joined:
        return [*_named(level, parted), " split from ", *before, "."]
    return [*before, " became ", *after, "."]


def group_link(level: Level, group: int) -> dict[str, Any]:
    """A group's name, which selects it if it still exists."""
    return {"text": level.name(group), "group": group}


def _named(level: Level, groups: tuple[int, ...]) -> Words:
    if len(groups) > _MOST_NAMED:
        return [f"{len(groups):,} groups"]
    words: Words = []
    for at, group in enumerate(groups):
        words += [" and " if at == len(groups) - 1 else ", "] * bool(at) + [
            group_link(level, group)
        ]
    return words
