"""Text files, each one row of text."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from daskmm.errors import InputError
from daskmm.readers import limits
from daskmm.readers.chunks import Chunk, Request
from daskmm.readers.formats.items import Item, items_chunk, refuse_table_options
from daskmm.readers.names import fold
from daskmm.readers.text import passages


def read_documents(files: Sequence[Item], request: Request) -> Iterator[Chunk]:
    """The text of each file, without outer spaces. It can be kept as the column `text`."""
    keeps_text = list(map(fold, request.options.keep)) == ["text"]
    others = replace(request.options, keep=()) if keeps_text else request.options
    refuse_table_options(files, replace(request, options=others), "A document")
    request.note(f"Text from: each {files[0].path.suffix} file")
    start, size, texts = 0, 0, []
    for stop, file in enumerate(files, 1):
        texts.append(_text(file.path, request.options.encoding))
        size += len(texts[-1])
        if size >= limits.CHUNK_CHARACTERS or stop == len(files):
            chunk = items_chunk(files, slice(start, stop), np.array(texts, object))
            yield replace(chunk, kept={"text": chunk.X}) if keeps_text else chunk
            start, size, texts = stop, 0, []


def _text(path: Path, encoding: str) -> str:
    text = ""
    for _, passage in passages(path, encoding):
        if len(text := text + passage) > limits.CELL_CHARACTERS:
            raise InputError(f"{path} is over the limit of {limits.CELL_CHARACTERS:,} characters.")
    return text.strip()
