"""How a map came to be: its batches, and the births, fusions and splits that they brought."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from daskmm.manifold.records import Event, Update
from daskmm.report.panels import MOST_LINES, Panel, Steps, series

# As many lines as stay apart in a panel. Those that changed last are kept.
_MOST_LIVES = 40


def batches_chart(updates: Sequence[Update]) -> Panel:
    """The rows of each batch, and how many of them were novel."""
    steps = Steps("batch", len(updates))
    return steps.chart(
        "Rows in each batch",
        series("rows", "bar", 0, steps.total([update.rows_added for update in updates])),
        series("novel", "bar", 1, steps.total([update.novel_rows for update in updates])),
    )


def lineage(events: Sequence[Event], alive: Collection[int], n_batches: int) -> dict[str, Any]:
    """The batches in which each sub-manifold began and ended, and the latest events.

    The page counts batches from 1.
    """
    first: dict[int, int] = {}
    last: dict[int, int] = {}
    listed: list[Event] = []
    for event in events:
        for key in event.sources + event.results:
            first.setdefault(key, 1 if key in event.sources else event.update + 1)
            last[key] = event.update + 1
        if (
            listed
            and event.kind == listed[-1].kind == "birth"
            and listed[-1].update == event.update
        ):
            event = replace(event, results=listed.pop().results + event.results)
        listed.append(event)
    known = sorted({*last, *alive}, key=lambda key: (-last.get(key, 0), key))
    lives = [
        {"id": key, "first": first.get(key, 1), "last": None if key in alive else last[key]}
        for key in sorted(known[:_MOST_LIVES])
    ]
    notes = [f"The {len(lives)} that changed last, of {len(known):,}."] * (len(known) > len(lives))
    notes += [f"The last {MOST_LINES} of {len(listed):,} events."] * (len(listed) > MOST_LINES)
    return {
        "batches": n_batches,
        "lives": lives,
        "events": [vars(event) | {"batch": event.update + 1} for event in listed[-MOST_LINES:]],
        "note": " ".join(notes),
    }
