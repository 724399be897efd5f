"""LIBSVM files: a label, then index:value pairs."""

import io
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse

from daskmm.base.arrays import Array, Matrix
from daskmm.errors import InputError
from daskmm.readers.chunks import Chunk, Request, refuse_options
from daskmm.readers.limits import SPARSE_WIDTH, check_width
from daskmm.readers.messages import Message, Option
from daskmm.readers.names import fold, shown
from daskmm.readers.text import Passage, lines, passages


def read_libsvm(paths: Sequence[Path], request: Request) -> Iterator[Chunk]:
    """Sparse rows. The files are read twice, because the format does not state its width."""
    options = request.options
    refused = ("columns", "exclude", "text", "time", "id", "keep", "categorical", "transpose")
    refuse_options(str(paths[0]), options, *refused)
    if options.label is not None and fold(options.label) not in ("label", "1"):
        raise InputError(f"The labels in {paths[0]} go by the name 'label'.")
    base, end = int(not options.zero_based), 0
    for path in paths:
        for passage in passages(path, options.encoding):
            if len(used := _parse(path, passage)[0].indices):
                base, end = min(base, int(used.min())), max(end, int(used.max()) + 1)
                check_width(str(path), end - base, SPARSE_WIDTH)
    width = max(end - base, request.width or 0)
    first = Message("1 (see ", Option("zero_based"), ")") if base else "0"
    request.note(Message("LIBSVM indices count from ", first))
    for path in paths:
        for passage in passages(path, options.encoding):
            X, labels = _parse(path, passage)
            whole = ((labels == np.round(labels)) & (np.abs(labels) < 2**53)).all()
            yield Chunk(
                source=str(path),
                X=scipy.sparse.csr_matrix(
                    (X.data, X.indices - base, X.indptr), (len(labels), width)
                ),
                locate=partial(_locate, path, passage, base),
                labels=labels.astype(np.int64) if whole else labels,
            )


def _load(text: str) -> tuple[Matrix, Array]:
    # scikit-learn takes over a second to import, which `append` would pay for every other format.
    from sklearn.datasets import load_svmlight_file

    X, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    return X, labels


def _parse(path: Path, passage: Passage) -> tuple[Matrix, Array]:
    """The rows and labels of a passage. scikit-learn names no line, so an error is searched for."""
    try:
        return _load(passage[1])
    except (ValueError, OverflowError):
        for number, line in lines([passage]):
            try:
                _load(line)
            except (ValueError, OverflowError) as error:
                raise InputError(
                    f"{path}, line {number}: {shown(line)} is not a number followed by "
                    f"ascending index:value pairs ({str(error)[:100]})."
                ) from error
        raise


def _locate(path: Path, passage: Passage, base: int, row: int, column: int | None) -> str:
    numbers = [number for number, line in lines([passage]) if line.partition("#")[0].strip()]
    place = f"{path}, line {numbers[row]}"
    return place if column is None else f"{place}, index {column + base}"
