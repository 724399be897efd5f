"""`daskmm embed`: from files to a map."""

import shlex
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from daskmm.cli.answering import one_line
from daskmm.cli.console import note, showing_progress
from daskmm.cli.encoder import BY_WORDS, Encoder
from daskmm.cli.flags import Inputs, Reading, Scheduler, reads_files
from daskmm.cli.scheduling import scheduling
from daskmm.errors import InputError
from daskmm.progress import announce
from daskmm.readers.messages import Option
from daskmm.readers.names import counted, listed
from daskmm.readers.options import ReadOptions

if TYPE_CHECKING:
    from daskmm.manifold.answers.view import MapView
    from daskmm.readers.chunks import Chunk
    from daskmm.readers.means import Means

_MANIFOLDS_LISTED = 10


def _count(text: str) -> Any:
    return typer.Option(min=1, metavar="N", help=text)


@reads_files
def embed(
    context: typer.Context,
    inputs: Inputs,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The map: a .csv, .tsv, .xlsx or .parquet file."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An HTML page that shows the map.")
    ] = None,
    save: Annotated[
        str | None, typer.Option(metavar="STORE", help="Keep the model there, for apply.")
    ] = None,
    standardize: Annotated[
        bool, typer.Option("--standardize", help="Scale every column to the same spread.")
    ] = False,
    n_components: Annotated[int, _count("The number of coordinates.")] = 2,
    n_manifolds: Annotated[int | None, _count("The number of sub-manifolds, if known.")] = None,
    level: Annotated[
        int | None,
        typer.Option(metavar="N", help="How fine the groups are: 0 to 6. Default: by stability."),
    ] = None,
    layout: Annotated[
        str | None, typer.Option(metavar="NAME", help="What the map keeps: geodesic or neighbors.")
    ] = None,
    false_alarm_rate: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="The share of ordinary new rows that count as novel."),
    ] = None,
    intrinsic_dim: Annotated[int | None, _count("Their dimension, if known.")] = None,
    min_manifold_size: Annotated[int | None, _count("The fewest rows in one.")] = None,
    metric: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="euclidean, cosine (the default for text) or manhattan."),
    ] = None,
    encoder: Encoder = None,
    scheduler: Scheduler = "threads",
    *,
    reading: Reading,
) -> None:
    """Map rows, and find the sub-manifolds that they lie on."""
    started = time.perf_counter()
    read_as = ReadOptions(**reading)
    _check_destinations(inputs, read_as, out, report, save)
    from daskmm.cli.results import coordinates, result_table
    from daskmm.readers.chunks import Request, join
    from daskmm.readers.means import Means
    from daskmm.readers.reading import read
    from daskmm.readers.writing import write_table

    options = {
        "n_components": n_components,
        "n_manifolds": n_manifolds,
        "level": level,
        "layout": layout,
        "false_alarm_rate": false_alarm_rate,
        "intrinsic_dim": intrinsic_dim,
        "min_manifold_size": min_manifold_size,
        "metric": metric,
    }
    with scheduling(scheduler), showing_progress():
        announce("reading")
        means = Means()
        rows = join(read(inputs, Request(options=read_as, note=note, means=means)))
        if not standardize:
            _hint_at_scale(rows)
        view, whole = _fit(rows, _preparation(rows, standardize, encoder), options)
        model = view.model
        announce("writing")
        if out:
            results = {"manifold": model.labels_, **coordinates(model.embedding_)}
            if rows.X.ndim == 1:
                results["manifold_name"] = view.names.column(model.labels_)
            write_table(out, [result_table(rows, read_as, results)])
        if report:
            title = listed((Path(path).name or path for path in inputs), 4)
            _write_report(report, title, view, rows, _exporting_command(context.params))
        if save:
            _save(whole, view, save, rows, reading, means)
    print(f"{summary(model)} That took {time.perf_counter() - started:.1f} s.")
    _print_manifolds(view)
    print(f"Wrote {', '.join(str(path) for path in (out, report, save) if path)}.")


def summary(model: Any) -> str:
    """One sentence on a fitted map."""
    unplaced = int((model.labels_ < 0).sum())
    return (
        f"Mapped {counted(len(model.labels_), 'row')} on "
        f"{counted(model.n_manifolds_, 'sub-manifold')}"
        f"{f', with {unplaced:,} on none' if unplaced else ''}."
    )


def _check_destinations(
    inputs: list[str], reading: ReadOptions, out: Path | None, report: Path | None, save: str | None
) -> None:
    if not (out or report or save):
        raise InputError(
            "Say where the map goes: --out map.csv, --report map.html or --save STORE."
        )
    from daskmm.cli.results import check_not_overwriting
    from daskmm.readers.writing import check_table_destination
    from daskmm.report.page import check_page_destination

    if out:
        check_table_destination(out)
    if report:
        check_page_destination(report)
    check_not_overwriting([Path(save) if save else None, out, report], inputs, reading.text)
    if save:
        from daskmm.store.models import ModelStore

        ModelStore(save).checkpoint()


