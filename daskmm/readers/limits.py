"""Sizes past which input is refused, each well above real use, and the size of a chunk."""

import zipfile
from pathlib import Path

from daskmm.errors import InputError
from daskmm.readers.messages import OptionError

TABLE_WIDTH = 100_000
ROW_WIDTH = 4_000_000
SPARSE_WIDTH = 100_000_000
CELL_CHARACTERS = 10_000_000
LINE_CHARACTERS = 64_000_000
IMAGE_PIXELS = 80_000_000
# An archive is unpacked whole. Past both of these it is refused: workbooks expand about tenfold.
ARCHIVE_BYTES = 1_000_000_000
ARCHIVE_EXPANSION = 200

# Large enough that the cost per chunk and column vanishes, small enough for a few copies.
CHUNK_CHARACTERS = 16_000_000
CHUNK_VALUES = 4_000_000


def check_width(source: str, width: int, limit: int, remedy: str = "") -> None:
    """Refuse rows of more than `limit` columns."""
    if width > limit:
        raise OptionError(f"{source} has {width:,} columns; the limit is {limit:,}.", remedy)


def check_table_width(source: str, width: int) -> None:
    """Refuse a table with too many named columns."""
    check_width(source, width, TABLE_WIDTH, " Wider rows can come as .npy or Zarr.")


def check_archive(path: Path) -> None:
    """Refuse a zip file, such as a workbook, that would fill the memory when unpacked."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > max(ARCHIVE_BYTES, ARCHIVE_EXPANSION * path.stat().st_size):
        raise InputError(
            f"{path} unpacks to {unpacked:,} bytes; the limit is {ARCHIVE_BYTES:,}, or "
            f"{ARCHIVE_EXPANSION} times its size. Save it as CSV, .npy or a sparse matrix."
        )


def chunk_rows(width: int) -> int:
    """How many dense rows make a chunk."""
    return max(1, CHUNK_VALUES // max(1, width))
