"""`daskmm.plot`: a report from Python, which a notebook shows in place."""

import html
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from daskmm.arrays import Array
from daskmm.errors import InputError
from daskmm.manifold.answers.traits import Source
from daskmm.report.models import Chain
from daskmm.report.page import Section, check_page_destination, render, write_page
from daskmm.report.streams import stream_section
from daskmm.store.stream import Stream

_EXPORT = 'pandas.DataFrame(model.embedding_).assign(manifold=model.labels_).to_csv("rows.csv")'


class Report:
    """The page that `plot` gives. A notebook shows it, and `save` writes it to a file."""

    def __init__(self, title: str, sections: Sequence[Section]) -> None:
        self._title, self._sections = title, sections

    def __repr__(self) -> str:
        return f"<Report on {self._title}: show it in a notebook, or call save('report.html')>"

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and names apart from the notebook's.
        page = html.escape(render(self._title, self._sections))
        return (
            f'<div><iframe title="{html.escape(self._title)}" width="100%" height="700" '
            f'style="border: 0" srcdoc="{page}"></iframe></div>'
        )

    def save(self, path: str | Path) -> None:
        """Write one HTML file, which needs no network."""
        check_page_destination(Path(path))
        write_page(Path(path), self._title, self._sections)


def plot(
    model: Any,
    *,
    labels: Any = None,
    ids: Any = None,
    texts: Any = None,
    images: Any = None,
    keep: Any = None,
    title: str | None = None,
) -> Report:
    """The pictures of ``daskmm report``, for a model as it is now.

    Parameters
    ----------
    model : estimator, Pipeline or Stream
        In a Pipeline, steps other than daskmm's and StandardScaler are passed over.
    labels, ids, texts : array-like of shape (n_samples_seen,), optional
        Shown with the rows of a map, in their order of arrival.
    images : array-like of shape (n_samples_seen, height, width) or (..., 3), optional
        Thumbnails of those rows.
    keep : DataFrame or mapping of names to columns, optional
        Other columns of those rows, to search, colour by and take away.
    title : str, optional

    Returns
    -------
    Report
        A notebook shows it, and ``save(path)`` writes it as HTML.

    Examples
    --------
    >>> import tempfile
    >>> from daskmm import CIPCA, plot
    >>> report = plot(CIPCA(n_components=1).fit([[0, 0], [3, 4]]))
    >>> report.save(tempfile.mkdtemp() + "/components.html")
    """
    title = type(model).__name__ if title is None else str(title)
    given = {"labels": labels, "ids": ids, "texts": texts, "images": images, "keep": keep}
    given = {name: values for name, values in given.items() if values is not None}
    steps = {"": model}
    if isinstance(model, Pipeline):
        steps = {name: step for name, step in model.steps if step not in (None, "passthrough")}
    chain = Chain.in_line(steps)
    if given and not chain.maps():
        raise InputError(
            f"{' and '.join(given)} describe the rows of a fitted IMMIsomap, and there is none "
            f"in this {type(model).__name__}."
        )
    if keep is not None and not hasattr(keep, "items"):
        raise InputError(
            f"keep takes a DataFrame or a dictionary of columns, not a {type(keep).__name__}."
        )
    if isinstance(model, Stream):
        return Report(title, [stream_section("", model._snapshot())])
    kept = dict(given.pop("keep", {}).items())
    known = {step: _known(given, kept, len(own.labels_)) for step, own in chain.maps().items()}
    views = {
        step: chain.view(step, _as_source(own["texts"]))
        for step, own in known.items()
        if "texts" in own
    }
    return Report(title, replace(chain, known=known, views=views).sections())


def _as_source(texts: Array) -> Source:
    spelt = np.array(
        ["" if gap else str(own) for own, gap in zip(texts, pd.isna(texts), strict=True)], object
    )
    return Source(spelt.__getitem__)


def _known(given: dict[str, Any], kept: dict[Any, Any], n_rows: int) -> dict[str, Any]:
    return {
        "kept": {str(name): _per_row(f"keep[{name!r}]", own, n_rows) for name, own in kept.items()},
        "export": _EXPORT,
    } | {
        "pictures" if name == "images" else name: _per_row(name, values, n_rows)
        for name, values in given.items()
    }


def _per_row(name: str, values: Any, n_rows: int) -> Array:
    is_time = isinstance(dtype := getattr(values, "dtype", None), np.dtype) and dtype.kind == "M"
    array = np.asarray(values, None if name == "images" or is_time else object)
    if name == "images":
        fits = array.ndim == 3 or array.shape[3:] == (3,)
        if not (fits and array.size and array.dtype.kind in "biuf" and np.isfinite(array).all()):
            raise InputError(
                "images must be finite numbers of shape (rows, height, width) or (rows, height, "
                f"width, 3), not {array.dtype} of shape {array.shape}."
            )
    if array.shape[: 1 if name == "images" else None] != (n_rows,):
        raise InputError(
            f"{name} has shape {array.shape}, but the map has {n_rows:,} rows. Give one for each "
            "row that it has learnt, in all batches."
        )
    return array
