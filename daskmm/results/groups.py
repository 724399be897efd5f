"""The table of a map's groups."""

from itertools import chain

import numpy as np
import pandas as pd

from daskmm.base.arrays import as_objects
from daskmm.results.version import Version
from daskmm.results.workflow import WorkflowVersion


def groups_table(version: Version, step: str | None, level: int | None) -> pd.DataFrame:
    """One row for each group, largest first. Rows are numbered from 1, as in `export`.

    A workflow's rows without times of their own have the times of their appends.
    """
    step = version.choose_map(step)
    view, rows = version.view(step).at_level(level), version.learnt_rows(step)
    first_new = rows.first_new if isinstance(version, WorkflowVersion) else None
    table = view.groups.table(view.names.shown(), view.present, rows.labels, rows.times, first_new)
    for column in "first_row", "last_row":
        table[column] = 1 + rows.numbers.at(view.numbers.places(table[column].to_numpy(int)))
    if rows.times is None and isinstance(version, WorkflowVersion):
        table.insert(2, "first_seen", version.times_appended(table.first_row.to_numpy() - 1))
        table.insert(3, "last_seen", version.times_appended(table.last_row.to_numpy() - 1))
    table["corrected"] = table.index.isin(view.corrected)
    examples = [view.numbers.places(np.array(own, int)) for own in table.example_rows]
    if rows.ids is not None:
        ids = iter(as_objects(rows.ids[np.fromiter(chain(*examples), int)]))
        table["example_ids"] = [[next(ids) for _ in own] for own in examples]
    if not any(isinstance(example, str) for own in table.examples for example in own):
        del table["examples"]
    table["example_rows"] = [(1 + rows.numbers.at(own)).tolist() for own in examples]
    return table.sort_values("size", ascending=False, kind="stable").reset_index()
