"""Learning the rows past a store's offset, one commit for each batch."""

import logging
import time
from dataclasses import asdict, replace
from typing import Any

from daskmm.jobs.config.plan import CLASSIFIER, MAP, check_rows_suit
from daskmm.jobs.config.workflow import Workflow
from daskmm.jobs.engine.chain import Chain
from daskmm.jobs.engine.spans import spans
from daskmm.jobs.engine.workers import (
    LostWorkError,
    current_client,
    explaining_losses,
    require_reach,
)
from daskmm.jobs.logs import tell
from daskmm.jobs.state.continuity import progress_of, require_continuable
from daskmm.jobs.state.runs import Run, StepRecord, from_commit, to_record, total
from daskmm.jobs.state.stored import Progress, open_stream
from daskmm.persistence import from_step
from daskmm.progress import announce
from daskmm.store.errors import ConflictError
from daskmm.store.log import commit_key
from daskmm.store.models import Checkpoint, ModelStore
from daskmm.store.snapshot import Snapshot

# Enough to ride out a pre-empted worker. A batch that kills its workers must fail in the end.
_TRIES_AFTER_LOSS = 2


class Learning:
    """The part of a run that changes the model. `run` has its id and what the inbox brought."""

    def __init__(self, workflow: Workflow, run: Run, began: float) -> None:
        self._workflow, self._plan, self._run, self._began = workflow, workflow._plan, run, began
        self._store = ModelStore(workflow.store)
        self._batches: list[Run] = []

    def catch_up(self) -> Run | None:
        """Learn all that the stream holds. None if another run has done so first."""
        client, losses = current_client(), 0
        while True:
            try:
                with explaining_losses(client):
                    self._attempt(client)
            except ConflictError:
                tell("overtaken", "The store changed meanwhile. Going on from its newest version.")
            except LostWorkError as error:
                if (losses := losses + 1) > _TRIES_AFTER_LOSS:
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
        chain = Chain(self._plan, stream, self._workflow.batch_rows)
        if self._run.kind == "rebuild":
            steps = chain.rebuild(self._maps_to_follow(checkpoint, stream))
            self._commit(checkpoint, chain, stream, range(len(stream)), steps)
            return
        offset = 0
        if progress is not None:
            require_continuable(progress, self._plan, stream)
            offset = progress.position.offset
            announce("loading the model")
            chain.restore(checkpoint)
        for span in spans(stream, offset, len(stream), self._workflow.batch_rows):
            announce(f"learning rows {span.start + 1:,} to {span.stop:,} of {len(stream):,}")
            checkpoint = self._commit(checkpoint, chain, stream, span, chain.learn(span))

    def _commit(
        self,
        last: Checkpoint,
        chain: Chain,
        stream: Snapshot,
        span: range,
        steps: dict[str, StepRecord],
    ) -> Checkpoint:
        workflow, seconds = self._workflow, round(time.perf_counter() - self._began, 3)
        batch = replace(
            self._run, rows=len(span), batches=1, total_rows=span.stop, seconds=seconds, steps=steps
        )
        position = stream.position(span.stop)
        progress = Progress(self._plan, dict(workflow.read), str(workflow.stream), position)
        checkpoint = self._store.commit(
            chain.stored(),
            progress.info(str(workflow.store)),
            kind=batch.kind,
            record=to_record(batch),
            after=last,
        )
        self._batches.append(batch := from_commit(checkpoint.commit))
        message = f"Learnt rows {span.start + 1:,} to {span.stop:,}, as version {batch.version}."
        tell("batch", message, **asdict(batch))
        return checkpoint

    def _maps_to_follow(self, head: Checkpoint, stream: Snapshot) -> dict[str, Any]:
        """The maps of the newest kept version whose rows the stream still begins with."""
        maps = [name for name, spec in self._plan.items() if spec.method == MAP]
        for version in range(head.version, head.commit.oldest - 1, -1) if maps else ():
            old = self._store.checkpoint(version)
            progress = progress_of(old)
            if progress and stream.holds(progress.position):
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
