"""What `embed --save` keeps of its rows beside the map, for `groups` and `similar` to show."""

from typing import Any

import numpy as np

from daskmm.manifold.answers.terms import OPENING
from daskmm.readers.chunks import Chunk
from daskmm.state import State
from daskmm.store.errors import StoreError
from daskmm.store.models import Checkpoint, Step

_STEP, _METHOD, _VERSION = "rows.excerpts", "excerpts", 1


def excerpts_step(rows: Chunk) -> dict[str, Step]:
    """The ids, labels and times, the start of each text, and row numbers if any is missing."""
    dropped_any = rows.rows is not None and (rows.rows != 1 + np.arange(len(rows))).any()
    columns = {
        "ids": rows.ids,
        "y": rows.labels,
        "times": None if rows.times is None else np.datetime_as_string(rows.times, "s"),
        "texts": [text[:OPENING] for text in rows.X] if rows.X.ndim == 1 else None,
        "row": rows.rows if dropped_any else None,
    }
    meta = {
        key: np.ma.asarray(values, object).tolist()
        for key, values in columns.items()
        if values is not None
    }
    return {_STEP: Step(_METHOD, State(_VERSION, meta, {}))} if meta else {}


def stored_excerpts(checkpoint: Checkpoint) -> dict[str, Any]:
    """Undo `excerpts_step`, with an array for each column."""
    if checkpoint.methods.get(_STEP) != _METHOD:
        return {}
    state = checkpoint.read(_STEP).state
    if state.version != _VERSION:
        raise StoreError(f"A newer daskmm stored the step {_STEP!r}. Upgrade to use it.")
    return {
        key: np.array(values, "datetime64[s]" if key == "times" else object)
        for key, values in state.meta.items()
    }
