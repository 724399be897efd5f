"""Appending to a stream: write the rows as segments, then commit them after the newest rows."""

from collections.abc import Iterable
from dataclasses import replace

from daskmm.base.anndata import index_names, is_anndata, matrix_of
from daskmm.base.validation import Origin, from_polars, spread_vectors
from daskmm.errors import InputError
from daskmm.store.errors import StartOverError
from daskmm.store.intake import AppendPart, checked_extras, checked_table, column_names, schema_of
from daskmm.store.ledger import extended, find
from daskmm.store.log import LOG, Commit, Log
from daskmm.store.rows import StreamRows, Written, placed, read_extras, read_features, write_rows
from daskmm.store.rowsets import RowSet
from daskmm.store.schema import Schema, column_order, joined
from daskmm.store.snapshot import BatchEntry, Snapshot
from daskmm.store.tasks import is_lazy, write_lazy
from daskmm.store.transaction import Change, Transaction

# Each append with a batch id searches all earlier ones, so they must be short. A URL still fits.
_MAX_BATCH_ID = 4096


def append(log: Log, head: Commit, chunks: Iterable[AppendPart], batch_id: str | None) -> int:
    """Append all the chunks or none, and return the number of rows added."""
    is_valid = isinstance(batch_id, str) and 0 < len(batch_id) <= _MAX_BATCH_ID
    if batch_id is not None and not is_valid:
        raise InputError(
            f"batch_id must be a string of 1 to {_MAX_BATCH_ID} characters, not {batch_id!r:.60}."
        )
    with Transaction(log, head) as transaction:
        pending = _PendingAppend(Snapshot(log, head), transaction, batch_id)
        for chunk in chunks:
            pending.write(chunk)
        return pending.rows if transaction.commit(pending.propose) else 0


class _PendingAppend:
    """Rows that are written, but are not yet part of the stream."""

    def __init__(self, base: Snapshot, transaction: Transaction, batch_id: str | None) -> None:
        self.rows = 0
        self._base = base
        self._transaction = transaction
        self._batch_id = batch_id
        self._columns = base.columns
        self._schema: Schema | None = None
        self._segments: list[Written] = []
        self._image_record: dict[str, list[int]] = {}

    def write(self, chunk: AppendPart) -> None:
        """Check a chunk against the stream, put its columns in order, and write its segments."""
        chunk = AppendPart(*map(from_polars, chunk))
        if is_anndata(data := chunk.X):
            chunk = chunk._replace(X=matrix_of(data), columns=index_names(data.var_names))
        chunk = chunk._replace(X=spread_vectors(chunk.X))
        names = column_names(chunk)
        order = column_order(self._columns, names)
        extras, origin = checked_extras(chunk), Origin(names, self.rows)
        if is_lazy(chunk.X):
            for staged in write_lazy(self._transaction.writer, chunk.X, extras, origin, order):
                self._add(*staged)
        elif len(table := checked_table(chunk.X, extras, origin, order)):
            schema = schema_of(table)
            joined(self._base.commit.content.get("schema"), schema)  # Refuse before writing.
            self._add(schema, write_rows(self._transaction.writer, table))
        if chunk.image_shape:
            self._image_record = {"image_shape": list(map(int, chunk.image_shape))}
        if self._schema is not None:
            self._columns = self._columns or names
            given = chunk.extras()
            for key, extra in self._schema["extras"].items():
                name = getattr(given.get(key), "name", None)
                if isinstance(name, str) and hasattr(given[key], "isna"):  # A named Series.
                    extra["name"] = extra["name"] or name

    def propose(self, head: Commit) -> Change | None:
        """The commit that puts these rows after `head`, or None if there is nothing to add."""
        stream, content = Snapshot(self._base.log, head), head.content
        self._check_order(stream)
        if self._is_repeat(stream) or self._schema is None:
            return None
        schema = joined(content.get("schema"), self._schema)
        writer, stop = self._transaction.writer, stream.end + self.rows
        batch: BatchEntry = {"stop": stop, "version": head.version + 1, "id": self._batch_id}
        segments = placed(self._segments, stream.end)
        columns = content.get("columns")
        if not stream.end and self._columns is not None:
            columns = writer.document(self._columns)
        parts = {
            "rows": stop,
            "schema": schema,
            "columns": columns,
            "segments": extended(stream.ledger("segments"), segments, writer),
            "batches": extended(stream.ledger("batches"), [batch], writer),
        }
        record = {"rows": self.rows, "batch_id": self._batch_id, **self._image_record}
        return Change("append", content | parts, record)

    def _add(self, schema: Schema, segments: list[Written]) -> None:
        if segments:
            self._schema = joined(self._schema, schema)
            self._segments += segments
            self.rows += sum(segment["rows"] for segment in segments)

    def _check_order(self, stream: Snapshot) -> None:
        """Start over if another writer has just created the stream with another column order."""
        if not self._base.end and column_order(stream.columns, self._columns) is not None:
            raise StartOverError(
                "Another writer created the stream meanwhile, with the columns in another order. "
                "Nothing was appended. Repeat the append."
            )

    def _is_repeat(self, stream: Snapshot) -> bool:
        """Whether the stream already has this batch id. It must then have the same rows."""
        ledger, wanted = stream.ledger("batches"), self._batch_id
        if wanted is None or not (found := find(ledger, stream.log.files, "id", wanted)):
            return False
        start, batch = found
        if batch["stop"] - start != self.rows or not self._equals(stream, start):
            raise InputError(
                f"The stream already has a batch {self._batch_id!r}, with other content "
                f"(version {batch['version']}, {batch['stop'] - start} rows). "
                "Give new rows a new batch id."
            )
        # The first writer may have died before its commit was durable.
        stream.log.files.sync(LOG)
        return True

    def _equals(self, stream: Snapshot, start: int) -> bool:
        """Whether the rows from `start` on have the same values as these, however each is cut."""
        schema = joined(stream.schema, self._schema or stream.schema)
        content = {**stream.commit.content, "schema": schema}
        widened = Snapshot(stream.log, replace(stream.commit, content=content))
        mine = (stream.log.files, schema, placed(self._segments, start))
        stored = widened.as_appended().only(RowSet.between(start, start + self.rows))
        for rows, table in zip(
            stored.rows.pieces(stored.block_rows), stored.tables(), strict=False
        ):
            if not table.equals(StreamRows(read_features(*mine, rows), read_extras(*mine, rows))):
                return False
        return True
