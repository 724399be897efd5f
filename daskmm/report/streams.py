"""The section that describes a stream, and what a stream can tell about the rows of a map."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from daskmm.base.arrays import Array, dense
from daskmm.manifold.answers.tallies import GroupTally
from daskmm.manifold.answers.traits import column_name, spread_runs
from daskmm.readers.names import counted
from daskmm.report.page import Section
from daskmm.report.panels import (
    MOST_LINES,
    Panel,
    clipped,
    figure,
    histogram,
    panel_section,
    series,
    share,
    table,
)
from daskmm.report.stream_summary import StreamSummary
from daskmm.report.thumbnails import Shaped, thumbnail_sheet
from daskmm.results.learnt_rows import StreamColumn
from daskmm.store.rowsets import RowSet
from daskmm.store.schema import kept_names
from daskmm.store.snapshot import Snapshot

# Columns are described from this many evenly spread runs of rows, however long the stream is.
_SAMPLED_RUNS = 10
_RUN_ROWS = 1000
_RUN_VALUES = 4_000_000
_BINS = 24
_LATEST_ROWS = 20


def stream_section(title: str, whole: StreamSummary) -> Section:
    """A stream's appends and labels, and its columns or its latest texts or pictures."""
    stream, batches, schema = whole.stream, whole.batches, whole.stream.schema
    if not len(stream):
        return panel_section(title, "All its rows are deleted.")
    is_text = schema["layout"] == "text"
    content = "text" if is_text else counted(schema["width"] or 0, f"{schema['layout']} column")
    arrived = f"{len(batches):,} batches" if len(batches) > 1 else "1 batch"
    summary = f"{counted(len(stream), 'row')} of {content}, in {arrived}."
    if len(times := whole.times.to_numpy()):
        ends = (str(end).replace("T", " ")[:19] for end in (times.min(), times.max()))
        summary += " Their times run from {} to {}.".format(*ends)
    steps = batches.steps(batches.starts, batches.stops)
    sizes = np.diff(stream.rows.places(batches.stops), prepend=0)
    describe = _latest_texts if is_text else _latest_pictures if stream.image_shape else _columns
    return panel_section(
        title,
        summary,
        describe(stream),
        steps.chart("Rows in each batch", series("rows", "bar", 0, steps.total(sizes))),
        _labels(whole.labels) if whole.labels else None,
    )


def _labels(labels: GroupTally) -> Panel:
    """A table of the labels, commonest first, with the rows that have none last."""
    gaps, n_rows = np.ma.getmaskarray(labels.values), labels.rows.sum()
    counts = pd.Series(labels.rows[~gaps]).groupby(labels.values.compressed()).sum()
    counts = counts.sort_values(ascending=False, kind="stable")
    found = [(str(label), count) for label, count in counts.iloc[:MOST_LINES].items()]
    absent = int(labels.rows[gaps].sum())
    if absent:
        found.append(("no label", absent))
    largest = max(count for _, count in found) / n_rows
    lines = [[label, f"{count:,}", share(count / n_rows, largest)] for label, count in found]
    return table("Labels", ["Label", "Rows", "Share"], lines, len(counts) + bool(absent))


def _latest_texts(stream: Snapshot) -> Panel:
    start = max(0, len(stream) - _LATEST_ROWS)
    numbered = zip(1 + stream.rows[start:].numbers(), stream.read(start).X, strict=True)
    lines = [[f"{number:,}", clipped(text)] for number, text in numbered]
    return table("Latest texts", ["Row", "Text"], lines[::-1]) | {"prose": True}


def _latest_pictures(stream: Snapshot) -> Panel:
    start = max(0, len(stream) - _LATEST_ROWS)
    pictures = Shaped(stream.read(start).X, stream.image_shape or ())[:]
    lines = [
        [f"{row + 1:,}", {"picture": at}] for at, row in enumerate(stream.rows[start:].numbers())
    ]
    listing = table("Latest pictures", ["Row", "Picture"], lines[::-1])
    return listing | {"thumbnails": thumbnail_sheet(pictures)}


def _columns(stream: Snapshot) -> Panel:
    """A table of each column's range and histogram, from a sample of the rows."""
    width = stream.schema["width"] or 0
    run = _RUN_ROWS if stream.schema["layout"] == "sparse" else 1 + _RUN_VALUES // width
    blocks = at_places(
        stream, spread_runs(len(stream), _SAMPLED_RUNS, min(run, _RUN_ROWS))
    ).tables()
    sample = np.vstack([dense(block.X[:, :MOST_LINES]).copy() for block in blocks])
    lines = [
        [column_name(stream.columns, at), *_spread(values.astype(float))]
        for at, values in enumerate(sample.T)
    ]
    listing = table("Columns", ["Column", "Least", "Median", "Most", "Spread"], lines, width)
    if len(sample) < len(stream):
        listing["note"] += f" From a sample of {len(sample):,} rows."
    return listing


def _spread(values: Array) -> list[Any]:
    """One column's cells in that table: its least, median and greatest value, and a histogram."""
    least, median, most = np.quantile(values / 2, [0, 0.5, 1])  # Halved, so that no span overflows.
    bins = np.rint((values / 2 - least) / ((most - least) or 1) * (_BINS - 1)).astype(int)
    ends = [figure(2 * value) for value in (least, median, most)]
    return [*ends, histogram(np.bincount(bins, minlength=_BINS))]


def known_rows(stream: Snapshot, image_shape: tuple[int, ...] | None) -> dict[str, Any]:
    """The fields of `MapRows` that a stream supplies for the rows that it shows."""
    known: dict[str, Any] = {
        field: StreamColumn(stream, stream.rows, key)
        for field, key in (("labels", "y"), ("ids", "ids"), ("times", "times"))
        if key in stream.schema["extras"]
    }
    kept = kept_names(stream.schema).items()
    known["kept"] = {name: StreamColumn(stream, stream.rows, key) for key, name in kept}
    if image_shape or stream.schema["layout"] == "text":
        known["pictures" if image_shape else "texts"] = _LazyRows(stream, image_shape)
    return known


def at_places(stream: Snapshot, places: Array) -> Snapshot:
    """The stream, narrowed to the rows at these positions among those that it shows."""
    return stream.only(RowSet.of(stream.rows.at(places)))


@dataclass(frozen=True)
class _LazyRows:
    """A stream's texts or pictures. Indexing reads only the rows that are asked for."""

    stream: Snapshot
    image_shape: tuple[int, ...] | None

    def __getitem__(self, positions: Array) -> Array:
        wanted, shape = np.sort(positions), self.image_shape
        blocks = at_places(self.stream, wanted).tables()
        parts = [Shaped(block.X, shape)[:] if shape else block.X for block in blocks]
        return np.concatenate(parts)[np.searchsorted(wanted, positions)]
