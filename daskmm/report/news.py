"""What the latest rows did to a map, in words, as `assets/news.js` shows them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.stats import hypergeom

from daskmm.readers.names import counted
from daskmm.report.changes import Words, event_words, group_link
from daskmm.report.rows import MapRows

Topic = dict[str, Any]

# A group grows if its share of the news is this many times its earlier share, and if chance would
# do that to any group on only one night in a hundred.
_GROWTH = 1.5
_CHANCE = 0.01
_ODD_LISTED = 20


def topic(title: str, lines: Iterable[Words], *, warns: bool = False) -> list[Topic]:
    """A heading over some lines, or nothing if there are none."""
    own = list(lines)
    return [{"title": title, "lines": own, "warns": warns}] * bool(own)


def map_topics(rows: MapRows) -> list[Topic]:
    """New groups, growing ones, other events and odd rows."""
    if not rows.news_start:
        return []
    ids, codes = np.unique(rows.level.groups, return_inverse=True)
    earlier, recent = (
        np.bincount(part, minlength=len(ids)) for part in np.split(codes, [rows.n_earlier])
    )
    is_new = np.isin(ids, list(rows.new_groups))
    origins = {key: event.sources for event in reversed(rows.news_events) for key in event.results}
    new = [
        [group_link(rows.level, ids[at]), f": {counted(earlier[at] + recent[at], 'row')}"]
        + [
            part
            for key in origins[ids[at]][:1]
            for part in (", out of ", group_link(rows.level, key))
        ]
        for at in np.argsort(-(earlier + recent), kind="stable")
        if is_new[at]
    ]
    growing = [
        [
            group_link(rows.level, ids[at]),
            f": {counted(recent[at], 'more row')}, {recent[at] / recent.sum():.1%} of the new "
            f"against {earlier[at] / earlier.sum():.1%} before",
        ]
        for at in _growing(earlier, recent)
        if ids[at] >= 0 and not is_new[at]
    ]
    others = (
        event_words(rows.level, event.sources, event.results)
        for event in rows.news_events
        if event.sources
        and not {*event.sources} < {*event.results} <= {*event.sources, *ids[is_new]}
    )
    return [
        *topic("New groups", new),
        *topic("Growing", growing),
        *topic("Regrouped", others),
        *topic("Odd rows", _odd(rows)),
    ]


def _growing(earlier: Any, recent: Any) -> Any:
    """The groups that took far more than their share of the recent rows, the surest first."""
    n_earlier, n_recent = earlier.sum(), recent.sum()
    chance = hypergeom.sf(recent - 1, n_earlier + n_recent, earlier + recent, n_recent)
    large = recent * n_earlier > _GROWTH * earlier * n_recent
    found = np.flatnonzero(large & (chance * len(recent) < _CHANCE))
    return found[np.argsort(chance[found], kind="stable")]


def _odd(rows: MapRows) -> list[Words]:
    if not len(rows.odd):
        return []
    share = len(rows.odd) / (len(rows) - rows.n_earlier)
    link = {"text": counted(len(rows.odd), "row"), "odd": True}
    grouped = np.isin(rows.level.groups[rows.odd], list(rows.new_groups)).sum()
    rest = f", {grouped:,} of them in new groups." if grouped else "."
    lines: list[Words] = [
        [link, f" ({share:.1%} of the new) lay far from all that was known{rest}"]
    ]
    for row in rows.odd[:_ODD_LISTED].tolist():
        reason = rows.reasons.get(row)
        lines.append([{"row": rows.number[row]}, f" – {reason}" if reason else ""])
    return lines
