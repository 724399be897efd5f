"""`daskmm similar`: the learnt rows that are most like a row, a typed query, or those of a file."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from daskmm.cli.answering import (
    MapPath,
    MapStep,
    TableOut,
    Version,
    check_out,
    one_line,
    print_json,
)
from daskmm.cli.console import note, showing_progress
from daskmm.cli.flags import Reading, reads_files
from daskmm.cli.locating import Located, locate
from daskmm.cli.stores import AsJson
from daskmm.errors import InputError
from daskmm.readers.names import counted, shown

if TYPE_CHECKING:
    from daskmm.cli.maps import StoredMap

Columns = dict[str, Any]
_NUMBER_BREAK = re.compile(r"[,;\s]+")


@reads_files
def similar(
    path: MapPath,
    inputs: Annotated[
        list[str] | None, typer.Argument(metavar="[INPUT]", help="Files of rows to look for.")
    ] = None,
    query: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A text, or numbers with commas between.")
    ] = None,
    count: Annotated[
        int, typer.Option("-k", min=1, metavar="N", help="Rows to find for each.")
    ] = 10,
    out: TableOut = None,
    version: Version = None,
    step: MapStep = None,
    as_json: AsJson = False,
    *,
    reading: Reading,
) -> None:
    """Find the learnt rows that are most like a row, a query, or the rows of a file.

    Without INPUT, --id is a learnt row's id, or its number if the rows have none. With INPUT it is
    the column of ids, as in other commands.
    """
    if bool(inputs) + (query is not None) + ("id" in reading and not inputs) != 1:
        raise InputError("Say what to look for, with one of: --id ID, --query TEXT, or a file.")
    if not inputs and (flags := sorted(reading.keys() - {"id"})):
        raise InputError(
            f"--{flags[0].replace('_', '-')} says how to read a file, and none is given."
        )
    from daskmm.cli.maps import open_map
    from daskmm.cli.results import check_not_overwriting
    from daskmm.readers.writing import write_table

    found = locate(path)
    check_out(out, found)
    if inputs:
        check_not_overwriting([out], inputs, reading.get("text", ()))
    with showing_progress():
        stored = open_map(found, version, step)
        _note_sample(stored)
        if inputs:
            tables = _for_files(stored, found, inputs, reading, count)
        elif query is not None:
            tables = iter([_for_query(stored, query, count)])
        else:
            tables = iter([_for_id(stored, reading["id"], count)])
        if out and not as_json:
            print(f"Wrote {counted(write_table(out, tables), 'row')} to {out}.")
            return
        found_rows = list(tables)
    if out:
        write_table(out, found_rows)
    records = [
        dict(zip(table, values, strict=True))
        for table in found_rows
        for values in zip(*table.values(), strict=True)
    ]
    print_json("similar", records) if as_json else _print(records)


def _note_sample(stored: "StoredMap") -> None:
    past = int((stored.view.model._model.arrivals.row < 0).sum())
    if past and stored.view.rows is None:
        note(
            f"This map does not keep {past:,} rows (near-copies, rows of zeros or rows past its "
            "sample), so they cannot be found. A workflow reads them from its stream."
        )


def _for_id(stored: "StoredMap", given: str, count: int) -> Columns:
    import numpy as np

    key = "ids" if "ids" in stored.facts else "row"
    known = stored.view.source.known if stored.view.rows else None
    places = [at for at, own in enumerate(stored.facts[key].tolist()) if str(own) == given.strip()]
    if not places or (known is not None and not known[places[-1]]):
        hint = "" if key == "ids" else " Its rows have no ids, so give a row's number, from 1."
        raise InputError(f"The map has no row with the id {shown(given)}.{hint}")
    near, distances = stored.view.nearest(stored.view.learnt_row(places[-1]), count + 1)
    others = np.flatnonzero(near[0] != places[-1])[:count]
    return _table(stored, near[:, others], distances[:, others])


def _for_query(stored: "StoredMap", query: str, count: int) -> Columns:
    import numpy as np

    view = stored.view
    width = getattr([*view.steps, view.model][0], "n_features_in_", None)
    if width is None:
        prepared = view.prepared(np.array([query], object))
        if not abs(prepared).sum():
            raise InputError(f"The query {shown(query)} has no word that the map's rows have.")
        return _table(stored, *view.nearest(prepared, count))
    try:
        row = np.array(_NUMBER_BREAK.split(query.strip()), float).reshape(1, width)
    except ValueError:
        raise InputError(
            f"This map reads numbers, so --query takes {width:,} of them, with commas between. "
            "Or give a file of rows."
        ) from None
    return _table(stored, *view.nearest(view.prepared(row), count))


def _for_files(
    stored: "StoredMap", found: Located, inputs: list[str], reading: Reading, count: int
) -> Iterator[Columns]:
    import numpy as np

    from daskmm.cli.applying import open_model
    from daskmm.readers.reading import read

    model, done = open_model(found, stored.checkpoint.version, stored.step), 0
    for chunk in read(inputs, model.request(reading, note)):
        near, distances = stored.view.nearest(stored.view.prepared(model.rows_of(chunk)), count)
        numbers = done + 1 + np.arange(len(chunk)) if chunk.rows is None else chunk.rows
        asked = {"query": numbers if chunk.ids is None else chunk.ids}
        asked |= {"query_text": chunk.X} if chunk.X.ndim == 1 else {}
        repeated = {key: np.repeat(own, near.shape[1]).tolist() for key, own in asked.items()}
        yield repeated | _table(stored, near, distances)
        done += len(chunk)


def _table(stored: "StoredMap", near: Any, distances: Any) -> Columns:
    """A row for each query and neighbor, with the columns as lists."""
    import numpy as np

    places, facts = near.ravel(), stored.facts
    labels, texts = stored.view.model.labels_[places], stored.texts(places)
    columns = {
        "rank": np.tile(1 + np.arange(near.shape[1]), len(near)),
        "id" if "ids" in facts else "row": facts.get("ids", facts["row"])[places],
        "distance": distances.ravel(),
        "manifold": labels,
        "manifold_name": stored.view.names.column(labels),
        "label": facts["y"][places] if "y" in facts else None,
        "text": texts,
    }
    return {key: values.tolist() for key, values in columns.items() if values is not None}


def _print(records: list[Columns]) -> None:
    if not records:
        print("The map has no other row.")
        return
    key = "id" if "id" in records[0] else "row"
    keys = [one_line(record[key], 40) for record in records]
    width = max(map(len, [key, *keys]))
    distances = ["distance", *(f"{record['distance']:.4g}" for record in records)]
    longest = max(map(len, distances))
    heading, *distances = (text.rjust(longest) for text in distances)
    print(f"{heading}  {key:<{width}}  group  {'text' if 'text' in records[0] else 'name'}")
    for record, own, distance in zip(records, keys, distances, strict=True):
        if record["rank"] == 1 and "query" in record:
            text = one_line(record.get("query_text", ""))
            print(f"\nLike {one_line(record['query'])}: {text}".rstrip())
        about = one_line(record.get("text", record["manifold_name"]))
        print(f"{distance}  {own:<{width}}  {record['manifold']:>5}  {about}")
