"""Reading a workflow's news back: the latest items, with today's group names and examples."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, TypeVar

import numpy as np

from daskmm.errors import InputError
from daskmm.jobs.state.progress import Progress, open_stream, position_of
from daskmm.jobs.state.runs import KINDS, Run, from_commit, total
from daskmm.jobs.steps.stored_rows import source_of
from daskmm.manifold.answers.names import Names
from daskmm.news.evidence import HeldRows
from daskmm.news.items import NewsItem, in_order
from daskmm.news.memory import Memory
from daskmm.news.sentences import with_names
from daskmm.persistence.group_names import stored_names
from daskmm.store.log import Commit
from daskmm.store.models import Checkpoint
from daskmm.store.rowsets import RowSet
from daskmm.store.snapshot import Snapshot

_Item = TypeVar("_Item", bound=NewsItem)


@dataclass(frozen=True)
class News:
    """The ``items`` of the last ``run`` that learnt new rows, and of any run since.

    Those rows begin at the number ``first_row``, from 0. ``run`` is None if there was no such run.
    """

    run: Run | None = None
    items: tuple[NewsItem, ...] = ()
    first_row: int = 0


class NewsReader:
    """The news as one version shows it. `stream` says where its rows are, if they have moved."""

    def __init__(self, checkpoint: Checkpoint, stream: str | None = None) -> None:
        self._checkpoint, self._stream_path = checkpoint, stream
        self._names: dict[str, dict[int, str]] = {}

    def latest(self) -> News:
        """The news of the last run that learnt new rows, and of the runs since."""
        batches: list[Run] = []
        last_run_id, first_row = None, 0
        for commit, earlier in pairwise(chain(self._commits_backwards(), [None])):
            assert commit is not None
            batch = from_commit(commit)
            if last_run_id is not None and batch.id != last_run_id:
                first_row = position_of(commit).offset
                break
            batches.insert(0, batch)
            went_on = earlier and position_of(commit).offset > position_of(earlier).offset
            if batch.rows and (batch.kind == "run" or went_on):
                last_run_id = batch.id
        items = self.completed(in_order(item for batch in batches for item in batch.news))
        run = total(batch for batch in batches if batch.id == last_run_id) if last_run_id else None
        return News(run, items, first_row)

    def completed(self, items: Sequence[_Item]) -> tuple[_Item, ...]:
        """The items with their groups' names, their terms and examples, and so their messages."""
        return tuple(
            with_names(
                replace(item, **self._evidence_fields(item.key)), self._names_in(item.step or "")
            )
            for item in items
        )

    def _commits_backwards(self) -> Iterator[Commit]:
        """The runs' commits, but not those that were rolled back or that learnt another stream."""
        log, version, is_rebuilt = self._checkpoint.log, self._checkpoint.version, False
        while version:
            commit = log.read(version)
            version = commit.record["to"] if commit.kind == "rollback" else version - 1
            if commit.kind in KINDS:
                if is_rebuilt and self._stream and not self._stream.holds(position_of(commit)):
                    return
                yield commit
                is_rebuilt = commit.kind == "rebuild"

    def _names_in(self, step: str) -> dict[int, str]:
        if step not in self._names:
            self._names[step] = (stored_names(self._checkpoint, step) or Names()).with_ended()
        return self._names[step]

    def _evidence_fields(self, key: str) -> dict[str, Any]:
        """The fields that an item's evidence fills, less any row that was deleted since."""
        if (evidence := self._memory.evidence.get(key)) is None:
            return {}
        if (stream := self._stream) is None or self._progress is None:
            return evidence.shown()
        if stream.deleted.has(np.array(evidence.rows)).any():
            learnt = self._progress.learnt
            held = HeldRows(learnt, source_of(stream, learnt))
            evidence = evidence.without_lost_rows(held)
        shown = evidence.shown()
        rows = np.array(shown["examples"], int) - 1
        ids = stream.only(RowSet.of(rows)).extra("ids") if len(rows) else None
        if ids is not None and not np.ma.is_masked(ids):
            shown["example_ids"] = tuple(map(str, ids.data[np.sort(rows).searchsorted(rows)]))
        return shown

    @cached_property
    def _memory(self) -> Memory:
        return Memory.of(self._checkpoint)

    @cached_property
    def _progress(self) -> Progress | None:
        return Progress.of(self._checkpoint)

    @cached_property
    def _stream(self) -> Snapshot | None:
        """None if the rows that were learnt cannot be found. The news can be told without them."""
        if self._progress is not None:
            with suppress(InputError, OSError):
                stream = open_stream(self._stream_path or self._progress.stream)
                return stream if stream.holds(self._progress.position) else None
        return None
