"""Notes on a workflow that will run, but may not do what was meant."""

from daskmm.jobs.config.plan import ENCODER, readers_of
from daskmm.jobs.config.workflow import Workflow, read_options
from daskmm.jobs.logs import tell
from daskmm.jobs.state.stored import Progress, open_stream
from daskmm.readers.names import shown
from daskmm.readers.spread import dwarfing_column

# Enough to compare the columns' spreads, and read in a moment.
_VALUES_FOR_HINT = 1_000_000
_BY_DISTANCE = ("cipca", "imm-isomap")
_COLUMN_CHOICES = ("label", "id", "time", "text", "columns", "exclude")


def hint_at_reading(workflow: Workflow, progress: Progress) -> None:
    """Say that another choice of columns does not reach the rows that are in the stream."""
    before, now = read_options(progress.read), workflow._reading
    changed = [key for key in _COLUMN_CHOICES if getattr(before, key) != getattr(now, key)]
    if changed and workflow.inbox is not None:
        tell(
            "note",
            f"Hint: the change to read.{', read.'.join(changed)} applies only to new files, even "
            "with --rebuild. To read the inbox afresh, give stream and store new paths.",
        )


def hint_at_encoder(workflow: Workflow) -> None:
    methods = {spec.method for spec in workflow._plan.values()}
    if "text" in methods and ENCODER not in methods:
        tell(
            "note",
            "Hint: texts are compared by their words. To compare them by meaning, use a step with "
            f'method = "{ENCODER}", as daskmm init --encoder writes it.',
        )


def hint_at_scale(workflow: Workflow) -> None:
    """Warn of a column that would decide a step which reads the stream's rows as they are."""
    stream, plan = open_stream(workflow.stream), workflow._plan
    by_distance = any(plan[name].method in _BY_DISTANCE for name in readers_of(plan, None))
    if (
        not (by_distance and len(stream))
        or stream.image_shape
        or stream.schema["layout"] != "dense"
    ):
        return
    rows = min(len(stream), 2 + _VALUES_FOR_HINT // (stream.schema["width"] or 1))
    if (at := dwarfing_column(stream.read(0, rows).X)) is not None:
        name = shown(stream.columns[at]) if stream.columns else at + 1
        tell(
            "note",
            f"Hint: column {name} varies far more than the others, so it will decide the results. "
            'If their units differ, put a step with method = "scale" first.',
        )
