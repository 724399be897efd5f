"""What a workflow's commits add to its report: each batch's changes, and the last run's news."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from daskmm.jobs.state.progress import Refusal, position_of
from daskmm.jobs.state.runs import KINDS, Run, from_commit, summary_of, total
from daskmm.jobs.steps.records import ManifoldEvent
from daskmm.news.items import NewsItem
from daskmm.readers.names import counted
from daskmm.report.batches import Batches, moment
from daskmm.report.news import RunNews, Words, topic
from daskmm.report.rows import MapChange
from daskmm.report.stream_summary import StreamSummary
from daskmm.store.models import Checkpoint
from daskmm.store.snapshot import Snapshot


class _RunCommit(NamedTuple):
    """One commit of a run, after which the steps had learnt the stream's rows up to ``stop``.

    ``corrections`` are the records of those that users made between it and the next, in order.
    """

    run: Run
    stop: int
    corrections: Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class History:
    """The commits that led to one version, oldest first, and the batches of its stream.

    The ``latest`` are those of the last run that learnt new rows, and of any run since.
    """

    earlier: list[_RunCommit]
    latest: list[_RunCommit]
    batches: Batches

    @classmethod
    def of(cls, checkpoint: Checkpoint, whole: StreamSummary | None, news: Run | None) -> Self:
        """Read the commits up to `checkpoint`, and divide them at the start of the run `news`.

        `whole` is None if the stream no longer has the version's rows.
        """
        commits = list(_backwards(checkpoint, whole.stream if whole else None))[::-1]
        ids, stops = [own.run.id for own in commits], [own.stop for own in commits]
        first = ids.index(news.id if news and news.id in ids else ids[-1])
        batches = whole.batches.before(stops[-1]) if whole else Batches.ending_at(stops)
        return cls(commits[:first], commits[first:], batches)

    def changes(self, step: str) -> list[MapChange]:
        """What each commit did to a map. In a backlog, each event goes with its own batch."""
        changes = []
        for run, stop, corrections in self.earlier + self.latest:
            if own := run.steps.get(step):
                for row in sorted({event.row or stop for event in own.events} | {stop}):
                    events = [event for event in own.events if (event.row or stop) == row]
                    changes.append(MapChange(row, events=events))
                redrawn = own.redrawn or run.kind == "rebuild"
                changes[-1] = replace(changes[-1], novel_rows=own.novel_rows or 0, redrawn=redrawn)
            changes += (
                MapChange(stop, events=_events_of(record))
                for record in corrections
                if record["step"] == step
            )
        return changes

    def news(
        self, items: Sequence[NewsItem], set_aside: Mapping[str, str], refusals: Iterable[Refusal]
    ) -> RunNews:
        """What the latest runs did, beside `items`. `set_aside` says why each file was refused."""
        ends = dict.fromkeys([self.latest[0].run.id, self.latest[-1].run.id])
        runs = [total(own.run for own in self.latest if own.run.id == key) for key in ends]
        reasons = dict.fromkeys(runs[-1].set_aside_names, "daskmm status gives the reason.") | {
            self.batches.name(own.start, own.stop): f"the step {own.step} refused it."
            for own in refusals
        }
        refused = (
            [{"text": name}, f": {why}"] for name, why in (reasons | dict(set_aside)).items()
        )
        topics = [
            *topic("Files set aside", refused, warns=True),
            *topic("Accuracy", self._accuracy(runs[0])),
        ]
        return RunNews(" ".join(map(_run_sentence, runs)), items, topics)

    def _accuracy(self, run: Run) -> Iterator[Words]:
        """A line for each classifier: its accuracy in that run, and in the earlier ones."""
        before = total(commit.run for commit in self.earlier).steps if self.earlier else {}
        for name, step in run.steps.items():
            if step.accuracy is not None:
                usual = before[name].accuracy if name in before else None
                yield [
                    {"text": name},
                    f" was right on {step.accuracy:.1%} of {counted(step.scored_rows or 0, 'row')}",
                    "." if usual is None else f", against {usual:.1%} in earlier runs.",
                ]


def _events_of(correction: Mapping[str, Any]) -> list[ManifoldEvent]:
    return [
        ManifoldEvent(event["kind"], tuple(event["sources"]), tuple(event["results"]))
        for event in correction["events"]
    ]


def _run_sentence(run: Run) -> str:
    """A sentence on the rows that a run learnt and forgot."""
    done = summary_of(replace(run, kind="run")).lower() or "changed no row"
    rebuilt = "rebuilt every step, and " if run.kind == "rebuild" else ""
    return f"The run of {moment(run.started)} {rebuilt}{done}."


def _backwards(checkpoint: Checkpoint, stream: Snapshot | None) -> Iterator[_RunCommit]:
    """The runs' commits that led to a version, newest first.

    It leaves out what was rolled back, and what came before a rebuild from other rows.
    """
    log, version, is_rebuilt = checkpoint.log, checkpoint.commit.version, False
    corrections: list[Mapping[str, Any]] = []
    while version:
        commit = log.read(version)
        version = commit.record["to"] if commit.kind == "rollback" else version - 1
        if commit.kind not in KINDS:
            if "events" in commit.record:
                corrections.insert(0, commit.record)
            continue
        if is_rebuilt and not (stream and stream.holds(position_of(commit))):
            return
        yield _RunCommit(from_commit(commit), position_of(commit).offset, corrections)
        corrections, is_rebuilt = [], commit.kind == "rebuild"
