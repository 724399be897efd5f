"""An alert, and the sentence that tells it."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Self

from daskmm.readers.names import counted, listed_files
from daskmm.store.checked import Json, digest, to_json

_GROUPS_TOLD = 5


@dataclass(frozen=True, kw_only=True)
class Alert:
    """Something that a run found, and that someone may want to know at once.

    Attributes
    ----------
    kind : {"birth", "novelty", "drift", "set_aside", "failure"}
    key : str
        The same whenever this alert is told again, and different for any other.
    step, file : str or None
    groups : tuple of int
        For a birth, the new groups, largest first.
    rows, of_rows : int or None
        The rows in those groups, or the novel ones and how many came in all.
    names : tuple of str
        The groups' names.
    cause : str or None
        Why a run failed, or a file was set aside.
    message : str
        All of that in a sentence.
    """

    kind: str
    key: str
    step: str | None = None
    file: str | None = None
    groups: tuple[int, ...] = ()
    rows: int | None = None
    of_rows: int | None = None
    names: tuple[str, ...] = ()
    cause: str | None = None
    message: str = ""

    def told(self, names: Mapping[int, str] | None = None, cause: str | None = None) -> Self:
        """With its message. Names and causes come from rows, so they are joined only now."""
        own = tuple(names.get(group, "") for group in self.groups) if names else ()
        alert = replace(self, names=own, cause=cause)
        return replace(alert, message=alert._sentence())

    def to_record(self) -> Json:
        """What may be stored for good: nothing that comes from a row."""
        bare = asdict(replace(self, names=(), cause=None, message=""))
        return {key: value for key, value in bare.items() if value not in (None, (), "")}

    @classmethod
    def from_record(cls, record: Json) -> Self:
        known = {part.name: record[part.name] for part in fields(cls) if part.name in record}
        return replace(cls(**known), groups=tuple(record.get("groups", ()))).told()

    def _sentence(self) -> str:
        because = f": {self.cause}" if self.cause else "."
        if self.kind == "birth":
            named = zip(self.groups, self.names or [""] * len(self.groups), strict=True)
            groups = [f'{group} "{name}"' if name else str(group) for group, name in named]
            rest = len(groups) - _GROUPS_TOLD
            which = ", ".join(groups[:_GROUPS_TOLD]) + f" and {rest} more" * (rest > 0)
            new = "A new group" if len(groups) == 1 else f"{len(groups)} new groups"
            return f"{new} in {self.step}, with {counted(self.rows or 0, 'row')}: {which}."
        if self.kind == "novelty":
            return f"{self.rows:,} of the last {self.of_rows:,} rows are novel to {self.step}."
        if self.kind == "drift" and self.rows is None:
            return (
                f"The rows have drifted past the max_drift of {self.step}, which was pinned anew."
            )
        if self.kind == "drift":
            return f"The accuracy of {self.step} fell sharply within the last {self.rows:,} rows."
        if self.kind == "set_aside":
            return f"Set aside {listed_files([self.file or ''])}{because}"
        return f"The run failed{because}"


def key_of(*facts: object) -> str:
    return digest(to_json([str(fact) for fact in facts]))[:32]


def distinct(alerts: Iterable[Alert]) -> tuple[Alert, ...]:
    return tuple({alert.key: alert for alert in alerts}.values())
