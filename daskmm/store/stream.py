"""`Stream`, the public class for appending, deleting, labelling and reading rows."""

import warnings
from collections.abc import Iterable
from typing import Any

import dask.array as da

from daskmm.store import editing
from daskmm.store.appending import append
from daskmm.store.files import Location, open_files
from daskmm.store.intake import AppendPart
from daskmm.store.log import Log
from daskmm.store.snapshot import Snapshot


class Stream:
    """Rows in a folder or an S3 bucket, in order of arrival: dense, sparse or text.

    Any number of handles, in any processes, may append and read at once. A handle holds no state,
    so it always sees the newest rows. Estimators take a stream as ``X``.

    Parameters
    ----------
    path : str or Path
        A folder, or an ``s3://bucket/prefix`` URL. The first append creates the stream.

    Examples
    --------
    >>> import tempfile
    >>> stream = Stream(tempfile.mkdtemp())
    >>> stream.append([[1.0, 2.0], [3.0, 4.0]], y=["a", "b"], batch_id="monday")
    2
    >>> stream.append([[1.0, 2.0], [3.0, 4.0]], y=["a", "b"], batch_id="monday")
    0
    >>> stream.to_dask().sum().compute().item()
    10.0
    """

    def __init__(self, path: Location) -> None:
        self._log = Log(open_files(path), "stream")
        self._log.head()  # Refuse at once a path that holds something else.

    def __repr__(self) -> str:
        return f"Stream({self._log.files.location!r})"

    def __len__(self) -> int:
        return len(self._snapshot())

    @property
    def columns(self) -> list[str] | None:
        """The names of the columns, if the first append had any."""
        return self._snapshot().columns

    def append(
        self,
        X: Any,
        y: Any = None,
        ids: Any = None,
        times: Any = None,
        batch_id: str | None = None,
    ) -> int:
        """Add rows, all or none. They are on disk when this returns.

        Parameters
        ----------
        X : array-like, DataFrame, sparse matrix, Dask collection, Zarr array, Stream or list of str
            Finite numbers of shape (n_rows, n_columns), or one text for each row. Named columns
            are matched to the stream's by name. Dask's workers write lazy input themselves.
        y, ids, times : array-like of shape (n_rows,), optional
            Each row's label, id and time. None, NaN or NaT marks a row that has none.
        batch_id : str, optional
            Makes the call safe to repeat: the same id with the same rows adds nothing, and with
            other rows it is an error.

        Returns
        -------
        int
            The number of rows added.
        """
        chunks = [AppendPart(X, y, ids, times)]
        return self._log.attempt(lambda head: append(self._log, head, chunks, batch_id))

    def delete(self, *, ids: Any = None, before: Any = None, dry_run: bool = False) -> int:
        """Delete rows, by their ids or their times. The next run of a workflow forgets them.

        They stay on disk, and ``daskmm delete --undo`` brings them back, until
        ``daskmm compact --purge``. Ids that no row has are named in a warning.

        Parameters
        ----------
        ids : array-like, optional
            Every row that has one of these is deleted.
        before : str, datetime or number, optional
            Every row with an earlier time is deleted. Rows without a time stay.
        dry_run : bool, default=False
            Only count the rows.

        Returns
        -------
        int
            The number of rows deleted.
        """
        return _rows_changed(editing.delete(self._log, ids, before, dry_run))

    def label(self, ids: Any, y: Any) -> int:
        """Add or correct the labels of rows, by id. The next run of a workflow learns them.

        Ids that no row has are named in a warning.

        Parameters
        ----------
        ids, y : array-like of shape (n_labels,)
            Every row that has an id gets its label. Of two labels for one id, the later counts.
            None or NaN leaves a row as it is.

        Returns
        -------
        int
            The number of rows whose label is new or has changed.
        """
        return _rows_changed(editing.label(self._log, ids, y))

    def to_dask(self) -> da.Array:
        """Give the rows that are there now, as a lazy array whose tasks read from the store.

        Returns
        -------
        dask.array.Array of shape (n_rows, n_columns), or (n_rows,) for text
            Its blocks are CSR arrays if the stream is sparse.
        """
        return self._snapshot().to_dask()

    def _append_chunks(self, chunks: Iterable[AppendPart], batch_id: str | None = None) -> int:
        """As `append`, in one commit, holding one chunk in memory at a time."""
        return append(self._log, self._log.head(), chunks, batch_id)

    def _snapshot(self) -> Snapshot:
        """The newest version, fixed for reading."""
        return Snapshot(self._log, self._log.head())


def _rows_changed(edit: editing.Edit) -> int:
    """Warn of ids that no row has, and give the number of rows changed."""
    if edit.unknown_ids:
        warnings.warn(edit.unknown, stacklevel=3)
    return edit.rows
