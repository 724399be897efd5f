"""An alert: a piece of news that is sent out, a file that was set aside, or a failure."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from daskmm.news.items import KINDS, NewsItem
from daskmm.readers.names import listed_files


@dataclass(frozen=True, kw_only=True)
class Alert(NewsItem):
    """Something that a run found, and that someone may want to know at once.

    It has the fields of a `NewsItem`, and is either that or of the kind "set_aside" or "failure".

    Attributes
    ----------
    cause : str or None
        Why a run failed, or ``file`` was set aside.
    """

    cause: str | None = None

    @property
    def is_news(self) -> bool:
        return self.kind in KINDS

    def with_cause(self, cause: str | None) -> Self:
        """A failure or a refusal, with its message. The cause may quote a row, so is not stored."""
        what = f"Set aside {listed_files([self.file])}" if self.file else "The run failed"
        return replace(self, cause=cause, message=f"{what}: {cause}" if cause else f"{what}.")


def distinct(alerts: Iterable[Alert]) -> tuple[Alert, ...]:
    return tuple({alert.key: alert for alert in alerts}.values())
