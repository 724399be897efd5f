"""The work of `daskmm embed`: reading files, fitting a map to them, and writing it out."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scipy.sparse import issparse
from sklearn.pipeline import Pipeline

from daskmm.api.files import Dataset
from daskmm.cli.console import note, one_line, showing_progress
from daskmm.cli.destinations import check_not_overwriting
from daskmm.cli.encoder import BY_WORDS
from daskmm.cli.flags import Reading
from daskmm.cli.schedulers import using_scheduler
from daskmm.encoder.estimator import TextEncoder
from daskmm.errors import InputError
from daskmm.jobs.config.starter import TEXT_COMPONENTS, TEXT_METRIC
from daskmm.manifold.answers.traits import Source
from daskmm.manifold.answers.view import MapView
from daskmm.manifold.estimator import IMMIsomap
from daskmm.parallel.progress import announce
from daskmm.pca.estimator import CIPCA
from daskmm.pca.text import TextVectorizer
from daskmm.persistence.group_names import names_step
from daskmm.persistence.models import save_with
from daskmm.readers.chunks import Chunk, Request, join
from daskmm.readers.limits import TABLE_WIDTH
from daskmm.readers.means import Means
from daskmm.readers.names import counted, listed
from daskmm.readers.options import ReadOptions
from daskmm.readers.reading import read
from daskmm.readers.writing import check_table_destination, write_table
from daskmm.report.fields import headings_in
from daskmm.report.maps import model_section
from daskmm.report.page import Report, check_page_destination
from daskmm.report.stores import command_on
from daskmm.report.thumbnails import Shaped
from daskmm.results.excerpts import excerpts_step
from daskmm.results.tables import coordinates, with_identifiers
from daskmm.scaling.estimator import ColumnScaler, describe_scaling
from daskmm.store.models import ModelStore

_GROUPS_LISTED = 10


@dataclass(frozen=True)
class Destinations:
    """Where the map goes. The report shows ``export_command`` as the way to get all its rows."""

    table: Path | None
    report: Path | None
    store: str | None
    export_command: str

    def check(self, inputs: list[str], reading: ReadOptions) -> None:
        """Refuse any that could not be written, before time is spent on the map."""
        if self.table:
            check_table_destination(self.table)
        if self.report:
            check_page_destination(self.report)
        store = Path(self.store) if self.store else None
        check_not_overwriting([store, self.table, self.report], inputs, reading.text)
        if self.store:
            ModelStore(self.store).checkpoint()


def map_files(
    inputs: list[str],
    reading: Reading,
    standardize: bool | None,
    encoder: dict[str, Any],
    options: dict[str, Any],
    scheduler: str,
    to: Destinations,
) -> None:
    """The arguments are those of `embed`. `options` are the map's, with None for a default."""
    started, read_as, means = time.perf_counter(), ReadOptions(**reading), Means()
    to.check(inputs, read_as)
    with using_scheduler(scheduler), showing_progress():
        announce("reading")
        rows = join(read(inputs, Request(options=read_as, note=note, means=means)))
        if options["guided"] and rows.labels is None:
            raise InputError("--guided follows labels. Name their column with --label.")
        view, whole = _fit(rows, _preparation(rows, standardize, encoder), options)
        model = view.model
        announce("writing")
        if to.table:
            results = {"manifold": model.labels_, **coordinates(model.embedding_)}
            if rows.X.ndim == 1 or model.guided:
                results["manifold_name"] = view.names.column(model.labels_)
            write_table(to.table, [with_identifiers(rows, read_as, results)])
        if to.report:
            title = listed((Path(path).name or path for path in inputs), 4)
            _write_report(to.report, title, view, rows, read_as, to)
        if to.store:
            _save(whole, view, to.store, rows, reading, means)
    print(f"{summary(model)} That took {time.perf_counter() - started:.1f} s.")
    _print_groups(view)
    print(f"Wrote {', '.join(str(path) for path in (to.table, to.report, to.store) if path)}.")


def summary(model: Any) -> str:
    """One sentence on a fitted map."""
    unplaced = int((model.labels_ < 0).sum())
    return (
        f"Mapped {counted(len(model.labels_), 'row')} in "
        f"{counted(model.n_manifolds_, 'group')}"
        f"{f', with {unplaced:,} in none' if unplaced else ''}."
    )


