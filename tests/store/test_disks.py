"""Full disks, and what each platform needs to make a write durable."""

import errno
import fcntl
import os
import re
import resource
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

from daskmm import CIPCA, Stream, save
from daskmm.store import local

X = np.random.default_rng(0).random((200, 200))


@contextmanager
def no_room():
    """Past this limit a write fails as on a full disk: with an error that names no file."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_names_the_file_of_a_store(stream, path, tmp_path):
    stream.append(X[:1])
    model = CIPCA().fit(X)
    with pytest.raises(OSError, match=re.escape(f"{path}/data/")), no_room():
        stream.append(X)
    with pytest.raises(OSError, match=re.escape(f"{tmp_path}/model/data/")), no_room():
        save(model, tmp_path / "model")
    assert len(stream) == 1


@pytest.mark.parametrize("name", ["rows.csv", "rows.csv.gz", "rows.parquet", "rows.zarr"])
def test_a_full_disk_names_the_file_of_an_export(stream, path, command, tmp_path, name):
    stream.append(X)
    with no_room():
        said = command("export", path, "--out", tmp_path / name, status=1)
    assert str(tmp_path / name) in said
    assert not (tmp_path / name).exists()


def test_on_windows_files_are_synced_and_folders_never_opened(path, monkeypatch):
    opened, really_open = [], os.open

    def as_on_windows(file, flags, *rest, **options):
        assert not os.path.isdir(file)
        opened.append(flags)
        return really_open(file, flags, *rest, **options)

    with monkeypatch.context() as patch:
        patch.setattr(local, "sys", SimpleNamespace(platform="win32"))
        patch.setattr(os, "open", as_on_windows)
        Stream(path).append(X[:1])
    assert set(opened) == {os.O_RDWR}


@pytest.mark.parametrize("refusal", [None, errno.ENOTSUP, errno.EIO])
def test_on_macos_the_drive_is_flushed_where_it_can_be(tmp_path, monkeypatch, refusal):
    calls = []

    def control(descriptor, request):
        calls.append(request)
        if refusal:
            raise OSError(refusal, os.strerror(refusal))

    monkeypatch.setattr(local, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", "full", raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("plain"))
    files = local.LocalFiles(str(tmp_path))
    if refusal == errno.EIO:
        with pytest.raises(OSError, match="Input/output"):
            files.sync("")
    else:
        files.sync("")
    assert calls == (["full", "plain"] if refusal == errno.ENOTSUP else ["full"])
