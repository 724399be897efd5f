"""What a run says as it goes, through the logger ``daskmm.jobs``."""

import logging
from typing import Any

from daskmm.errors import InputError

LOGGER = logging.getLogger("daskmm.jobs")


def tell(event: str, message: str, *, level: int = logging.INFO, **facts: Any) -> None:
    """Log a sentence. Its record also has the attributes ``event`` and ``facts``."""
    LOGGER.log(level, message, extra={"event": event, "facts": facts})


def cause_of(error: BaseException) -> str:
    """One line or so for a failure. A foreseen one needs no type."""
    if isinstance(error, KeyboardInterrupt):
        return "It was stopped by a signal. The next run goes on from the last commit."
    foreseen = isinstance(error, InputError | OSError)
    return str(error) if foreseen else f"{type(error).__name__}: {error}"
