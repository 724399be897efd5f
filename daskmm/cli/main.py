"""The entry point: which commands exist, and how their failures become exit statuses.

`--help` imports every module that declares a command. So those modules import nothing slow at the
top, and each command imports what it needs as it starts.
"""

import atexit
import gc
import io
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from daskmm.cli import edits, stores, workflows
from daskmm.cli.append import append
from daskmm.cli.compile import compile
from daskmm.cli.embed import demo, embed
from daskmm.cli.encoder import with_default_model
from daskmm.cli.questions import apply, groups, report, similar
from daskmm.cli.trends import trends
from daskmm.errors import InputError
from daskmm.version import __version__

MISTAKE = 2
FAILURE = 1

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
    edits.label,
    edits.delete,
    workflows.init,
    workflows.run,
    workflows.submit,
    apply,
    groups,
    trends,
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


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status.

    That is 0 for success, 2 for a mistake in the input or the call (`InputError`), and 1 for
    any other failure. A failure of the disk or the network (`OSError`) is one line; an error
    that nobody foresaw keeps its traceback.

    Without `arguments`, it runs the process's own command line.
    """
    if arguments is None:
        # The libraries load 300,000 lasting objects. By default, Python would search them for
        # garbage many times as they load and again at the exit, for a quarter of a small run.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        arguments = sys.argv[1:]
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(args=with_default_model(arguments), prog_name="daskmm")
    except SystemExit as stop:
        return int(stop.code or 0)
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return MISTAKE if isinstance(error, InputError) else FAILURE
    except MemoryError as error:
        print(f"Error: out of memory. {error}", file=sys.stderr)
        return FAILURE
    return 0
