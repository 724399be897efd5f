import os
import shutil
import tempfile

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from numpy.testing import assert_array_equal

from daskmm import Stream
from daskmm.errors import InputError
from daskmm.store import appending, upkeep
from daskmm.store.errors import StartOverError, StoreError
from daskmm.store.inspection import status, verify
from daskmm.store.intake import AppendPart
from daskmm.store.local import LocalFiles
from daskmm.store.models import ModelStore
from daskmm.store.snapshot import Snapshot
from daskmm.store.upkeep import compact, rollback


def values(stream, version=None):
    log = stream._log
    return Snapshot(log, log.resolve(version, log.head())).read().X[:, 0].tolist()


@pytest.fixture
def filled(stream):
    for number in range(10):
        stream.append([[number]], y=[number if number % 2 else None])
    return stream


def before_next(monkeypatch, owner, name, action):
    """Let another writer cut in just before the next call of a function."""
    original = getattr(owner, name)

    def cut_in(*arguments):
        monkeypatch.setattr(owner, name, original)
        action()
        return original(*arguments)

    monkeypatch.setattr(owner, name, cut_in)


def test_compact_merges_and_keeps_the_last_versions(filled, path):
    before = filled._snapshot().read()
    done = compact(filled._log, keep=3, grace=0)
    assert (done.merged_segments, done.oldest_version) == (10, 8)
    assert filled._snapshot().read().equals(before)
    assert status(filled._log)["segments"] == 1
    assert values(filled, 8) == [*range(8)]
    with pytest.raises(StoreError, match="removed by compact"):
        rollback(filled._log, 7)
    assert compact(filled._log, keep=3, grace=0).freed_bytes == 0
    assert compact(filled._log, keep=1, grace=0).freed_bytes > 0
    assert len([*path.rglob("c.0.0")]) == 1
    assert values(filled, 10) == [*range(10)]


def test_nothing_recent_is_deleted(filled, contents):
    before = contents().keys()
    done = compact(filled._log, keep=1, grace=3600)
    assert (done.freed_bytes, done.oldest_version) == (0, 1)
    assert before <= contents().keys()
    assert compact(filled._log, keep=1, grace=0).freed_bytes == done.waiting_bytes > 0
    assert compact(filled._log, keep=1, grace=3600).waiting_bytes == 0


def test_a_lazy_reader_outlives_a_compaction(filled):
    lazy, snapshot = filled.to_dask(), filled._snapshot()
    filled.append([[0.5]])
    compact(filled._log, keep=1, grace=0)
    assert_array_equal(lazy.compute(), np.arange(10)[:, None], strict=True)
    assert snapshot.read(2, 4).extras["y"].tolist() == [None, 3]


def test_a_writer_within_the_grace_period_is_left_alone(filled):
    def chunks():
        yield AppendPart([[10]])
        compact(filled._log, keep=1, grace=3600)

    filled._append_chunks(chunks())
    assert values(filled) == [*range(11)]


def test_a_writer_that_lost_its_files_cannot_commit(filled):
    def chunks():
        yield AppendPart([[10]])
        compact(filled._log, keep=1, grace=0)

    with pytest.raises(StartOverError, match="Nothing was committed"):
        filled._append_chunks(chunks())
    assert values(filled) == [*range(10)]


def test_an_append_outlives_a_trim_of_the_pages_that_it_extends(filled, monkeypatch):
    for number in range(10, 15):
        filled.append([[number]])
    before_next(monkeypatch, appending, "extended", lambda: upkeep.trim(filled._log, 15))
    assert filled._append_chunks([AppendPart([[15]])]) == 1
    assert values(filled) == [*range(16)]


def test_a_trim_rewrites_rows_only_when_as_many_have_followed(filled):
    for added, merged in (0, 10), (3, 3), (7, 9):
        for number in range(added):
            filled.append([[number]])
        assert upkeep.trim(filled._log, 1).merged_segments == merged
    assert values(filled) == [*range(10), *range(3), *range(7)]


def test_a_reader_of_a_model_outlives_a_merge(commit):
    for length in range(100, 106):
        last = commit({"x": np.arange(length)})
    compact(last.log, keep=1, grace=0)
    assert last.read("a").state.arrays["x"].tolist() == [*range(105)]


def test_an_append_starts_over_by_itself(filled, monkeypatch):
    before_next(monkeypatch, LocalFiles, "create", lambda: compact(filled._log, 1, 0))
    assert filled.append([[10]]) == 1
    assert values(filled) == [*range(11)]


def test_a_save_starts_over_by_itself(commit, monkeypatch):
    first = commit({"x": np.arange(99)})
    before_next(monkeypatch, LocalFiles, "create", lambda: compact(first.log, 1, 0))
    assert commit({"x": np.arange(100)}, after=first).read("a").state.arrays["x"][-1] == 99


