"""The section that shows how a classifier has done, batch by batch."""

from typing import Any

import numpy as np

from daskmm.arrays import Array
from daskmm.readers.names import counted
from daskmm.report.batches import Batches
from daskmm.report.page import Section
from daskmm.report.panels import Steps, panel_section, series


def accuracy_section(
    title: str,
    classifier: Any,
    batches: Batches | None = None,
    labels: Any = None,
    arrivals: Any = None,
) -> Section:
    """The accuracy of an `IHCEClassifier` beside its baselines, with a flag at each drift.

    `labels` is a masked array for the rows that stand at `arrivals` in `batches`. It is given only
    if those are the last that it learnt, in that order.
    """
    history, n_seen = classifier.history_, classifier.n_samples_seen_
    n_classes = len(classifier.classes_)
    seen = f"{counted(n_seen, 'row')} of {n_classes:,} {'class' if n_classes == 1 else 'classes'}."
    if not history:
        return panel_section(title, f"{seen} Accuracy is measured on the rows that come next.")
    rows = np.array([record.n_rows for record in history])
    waiting = len(classifier._waiting.labels) if classifier._waiting else 0
    in_order = bool(batches) and labels is not None and labels.count() >= waiting + rows[-1]
    learnt = labels.count() if in_order else max(n_seen, waiting + rows.sum())
    stops = learnt - waiting - rows.sum() + np.cumsum(rows)
    first = np.searchsorted(stops - rows, 0)  # Those before it have left a window.
    history, rows, stops = history[first:], rows[first:], stops[first:]
    starts = stops - rows
    right, held, majority = (
        rows * [getattr(record, name) for record in history]
        for name in ("accuracy", "no_change", "majority")
    )
    baselines = [
        ("the commonest class so far", -1, majority),
        ("the last label learnt, held until more are learnt", 1, held),
    ]
    if batches and in_order:
        repeats = _repeats(labels.compressed())
        baselines.append(
            ("the previous row's label, known at once", 4, repeats[stops] - repeats[starts])
        )
        places = arrivals[~np.ma.getmaskarray(labels)]
        steps = batches.steps(places[starts], places[stops - 1] + 1)
    else:
        # In a workflow, "rows" would be taken for those of its stream.
        noun = "labels" if batches else "rows"

        def name(first: int, last: int) -> str:
            return f"{noun} {starts[first] + 1:,}–{stops[last]:,}"

        steps = Steps(len(rows), name, name)
    sizes, drift = steps.total(rows), [record.drift for record in history]
    chart = steps.chart(
        "Accuracy on rows before they were learnt",
        series("classifier", "line", 0, steps.total(right) / sizes),
        *(series(name, "dashes", hue, steps.total(own) / sizes) for name, hue, own in baselines),
        series("drift", "flag", 3, steps.total(drift)),
        percent=True,
    )
    guesses = "; ".join(f"{own.sum() / rows.sum():.1%} for {name}" for name, _, own in baselines)
    flagged = {0: "never flagged", 1: "flagged once"}.get(sum(drift), f"flagged {sum(drift)} times")
    summary = (
        f"{seen} Accuracy is {right.sum() / rows.sum():.1%} on {counted(rows.sum(), 'row')}, each "
        f"predicted before it was learnt. Simple guesses score {guesses}. "
        f"Drift was {flagged}."
    )
    return panel_section(title, summary, chart)


def _repeats(labels: Array) -> Array:
    """How many of the rows before each place have the label of the row before them."""
    return np.cumsum(np.concatenate([[0, 0], labels[1:] == labels[:-1]]))
