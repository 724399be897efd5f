"""Interruptions at every step, lost replies, the order of syncs, and real kills."""

import json
import os
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from daskmm import Stream
from daskmm.store import local
from daskmm.store.inspection import verify
from daskmm.store.local import LocalFiles
from daskmm.store.models import ModelStore
from daskmm.store.upkeep import compact


def interrupted(monkeypatch, operation, step):
    """Stop `operation` at one of its syncs, as a full disk would. Say if it got that far."""
    calls = count()

    def fsync(path):
        if next(calls) == step:
            raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(local, "_fsync", fsync)
        try:
            operation()
        except OSError:
            return True
    return next(calls) > step


@pytest.mark.parametrize("earlier", [0, 1])
def test_an_append_stopped_at_any_step_can_be_repeated(path, monkeypatch, earlier):
    def append(number):
        Stream(path).append([[number]], y=[number], batch_id=str(number))

    for step in count():
        shutil.rmtree(path, ignore_errors=True)
        for number in range(earlier):
            append(number)
        if not interrupted(monkeypatch, lambda: append(earlier), step):
            break
        assert len(Stream(path)) in (earlier, earlier + 1)
        append(earlier)
        table = Stream(path)._snapshot().read()
        assert table.X[:, 0].tolist() == table.extras["y"].tolist() == [*range(earlier + 1)]
        assert not verify(Stream(path)._log).problems
    assert step > 10


def test_a_save_stopped_at_any_step_leaves_the_old_model_or_the_new(path, commit, monkeypatch):
    for step in count():
        commit({"x": np.arange(99), "y": np.zeros(99)})
        new = {"x": np.arange(100), "y": np.ones(100)}
        if not interrupted(monkeypatch, lambda new=new: commit(new), step):
            break
        found = ModelStore(path).checkpoint().read("a").state.arrays
        assert (len(found["x"]), found["y"].sum()) in [(99, 0), (100, 100)]
    assert step > 10
    assert not verify(ModelStore(path).log).problems


def test_a_compaction_stopped_at_any_step_loses_nothing(stream, monkeypatch):
    stream.append([[-1]])
    for step in count():
        stream.append([[step]])
        stopped = interrupted(monkeypatch, lambda: compact(stream._log, 1, 0), step)
        assert stream._snapshot().read().X[:, 0].tolist() == [*range(-1, step + 1)]
        if not stopped:
            break
    assert step > 10


def test_everything_is_synced_before_the_commit_appears(path, stream, monkeypatch):
    events, link = [], os.link
    monkeypatch.setattr(local, "_fsync", events.append)

    def noting_link(source, target):
        assert events[-1] == source
        link(source, target)
        events.append(("link", target))

    monkeypatch.setattr(os, "link", noting_link)
    stream.append([[1.0]], y=["a"])
    moment = events.index(("link", path / "log/000000000001.json"))
    assert {path.parent, path, path / "data", *(path / "data").rglob("*")} <= {*events[:moment]}
    assert events[moment + 1] == path / "log"


@pytest.mark.parametrize("landed", [True, False])
def test_a_false_report_of_conflict_neither_doubles_nor_loses(stream, monkeypatch, landed):
    """After a lost reply the file in the way is our own. S3 also says 409 with nothing there."""
    stream.append([[0.0]])
    create = LocalFiles.create

    def once(self, key, content):
        monkeypatch.setattr(LocalFiles, "create", create)
        return landed and not create(self, key, content)

    monkeypatch.setattr(LocalFiles, "create", once)
    assert stream.append([[1.0]]) == 1
    assert stream._snapshot().read().X.tolist() == [[0], [1]]


def test_random_kills_among_racing_writers(tmp_path):
    run = [sys.executable, "-m", "benchmarks.store_kills", tmp_path, "--kills", "12"]
    done = subprocess.run(run, cwd=Path(__file__).parents[2], capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout)["acknowledged"]["append"] > 4
