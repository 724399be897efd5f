"""What a workflow's commits add to its report: each batch's changes, and the last run's news."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, NamedTuple, Self

from daskmm.jobs.state.runs import KINDS, Run, deeds, from_commit, total
from daskmm.jobs.state.stored import Refusal, position_of
from daskmm.readers.names import counted
from daskmm.report.batches import Batches, moment
from daskmm.report.changes import Words
from daskmm.report.news import topic
from daskmm.report.rows import Change
from daskmm.store.models import Checkpoint
from daskmm.store.snapshot import Snapshot


class _Learnt(NamedTuple):
    """One commit, after which the steps had come to the stream's row ``stop``."""

    run: Run
    stop: int


@dataclass(frozen=True)
class History:
    """The commits that led to one version, oldest first, and the batches of its stream."""

    earlier: list[_Learnt]
    last_run: list[_Learnt]
    batches: Batches

    @classmethod
    def of(cls, checkpoint: Checkpoint, stream: Snapshot | None) -> Self:
        """`stream` holds the rows that were learnt, if it can be found."""
        commits = list(_backwards(checkpoint, stream))
        count = len(list(takewhile(lambda commit: commit.run.id == commits[0].run.id, commits)))
        stops = [commit.stop for commit in commits]
        batches = Batches.of_stream(stream, stops[0]) if stream else Batches.ending_at(stops)
        return cls(commits[count:][::-1], commits[:count][::-1], batches)

    @property
    def since(self) -> int:
        """The row of the stream at which the last run began."""
        return self.earlier[-1].stop if self.earlier else 0

    def changes(self, step: str) -> list[Change]:
        """A map's own record starts afresh when it is rebuilt. This one does not."""
        last = self.last_run[0].run.id
        return [
            Change(stop, own.novel_rows or 0, own.events, own.rebuilt, run.id == last)
            for run, stop in self.earlier + self.last_run
            if (own := run.steps.get(step))
        ]

    def news(self, set_aside: Mapping[str, str], refusals: Iterable[Refusal]) -> dict[str, Any]:
        """All but what a map adds. `set_aside` has the reason for each file that was refused."""
        run = total(commit.run for commit in self.last_run)
        done = deeds(replace(run, kind="run")).lower() or "changed no row"
        rebuilt = "rebuilt every step, and " * (run.kind == "rebuild")
        lead = f"The run of {moment(run.started)} {rebuilt}{done}."
        reasons = dict.fromkeys(run.set_aside_names, "daskmm status gives the reason.") | {
            self.batches.name(own.start, own.stop): f"the step {own.step} refused it."
            for own in refusals
        }
        refused = (
            [{"text": name}, f": {why}"] for name, why in (reasons | dict(set_aside)).items()
        )
        return {
            "title": "What changed",
            "lead": [lead],
            "topics": [
                *topic("Drift", self._drift(), warns=True),
                *topic("Files set aside", refused, warns=True),
                *topic("Accuracy", self._accuracy(run)),
            ],
        }

    def _drift(self) -> Iterator[Words]:
        for commit, stop in self.last_run:
            batch = self.batches.name(stop - max(1, commit.rows), stop)
            rebuilt = " and ".join(name for name, step in commit.steps.items() if step.rebuilt)
            for name, step in commit.steps.items():
                if step.repinned:
                    yield [
                        {"text": name},
                        f" had drifted by {step.drift:.2f} with {batch}. It was pinned anew, and "
                        f"{rebuilt} learnt the earlier rows again, all at once.",
                    ]
                if step.drift_alarms:
                    yield [{"text": name}, f": accuracy fell sharply on {batch}."]

    def _accuracy(self, run: Run) -> Iterator[Words]:
        before = total(commit.run for commit in self.earlier).steps if self.earlier else {}
        for name, step in run.steps.items():
            if step.accuracy is not None:
                usual = before[name].accuracy if name in before else None
                yield [
                    {"text": name},
                    f" was right on {step.accuracy:.1%} of {counted(step.scored_rows or 0, 'row')}",
                    "." if usual is None else f", against {usual:.1%} in earlier runs.",
                ]


def _backwards(checkpoint: Checkpoint, stream: Snapshot | None) -> Iterator[_Learnt]:
    """Leave out what was rolled back, and what came before a rebuild from other rows."""
    log, version, is_rebuilt = checkpoint.log, checkpoint.commit.version, False
    while version:
        commit = log.read(version)
        version = commit.record["to"] if commit.kind == "rollback" else version - 1
        if commit.kind not in KINDS:
            continue
        if is_rebuilt and not (stream and stream.holds(position_of(commit))):
            return
        yield _Learnt(from_commit(commit), position_of(commit).offset)
        is_rebuilt = commit.kind == "rebuild"
