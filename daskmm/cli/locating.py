"""Finding the store that a command's PATH means: itself, or that of a workflow's file."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from daskmm.errors import InputError

if TYPE_CHECKING:
    from daskmm.jobs.config.workflow import Workflow
    from daskmm.jobs.state.stored import Progress
    from daskmm.store.log import Log
    from daskmm.store.models import Checkpoint

StorePath = Annotated[
    str,
    typer.Argument(
        metavar="PATH",
        help="A stream or a model store, as a folder or s3:// URL, or a workflow's file.",
    ),
]


@dataclass(frozen=True)
class Located:
    """A store, and its ``workflow`` if it was found through that file."""

    log: "Log"
    workflow: "Workflow | None" = None

    @property
    def stream(self) -> str | None:
        """Where the workflow's file says that its stream is now."""
        return str(self.workflow.stream) if self.workflow else None

    def progress(self, checkpoint: "Checkpoint") -> "Progress | None":
        """What a workflow had learnt at that version. None for a saved model."""
        from daskmm.jobs.state.stored import Progress

        progress = Progress.of(checkpoint)
        return replace(progress, stream=self.stream) if progress and self.stream else progress

    def stream_path(self) -> str | None:
        """Where a workflow's stream is. None for a stream itself, and for a saved model."""
        from daskmm.store.models import Checkpoint

        if self.stream or self.log.kind == "stream":
            return self.stream
        progress = self.progress(Checkpoint(self.log, self.log.head()))
        return progress.stream if progress else None


def locate(path: str, *, may_be_new: bool = False) -> Located:
    """Open a store. Only with `may_be_new` need a workflow not have learnt anything."""
    from daskmm.store.files import open_files
    from daskmm.store.log import Log

    if "://" in path or Path(path).is_dir() or not path.lower().endswith(".toml"):
        return Located(Log.existing(open_files(path)))
    from daskmm.jobs.config.workflow import Workflow

    workflow = Workflow.from_file(path)
    log = Log(open_files(workflow.store), "model")
    if not (may_be_new or log.head().version):
        raise InputError(
            f"{path} has learnt no rows yet. Start it with: daskmm run {path}\n"
            f"If it has run, see which files were set aside: daskmm status {path}"
        )
    return Located(log, workflow)


def check_outside(out: Path, *stores: str | None) -> None:
    """Refuse to write a result into the folder of a store."""
    if any(out.resolve().is_relative_to(Path(store).resolve()) for store in stores if store):
        raise InputError(f"{out} is within the store. Write it somewhere else.")
