"""`daskmm apply`: new rows through a stored model."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from daskmm.cli.console import note, noting_compilation, showing_progress
from daskmm.cli.flags import Inputs, reads_files
from daskmm.errors import InputError
from daskmm.progress import announce
from daskmm.readers.names import counted
from daskmm.readers.options import ReadOptions

if TYPE_CHECKING:
    from daskmm.readers.chunks import Chunk


@reads_files(without=("time", "time_format"))
def apply(
    store: Annotated[str, typer.Argument(metavar="STORE", help="A saved model.")],
    inputs: Inputs,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The results: a .csv, .tsv or .parquet file.")
    ],
    version: Annotated[
        int | None, typer.Option(metavar="N", help="An earlier version of the model.")
    ] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Put new rows through a stored model, learning nothing."""
    from daskmm.cli.results import check_not_overwriting, result_table
    from daskmm.readers.chunks import Request
    from daskmm.readers.reading import read
    from daskmm.readers.writing import check_table_destination, write_table

    check_table_destination(out)
    check_not_overwriting([Path(store), out], inputs)
    steps = _load_steps(store, version)
    names = getattr(steps[0], "feature_names_in_", None)
    request = Request(
        options=reading,
        note=note,
        columns=None if names is None else tuple(names),
        width=getattr(steps[0], "n_features_in_", None),
        ignore_others=True,
    )

    def tables() -> Iterator[dict[str, Any]]:
        done = 0
        for chunk in read(inputs, request):
            yield result_table(chunk, reading, _results(steps, chunk))
            done += len(chunk)
            announce(f"{counted(done, 'row')} done")

    with showing_progress(), noting_compilation():
        written = write_table(out, tables())
    print(f"Wrote {counted(written, 'row')} to {out}.")


def _load_steps(store: str, version: int | None) -> list[Any]:
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    from daskmm import TextVectorizer, load

    model = load(store, version=version)
    steps = [step for _, step in model.steps] if hasattr(model, "steps") else [model]
    if isinstance(steps[-1], TextVectorizer):
        raise InputError(
            f"{store} ends in a TextVectorizer, whose rows are too wide for a table. "
            "Save it in a Pipeline with a step after it, such as CIPCA."
        )
    try:
        check_is_fitted(steps[-1])
    except NotFittedError:
        raise InputError(f"The model in {store} has learnt no rows yet.") from None
    return steps


def _results(steps: list[Any], chunk: "Chunk") -> dict[str, Any]:
    import numpy as np
    import pandas as pd
    from scipy.sparse import issparse

    from daskmm import TextVectorizer
    from daskmm.cli.results import coordinates

    if isinstance(steps[0], TextVectorizer) != (chunk.X.ndim == 1):
        raise InputError(
            "This model reads numbers, not text."
            if chunk.X.ndim == 1
            else "This model reads text. Name its columns with --text."
        )

    def suited(step: Any, X: Any) -> Any:
        """Columns are in the model's order by now, so they only need the names it knows."""
        names = getattr(step, "feature_names_in_", None)
        if issparse(X) and (names is not None or getattr(step, "with_mean", False)):
            X = X.toarray()
        return X if names is None else pd.DataFrame(X, columns=names, copy=False)

    *earlier, last = steps
    X = chunk.X
    for step in earlier:
        X = step.transform(suited(step, X))
    X = suited(last, X)
    if hasattr(last, "predict_proba"):
        return {"prediction": last.predict(X)}
    placed = last.transform(X)
    columns = coordinates(placed.toarray() if issparse(placed) else np.asarray(placed))
    if hasattr(last, "novelty"):
        return {"manifold": last.predict(X), **columns, "novelty": last.novelty(X)}
    return columns