def _hint_at_scale(rows: "Chunk") -> None:
    from daskmm.readers.spread import dwarfing_column

    if not rows.image_shape and (widest := dwarfing_column(rows.X)) is not None:
        name = rows.locate(0, widest).rpartition(", column ")[2]
        note(
            f"Hint: column {name} varies far more than the others, so it will decide the map. "
            "If their units differ, pass --standardize; if it is no measurement, --exclude it."
        )


def _fit(
    rows: "Chunk", steps: list[tuple[str, Any]], options: dict[str, Any]
) -> tuple["MapView", Any]:
    """The fitted map, and the model to save: that map, behind the steps that prepare its rows."""
    from sklearn.pipeline import Pipeline

    from daskmm.cli.results import model_input
    from daskmm.jobs.config.starter import TEXT_METRIC
    from daskmm.manifold.answers.traits import Source
    from daskmm.manifold.answers.view import MapView
    from daskmm.manifold.estimator import IMMIsomap

    is_text = rows.X.ndim == 1
    model = IMMIsomap(metric=TEXT_METRIC) if is_text else IMMIsomap()
    model.set_params(**{name: value for name, value in options.items() if value is not None})
    X = model_input(rows)
    for name, step in steps:
        if name == "encode":
            announce(f"encoding {counted(len(rows), 'text')}")
        X = step.fit_transform(X)
    if is_text:
        _count_wordless(X, model.metric == TEXT_METRIC)
    model.fit(X)
    texts = Source(rows.X.__getitem__) if is_text else None
    view = MapView(model, [step for _, step in steps], texts)
    return view, Pipeline([*steps, ("map", model)]) if steps else model


def _count_wordless(X: Any, are_left_out: bool) -> None:
    if count := int((~X.any(axis=1)).sum()):
        outcome = "in group -1" if are_left_out else "mapped too, since the metric is not cosine"
        note(f"Empty, or only stop words: {counted(count, 'text')}, {outcome}")


def _preparation(rows: "Chunk", standardize: bool, encoder: str | None) -> list[tuple[str, Any]]:
    from scipy.sparse import issparse
    from sklearn.preprocessing import StandardScaler

    from daskmm.encoder.estimator import TextEncoder
    from daskmm.jobs.config.starter import TEXT_COMPONENTS
    from daskmm.pca.estimator import CIPCA
    from daskmm.pca.text import TextVectorizer

    if rows.X.ndim == 2 and encoder is not None:
        raise InputError(f"--encoder is for text, and {rows.source} gives numbers. Pass --text.")
    if rows.X.ndim == 2:
        return [("scale", StandardScaler(with_mean=not issparse(rows.X)))] if standardize else []
    if standardize:
        raise InputError(f"{rows.source} gives text, and --standardize scales columns of numbers.")
    if encoder is not None:
        return [("encode", TextEncoder(encoder).fit())]
    note(BY_WORDS)
    return [("words", TextVectorizer()), ("reduce", CIPCA(TEXT_COMPONENTS, keep_zeros=True))]


def _save(
    model: Any, view: "MapView", store: str, rows: "Chunk", reading: Reading, means: "Means"
) -> None:
    """Store the model, with what `apply` needs to read new rows as these were read."""
    from daskmm.cli.excerpts import excerpts_step
    from daskmm.group_names import names_step
    from daskmm.persistence import save_with
    from daskmm.readers.limits import TABLE_WIDTH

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


def _write_report(path: Path, title: str, view: "MapView", rows: "Chunk", export: str) -> None:
    from daskmm.report.maps import model_section
    from daskmm.report.page import write_page
    from daskmm.report.thumbnails import Shaped

    pictures = Shaped(rows.X, rows.image_shape) if rows.image_shape else None
    section = model_section(
        "",
        view,
        labels=rows.labels,
        ids=rows.ids,
        times=rows.times,
        kept=rows.kept,
        numbers=rows.rows,
        export=export,
        pictures=pictures,
        texts=rows.X if rows.X.ndim == 1 else None,
    )
    write_page(path, title, [section])


def _exporting_command(given: dict[str, Any]) -> str:
    """This command, writing the map as a table and nothing else."""
    flags = [
        Option(name, value).as_flag()
        for name, values in given.items()
        if name not in ("inputs", "out", "report", "save", "scheduler")
        for value in (values if isinstance(values, list | tuple) else [values])
        if value is not None and (value is not False or name == "header")
    ]
    return " ".join(["daskmm embed", shlex.join(given["inputs"]), *flags, "--out rows.csv"])


def _print_manifolds(view: "MapView") -> None:
    model, names = view.model, view.names.shown()
    largest = sorted(model.manifolds_, key=lambda entry: -entry.size)[:_MANIFOLDS_LISTED]
    print("  manifold       rows  dimension  residual variance  name")
    for entry in largest:
        print(
            f"{entry.id:>10}{entry.size:>11,}{entry.dimension:>11}{entry.residual_variance:>19.3f}"
            f"  {one_line(names[entry.id])}"
        )
    if rest := len(model.manifolds_) - len(largest):
        print(f"  and {rest:,} smaller")
