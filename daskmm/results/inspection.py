"""What `status`, `history` and `verify` find out about a stream or a model store."""

from dataclasses import asdict, dataclass
from typing import Any

from daskmm.jobs.state.journal import Job
from daskmm.jobs.state.outbox import with_names
from daskmm.jobs.state.runs import Run, runs
from daskmm.jobs.state.status import WorkflowStatus, workflow_status
from daskmm.persistence.estimators import loading_problems
from daskmm.results.store import Store
from daskmm.store import inspection
from daskmm.store.models import Checkpoint


@dataclass(frozen=True)
class Status:
    """``facts`` describe the newest version, and ``workflow`` its runs, if a workflow made it."""

    facts: dict[str, Any]
    workflow: WorkflowStatus | None

    def as_json(self) -> dict[str, Any]:
        return self.facts | ({"workflow": asdict(self.workflow)} if self.workflow else {})


def status(store: Store, job: Job | None = None) -> Status:
    """How a store stands. `job` is the one to tell of, by default the latest."""
    log = store.log
    workflow = workflow_status(log, store.stream, job) if log.kind == "model" else None
    if workflow and not log.head().version:
        return Status({"path": store.location, "kind": log.kind, "version": 0}, workflow)
    return Status(inspection.status(log), workflow)


def history(store: Store, last: int | None = None) -> tuple[list[dict[str, Any]], list[Run]]:
    """The commits and a workflow's runs, oldest first. `last` counts runs, if there are any."""
    log = store.log
    done = with_names(runs(log, last), log) if log.kind == "model" else []
    if done and last:  # Each run may have made many commits.
        last = log.head().version - done[0].version + done[0].batches
    return inspection.history(log, last), done


def verify(store: Store) -> inspection.Verdict:
    """Check every file against its hash and, if all are whole, load the newest estimators."""
    verdict = inspection.verify(store.log)
    if store.log.kind == "model" and not verdict.problems:
        verdict.problems += loading_problems(Checkpoint(store.log, store.log.head()))
    return verdict
