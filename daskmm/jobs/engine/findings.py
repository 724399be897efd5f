"""Working out a batch's news from the steps that have just learnt it, and its alerts from that."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from daskmm.jobs.config.workflow import Workflow
from daskmm.jobs.engine.chain import Chain
from daskmm.jobs.engine.event_sources import origin_of
from daskmm.jobs.state.alerts import Alert
from daskmm.jobs.state.outbox import set_aside_alerts
from daskmm.jobs.state.runs import Run
from daskmm.jobs.steps.records import StepRecord
from daskmm.jobs.steps.stored_rows import source_of
from daskmm.manifold.answers.view import MapView
from daskmm.news.drift import new_pin
from daskmm.news.events import regroupings
from daskmm.news.evidence import Finding, HeldRows
from daskmm.news.items import NewsItem, in_order
from daskmm.news.maps import map_news
from daskmm.news.memory import Memory, Told
from daskmm.news.timeline import Timeline, days_of, first_compared
from daskmm.store.files import open_files


def batch_news(
    batch: Run, chain: Chain, memory: Memory, first_new: int
) -> tuple[tuple[NewsItem, ...], Memory]:
    """The news for a batch's commit, and the memory to store with it.

    No earlier version has learnt the stream's rows from the number `first_new` on. A stream's first
    append is where it starts, and is no news. A deletion brings only its regroupings, and a rebuild
    only the news of its new rows.
    """
    stream = chain.stream
    held = HeldRows(chain.held, source_of(stream, chain.held))
    if batch.deleted_rows or batch.expired_rows or batch.kind == "rebuild":
        memory = memory.without_lost_rows(held)
    n_new = len(chain.held.within(first_new, chain.held.stop))
    if not chain.held or (batch.kind == "rebuild" and not n_new):
        return (), memory
    if not (batch.rows or batch.late_labels):
        return _regroupings_by_forgetting(batch, held), memory
    if batch.rows and len(stream.appends(chain.held.stop - 1)) == stream.n_appends:
        return (), memory
    timeline = _timeline(batch, chain, held, n_new)
    findings, told = list[Finding](), dict(memory.told)
    has_earlier_rows = timeline.n_new > 0
    for name, record in batch.steps.items():
        if name in chain.maps and has_earlier_rows:
            view = MapView(chain.maps[name], chain.steps_before(name), held.source)
            found, told[name] = map_news(
                name, view, record.events, timeline, told.get(name, Told())
            )
            # A rebuild regroups the earlier rows because it was asked to.
            findings += (
                own for own in found if batch.kind != "rebuild" or own.item.kind != "regrouping"
            )
        if record.repinned and has_earlier_rows:
            findings.append(new_pin(name, timeline))
        findings += _accuracy_falls(name, record, timeline)
    evidence = {item.key: evidence for item, evidence in findings if evidence}
    items = in_order(item for item, _ in findings)
    return items, replace(memory, evidence=memory.evidence | evidence, told=told)


def alerts_of(workflow: Workflow, batch: Run) -> tuple[Alert, ...]:
    """An alert for each file set aside and each piece of news, if its kind is asked for."""
    alerts = set_aside_alerts(open_files(workflow.store), batch.set_aside_names)
    alerts += tuple(Alert(**vars(item)) for item in batch.news if not item.is_gradual)
    return tuple(alert for alert in alerts if alert.kind in workflow._alerts.on)


def _regroupings_by_forgetting(batch: Run, held: HeldRows) -> tuple[NewsItem, ...]:
    """The news of groups that changed as rows were forgotten. It has no file or date."""
    timeline = Timeline(held, 0, np.array([held.rows.stop]), salt=f"{batch.id} {batch.total_rows}")
    return tuple(
        item
        for name, record in batch.steps.items()
        for item, _ in regroupings(name, record.events, timeline)
    )


def _timeline(batch: Run, chain: Chain, held: HeldRows, n_new: int) -> Timeline:
    """The new rows, and the earlier ones to compare them with. With no earlier one, none is new."""
    stream, n_new = chain.stream, n_new if n_new < len(held.rows) else 0
    compared = chain.held[first_compared(len(held.rows), n_new) :]
    times = stream.only(compared).extra("times")
    return Timeline(
        held,
        n_new,
        np.array([append["stop"] for append in stream.appends(compared.start)]),
        None if times is None else days_of(times),
        partial(origin_of, stream),
        salt=f"{batch.id} {stream.labelings_shown}",
    )


def _accuracy_falls(step: str, record: StepRecord, timeline: Timeline) -> Iterator[Finding]:
    for fall in record.falls:
        facts = {"rows": fall.rows, "accuracy": fall.accuracy, "usual_accuracy": fall.before}
        yield Finding(timeline.item("drift", step, fall.row - 1, **facts))
