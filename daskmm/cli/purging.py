"""`daskmm compact --purge`: what is erased for each kind of path, and saying so."""

from collections.abc import Callable

from rich.filesize import decimal

from daskmm.cli.locating import Located
from daskmm.jobs.engine import purging as workflows
from daskmm.jobs.state.stored import open_stream
from daskmm.readers.names import counted
from daskmm.store import purging
from daskmm.store.purging import Purge


def purge(
    found: Located,
    keep_expired: bool = False,
    dry_run: bool = False,
    say: Callable[[str], None] = print,
) -> None:
    log = found.log
    if (stream := found.stream_path()) is None:
        say(
            _told(log.files.location, (purging.preview if dry_run else purging.purge)(log), dry_run)
        )
        if log.kind == "stream" and open_stream(log.files.location).deleted:
            say("Models that learnt the deleted rows still hold them. Purge each workflow too.")
        return
    done = workflows.purge(log, stream, keep_expired, dry_run, found.workflow)
    if done.forgotten_rows:
        verb = "would forget" if dry_run else "forgot"
        say(f"The steps {verb} {counted(done.forgotten_rows, 'deleted row')}.")
    if done.stream:
        say(_told(stream, done.stream, dry_run, done.expired_rows))
    if done.store:
        say(_told(log.files.location, done.store, dry_run))


def _told(location: str, done: Purge, dry_run: bool, n_expired: int = 0) -> str:
    rows = [counted(done.rows - n_expired, "deleted row")] if done.rows > n_expired else []
    rows += [f"{counted(n_expired, 'row')} from before the window"] * bool(n_expired)
    what = f"{' and '.join(rows)} in " if rows else ""
    freed = "" if dry_run else f", freeing {decimal(done.freed_bytes)}"
    first, last = done.closed[0], done.closed[-1]
    versions = f"Version {first}" if first == last else f"Versions {first} to {last}"
    return (
        f"{'Would purge' if dry_run else 'Purged'} {what}{location}{freed}. "
        f"{versions} {'could' if dry_run else 'can'} no longer be read or rolled back to."
    )
