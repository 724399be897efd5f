"""The entry point: which commands exist, and how their failures become exit statuses.

`--help` imports every command's module, so those import NumPy and the like inside functions.
"""

import atexit
import gc
import io
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from daskmm.cli import editing, stores, workflows
from daskmm.cli.append import append
from daskmm.cli.apply import apply
from daskmm.cli.compile import compile
from daskmm.cli.demo import demo
from daskmm.cli.embed import embed
from daskmm.cli.encoder import with_default_model
from daskmm.cli.groups import groups
from daskmm.cli.report import report
from daskmm.cli.similar import similar
from daskmm.errors import InputError
from daskmm.version import __version__

MISTAKE = 2
FAILURE = 1
# Collecting at Python's usual pace, and again at exit, took a quarter of a short run: the
# libraries create many objects as they load, and hardly any are garbage.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
# With this many new modules since the last collection, nearly all new objects are theirs.
_MODULES_OF_A_LIBRARY = 50

app = typer.Typer(
    help="Maps, groups and classifiers that stay current over streams of wide rows.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for command in (
    demo,
    embed,
    append,
    editing.label,
    editing.delete,
    workflows.init,
    workflows.run,
    workflows.submit,
    apply,
    groups,
    similar,
    report,
    stores.status,
    stores.history,
    stores.verify,
    stores.compact,
    stores.rollback,
    stores.export,
    compile,
):
    # Left to itself, the list of commands cuts these sentences short.
    app.command(short_help=(command.__doc__ or "").partition("\n")[0])(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"daskmm {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Declare the options that come before a command."""


def _sparing_libraries() -> Callable[[str, object], None]:
    """A callback that keeps the collector from searching what imports have just made."""
    known = 0

    def spare(phase: str, _: object) -> None:
        nonlocal known
        if phase == "start" and len(sys.modules) >= known + _MODULES_OF_A_LIBRARY:
            gc.freeze()
        known = len(sys.modules)

    return spare


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status.

    That is 0 for success, 2 for a mistake in the input or the call (`InputError`), and 1 for
    any other failure. A failure of the disk or the network (`OSError`) is one line; an error
    that nobody foresaw keeps its traceback.
    """
    if arguments is None:  # The process is ours.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        gc.callbacks.append(_sparing_libraries())
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        words = sys.argv[1:] if arguments is None else arguments
        app(args=with_default_model(words), prog_name="daskmm")
    except SystemExit as stop:
        return int(stop.code or 0)
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return MISTAKE if isinstance(error, InputError) else FAILURE
    except MemoryError as error:
        print(f"Error: out of memory. {error}", file=sys.stderr)
        return FAILURE
    return 0
