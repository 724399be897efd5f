"""The section that shows how a classifier has done, block by block."""

from typing import Any

import numpy as np

from daskmm.readers.names import counted
from daskmm.report.page import Section
from daskmm.report.panels import Steps, panel_section, series


def accuracy_section(title: str, classifier: Any) -> Section:
    """The accuracy of an `IHCEClassifier` beside its baselines, with a flag at each drift."""
    history, n_classes = classifier.history_, len(classifier.classes_)
    seen = (
        f"{counted(classifier.n_samples_seen_, 'row')} of "
        f"{n_classes:,} {'class' if n_classes == 1 else 'classes'}."
    )
    if not history:
        return panel_section(title, f"{seen} Accuracy is measured from the second block on.")
    rows = np.array([record.n_rows for record in history])
    right, no_change, majority = (
        rows * [getattr(record, name) for record in history]
        for name in ("accuracy", "no_change", "majority")
    )
    drift = [record.drift for record in history]
    steps = Steps("block", len(history), history[0].block)
    sizes = steps.total(rows)
    chart = steps.chart(
        "Accuracy on each block, before learning it",
        series("repeating the last label", "dashes", 1, steps.total(no_change) / sizes),
        series("commonest class", "dashes", -1, steps.total(majority) / sizes),
        series("classifier", "line", 0, steps.total(right) / sizes),
        series("drift", "flag", 3, steps.total(drift)),
        percent=True,
    )
    summary = (
        f"{seen} Accuracy is {right.sum() / rows.sum():.1%} over {counted(len(history), 'block')}, "
        f"against {no_change.sum() / rows.sum():.1%} for repeating the last label and "
        f"{majority.sum() / rows.sum():.1%} for the commonest class. "
        f"Drift was flagged in {counted(sum(drift), 'block') if any(drift) else 'none'}."
    )
    return panel_section(title, summary, chart)
