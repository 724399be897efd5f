"""What in a batch is worth an alert: a new group, a burst of novel rows, or drift."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from daskmm.arrays import Array
from daskmm.jobs.config.workflow import Workflow
from daskmm.jobs.engine.chain import Chain
from daskmm.jobs.state.alerts import Alert, key_of
from daskmm.jobs.state.outbox import set_aside_alerts
from daskmm.jobs.state.runs import Run, StepRecord
from daskmm.store.files import open_files

# A burst is judged on at least this many rows, so that batches of a few rows can make one.
_WINDOW = 100
_USUAL_ROWS = 5000  # Before the window. Enough to know a share of 1% to within a seventh.
_LEAST_USUAL = 0.01  # The share of ordinary rough rows that are novel by default.
# A burst is this many times the usual share, and this many standard deviations above it.
_TIMES, _DEVIATIONS = 3, 4


def alerts_of(workflow: Workflow, batch: Run, chain: Chain, stop: int) -> tuple[Alert, ...]:
    """Those for a batch's commit. A stream's first append is where it starts, and is no news."""
    alerts = set_aside_alerts(open_files(workflow.store), batch.set_aside_names)
    stream = chain.stream
    if batch.kind == "run" and batch.steps and len(stream.appends(stop - 1)) < stream.n_appends:
        which = f"{batch.id} {stop} {batch.late_labels} {batch.deleted_rows}"
        n_rows = batch.rows or batch.late_labels
        alerts += tuple(_findings(which, n_rows, batch.steps, chain.maps))
    return tuple(alert for alert in alerts if alert.kind in workflow._alerts.on)


def _findings(
    batch: str, n_rows: int, steps: Mapping[str, StepRecord], maps: Mapping[str, Any]
) -> Iterator[Alert]:
    """The alerts of the last ``n_rows`` learnt. ``batch`` tells that batch from any other."""
    for name, step in steps.items():

        def alert(kind: str, name: str = name, **facts: Any) -> Alert:
            return Alert(kind=kind, key=key_of(batch, name, kind), step=name, **facts)

        if step.repinned:
            yield alert("drift")
        elif step.drift_alarms:
            yield alert("drift", rows=n_rows)
        if name in maps and step.novel_rows is not None:  # It has learnt rows.
            if sizes := _newborn(maps[name]):
                largest = sorted(sizes, key=lambda group: -sizes[group])
                yield alert("birth", groups=tuple(largest), rows=sum(sizes.values()))
            if burst := _new_burst(maps[name], n_rows):
                yield alert("novelty", rows=burst[0], of_rows=burst[1])


def _newborn(model: Any) -> dict[int, int]:
    """The sizes of the groups that the last batch brought. Those of a rebuild are not new kinds."""
    last = max(at for at, update in enumerate(model.updates_) if update.rows_added)
    events = [event for event in model.events_ if event.kind == "birth" and event.update == last]
    born = [group for event in events for group in event.results] if last else []
    sizes = {group: int((model.labels_ == group).sum()) for group in born}
    return {group: size for group, size in sizes.items() if size}


def _new_burst(model: Any, n_rows: int) -> tuple[int, int] | None:
    """The novel rows and all rows in the window, if that is a burst and not an old one going on."""
    novelty, window = model.novelty_, max(n_rows, _WINDOW)
    rate = getattr(model, "false_alarm_rate", None)
    least = max(rate, _LEAST_USUAL) if isinstance(rate, float) else _LEAST_USUAL
    if not _is_burst(novelty, window, least):
        return None
    # Small batches share most of their window with those before, which have told of it.
    ends = range(len(novelty) - n_rows, max(len(novelty) - window, 0), -n_rows)
    if any(_is_burst(novelty[:end], window, least) for end in ends):
        return None
    return int((novelty[-window:] > 1).sum()), min(window, len(novelty))


def _is_burst(novelty: Array, window: int, least: float) -> bool:
    recent, earlier = novelty[-window:], novelty[-window - _USUAL_ROWS : -window]
    # Rows that came before any group, or were learnt afresh, have a novelty of 0.
    usual = max(least, int((earlier > 1).sum()) / max(int((earlier > 0).sum()), 1))
    by_chance = usual + _DEVIATIONS * np.sqrt(usual * (1 - usual) / len(recent))
    return bool((recent > 1).mean() > max(min(_TIMES * usual, (1 + usual) / 2), by_chance))