def test_an_append_during_a_merge_is_kept(filled, monkeypatch):
    before_next(monkeypatch, LocalFiles, "create", lambda: filled.append([[10]]))
    assert compact(filled._log, keep=1, grace=0).merged_segments == 10
    assert values(filled) == [*range(11)]


def test_a_rollback_during_a_merge_is_kept(filled, monkeypatch):
    before_next(monkeypatch, upkeep, "write_rows", lambda: rollback(filled._log, 4))
    compact(filled._log, keep=1, grace=0)
    assert values(filled) == [*range(4)]


def test_a_rollback_just_before_a_collection_keeps_its_files(commit, path, monkeypatch):
    commit({"x": np.zeros(99)})
    log = commit({"x": np.ones(99)}).log
    before_next(monkeypatch, LocalFiles, "create", lambda: rollback(log, 1))
    compact(log, keep=1, grace=0)
    assert ModelStore(path).checkpoint().read("a").state.arrays["x"].sum() == 0


def test_a_rollback_just_after_a_collection_is_refused(commit, monkeypatch):
    commit({"x": np.zeros(99)})
    log = commit({"x": np.ones(99)}).log
    before_next(monkeypatch, LocalFiles, "create", lambda: compact(log, 1, 0))
    with pytest.raises(StoreError, match="removed by compact"):
        rollback(log, 1)


def test_a_models_patches_are_merged(commit, path):
    for length in range(100, 106):
        log = commit({"x": np.arange(length)}).log
    assert compact(log, keep=1, grace=0).merged_segments == 6
    assert len([*path.rglob("c.0")]) == 1
    assert ModelStore(path).checkpoint(6).read("a").state.arrays["x"].tolist() == [*range(105)]


def test_scratch_files_of_dead_writers_are_collected(filled, path):
    for name in ".daskmm-old", ".daskmm-new":
        (path / name).touch()
    os.utime(path / ".daskmm-old", (0, 0))
    compact(filled._log, keep=1, grace=0)
    assert [file.name for file in path.glob(".daskmm-*")] == [".daskmm-new"]


class StreamAgainstLists(RuleBasedStateMachine):
    """The oracle keeps, for each version, a list of (batch id, values)."""

    @initialize()
    def create(self):
        self.folder = tempfile.mkdtemp()
        self.stream = Stream(self.folder)
        self.stream.append([[0]])
        self.versions, self.changes, self.promised = [[], [(None, [0])]], [1], 1

    def teardown(self):
        if hasattr(self, "folder"):
            shutil.rmtree(self.folder)

    def record(self, batches):
        self.changes.append(len(self.versions))
        self.versions.append(batches)

    @rule(
        new=st.lists(st.integers(0, 1), min_size=1, max_size=5),
        batch_id=st.sampled_from([None, "a", "b", "c"]),
    )
    def append(self, new, batch_id):
        chunks = [AppendPart([[value]], y=[value]) for value in new]
        known = dict(self.versions[-1]).get(batch_id) if batch_id else None
        if known is None:
            assert self.stream._append_chunks(chunks, batch_id) == len(new)
            self.record([*self.versions[-1], (batch_id, new)])
        elif known == new:
            assert self.stream._append_chunks(chunks, batch_id) == 0
        else:
            with pytest.raises(InputError):
                self.stream._append_chunks(chunks, batch_id)

    @rule(keep=st.integers(1, 4), grace=st.sampled_from([0, 0, 3600]))
    def compact(self, keep, grace):
        compact(self.stream._log, keep, grace)
        self.versions += [self.versions[-1]] * (
            self.stream._log.head().version + 1 - len(self.versions)
        )
        if grace == 0:
            self.promised = max(self.promised, self.changes[-keep:][0])

    @rule(back=st.integers(0, 6))
    def rollback(self, back):
        version = max(1, len(self.versions) - 1 - back)
        if version >= self.promised:
            rollback(self.stream._log, version)
            self.record(self.versions[version])
        else:
            with pytest.raises(StoreError):
                rollback(self.stream._log, version)

    @rule()
    def reopen(self):
        self.stream = Stream(self.folder)

    @invariant()
    def kept_versions_are_right(self):
        assert not verify(self.stream._log).problems
        for version in range(self.promised, len(self.versions)):
            expected = [value for _, batch in self.versions[version] for value in batch]
            assert values(self.stream, version) == expected


TestStreamAgainstLists = StreamAgainstLists.TestCase
TestStreamAgainstLists.settings = settings(
    max_examples=15, stateful_step_count=16, derandomize=True, deadline=None, database=None
)
