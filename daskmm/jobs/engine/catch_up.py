"""Taking in a stream's deletions, new rows and late labels, one commit for each batch."""

import logging
import time
from dataclasses import asdict, replace
from typing import Any

from daskmm.jobs.config.plan import check_rows_suit
from daskmm.jobs.config.workflow import Workflow
from daskmm.jobs.engine.chain import Chain, Records, RefusedRowsError
from daskmm.jobs.engine.event_sources import with_sources
from daskmm.jobs.engine.findings import alerts_of, batch_news
from daskmm.jobs.engine.group_names import names_after
from daskmm.jobs.engine.predecessors import predecessors
from daskmm.jobs.engine.reach import require_reach
from daskmm.jobs.engine.window import expired
from daskmm.jobs.ingest.inbox import file_of, warn_of_set_aside
from daskmm.jobs.logs import tell
from daskmm.jobs.state.backlog import backlog, label_mark
from daskmm.jobs.state.continuity import progress_of, require_continuable, require_times
from daskmm.jobs.state.progress import Progress, Refusal, open_stream
from daskmm.jobs.state.runs import Run, from_commit, summary_of, to_record, total
from daskmm.jobs.steps.classifier import Classifier
from daskmm.jobs.steps.map import Map
from daskmm.jobs.steps.records import joined_steps
from daskmm.jobs.steps.registry import steps_of
from daskmm.jobs.steps.stored_rows import batches_of
from daskmm.news.memory import Memory
from daskmm.parallel.progress import announce
from daskmm.parallel.workers import (
    TRIES_AFTER_LOSS,
    LostWorkError,
    current_client,
    explaining_losses,
)
from daskmm.readers.names import counted
from daskmm.store.edits import Labeling, read_labels
from daskmm.store.errors import ConflictError
from daskmm.store.log import MARKER, commit_key
from daskmm.store.models import Checkpoint, ModelStore
from daskmm.store.rowsets import RowSet
from daskmm.store.snapshot import Position, Snapshot

# Each costs a pass over the stream, and more than a few point to the steps rather than the rows.
_NEW_REFUSALS_IN_REBUILD = 10


