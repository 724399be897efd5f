"""The ``alerts`` table of a workflow. No message here repeats the webhook, which is a secret."""

import os
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from daskmm.jobs.config.keys import advice, mistake, require_known

KINDS = ("birth", "novelty", "drift", "set_aside", "failure")

_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}")


@dataclass(frozen=True)
class AlertOptions:
    on: tuple[str, ...] = KINDS
    webhook: str | None = field(default=None, repr=False)

    def address(self) -> str:
        """The webhook, which may stand in an environment variable. Else a `LookupError`."""
        if not (match := _VARIABLE.fullmatch(self.webhook or "")):
            return self.webhook or ""
        name = match[1] or match[2]
        if not _is_address(address := os.environ.get(name, "").strip()):
            raise LookupError(f"the variable {name} holds no http:// or https:// address")
        return address


def alert_options(table: Any) -> AlertOptions:
    if not hasattr(table, "keys"):
        raise mistake("alerts", 'expected a table, such as [alerts] with webhook = "https://...".')
    require_known(table, ("on", "webhook"), "alerts.")
    on, webhook = table.get("on", KINDS), table.get("webhook")
    on = [on] if isinstance(on, str) else on
    if not isinstance(on, list | tuple):
        raise mistake("alerts.on", f"expected a list. Choose from: {', '.join(KINDS)}.")
    for kind in (kind for kind in on if kind not in KINDS):
        which = f" {kind!r}" if str(kind).isidentifier() else ""
        raise mistake("alerts.on", f"there is no such alert{which}. {advice(kind, KINDS)}")
    if webhook is not None and not (
        isinstance(webhook, str) and (_VARIABLE.fullmatch(webhook) or _is_address(webhook))
    ):
        problem = 'expected an http:// or https:// address, or "$NAME" for a variable that has one.'
        raise mistake("alerts.webhook", problem)
    return AlertOptions(tuple(on), webhook)


def _is_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and has_host and not re.search(r"[^!-~]", text)
