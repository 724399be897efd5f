"""What a workflow is made of, from a file or from Python."""

import glob
import json
import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

from daskmm.errors import InputError
from daskmm.jobs.config.alerts import AlertOptions, alert_options
from daskmm.jobs.config.keys import advice, checked, mistake, require_known
from daskmm.jobs.config.plan import check_rows_suit, make_plan
from daskmm.jobs.config.samples import SAMPLES
from daskmm.jobs.config.schedule import Schedule
from daskmm.jobs.config.window import parse_window
from daskmm.jobs.steps.base import MAX_DRIFT, Plan
from daskmm.jobs.steps.registry import METHODS
from daskmm.readers.messages import Option, spelled
from daskmm.readers.options import ReadOptions

_FILE_VERSION = 1
_INBOXES = ("inbox", "labels")
_REQUIRED = {
    "stream": 'stream = "data/rows.zarr"',
    "store": 'store = "models/rows.zarr"',
    "steps": '[steps.map] with method = "imm-isomap"',
}
_READ_KINDS: dict[str, type] = {option.name: str for option in fields(ReadOptions)} | {
    "text": list,
    "columns": list,
    "exclude": list,
    "keep": list,
    "categorical": list,
    "transpose": bool,
    "header": bool,
    "zero_based": bool,
    "skip_lines": int,
}


@dataclass(frozen=True, kw_only=True)
class Workflow:
    """A chain of steps over a stream, and the store that keeps what they have learnt.

    The parameters are the keys of a workflow file. A mistake raises a `ValueError` that names
    the key. The estimators' own options are checked when a run starts, before any work.

    Parameters
    ----------
    stream, store : str or Path
        Where the rows, and what is learnt from them, are kept: folders or ``s3://`` URLs.
    steps : mapping
        From each step's name to its ``method`` ("text", "encode", "scale", "cipca", "imm-isomap" or
        "ihce"), and perhaps its ``options``, the step that is its ``input``, and ``max_drift``.
    inbox : str or Path, optional
        A local folder or pattern. Each new file in it is appended to the stream, once. Without an
        inbox, fill the stream with ``daskmm append`` or `Stream.append`.
    labels : str or Path, optional
        A folder or a pattern of files with late labels, in the columns that ``read`` names as
        ``id`` and ``label``. Each is applied to the stream once.
    window : int or str, optional
        How much the steps remember: a number of rows, or a time such as ``"30d"``, in s, m, h, d
        or w. Older rows are forgotten.
    keep_runs : int, optional
        How many of the last runs can be rolled back. Older versions are freed, and no row is lost.
        By default every version is kept.
    read : mapping, optional
        How to read the inbox's files: the reading options of ``daskmm append``, with _ for -.
    settle : float, default=1.0
        Seconds for which a file must stay unchanged to count as complete.
    allow_extremes : list of str, optional
        Names or patterns of inbox files that may hold cells a million times their usual size.
    sample : {"digits", "sensors", "tickets", "topics"}, optional
        Example rows to try a workflow on. Each run appends the next batch.
    batch_rows : int, default=10000
        A batch ends where an append ended, or at this size. Each is one commit.
    backlog_rows : int, default=30000
        If more rows than this are waiting, all their batches are learnt as one commit.
    schedule : str, default="1m"
        For ``daskmm run --watch``: a cron line, or an interval in s, m, h or d.
    timezone : str, default="UTC"
        The time zone of that cron line, such as ``"Europe/Paris"``.
    alerts : mapping, optional
        ``on`` lists the kinds of alert to raise, by default all but "fading" and "regrouping".
        ``webhook`` and ``mail`` are addresses to send them to, or ``"$NAME"`` for an environment
        variable that holds one.
        ``format`` names the webhook's chat service, if its address does not show it.

    Examples
    --------
    >>> import tempfile
    >>> from daskmm import Stream, run
    >>> folder = tempfile.mkdtemp()
    >>> steps = {"reduce": {"method": "cipca", "options": {"n_components": 1}}}
    >>> workflow = Workflow(stream=f"{folder}/rows", store=f"{folder}/model", steps=steps)
    >>> Stream(workflow.stream).append([[0.0, 0.0], [3.0, 4.0]])
    2
    >>> run(workflow).rows, run(workflow).rows
    (2, 0)
    """

    stream: str | os.PathLike[str]
    store: str | os.PathLike[str]
    steps: Mapping[str, Mapping[str, Any]]
    inbox: str | os.PathLike[str] | None = None
    labels: str | os.PathLike[str] | None = None
    window: int | str | None = None
    keep_runs: int | None = None
    read: Mapping[str, Any] = field(default_factory=dict)
    settle: float = 1.0
    allow_extremes: Sequence[str] = ()
    sample: str | None = None
    batch_rows: int = 10_000
    backlog_rows: int = 30_000
    schedule: str = "1m"
    timezone: str = "UTC"
    alerts: Mapping[str, Any] = field(default_factory=dict, repr=False)  # The webhook is a secret.

    def __post_init__(self) -> None:
        inboxes = [key for key in _INBOXES if getattr(self, key) is not None]
        for key in ("stream", "store", *inboxes):
            object.__setattr__(self, key, _located(key, getattr(self, key), Path.cwd()))
        stream, store = Path(self.stream), Path(self.store)
        if stream.is_relative_to(store) or store.is_relative_to(stream):
            raise mistake("store", "it overlaps the stream. Give each a folder of its own.")
        for key in ("batch_rows", "backlog_rows", *["keep_runs"] * (self.keep_runs is not None)):
            if checked(key, getattr(self, key), int) < 1:
                raise mistake(key, f"expected 1 or more, not {getattr(self, key)}.")
        if not 0 <= checked("settle", self.settle, float) < float("inf"):
            raise mistake("settle", f"expected seconds, from 0, not {self.settle}.")
        allowed = checked("allow_extremes", self.allow_extremes, list)
        object.__setattr__(self, "allow_extremes", allowed)
        if self.sample not in (None, *SAMPLES):
            raise mistake("sample", f"there is no {self.sample!r}. {advice(self.sample, SAMPLES)}")
        if self.sample and self.inbox:
            raise mistake("sample", "its rows would mix with the inbox's. Keep one of the two.")
        Schedule(checked("schedule", self.schedule, str), checked("timezone", self.timezone, str))
        alert_options(self.alerts)
        object.__setattr__(self, "steps", _with_full_paths(self.steps, Path.cwd()))
        plan, reading = self._plan, self._reading
        if reading.text or self.inbox:
            check_rows_suit(plan, are_text=bool(reading.text))
        if self.labels is not None and None in (reading.id, reading.label):
            raise mistake("labels", "name their columns in [read], as id = ... and label = ...")
        if isinstance(self._window, timedelta) and self.inbox and reading.time is None:
            raise mistake("window", "name the column of times in [read], as time = ...")

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        """Read a TOML file, whose paths are relative to its folder."""
        try:
            table = tomllib.loads(Path(path).read_text("utf-8-sig"))
        except OSError as error:
            raise InputError(f"Cannot read the workflow {path}: {error.strerror}.") from None
        except UnicodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it in that encoding.") from None
        except tomllib.TOMLDecodeError as error:
            hint = "Text goes in quotes, and a path with backslashes in single ones."
            raise InputError(f"{path} is not valid TOML: {error}. {hint}") from None
        try:
            return cls(**_arguments(table, Path(path).absolute().parent))
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @classmethod
    def _of_plan(cls, plan: Plan, **keys: Any) -> Self:
        """The workflow that has these steps, as a store remembers them."""
        steps = {name: asdict(spec) for name, spec in plan.items()}
        for step in steps.values():
            if step["max_drift"] == MAX_DRIFT:  # Only some methods may name it.
                del step["max_drift"]
        return cls(steps=steps, **keys)

    @property
    def _plan(self) -> Plan:
        return make_plan(checked("steps", self.steps, dict))

    @property
    def _window(self) -> int | timedelta | None:
        return parse_window(self.window)

    @property
    def _alerts(self) -> AlertOptions:
        return alert_options(self.alerts)

    @property
    def _reading(self) -> ReadOptions:
        return read_options(checked("read", self.read, dict))


