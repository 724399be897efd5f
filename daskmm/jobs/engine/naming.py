"""Keeping the names of a workflow's groups current, from the rows of its stream."""

from collections.abc import Mapping
from typing import Any

from daskmm.arrays import Array
from daskmm.group_names import names_step, stored_names
from daskmm.jobs.state.runs import Run
from daskmm.manifold.answers.names import Names
from daskmm.manifold.answers.naming import updated
from daskmm.manifold.answers.traits import Source
from daskmm.store.models import Checkpoint, Step
from daskmm.store.rowsets import RowSet
from daskmm.store.snapshot import Snapshot


def source_of(stream: Snapshot, held: RowSet) -> Source:
    """The rows that the steps hold, but for any that were deleted since."""

    def take(places: Array) -> Any:
        return stream.only(RowSet.of(held.at(places))).read().X

    return Source(
        take, stream.columns, stream.rows.has(held.numbers()) if held - stream.rows else None
    )


def renamed(
    last: Checkpoint, maps: Mapping[str, Any], source: Source, batch: Run
) -> dict[str, Step]:
    """The names after a batch. Once rows have left, no name keeps a word that was theirs alone."""
    steps: dict[str, Step] = {}
    for name, model in maps.items():
        names, record = stored_names(last, name) or Names(), batch.steps.get(name)
        afresh = bool(batch.deleted_rows or batch.expired_rows or (record and record.rebuilt))
        events = record.events if record else ()
        steps |= names_step(name, updated(names, model.labels_, source, events, afresh=afresh))
    return steps
