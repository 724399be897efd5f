"""The command `trends`."""

import json
from typing import Annotated

import typer

from daskmm.cli.console import json_text, one_line
from daskmm.cli.flags import AsJson, Level, MapPath, MapStep, TableOut, Version
from daskmm.readers.names import counted


def trends(
    path: MapPath,
    every: Annotated[
        str,
        typer.Option(metavar="PERIOD", help="A time such as 12h, 1d, 1w, 1mo or 1y; or batch."),
    ] = "1d",
    out: TableOut = None,
    level: Level = None,
    version: Version = None,
    step: MapStep = None,
    as_json: AsJson = False,
) -> None:
    """Count each group's rows in each period.

    If the rows have no times, each batch is a period.
    """
    import pyarrow as pa

    from daskmm.api.model import Model
    from daskmm.cli.answers import locate_for
    from daskmm.cli.schedulers import using_scheduler
    from daskmm.readers.writing import write_table

    with using_scheduler():
        table = Model(locate_for(path, out), version).trends(every, level=level, step=step)
    if out:
        write_table(out, [{heading: pa.array(table[heading]) for heading in table}])
    if as_json:
        records = table.to_json(orient="records", date_format="iso", date_unit="s")
        print(json_text({"trends": json.loads(records)}))
    elif out:
        periods, groups = table.period.nunique(dropna=False), table.manifold.nunique()
        print(f"Wrote {counted(periods, 'period')} of {counted(groups, 'group')} to {out}.")
    else:
        periods = table.period.astype(str).fillna("no time")
        width = max(len("period"), periods.str.len().max())
        print(f"{'period':<{width}}  group     rows   share  name")
        for period, line in zip(periods, table.itertuples(), strict=True):
            figures = f"{line.manifold:>5}  {line.rows:>7,}  {line.share:>6.1%}"
            print(f"{period:<{width}}  {figures}  {one_line(line.name)}".rstrip())
