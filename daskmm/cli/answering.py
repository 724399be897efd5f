"""What `groups` and `similar` share."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from daskmm.cli.locating import Located, check_outside

_JSON_VERSION = 1
_LINE = 160

MapPath = Annotated[
    str, typer.Argument(metavar="PATH", help="A saved map, or a workflow's store or file.")
]
TableOut = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write a .csv, .tsv, .xlsx or .parquet file.")
]
Version = Annotated[int | None, typer.Option(metavar="N", help="An earlier version.")]
MapStep = Annotated[str | None, typer.Option(metavar="NAME", help="One of several maps.")]


def check_out(out: Path | None, found: Located) -> None:
    from daskmm.readers.writing import check_table_destination

    if out:
        check_table_destination(out)
        check_outside(out, found.log.files.location, found.stream)


def one_line(text: Any, most: int = _LINE) -> str:
    """Users' text, short and with nothing that a terminal would act on."""
    line = " ".join("".join(c if c.isprintable() else " " for c in str(text)[: 4 * most]).split())
    return line if len(line) <= most else line[: most - 3] + "..."


def print_json(key: str, records: list[dict[str, Any]]) -> None:
    print(json.dumps({"json_version": _JSON_VERSION, key: records}, indent=2))
