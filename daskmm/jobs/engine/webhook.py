"""Posting an alert. The address is a secret, so what goes wrong is told only by its kind."""

import json
import threading
import time
import urllib.error
import urllib.request
from base64 import b64encode
from http.client import HTTPException
from typing import Any
from urllib.parse import unquote, urlsplit

from daskmm.version import __version__

TIMEOUT_SECONDS = 5.0
# Before each try. These ride out a restart, and the next run tries again.
PAUSES = (0.0, 0.25, 1.0)
_WORTH_ANOTHER_TRY = (408, 425, 429)


class UndeliveredError(Exception):
    """``refused`` if the server will not take this alert, though it may take others."""

    def __init__(self, why: str, refused: bool = False) -> None:
        super().__init__(why)
        self.refused = refused


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would turn the POST into a GET, and lose the alert."""

    def redirect_request(self, *_: Any) -> None:
        return None


def post(address: str, key: str, body: dict[str, Any]) -> None:
    """Send ``body`` as JSON until the server answers 2xx, or raise `UndeliveredError`."""
    parts = urlsplit(address)
    headers = {
        "Content-Type": "application/json",
        "Idempotency-Key": key,
        "User-Agent": f"daskmm/{__version__}",
    }
    login, _, host = parts.netloc.rpartition("@")
    if login:
        headers["Authorization"] = f"Basic {b64encode(unquote(login).encode()).decode()}"
    url = parts._replace(netloc=host).geturl()
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    for tried, pause in enumerate(PAUSES, 1):
        time.sleep(pause)
        if (failure := _within_time(request)) is None:
            return
        if failure.refused or failure is _SILENCE or tried == len(PAUSES):
            raise UndeliveredError(str(failure), failure.refused)


_SILENCE = UndeliveredError("it did not answer in time")


def _within_time(request: urllib.request.Request) -> UndeliveredError | None:
    """A socket's own timeout starts again with every byte, and does not cover finding the host."""
    outcome: list[UndeliveredError | None] = []
    sender = threading.Thread(target=lambda: outcome.append(_send(request)), daemon=True)
    sender.start()
    sender.join(TIMEOUT_SECONDS)
    return outcome[0] if outcome else _SILENCE


def _send(request: urllib.request.Request) -> UndeliveredError | None:
    try:
        urllib.request.build_opener(_NoRedirects).open(request, timeout=2 * TIMEOUT_SECONDS).close()
    except urllib.error.HTTPError as error:
        error.close()
        refused = error.code < 500 and error.code not in _WORTH_ANOTHER_TRY
        return UndeliveredError(f"it answered {error.code}", refused)
    except (OSError, HTTPException, ValueError) as error:
        cause = error.reason if isinstance(error, urllib.error.URLError) else error
        return UndeliveredError(f"it is out of reach ({type(cause).__name__})")
    return None
