"""`daskmm embed` and `daskmm demo`, which make new maps. `new_map` and `demo` do the work."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from daskmm.cli.encoder import Encoder, Precision, Prefix, encoder_options
from daskmm.cli.flags import Guided, Inputs, Reading, Scheduler, Standardize, reads_files
from daskmm.errors import InputError
from daskmm.readers.messages import Option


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
        str | None,
        typer.Option(
            metavar="STORE", help="Save the model in this folder, for apply, groups and similar."
        ),
    ] = None,
    standardize: Standardize = None,
    n_components: Annotated[int, _count("The number of coordinates.")] = 2,
    n_manifolds: Annotated[int | None, _count("The number of groups, if known.")] = None,
    level: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="How fine the groups are, from 0 to 6. By default the data decide."
        ),
    ] = None,
    guided: Guided = False,
    layout: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="geodesic keeps distances, and neighbors keeps each row's nearest rows. "
            "By default the data decide.",
        ),
    ] = None,
    false_alarm_rate: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="The share of ordinary new rows that count as novel."),
    ] = None,
    intrinsic_dim: Annotated[int | None, _count("The dimension of the groups, if known.")] = None,
    min_manifold_size: Annotated[
        int | None, _count("The fewest rows that a group may have.")
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="euclidean, cosine (the default for text) or manhattan."),
    ] = None,
    encoder: Encoder = None,
    prefix: Prefix = None,
    precision: Precision = None,
    scheduler: Scheduler = "threads",
    *,
    reading: Reading,
) -> None:
    """Map rows, and find their groups.

    Give at least one of --out, --report and --save. Labels only colour the report, unless you pass
    --guided. To add rows to a map later, use a workflow: see init.
    """
    if not (out or report or save):
        raise InputError(
            "Say where the map goes: --out map.csv, --report map.html or --save STORE."
        )
    from daskmm.cli.new_map import Destinations, map_files

    options = {
        "n_components": n_components,
        "n_manifolds": n_manifolds,
        "level": level,
        "guided": guided,
        "layout": layout,
        "false_alarm_rate": false_alarm_rate,
        "intrinsic_dim": intrinsic_dim,
        "min_manifold_size": min_manifold_size,
        "metric": metric,
    }
    destinations = Destinations(out, report, save, _export_command(context.params))
    encoding = encoder_options(encoder, prefix, precision)
    map_files(inputs, reading, standardize, encoding, options, scheduler, destinations)


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the report.")] = Path(
        "daskmm-demo"
    ),
) -> None:
    """Map digits and a Swiss roll, add a batch, and write a report."""
    from daskmm.cli.demo import write_demo

    write_demo(out)


def _export_command(given: dict[str, Any]) -> str:
    """The command that was `given`, changed so that it writes the map as a table and no more."""
    flags = [
        Option(name, value).as_flag()
        for name, values in given.items()
        if name not in ("inputs", "out", "report", "save", "scheduler")
        for value in (values if isinstance(values, list | tuple) else [values])
        if value is not None and (value is not False or name in ("header", "standardize"))
    ]
    return " ".join(["daskmm embed", shlex.join(given["inputs"]), *flags, "--out rows.csv"])
