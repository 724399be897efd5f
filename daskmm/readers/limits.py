"""Sizes past which input is refused, each well above real use, and the size of a chunk."""

from daskmm.readers.messages import OptionError

TABLE_WIDTH = 100_000
ROW_WIDTH = 4_000_000
SPARSE_WIDTH = 100_000_000
CELL_CHARACTERS = 10_000_000
LINE_CHARACTERS = 64_000_000
IMAGE_PIXELS = 80_000_000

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


def chunk_rows(width: int) -> int:
    """How many dense rows make a chunk."""
    return max(1, CHUNK_VALUES // max(1, width))
