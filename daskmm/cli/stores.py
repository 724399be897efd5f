"""The commands that look at, check and tidy a stream or a model store."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from daskmm.store.log import Log

_JSON_VERSION = 1
_COLUMNS_SHOWN = 8
_EXTRA_TITLES = {"y": "labels", "ids": "ids", "times": "times"}

StorePath = Annotated[
    str, typer.Argument(metavar="PATH", help="A stream or a model store: a folder or s3:// URL.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def status(path: StorePath, as_json: AsJson = False) -> None:
    """Show what a stream or a model store holds."""
    from daskmm.store import inspection

    facts = inspection.status(_open(path))
    if as_json:
        _print_json(facts)
        return
    lines = [(facts["kind"], facts["path"])]
    lines += _stream_lines(facts) if facts["kind"] == "stream" else _model_lines(facts)
    lines += [
        ("version", f"{facts['version']} (kept from {facts['oldest_version']})"),
        ("updated", _moment(facts["updated"])),
        ("size", _size(facts["bytes"])),
    ]
    for title, text in lines:
        print(f"{title:<9}{text}")


def history(
    path: StorePath,
    last: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the newest N.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the versions of a stream or a model store, oldest first."""
    from daskmm.store import inspection

    commits = inspection.history(_open(path), last)
    if as_json:
        _print_json({"commits": commits})
        return
    print(f"version  {'time':<23}  {'kind':<8}  details")
    for commit in commits:
        record = commit["record"].items()
        details = [f"{key}={value!r}" for key, value in record if value is not None]
        details += [] if commit["kept"] else ["(no longer kept)"]
        start = f"{commit['version']:>7}  {_moment(commit['time'])}  {commit['kind']:<8}"
        print(f"{start}  {' '.join(details)}".rstrip())


def verify(path: StorePath) -> None:
    """Check every file of a store against its hash. Damage gives exit status 1."""
    from daskmm.store import inspection

    verdict = inspection.verify(_open(path))
    for problem in verdict.problems:
        typer.echo(problem, err=True)
    if verdict.problems:
        raise typer.Exit(1)
    print(f"OK: {_count(verdict.commits, 'commit')} and {_count(verdict.segments, 'segment')}.")


def compact(
    path: StorePath,
    keep: Annotated[int, typer.Option(min=1, metavar="N", help="Versions to keep.")] = 10,
    grace: Annotated[
        int,
        typer.Option(
            min=0, metavar="SECONDS", help="Spare what readers and writers used this recently."
        ),
    ] = 3600,
) -> None:
    """Merge small segments, and delete what the last versions do not need."""
    from daskmm.store import upkeep

    done = upkeep.compact(_open(path), keep, grace)
    print(
        f"Merged {_count(done.merged_segments, 'segment')} and freed {_size(done.freed_bytes)}. "
        f"Versions are kept from {done.oldest_version}."
    )
    if done.waiting_bytes:
        print(
            f"Another {_size(done.waiting_bytes)} was in use within the last {grace} seconds. "
            "A later compact frees it, or one with --grace 0."
        )


def rollback(
    path: StorePath,
    version: Annotated[int, typer.Argument(help="The version to return to: see history.")],
) -> None:
    """Return to an earlier version, as a new one, so that this too can be undone."""
    from daskmm.store import upkeep

    commit = upkeep.rollback(_open(path), version)
    print(f"Version {commit.version} now holds what version {version} did.")


def export(
    path: StorePath,
    out: Annotated[
        str, typer.Option(metavar="FILE", help="A .csv, .tsv or .parquet file, or a new .zarr.")
    ],
    version: Annotated[int | None, typer.Option(metavar="N", help="An earlier version.")] = None,
    step: Annotated[
        str | None, typer.Option(metavar="NAME", help="The map, in a store that has several.")
    ] = None,
) -> None:
    """Write out a stream's rows, or the position and sub-manifold of each row of a map."""
    from daskmm.cli.exporting import export_store

    print(f"Wrote {_count(export_store(_open(path), out, version, step), 'row')} to {out}.")


def _open(path: str) -> "Log":
    from daskmm.store.files import open_files
    from daskmm.store.log import Log

    return Log.existing(open_files(path))


def _print_json(facts: dict[str, Any]) -> None:
    print(json.dumps({"json_version": _JSON_VERSION, **facts}, indent=2))


def _stream_lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    parts = f"{_count(facts['batches'], 'append')}, {_count(facts['segments'], 'segment')}"
    columns = "text"
    if facts["width"] is not None:
        columns = f"{facts['width']:,} {facts['layout']} {facts['dtype']}"
    if names := facts["columns"]:
        columns += ": " + ", ".join(map(repr, names[:_COLUMNS_SHOWN]))
        columns += ", ..." * (len(names) > _COLUMNS_SHOWN)
    extras = facts["extras"]
    return [
        ("rows", f"{facts['rows']:,} ({parts})"),
        ("columns", columns),
        *((title, extras[key]) for key, title in _EXTRA_TITLES.items() if key in extras),
    ]


def _model_lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    return [
        ("step", f"{name!r}: {step['method']}, {_size(step['bytes'])} in memory")
        for name, step in facts["steps"].items()
    ]


def _moment(time: str) -> str:
    return f"{time[:10]} {time[11:19]} UTC"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _size(nbytes: int) -> str:
    from rich.filesize import decimal

    return decimal(nbytes)
