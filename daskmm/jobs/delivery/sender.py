"""Sending a backlog of alerts to each receiver. Nothing here depends on an alert's kind."""

import logging
import time
from collections.abc import Sequence

from daskmm.jobs.config.alerts import AlertOptions
from daskmm.jobs.delivery.errors import UndeliveredError
from daskmm.jobs.delivery.mail import Mail
from daskmm.jobs.delivery.notice import Notice
from daskmm.jobs.delivery.webhook import Webhook
from daskmm.jobs.logs import tell
from daskmm.jobs.state.alerts import Alert
from daskmm.jobs.state.outbox import Entry, Outbox
from daskmm.readers.names import counted
from daskmm.store.protocol import Files

_TITLES = {"webhook": "The webhook", "mail": "The mail server"}
_MOST_REFUSED = 10  # In one run. A server that refuses so many refuses all.
# So that one wild Retry-After cannot silence a workflow for good.
_LONGEST_PAUSE_SECONDS = 24 * 3600


def deliver(
    options: AlertOptions,
    store: str,
    due: Sequence[tuple[Entry, Alert]],
    files: Files | None = None,
) -> None:
    """Send alerts about `store` to each receiver that lacks them. One that fails is only logged.

    The outbox in `files` notes who took what. Without it, nothing is noted.
    """
    if not due:
        return
    paused_until = Outbox.read(files).paused_until if files else {}
    for receiver in options.receivers:
        notices = [
            Notice(alert, entry.time, store)
            for entry, alert in due
            if receiver not in entry.taken_by
        ]
        if paused_until.get(receiver, 0) > time.time():
            _warn(receiver, len(notices), "it asked for a pause, which is not over")
            continue
        taken, pause = _send_in_order(options, receiver, notices)
        if files:
            outbox = Outbox.read(files)  # Another run may have added to it meanwhile.
            noted = outbox.with_taken(taken, receiver, options.receivers)
            if pause:
                noted = noted.with_pause(receiver, time.time() + min(pause, _LONGEST_PAUSE_SECONDS))
            if noted != outbox:
                noted.write(files)


def _send_in_order(
    options: AlertOptions, receiver: str, notices: Sequence[Notice]
) -> tuple[set[str], float]:
    """Give the keys of the alerts that were taken, and the seconds of any pause asked for."""
    try:
        address = options.address(receiver)
    except LookupError as error:
        _warn(receiver, len(notices), str(error))
        return set(), 0.0
    send = (Mail(address) if receiver == "mail" else Webhook(address, options.format)).send
    taken, failures = set(), []
    for notice in notices:
        try:
            send(notice)
            taken.add(notice.alert.key)
        except UndeliveredError as error:
            failures.append(error)
            if not error.refused or len(failures) == _MOST_REFUSED:
                break
    if not failures:
        return taken, 0.0
    _warn(receiver, len(notices) - len(taken), str(failures[-1]))
    return taken, failures[-1].retry_after


def _warn(receiver: str, n_alerts: int, why: str) -> None:
    if n_alerts:
        message = f"{_TITLES[receiver]} has not taken {counted(n_alerts, 'alert')}: {why}."
        tell("undelivered", message, level=logging.WARNING, alerts=n_alerts)
