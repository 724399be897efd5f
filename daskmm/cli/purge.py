"""`daskmm compact --purge`: erasing a stream, a model or a whole workflow, and saying what went."""

from collections.abc import Callable, Sequence

from rich.filesize import decimal

from daskmm.jobs.engine import purge as workflows
from daskmm.jobs.state.progress import open_stream
from daskmm.readers.names import counted
from daskmm.results.store import Store
from daskmm.store import purging
from daskmm.store.checked import DATA
from daskmm.store.files import open_files
from daskmm.store.protocol import Files
from daskmm.store.purging import Purge

# All in a workflow's store that may hold or quote a row: the steps, the job logs, the inbox notes.
_WORKFLOW_FILES = (DATA, "jobs", "inbox.json", "labels.json")


def purge(
    found: Store,
    keep_expired: bool = False,
    dry_run: bool = False,
    say: Callable[[str], None] = print,
) -> None:
    """Purge a workflow with its stream, or else the one store that was found."""
    log = found.log
    location = log.files.location
    purged: list[tuple[Files, Sequence[str]]]
    if (stream := found.stream_path()) is None:
        say(_summary(location, purging.preview(log) if dry_run else purging.purge(log), dry_run))
        if log.kind == "stream" and open_stream(location).deleted:
            say("Models that learnt the deleted rows still hold them. Purge each workflow too.")
        purged = [(log.files, (DATA,))]
    else:
        done = workflows.purge(log, stream, keep_expired, dry_run, found.workflow)
        if done.forgotten_rows:
            verb = "would forget" if dry_run else "forgot"
            say(f"The steps {verb} {counted(done.forgotten_rows, 'deleted row')}.")
        if done.stream:
            say(_summary(stream, done.stream, dry_run, done.expired_rows))
        if done.store:
            say(_summary(location, done.store, dry_run))
        purged = [(open_files(stream), (DATA,)), (log.files, _WORKFLOW_FILES)]
    if not dry_run:
        _erase_old_versions(purged, say)


def _erase_old_versions(
    purged: Sequence[tuple[Files, Sequence[str]]], say: Callable[[str], None]
) -> None:
    """Erase what a versioned bucket keeps of deleted files. Fail if any is known to remain."""
    failures = []
    for files, keys in purged:
        outcome, where = files.erase_old_versions(keys), files.location
        if outcome.remain:
            failures.append(f"Old object versions remain under {where}. {outcome.problem}.")
        elif outcome.problem:
            say(
                f"If the bucket of {where} is or was versioned, old object versions still hold "
                f"the purged rows. They could not be listed: {outcome.problem}."
            )
        elif outcome.erased:
            say(f"Erased {counted(outcome.erased, 'old object version')} under {where}.")
    if failures:
        raise OSError(
            f"{' '.join(failures)} All else is purged. Erasing them needs s3:ListBucketVersions "
            "and s3:DeleteObjectVersion, and no object lock. Then run `compact --purge` again."
        )


def _summary(location: str, done: Purge, dry_run: bool, n_expired: int = 0) -> str:
    """Two sentences: what was erased from one store, and which of its versions are gone."""
    rows = []
    if done.rows > n_expired:
        rows.append(counted(done.rows - n_expired, "deleted row"))
    if n_expired:
        rows.append(f"{counted(n_expired, 'row')} from before the window")
    what = f"{' and '.join(rows)} in " if rows else ""
    freed = "" if dry_run else f", freeing {decimal(done.freed_bytes)}"
    first, last = done.closed[0], done.closed[-1]
    versions = f"Version {first}" if first == last else f"Versions {first} to {last}"
    return (
        f"{'Would purge' if dry_run else 'Purged'} {what}{location}{freed}. "
        f"{versions} {'could' if dry_run else 'can'} no longer be read or rolled back to."
    )
