"""Finding the files in an inbox, and telling which of them are complete."""

import glob
import hashlib
import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Self

import psutil

from daskmm.jobs.config.keys import mistake
from daskmm.readers.finding import is_skipped
from daskmm.readers.names import natural_order
from daskmm.readers.options import ReadOptions

# What browsers, editors and transfer tools call a file that they have not finished.
_UNFINISHED = re.compile(r"^(\.|~\$)|(~|\.(part|partial|filepart|tmp|crdownload))$", re.IGNORECASE)
_WILDCARD = re.compile(r"[\[*?]")
_ESCAPED = re.compile(r"\[([\[*?])\]")
# A run waits this long at most for a file to settle. One that needs longer is left to the next.
_MOST_WAIT_SECONDS = 2.0

NAME_TAKEN = (
    "A file of this name was appended before, with other content, so some of its rows "
    "may be in the stream. Put the new rows alone in a file or folder with a new name."
)


class StillChangingError(Exception):
    """A file changed while it was being read."""


@dataclass(frozen=True)
class Arrival:
    """A file, or a folder that counts as one. ``stamp`` changes whenever its content may have.

    An inbox may hold years of files, so no `Path` is made until one is read.
    """

    location: str
    name: str
    stamp: str
    modified: float

    @classmethod
    def at(cls, location: str, name: str) -> Self:
        stats = []
        for part in _parts(Path(location)) if os.path.isdir(location) else [location]:
            with suppress(OSError):  # It is gone, or cannot be read, which reading will report.
                stats.append(os.stat(part))
        facts = [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]
        stamp = hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
        return cls(location, name, stamp, max((stat.st_mtime for stat in stats), default=0.0))

    @property
    def path(self) -> Path:
        return Path(self.location)

    def is_unchanged(self) -> bool:
        return self.at(self.location, self.name).stamp == self.stamp

    def require_unchanged(self) -> None:
        if not self.is_unchanged():
            raise StillChangingError

    def content_hash(self) -> str:
        """A hash of the file's bytes or, for a folder, of its files' names and bytes."""
        whole = hashlib.sha256()
        for part in filter(Path.is_file, _parts(self.path)):
            with part.open("rb") as file:
                whole.update(os.fsencode(part.relative_to(self.path)))
                whole.update(hashlib.file_digest(file, "sha256").digest())
        return whole.hexdigest()[:32]


def inbox_folder(pattern: str) -> Path:
    """The part of a pattern before its first wildcard, or the folder of a plain file name."""
    parts = Path(pattern).parts
    fixed = list(takewhile(lambda part: not _WILDCARD.search(_ESCAPED.sub("", part)), parts))
    path = Path(_ESCAPED.sub(r"\1", os.path.join(*fixed)))
    names_a_file = len(fixed) == len(parts) and path.suffix and not path.is_dir()
    return path.parent if names_a_file else path


def find_arrivals(pattern: str, reading: ReadOptions, key: str = "inbox") -> list[Arrival]:
    """The files and folders that match, in no order. `key` names the pattern in an error."""
    folder = inbox_folder(pattern)
    if not folder.is_dir():
        raise mistake(key, f"the folder {folder} does not exist. Create it, or mend the path.")
    if _ESCAPED.sub(r"\1", pattern) == str(folder):
        pattern = os.path.join(pattern, "*")
    paths = [os.path.normpath(match) for match in glob.glob(pattern, recursive=True)]
    if "**" in pattern:  # It matches the files within folders, which must not count twice.
        paths = [path for path in paths if not os.path.isdir(path)]
    within = os.path.join(folder, "")
    names = (path.removeprefix(within).replace(os.sep, "/") for path in paths)
    asks_for_underscores = "/_" in pattern.removeprefix(str(folder)).replace(os.sep, "/")
    return [
        Arrival.at(path, name.encode(errors="backslashreplace").decode())
        for path, name in zip(paths, names, strict=True)
        if not _UNFINISHED.search(name.rpartition("/")[2])
        and (asks_for_underscores or "/_" not in f"/{name}" or not is_skipped(Path(name), reading))
    ]


def in_order(arrivals: Iterable[Arrival]) -> list[Arrival]:
    """Sort by name, with day2 before day10."""
    return sorted(arrivals, key=lambda found: natural_order(found.path))


def fully_written(arrivals: Sequence[Arrival], settle: float) -> list[Arrival]:
    """Those that have not changed for `settle` seconds, and that no process here is writing."""
    if not arrivals:
        return []
    now = time.time()
    # A time in the future comes from another machine's clock, so only watching the file tells.
    waits = [settle - max(0.0, now - arrival.modified) for arrival in arrivals]
    time.sleep(max([0.0, *(wait for wait in waits if wait <= _MOST_WAIT_SECONDS)]))
    busy = {place for path in _open_for_writing() for place in (path, *path.parents)}
    return [
        arrival
        for arrival, wait in zip(arrivals, waits, strict=True)
        if wait <= _MOST_WAIT_SECONDS
        and arrival.path.resolve() not in busy
        and arrival.is_unchanged()
    ]


def _parts(path: Path) -> list[Path]:
    return [path, *sorted(path.rglob("*"))] if path.is_dir() else [path]


def _open_for_writing() -> Iterator[Path]:
    """The files that a process here has open for writing. Only Linux tells a file's mode."""
    for process in psutil.process_iter(["open_files"]):
        for file in process.info["open_files"] or ():
            if getattr(file, "mode", "r") != "r":
                yield Path(file.path)
