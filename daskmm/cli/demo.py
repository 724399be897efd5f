"""The work of `daskmm demo`: two maps that need no download, each learnt in two batches."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits

from daskmm.base.arrays import Array
from daskmm.cli.console import showing_progress
from daskmm.cli.new_map import summary
from daskmm.errors import InputError
from daskmm.manifold.answers.view import MapView
from daskmm.manifold.estimator import IMMIsomap
from daskmm.parallel.progress import announce, listen
from daskmm.report.maps import model_section
from daskmm.report.page import Report

_ROLL = (
    "A rolled-up sheet in three dimensions, cut across into five pieces. daskmm is not told how "
    "many there are. It has to find the pieces, flatten each, and lay them back in order. "
    "The fifth piece comes only with the second batch."
)
_DIGITS = (
    "Images of 8 × 8 pixels, by E. Alpaydin and C. Kaynak (UCI repository), as scikit-learn ships "
    "them. The map is made without the labels, from a first batch with no 0 or 6 in it. "
    "A second batch brings all ten digits. Colour by arrival or novelty to see what it changed."
)


def write_demo(out: Path) -> None:
    """Make the two maps, print what each batch did, and write the report into the folder `out`."""
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {out}: {error.strerror}.") from error
    digits = load_digits()
    roll, pieces = swiss_roll()
    examples = [
        ("Handwritten digits", _DIGITS, digits.data, digits.target, [0, 6], digits.images),
        ("A Swiss roll in five pieces", _ROLL, roll, pieces, [5], None),
    ]
    sections, lines = [], []
    with showing_progress():
        for title, caption, X, labels, late_labels, pictures in examples:
            first, second = _two_batches(labels, late_labels)
            model = IMMIsomap()
            _learn(model, X[first], f"{title}: mapping the first batch")
            lines += [title, f"  First batch:  {summary(model)}"]
            _learn(model, X[second], f"{title}: adding the second batch")
            update = model.updates_[-1]
            lines.append(
                f"  Second batch: {update.novel_rows:,} of its {update.rows_added:,} rows were "
                f"novel. {summary(model)}"
            )
            order = first + second
            known: dict[str, Any] = {"labels": labels[order]}
            if pictures is not None:
                known["pictures"] = pictures[order]
            sections.append(replace(model_section(title, MapView(model), **known), caption=caption))
    page = out / "report.html"
    Report("Two maps, each learnt in two batches", sections).save(page)
    print(*lines, f"The report is at {page.resolve()}", sep="\n")


def _learn(model: Any, X: Array, stage: str) -> None:
    announce(stage)
    with listen(lambda _: None):  # The map's own stages pass too quickly to be read.
        model.partial_fit(X)


def _two_batches(labels: Array, late_labels: list[int]) -> tuple[list[int], list[int]]:
    """The second batch has the rows with a late label, and every tenth of the others."""
    batches: tuple[list[int], list[int]] = [], []
    for row, label in enumerate(labels):
        batches[label in late_labels or row % 10 == 0].append(row)
    return batches


def swiss_roll(n_rows: int = 3000, n_pieces: int = 5) -> tuple[Array, Array]:
    """Rows spread evenly over pieces of a spiral sheet, and the piece of each, from 1."""
    height, filled_share = 21, 0.8
    random = np.random.default_rng(0)
    piece = random.integers(n_pieces, size=n_rows)
    along = (piece + filled_share * random.random(n_rows)) / (n_pieces - 1 + filled_share)
    # The length of this spiral grows as the square of its angle, to within a few percent.
    angle = np.pi * np.sqrt(1.5**2 + along * (4.5**2 - 1.5**2))
    rows = [angle * np.cos(angle), height * random.random(n_rows), angle * np.sin(angle)]
    return np.column_stack(rows), piece + 1
