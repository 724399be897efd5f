"""A flipped bit or a missing file is an error that names the file, never wrong rows."""

import errno
import json
import os
import random
import re
import shutil

import numpy as np
import pytest

from daskmm import Stream
from daskmm.store.errors import DamagedStoreError, StoreError
from daskmm.store.inspection import history
from daskmm.store.intake import AppendPart
from daskmm.store.local import LocalFiles
from daskmm.store.models import ModelStore


def read_stream(path):
    stream = Stream(path)
    rows = stream._snapshot()
    return rows.read(), rows.columns, rows.appends(), history(stream._log)


def read_model(path):
    return [ModelStore(path).checkpoint(version).read("a") for version in (1, 2, 3)]


@pytest.fixture(params=[read_stream, read_model])
def read(request, path, commit):
    """Fill the store at `path`, and give a function that reads all of it."""
    if request.param is read_stream:
        for number in range(9):
            y = ["a", None] if number == 0 else None
            Stream(path)._append_chunks([AppendPart(np.full((2, 1), number), y, columns=["x"])])
    else:
        for length in 100, 101, 102:
            commit({"x": np.arange(length)})
    return request.param


def flip(file, chance):
    content = bytearray(file.read_bytes())
    content[chance.randrange(len(content))] ^= 1 << chance.randrange(8)
    file.write_bytes(content)


@pytest.mark.parametrize(
    "harm", [flip, lambda file, _: file.unlink(), lambda file, _: file.write_bytes(b"")]
)
def test_harm_to_any_file_is_an_error_on_reading_and_in_verify(path, read, contents, command, harm):
    chance = random.Random(0)
    for file, content in sorted(contents().items()):
        harm(file, chance)
        with pytest.raises(DamagedStoreError, match=re.escape(str(file))):
            read(path)
        assert str(file) in command("verify", path, status=1)
        file.write_bytes(content)
    assert command("verify", path).startswith("OK")


def test_two_sound_chunks_in_each_others_place_are_found(path, stream, command):
    stream.append([[1.0]])
    stream.append([[2.0]])
    first, second = path.rglob("c.0.0")
    contents = first.read_bytes(), second.read_bytes()
    first.write_bytes(contents[1])
    second.write_bytes(contents[0])
    assert command("verify", path, status=1).count("does not match") == 2
    with pytest.raises(DamagedStoreError):
        stream.to_dask().compute()


def test_a_commit_from_another_store_is_found(path, stream, tmp_path, command):
    for target in [stream, Stream(tmp_path / "other")] * 3:
        target.append([[1.0]])
    shutil.copy(tmp_path / "other/log/000000000002.json", path / "log")
    assert "does not follow" in command("verify", path, status=1)


def test_nothing_is_appended_in_place_of_a_lost_last_commit(path, stream):
    stream.append([[1.0]])
    stream.append([[2.0]])
    (path / "log/000000000002.json").unlink()
    with pytest.raises(DamagedStoreError, match=r"2\.json is missing"):
        stream.append([[3.0]])


def test_the_advice_for_a_lost_head_works(path, stream):
    stream.append([[1.0]])
    stream.append([[2.0]])
    (path / "head.json").unlink()
    with pytest.raises(DamagedStoreError, match="Copy the last file in log/"):
        len(stream)
    shutil.copy(path / "log/000000000002.json", path / "head.json")
    assert len(stream) == 2


def test_compact_deletes_nothing_from_a_store_whose_lists_it_cannot_read(
    path, commit, contents, command
):
    for length in 100, 101:
        manifest = commit({"x": np.arange(length)}).commit.content["steps"]["a"]["manifest"]
    (path / "data" / manifest["name"]).unlink()
    before = contents()
    command("compact", path, "--keep", 1, "--grace", 0, status=1)
    assert contents() == before


def test_a_newer_format_is_refused_plainly(path, stream, command):
    stream.append([[1.0]])
    marker = json.loads((path / "zarr.json").read_text())
    marker["attributes"]["daskmm"] = {"format": 4}
    (path / "zarr.json").write_text(json.dumps(marker))
    with pytest.raises(StoreError, match=r"format 4.*Upgrade"):
        Stream(path)
    assert "Upgrade" in command("status", path, status=2)


def test_a_disk_without_hard_links_is_refused(stream, monkeypatch, contents):
    def link(*_):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    monkeypatch.setattr(os, "link", link)
    with pytest.raises(StoreError, match="refuses hard links"):
        stream.append([[1.0]])
    assert not contents()


def test_storage_that_cannot_refuse_a_second_create_is_refused(stream, monkeypatch, contents):
    monkeypatch.setattr(LocalFiles, "create", lambda self, key, data: not self.write({key: data}))
    with pytest.raises(StoreError, match="created twice"):
        stream.append([[1.0]])
    assert not contents()