def _fit(rows: Chunk, steps: list[tuple[str, Any]], options: dict[str, Any]) -> tuple[MapView, Any]:
    """The fitted map, and the model to save: that map, behind the steps that prepare its rows."""
    is_text = rows.X.ndim == 1
    model = IMMIsomap(metric=TEXT_METRIC) if is_text else IMMIsomap()
    model.set_params(**{name: value for name, value in options.items() if value is not None})
    X = Dataset(rows).X
    for _, step in steps:
        if isinstance(step, TextEncoder):
            announce(f"encoding {counted(len(rows), 'text')}")
        X = step.fit_transform(X)
    if is_text:
        _count_wordless(X, model.metric == TEXT_METRIC)
    model.fit(X, rows.labels)
    texts = Source(rows.X.__getitem__) if is_text else None
    view = MapView(model, [step for _, step in steps], texts)
    return view, Pipeline([*steps, ("map", model)]) if steps else model


def _count_wordless(X: Any, are_left_out: bool) -> None:
    """Tell the user how many texts became rows of zeros."""
    if count := int((~X.any(axis=1)).sum()):
        outcome = "in group -1" if are_left_out else "mapped too, since the metric is not cosine"
        note(f"Empty, or only stop words: {counted(count, 'text')}, {outcome}")


def _preparation(
    rows: Chunk, standardize: bool | None, encoder: dict[str, Any]
) -> list[tuple[str, Any]]:
    """The steps, by name, that rows go through before the map."""
    if rows.X.ndim == 2 and encoder:
        raise InputError(f"--encoder is for text, and {rows.source} gives numbers. Pass --text.")
    if rows.X.ndim == 2:
        return _scaling(rows, standardize)
    if standardize:
        raise InputError(f"{rows.source} gives text, and --standardize scales columns of numbers.")
    if encoder:
        return [("encode", TextEncoder(**encoder).fit())]
    note(BY_WORDS)
    return [("words", TextVectorizer()), ("reduce", CIPCA(TEXT_COMPONENTS, keep_zeros=True))]


def _scaling(rows: Chunk, standardize: bool | None) -> list[tuple[str, Any]]:
    """A scaler if one was asked for or, by default, if the columns are in unlike units."""
    if standardize:
        return [("scale", ColumnScaler(with_mean=not issparse(rows.X)))]
    if standardize is False or rows.image_shape:
        return []
    scaler = ColumnScaler(columns="unlike").fit(Dataset(rows).X)
    if not scaler.changes_rows:
        return []
    note(f"{describe_scaling(scaler)} To use them as they are, pass --no-standardize.")
    return [("scale", scaler)]


def _save(
    model: Any, view: MapView, store: str, rows: Chunk, reading: Reading, means: Means
) -> None:
    """Store the model, with what `apply` needs to read new rows as these were read."""
    are_documents = rows.from_folders and rows.X.ndim == 1  # A new one may come without a folder.
    info: dict[str, Any] = {"read": {"text": [".txt"]} | reading if are_documents else reading}
    if rows.X.ndim == 2 and rows.X.shape[1] <= TABLE_WIDTH and not rows.from_folders:
        if reading.get("missing") != "impute":  # Else the reading has counted them.
            means.add(rows.X)
        info["means"] = means.values.tolist()
    beside = excerpts_step(rows) | (names_step("map", view.names) if view.rows else {})
    if (version := save_with(model, store, info, beside)) > 1:
        note(
            f"Version {version} of {store} is a fresh map of these rows alone; rollback "
            "restores the one before. To add rows to a map, use a workflow: daskmm init."
        )


def _write_report(
    path: Path, title: str, view: MapView, rows: Chunk, read_as: ReadOptions, to: Destinations
) -> None:
    names = {"id": rows.id_name, "label": rows.label_name, "time": rows.time_name}
    pictures = Shaped(rows.X, rows.image_shape) if rows.image_shape else None
    section = model_section(
        "",
        view,
        labels=rows.labels,
        ids=rows.ids,
        times=rows.times,
        kept=rows.kept,
        numbers=rows.rows,
        headings=headings_in(read_as) | names,
        export=to.export_command,
        correct=command_on("groups", to.store) if to.store else "",
        pictures=pictures,
        texts=rows.X if rows.X.ndim == 1 else None,
    )
    Report(title, [section]).save(path)


def _print_groups(view: MapView) -> None:
    model, names = view.model, view.names.shown()
    largest = sorted(model.manifolds_, key=lambda entry: -entry.size)[:_GROUPS_LISTED]
    print("     group       rows  dimension  residual variance  name")
    for entry in largest:
        print(
            f"{entry.id:>10}{entry.size:>11,}{entry.dimension:>11}{entry.residual_variance:>19.3f}"
            f"  {one_line(names[entry.id])}"
        )
    if rest := len(model.manifolds_) - len(largest):
        print(f"  and {rest:,} smaller")
