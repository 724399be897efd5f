"""Learning the rows past a store's offset, one commit for each batch."""

import logging
import time
from dataclasses import asdict, replace
from typing import Any

from daskmm.jobs.config.plan import CLASSIFIER, MAP, check_rows_suit
from daskmm.jobs.config.workflow import Workflow
from daskmm.jobs.engine.chain import Chain, RefusedRowsError
from daskmm.jobs.engine.spans import Batching
from daskmm.jobs.engine.workers import require_reach
from daskmm.jobs.ingest.inbox import file_of
from daskmm.jobs.logs import tell
from daskmm.jobs.state.continuity import progress_of, require_continuable
from daskmm.jobs.state.runs import Run, StepRecord, from_commit, to_record, total
from daskmm.jobs.state.stored import Progress, Refusal, open_stream, without
from daskmm.persistence import from_step
from daskmm.progress import announce
from daskmm.readers.names import listed
from daskmm.store.errors import ConflictError
from daskmm.store.log import commit_key
from daskmm.store.models import Checkpoint, ModelStore
from daskmm.store.snapshot import Snapshot
from daskmm.workers import TRIES_AFTER_LOSS, LostWorkError, current_client, explaining_losses

# Each costs a pass over the stream, and more than a few point to the steps rather than the rows.
_NEW_REFUSALS_IN_REBUILD = 10


class Learning:
    """The part of a run that changes the model. `run` has its id and what the inbox brought."""

    def __init__(self, workflow: Workflow, run: Run, began: float) -> None:
        self._workflow, self._plan, self._run, self._began = workflow, workflow._plan, run, began
        self._store = ModelStore(workflow.store)
        self._batches: list[Run] = []
        self._causes: dict[Refusal, str] = {}

    def catch_up(self) -> Run | None:
        """Learn all that the stream holds. None if another run has done so first."""
        client, losses = current_client(), 0
        while True:
            try:
                with explaining_losses("The next run goes on from the last commit."):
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
        checkpoint = self._store.checkpoint()
        stream = open_stream(self._workflow.stream)  # Read second, so that it is the newer.
        progress = progress_of(checkpoint)
        check_rows_suit(self._plan, stream.schema["layout"] == "text")
        self._warn_of_no_labels(stream)
        if client is not None:
            require_reach(client, stream.log.files, commit_key(stream.commit.version))
        if self._run.kind == "rebuild":
            self._rebuild(checkpoint, stream, progress)
        else:
            self._go_on(checkpoint, stream, progress)

    def _go_on(self, last: Checkpoint, stream: Snapshot, progress: Progress | None) -> None:
        offset, refusals = 0, tuple[Refusal, ...]()
        if progress is not None:
            require_continuable(progress, self._plan, stream)
            offset, refusals = progress.position.offset, progress.refusals
        while True:  # A refusal may leave the steps half changed, so they are loaded again.
            batching = Batching(stream, self._workflow.batch_rows, refusals)
            chain = Chain(self._plan, batching)
            if last.version:
                announce("loading the model")
                chain.restore(last)
            for span in batching.spans(offset, len(stream)):
                announce(f"learning rows {span.start + 1:,} to {span.stop:,} of {len(stream):,}")
                try:
                    steps = chain.learn(span)
                except RefusedRowsError as error:
                    refusal = Refusal(span.start, span.stop, error.refusal.step)
                    refusals += (self._pass_over(refusal, error, stream),)
                    break
                last, offset = self._commit(last, chain, batching, span, steps), span.stop
            else:
                return

    def _rebuild(self, last: Checkpoint, stream: Snapshot, progress: Progress | None) -> None:
        refusals = tuple[Refusal, ...]()
        most = _NEW_REFUSALS_IN_REBUILD + (len(progress.refusals) if progress else 0)
        while True:
            batching = Batching(stream, self._workflow.batch_rows, refusals)
            chain = Chain(self._plan, batching)
            try:
                steps = chain.rebuild(self._maps_to_follow(last, batching))
            except RefusedRowsError as error:
                if len(refusals) == most:
                    raise
                refusals += (self._pass_over(error.refusal, error, stream),)
            else:
                self._commit(last, chain, batching, range(len(stream)), steps)
                return

    def _pass_over(self, refusal: Refusal, error: RefusedRowsError, stream: Snapshot) -> Refusal:
        """Only the commit of later rows passes over a batch.

        So the last batch fails the run, while a rollback of the stream would lose nothing else, and
        steps that refuse all rows pass over none.
        """
        if refusal.stop == len(stream):
            raise error
        self._causes[refusal] = str(error)
        return refusal

    def _commit(
        self,
        last: Checkpoint,
        chain: Chain,
        batching: Batching,
        span: range,
        steps: dict[str, StepRecord],
    ) -> Checkpoint:
        workflow, stream = self._workflow, batching.stream
        passed = {
            refusal: why for refusal, why in self._causes.items() if refusal in batching.refusals
        }
        names = (*self._run.set_aside_names, *(_name(refusal, stream) for refusal in passed))
        run = replace(self._run, set_aside=len(names), set_aside_names=names)
        total_rows = batching.n_rows(span.stop)
        batch = replace(
            run,
            rows=total_rows - batching.n_rows(span.start),
            batches=1,
            total_rows=total_rows,
            seconds=round(time.perf_counter() - self._began, 3),
            steps=steps,
        )
        position, location = stream.position(span.stop), str(workflow.stream)
        progress = Progress(self._plan, dict(workflow.read), location, position, batching.refusals)
        checkpoint = self._store.commit(
            chain.stored(),
            progress.info(str(workflow.store)),
            kind=batch.kind,
            record=to_record(batch),
            after=last,
        )
        self._run, self._causes = run, {}
        for refusal, reason in passed.items():
            name = _name(refusal, stream)
            message = f"Set aside {listed([name])}: {reason}"
            tell("set_aside", message, level=logging.WARNING, file=name, reason=reason)
        self._batches.append(batch := from_commit(checkpoint.commit))
        message = f"Learnt rows {span.start + 1:,} to {span.stop:,}, as version {batch.version}."
        tell("batch", message, **asdict(batch))
        return checkpoint

    def _maps_to_follow(self, head: Checkpoint, batching: Batching) -> dict[str, Any]:
        """The maps of the newest kept version whose rows the batches still begin with."""
        maps = [name for name, spec in self._plan.items() if spec.method == MAP]
        for version in range(head.version, head.commit.oldest - 1, -1) if maps else ():
            old = self._store.checkpoint(version)
            progress = progress_of(old)
            if (
                progress
                and batching.stream.holds(progress.position)
                and progress.learnt == without(range(progress.position.offset), batching.refusals)
            ):
                shared = [name for name in maps if old.methods.get(name) == MAP]
                return {name: from_step(old.read(name)) for name in shared}
        return {}

    def _warn_of_no_labels(self, stream: Snapshot) -> None:
        for name, spec in self._plan.items():
            if spec.method == CLASSIFIER and "y" not in stream.schema["extras"]:
                message = (
                    f"steps.{name} has nothing to learn yet, since no row has a label. "
                    'Files need their column of labels named in [read]: label = "..."'
                )
                tell("no_labels", message, level=logging.WARNING, step=name)


def _name(refusal: Refusal, stream: Snapshot) -> str:
    """The inbox file that the rows came in, if they came in one."""
    return file_of(stream.batches(refusal.start)[0]["id"]) or refusal.rows
