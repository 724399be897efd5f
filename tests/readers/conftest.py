import pytest

from daskmm.readers.chunks import Request, join
from daskmm.readers.options import ReadOptions
from daskmm.readers.reading import read


@pytest.fixture
def notes():
    return []


@pytest.fixture
def load(notes):
    """Read paths whole. Keywords are reading options, and `expect` holds the rest of a request."""

    def load(*paths, expect=None, **options):
        request = Request(options=ReadOptions(**options), note=notes.append, **(expect or {}))
        return join(read(paths, request))

    return load


@pytest.fixture
def write(tmp_path):
    def write(text, name="t.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("daskmm.readers.limits.CHUNK_CHARACTERS", 200)
    monkeypatch.setattr("daskmm.readers.limits.CHUNK_VALUES", 40)