def read_options(table: Mapping[str, Any]) -> ReadOptions:
    """Check the ``read`` table."""
    require_known(table, _READ_KINDS, "read.")
    options = {}
    for key, value in table.items():
        by_position = key in ("label", "id", "time", "sheet") and type(value) is int
        options[key] = checked(
            f"read.{key}", str(value) if by_position else value, _READ_KINDS[key]
        )
    try:
        return ReadOptions(**options)
    except InputError as error:
        raise InputError(in_workflow_terms(error)) from None


def in_workflow_terms(said: str | InputError) -> str:
    """A reader's note or error, with its options as the keys of ``read``."""
    return spelled(said, _as_key)


def _as_key(option: Option) -> str:
    """A reading option as it is written in a workflow's file."""
    verb = {"pass": "set ", "Pass": "Set "}.get(option.verb, "")
    value = "" if option.value is None else f" = {json.dumps(option.value, ensure_ascii=False)}"
    return f"{verb}read.{option.name}{value}"


def _arguments(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The keys of a workflow's file as the arguments of `Workflow`, with full paths."""
    if (version := checked("version", table.pop("version", _FILE_VERSION), int)) != _FILE_VERSION:
        raise mistake("version", f"this daskmm reads {_FILE_VERSION}, not {version}. Upgrade it.")
    keys = [key.name for key in fields(Workflow)]
    require_known(table, keys)
    sections = {"read": table.get("read"), "alerts": table.get("alerts")}
    steps = checked("steps", table.get("steps", {}), dict)
    for name, section in (sections | {f"steps.{name}": steps[name] for name in steps}).items():
        for key in keys:
            if isinstance(section, dict) and key in section:
                raise mistake(f"{name}.{key}", "move it to the top, above the first [section].")
    for key, example in _REQUIRED.items():
        if key not in table:
            raise mistake(key, f"it is missing. Add {example}.")
    paths = table.keys() & {"stream", "store", *_INBOXES}
    located = {key: _located(key, table[key], folder) for key in paths}
    return table | located | {"steps": _with_full_paths(steps, folder)}


def _with_full_paths(steps: Any, folder: Path) -> Any:
    """The steps' tables, with any path among their options taken from `folder`."""
    for name, spec in make_plan(checked("steps", steps, dict)).items():
        options = METHODS[spec.method].with_full_paths(spec.options, folder)
        if options != spec.options:
            steps = {**steps, name: {**steps[name], "options": options}}
    return steps


def _located(key: str, path: Any, folder: Path) -> str:
    """Make a path absolute, so that it means the same to a worker."""
    text: str = checked(key, os.fspath(path) if isinstance(path, os.PathLike) else path, str)
    if not text.strip() or "\0" in text:
        raise mistake(key, f"{text!r} is not a path.")
    if "://" in text:
        if key in _INBOXES or not text.startswith("s3://"):
            also = "" if key in _INBOXES else " or an s3:// URL"
            raise mistake(key, f"expected a local path{also}, not {text!r}.")
        return text.rstrip("/")
    base = glob.escape(str(folder)) if key in _INBOXES else str(folder)
    return os.path.normpath(os.path.join(base, os.path.expanduser(text)))
