"""Tables whose cells have types: Parquet and JSON Lines."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from daskmm.errors import InputError
from daskmm.readers.chunks import Request
from daskmm.readers.limits import CHUNK_VALUES, check_table_width, chunk_rows
from daskmm.readers.names import distinct, shown
from daskmm.readers.tables import Block
from daskmm.readers.text import lines, passages


def read_parquet(path: Path, request: Request) -> Iterator[Block]:
    """Blocks of a Parquet file. Text stays text, whatever it looks like."""
    with pyarrow.parquet.ParquetFile(path, page_checksum_verification=True) as file:
        schema, metadata = file.schema_arrow, file.metadata
        check_table_width(str(path), len(schema))
        saved = (schema.pandas_metadata or {}).get("index_columns", [])
        index = frozenset(name for name in saved if isinstance(name, str))
        start = 0
        size = _batch_rows(metadata) if metadata.num_rows else 1
        for batch in file.iter_batches(batch_size=size):
            yield Block(
                source=str(path),
                names=distinct(schema.names),
                columns=[_decoded(column) for column in batch.columns],
                lines=start + 1 + np.arange(len(batch)),
                unit="row",
                typed=True,
                index=index,
            )
            start += len(batch)


def _batch_rows(metadata: Any) -> int:
    """Counts the values inside lists, which hold whole embeddings."""
    group = metadata.row_group(0)
    values = sum(group.column(at).num_values for at in range(group.num_columns))
    return min(chunk_rows(values // max(1, group.num_rows)), CHUNK_VALUES // 16)


def _decoded(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        return column.dictionary_decode()
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column


def read_json_lines(path: Path, request: Request) -> Iterator[Block]:
    """Blocks of a file with an object, or a list of numbers, on each line."""
    keys: dict[str, None] = {}
    for passage in passages(path, request.options.encoding):
        numbered = [(number, line) for number, line in lines([passage]) if line.strip()]
        records = [_record(f"{path}, line {number}", line) for number, line in numbered]
        for record in records:
            keys.update(dict.fromkeys(record))
        check_table_width(str(path), len(keys))
        if records:
            yield Block(
                source=str(path),
                names=distinct(keys),
                columns=[_column([record.get(key) for record in records]) for key in keys],
                lines=np.array([number for number, _ in numbered]),
            )


def _record(place: str, line: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "too deep or too long")
        raise InputError(
            f"{place}: {shown(line)} is not JSON ({cause}). JSON Lines has one whole object on "
            "each line, with no commas between them and no brackets around them."
        ) from error
    if isinstance(record, list) and not any(isinstance(item, dict | list) for item in record):
        return {"values": record}
    if not isinstance(record, dict) or _is_whole_table(record):
        raise InputError(
            f"{place} is not one JSON object that holds one row, as JSON Lines has on each line. "
            'From pandas, write it with to_json(orient="records", lines=True).'
        )
    return record


def _is_whole_table(record: dict[str, Any]) -> bool:
    """As pandas writes one by default, and with the orients "split" and "table"."""
    if record.keys() in ({"columns", "index", "data"}, {"schema", "data"}):
        return True
    return bool(record) and all(isinstance(value, dict) for value in record.values())


def _column(values: list[Any]) -> Any:
    """Values of mixed types become text, so that the odd one is found as in a CSV file."""
    kinds = {type(value) for value in values} - {type(None)}
    if len(kinds) <= 1 or kinds == {int, float}:
        try:
            return pa.array(values)
        except (pa.ArrowException, OverflowError):
            pass
    if 2 * sum(isinstance(value, list) for value in values) > len(values):
        lists = [value if isinstance(value, list | None) else [value] for value in values]
        return pa.array([value and [_spelt(item) for item in value] for value in lists])
    return pa.array([_spelt(value) for value in values], pa.string())


def _spelt(value: Any) -> str | None:
    return value if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False)
