"""`daskmm groups`: what each group of a map is, and what it is called."""

import json
from dataclasses import replace
from pathlib import Path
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
from daskmm.cli.locating import Located, locate
from daskmm.cli.stores import AsJson
from daskmm.errors import InputError
from daskmm.readers.names import counted, shown

if TYPE_CHECKING:
    from daskmm.cli.maps import StoredMap

_LONGEST_NAME = 200
_TRIES = 5  # Each new try needs a run to have committed in between.


def groups(
    path: MapPath,
    out: TableOut = None,
    rename: Annotated[
        tuple[int, str] | None,
        typer.Option(metavar="ID NAME", help='Give a group a name that lasts. "" takes it back.'),
    ] = None,
    version: Version = None,
    step: MapStep = None,
    as_json: AsJson = False,
) -> None:
    """List a map's groups, with their names and what sets each apart."""
    from daskmm.cli.maps import open_map

    found = locate(path)
    check_out(out, found)
    if rename is not None:
        if version is not None:
            raise InputError("--rename changes the newest version. Leave --version out.")
        said = _rename(found, step, *rename)
        if not (out or as_json):
            print(said)
            return
    records = _records(open_map(found, version, step))
    if out:
        _write(out, records)
    if as_json:
        print_json("groups", records)
    elif out:
        print(f"Wrote {counted(len(records), 'group')} to {out}.")
    else:
        _print(records)


def _rename(found: Located, step: str | None, group: int, name: str) -> str:
    from daskmm.cli.maps import open_map
    from daskmm.group_names import names_step
    from daskmm.store.errors import ConflictError
    from daskmm.store.models import ModelStore

    if len(name := name.strip()) > _LONGEST_NAME or not name.isprintable():
        raise InputError(f"A name is one line of up to {_LONGEST_NAME} characters.")
    store = ModelStore(found.log.files.location)
    for tries_left in reversed(range(_TRIES)):
        stored = open_map(found, None, step)
        last, names = stored.checkpoint, stored.view.names
        if group not in names.found:
            raise InputError(
                f"There is no group {group}. daskmm groups lists those that there are."
            )
        given = {key: own for key, own in (names.given | {group: name}).items() if own}
        names = replace(names, given=given)
        steps = {key: last.read(key) for key in last.methods} | names_step(stored.step, names)
        try:
            store.commit(steps, last.info, kind="rename", record={"group": group}, after=last)
            break
        except ConflictError:
            if not tries_left:
                raise
    return f"Group {group} is now called {shown(names.shown()[group], _LONGEST_NAME)}."


def _records(stored: "StoredMap") -> list[dict[str, Any]]:
    """One for each group, largest first, in JSON values. Rows count from 1, as in `export`."""
    import numpy as np
    import pandas as pd

    model, facts = stored.view.model, stored.facts
    recent = None if stored.recent is None else model.rows_[stored.recent]
    table = stored.view.groups(facts.get("y"), recent)
    if "times" in facts:
        times = pd.Series(facts["times"]).groupby(model.labels_).agg(["min", "max"])
        for at, (column, own) in enumerate({"first_seen": "min", "last_seen": "max"}.items()):
            table.insert(2 + at, column, times[own].dt.strftime("%Y-%m-%dT%H:%M:%S"))

    def told(key: str, numbers: Any) -> Any:
        return np.asarray(facts[key][np.searchsorted(model.rows_, numbers)]).tolist()

    if "ids" in facts:
        table["example_ids"] = [told("ids", rows) for rows in table.example_rows]
    if not any(isinstance(example, str) for own in table.examples for example in own):
        del table["examples"]
    for column in "first_row", "last_row", "example_rows":
        table[column] = [told("row", rows) for rows in table[column]]
    table = table.sort_values("size", ascending=False, kind="stable").reset_index()
    records: list[dict[str, Any]] = json.loads(table.to_json(orient="records"))
    return records


def _cell(value: Any) -> Any:
    if isinstance(value, dict):
        return "; ".join(f"{label} {share:.0%}" for label, share in value.items())
    return "; ".join(map(str, value)) if isinstance(value, list) else value


def _write(out: Path, records: list[dict[str, Any]]) -> None:
    from daskmm.readers.writing import write_table

    columns = records[0] if records else ("id", "name", "size")
    write_table(out, [{key: [_cell(record[key]) for record in records] for key in columns}])


def _print(records: list[dict[str, Any]]) -> None:
    print(f"{counted(len(records), 'group')}.")
    for record in records:
        new = f", {record['new_rows']:,} new" * (record["new_rows"] > 0)
        span = f"rows {record['first_row']:,} to {record['last_row']:,}"
        if record.get("first_seen"):
            span = " to ".join(
                dict.fromkeys(record[key][:10] for key in ("first_seen", "last_seen"))
            )
        print(f"\n{record['id']:>4}  {one_line(record['name'], _LONGEST_NAME)}")
        print(f"      {counted(record['size'], 'row')}{new}; {span}")
        typical = record.get("example_ids") or [f"row {row}" for row in record["example_rows"]]
        lines = [("traits", record["traits"]), ("labels", record.get("labels"))]
        lines += [("typical", text) for text in record.get("examples", [typical])]
        for title, value in lines:
            if value:
                print(f"      {title:<8}{one_line(_cell(value))}")
