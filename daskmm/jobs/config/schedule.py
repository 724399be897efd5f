"""When a watched workflow runs."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from daskmm.jobs.config.keys import mistake

_INTERVAL = re.compile(r"(?:every )?(\d{1,6}(?:\.\d+)?) ?([smhd])")
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_FORMS = 'Write a cron line such as "0 2 * * *", or an interval such as "30s", "10m" or "6h".'


@dataclass(frozen=True)
class Schedule:
    """A cron line on the clocks of `timezone`, or an interval. Creating one checks it."""

    text: str
    timezone: str = "UTC"

    def __post_init__(self) -> None:
        try:
            ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError):
            place = self.timezone.casefold().replace(" ", "_").rpartition("/")[2]
            alike = sorted(z for z in available_timezones() if z.casefold().endswith(f"/{place}"))
            example = alike[0] if alike else "Europe/Berlin"
            problem = f"{self.timezone!r} is not a time zone. Give a name such as {example!r}."
            raise mistake("timezone", problem) from None
        now = datetime.now(UTC)
        try:
            if self.after(now) <= now:
                raise mistake("schedule", "an interval must be above zero.")
        except CronSimError as error:
            raise mistake("schedule", f"{error} in {self.text!r}. {_FORMS}") from None
        except StopIteration:
            raise mistake("schedule", f"{self.text!r} never comes.") from None

    def after(self, moment: datetime) -> datetime:
        """The first time to run after `moment`, in UTC."""
        if interval := _INTERVAL.fullmatch(self.text.strip()):
            seconds = float(interval[1]) * _UNIT_SECONDS[interval[2]]
            return moment.astimezone(UTC) + timedelta(seconds=seconds)
        times = CronSim(self.text, moment.astimezone(ZoneInfo(self.timezone)))
        # In the hour that repeats when clocks go back, the next local time may be a past one.
        return next(due for time in times if (due := time.astimezone(UTC)) > moment)