class CatchUp:
    """The part of a run that brings the model up to date with the stream.

    `run` is the record so far, with the run's id and what the inbox brought. With `only_deletions`,
    which a purge asks for, no row is learnt. ``_last`` is the store's newest version, and
    ``_progress`` says which rows that has learnt.
    """

    _last: Checkpoint
    _progress: Progress

    def __init__(
        self, workflow: Workflow, run: Run, began: float, only_deletions: bool = False
    ) -> None:
        self._only_deletions = only_deletions
        self._workflow, self._plan, self._run, self._began = workflow, workflow._plan, run, began
        self._store = ModelStore(workflow.store)
        self._batches: list[Run] = []
        self._causes: dict[Refusal, str] = {}
        self._predecessors: dict[str, Map] = {}  # In a rebuild, the maps that it replaces.
        self._was_backlog_refused = False  # Then it is learnt batch by batch, to find the cause.

    def run(self) -> Run | None:
        """Learn all that the stream holds. None if another run has done so first."""
        client, losses = current_client(), 0
        while True:
            try:
                with (
                    explaining_losses("The next run goes on from the last commit."),
                    self._store.staging(),
                ):
                    self._attempt(client)
            except ConflictError:
                tell("overtaken", "The store changed meanwhile. Going on from its newest version.")
            except LostWorkError as error:
                if (losses := losses + 1) > TRIES_AFTER_LOSS:
                    raise
                tell("retry", f"{error} Trying the batch again.", level=logging.WARNING)
            else:
                return total(self._batches) if self._batches else None

    def _attempt(self, client: Any) -> None:
        """Check the newest version against the stream, and go on from it or rebuild."""
        self._last = self._store.checkpoint()
        stream = open_stream(self._workflow.stream)  # Read second, so that it is the newer.
        progress = progress_of(self._last)
        check_rows_suit(self._plan, stream.schema["layout"] == "text")
        if not self._only_deletions:
            require_times(self._workflow, stream)
            self._warn_of_no_labels(stream)
        if client is not None:
            require_reach(client, stream.log.files, commit_key(stream.commit.version))
            require_reach(client, self._store.log.files, MARKER)
        if progress is not None and self._run.kind != "rebuild":
            require_continuable(progress, self._plan, stream)
            if backlog(progress, stream).is_undone:
                tell("undone", "A deletion or labels were undone, so the rows are learnt afresh.")
                self._run = replace(self._run, kind="rebuild")
        if self._run.kind == "rebuild":
            self._rebuild(stream, progress)
            return
        self._progress = progress or self._no_progress(stream)
        while not self._take_backlog(stream):  # A refusal may leave the steps half changed.
            pass

    def _no_progress(self, stream: Snapshot) -> Progress:
        return Progress(self._plan, {}, "", stream.position(0))

    def _take_backlog(self, stream: Snapshot) -> bool:
        """Load the steps and take in the backlog. False if a step refused some rows."""
        taken, due = self._progress.labels.count, backlog(self._progress, stream)
        chain = Chain(self._plan, replace(stream, labelings_shown=taken), self._workflow.batch_rows)
        if self._last.version:
            announce("loading the model")
            chain.restore(self._last, self._progress)
        if due.deleted:
            announce(f"forgetting {counted(len(due.deleted), 'deleted row')}")
            steps = chain.forget(due.deleted, is_deleted=True)
            self._commit(chain, steps, deleted_rows=len(due.deleted))
        if self._only_deletions:
            return True
        if self._last.version and self._progress.window != self._workflow.window:
            self._commit(chain, {})
        waiting = stream.labelings(taken)
        batches = list(batches_of(stream, due.new, self._workflow.batch_rows))
        at_once = len(batches) > 1 and len(due.new) > self._workflow.backlog_rows
        # Labels that came among those rows must be learnt before the next ones are predicted.
        at_once &= not any(due.new.start < own["offset"] < due.new.stop for own in waiting)
        at_once &= not self._was_backlog_refused
        for rows in [due.new] if at_once else batches:
            while waiting and waiting[0]["offset"] <= rows.start:
                self._label(chain, waiting.pop(0))
            if at_once:
                announce(f"learning a backlog of {counted(len(rows), 'row')} at once")
            else:
                announce(f"learning rows {rows.start + 1:,} to {rows.stop:,} of {stream.end:,}")
            try:
                steps = chain.learn(*batches) if at_once else chain.learn(rows)
            except RefusedRowsError as error:
                if not at_once:
                    refusal = Refusal(rows.start, rows.stop, error.refusal.step)
                    self._set_aside(refusal, error, stream)
                self._was_backlog_refused = at_once
                return False
            self._commit(chain, steps, stream.position(rows.stop), rows=len(rows))
        for labeling in waiting:
            self._label(chain, labeling)
        return True

    def _label(self, chain: Chain, labeling: Labeling) -> None:
        """Learn and commit one of the stream's commits of late labels."""
        chain.stream = replace(chain.stream, labelings_shown=labeling["stop"])
        found = read_labels(chain.stream.log.files, labeling, chain.held)
        rows = RowSet.of(found[0]) if found else RowSet()
        announce(f"learning {counted(len(rows), 'late label')}")
        self._commit(chain, chain.label(rows), late_labels=len(rows))

    def _rebuild(self, stream: Snapshot, old: Progress | None) -> None:
        """Learn the rows of the window afresh, starting over without any batch that is refused."""
        self._progress = self._no_progress(stream)
        most = _NEW_REFUSALS_IN_REBUILD + (len(old.refusals) if old else 0)
        while True:
            usable = stream.only(stream.rows - self._progress.refused)
            too_old = expired(self._workflow._window, usable)
            rows = usable.rows - too_old
            chain = Chain(self._plan, stream, self._workflow.batch_rows)
            try:
                self._predecessors = predecessors(self._plan, self._last, stream, rows)
                steps = chain.rebuild(rows, self._predecessors, self._last)
            except RefusedRowsError as error:
                if len(self._progress.refusals) == most:
                    raise
                self._set_aside(error.refusal, error, stream)
            else:
                self._progress = replace(self._progress, expired=too_old)
                self._commit(chain, steps, stream.position(stream.end), rows=len(rows))
                return

    def _set_aside(self, refusal: Refusal, error: RefusedRowsError, stream: Snapshot) -> None:
        """Note a refused batch, so that the next commit leaves it out for good.

        The stream's last batch fails the run instead. The user can still roll it back at no loss,
        and steps that refuse every row then leave out none.
        """
        if refusal.stop >= stream.rows.stop:
            raise error
        self._causes[refusal] = str(error)
        self._progress = replace(self._progress, refusals=(*self._progress.refusals, refusal))

    def _commit(
        self, chain: Chain, steps: Records, position: Position | None = None, **counts: Any
    ) -> None:
        """Move the window on, and commit the steps as they then stand."""
        workflow, stream, before = self._workflow, chain.stream, self._progress
        # A rebuild has applied the window, and a second look at fewer rows might move it.
        stays = self._only_deletions or self._run.kind == "rebuild"
        if too_old := expired(None if stays else workflow._window, stream.only(chain.held)):
            announce(f"forgetting {counted(len(too_old), 'row')} before the window")
            steps = joined_steps(steps, chain.forget(too_old, is_deleted=False))
        position, shown = position or before.position, stream.labelings_shown
        progress = replace(
            before,
            plan=self._plan,
            read=dict(workflow.read),
            stream=str(workflow.stream),
            position=position,
            labels=label_mark(stream, stream.n_labelings if shown is None else shown),
            window=workflow.window,
            n_expired=chain.n_expired,
            deleted=stream.deleted.within(0, position.offset) - before.expired,
            expired=before.expired | too_old,
        )
        passed = {
            _refused_name(own, stream): why
            for own, why in self._causes.items()
            if own in before.refusals
        }
        names = (*self._run.set_aside_names, *passed)
        run = replace(self._run, set_aside=len(names), set_aside_names=names)
        batch = replace(
            run,
            batches=1,
            expired_rows=len(too_old),
            total_rows=len(chain.held),
            steps=with_sources(steps, stream),
            **counts,
        )
        group_names = names_after(batch, self._last, chain, self._predecessors)
        news, memory = batch_news(batch, chain, *self._earlier_news(stream))
        batch = replace(batch, news=news)
        seconds = round(time.perf_counter() - self._began, 3)
        batch = replace(batch, alerts=alerts_of(workflow, batch), seconds=seconds)
        self._last = self._store.commit(
            chain.stored() | group_names | memory.steps() | progress.steps(),
            progress.info(str(workflow.store)),
            kind=batch.kind,
            record=to_record(batch),
            after=self._last,
        )
        self._run, self._progress, self._causes = run, progress, {}
        for name, reason in passed.items():
            warn_of_set_aside(name, reason)
        self._batches.append(batch := from_commit(self._last.commit))
        done = f"Learnt rows {before.position.offset + 1:,} to {position.offset:,}"
        done = done if batch.rows else summary_of(batch) or "Changed no row"
        tell("batch", f"{done}, as version {batch.version}.", **asdict(batch))

    def _earlier_news(self, stream: Snapshot) -> tuple[Memory, int]:
        """The news that the last version remembers, and its offset, if it learnt this stream."""
        last = progress_of(self._last)
        if last and stream.holds(last.position):
            return Memory.of(self._last), last.position.offset
        return Memory(), 0

    def _warn_of_no_labels(self, stream: Snapshot) -> None:
        if "y" in stream.schema["extras"] or self._workflow.labels is not None:
            return
        guided = [name for name, spec in self._plan.items() if spec.options.get("guided")]
        for name in (*steps_of(self._plan, Classifier), *guided):
            message = (
                f"steps.{name} has nothing to learn yet, since no row has a label. "
                'Files need their column of labels named in [read]: label = "..."'
            )
            tell("no_labels", message, level=logging.WARNING, step=name)


def _refused_name(refusal: Refusal, stream: Snapshot) -> str:
    """The inbox file that the rows came in, if they came in one."""
    return file_of(stream.appends(refusal.start)[0]["id"]) or refusal.rows
