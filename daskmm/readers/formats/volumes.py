"""Cutting an .xlsx workbook into volumes: small workbooks with the next rows of each sheet.

Calamine parses a sheet whole and on one core, and needs ten times the memory of its numbers.
"""

import io
import re
import zipfile
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import IO

_SHEET = re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch
_ROWS_START = re.compile(rb"<(\w+:|)sheetData>")
_VOLUME_BYTES = 4_000_000
# So that the first volume holds all the rows that the layout is judged on.
_FEWEST_ROWS = 256


def volumes(path: Path) -> Iterator[IO[bytes]]:
    """Cells keep their places. A workbook in another format is its only volume."""
    if not zipfile.is_zipfile(path):
        yield io.BytesIO(path.read_bytes())
        return
    with zipfile.ZipFile(path) as archive:
        if not (sheets := list(filter(_SHEET, archive.namelist()))):
            yield io.BytesIO(path.read_bytes())
            return
        common = io.BytesIO()
        with zipfile.ZipFile(common, "w") as copy:
            for name in archive.namelist():
                if name.endswith((".xml", ".rels")) and not _SHEET(name):
                    copy.writestr(name, archive.read(name))
        size = max(_VOLUME_BYTES, 2 * common.tell())  # Each volume repeats the shared texts.
        pieces = (_pieces(archive, name, size) for name in sheets)
        for contents in zip_longest(*pieces, fillvalue=b"<worksheet><sheetData/></worksheet>"):
            with zipfile.ZipFile(volume := io.BytesIO(common.getvalue()), "a") as copy:
                for name, content in zip(sheets, contents, strict=True):
                    copy.writestr(name, content)
            volume.seek(0)
            yield volume


def _pieces(archive: zipfile.ZipFile, name: str, size: int) -> Iterator[bytes]:
    """A sheet's XML as several sheets of whole rows."""
    with archive.open(name) as file:
        rows = file.read(size)
        if not (start := _ROWS_START.search(rows)):
            yield rows + file.read()
            return
        # Calamine reads on until it has found the merged cells, which usually come last.
        merged, row_end, end = (
            tags.replace(b"~", start[1])
            for tags in (b"<~mergeCells></~mergeCells>", b"</~row>", b"</~sheetData></~worksheet>")
        )
        head, rows = rows[: start.start()] + merged + start[0], rows[start.end() :]
        fewest = _FEWEST_ROWS
        while more := file.read(max(size, len(rows) if fewest else 0)):
            if row_end in rows and (not fewest or rows.count(row_end) >= fewest):
                cut, fewest = rows.rindex(row_end) + len(row_end), 0
                yield b"".join([head, rows[:cut], end])
                rows = rows[cut:]
            rows += more
        yield head + rows
