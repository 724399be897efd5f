import os
import pickle
import tracemalloc
import weakref
from enum import Enum

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import zarr
from numpy.testing import assert_array_equal
from scipy import sparse

from daskmm import Stream
from daskmm.base.inputs import as_rows
from daskmm.errors import InputError
from daskmm.store import rows
from daskmm.store.errors import StartOverError, StoreError
from daskmm.store.intake import AppendPart
from daskmm.store.rowsets import RowSet
from daskmm.store.upkeep import compact, rollback

X = np.arange(120.0).reshape(40, 3)


@pytest.fixture
def small_segments(monkeypatch):
    monkeypatch.setattr(rows, "SEGMENT_BYTES", 96)


def read(stream):
    return stream.to_dask().compute()


def extra(stream, key):
    return stream._snapshot().extras()[key].tolist()


def test_opening_and_empty_appends_create_nothing(stream, path):
    assert (len(stream), stream.columns) == (0, None)
    assert stream.append(X[:0]) == stream.append([]) == 0
    assert not path.exists()
    with pytest.raises(StoreError, match="no stream"):
        stream.to_dask()


def test_two_handles_append_in_turn(path):
    first, second = Stream(path), Stream(path)
    assert first.append(X[:10]) == second.append(X[10:20]) == 10
    first.append(X[20:])
    assert_array_equal(read(second), X)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float32", ">f8"])
def test_values_keep_their_type(stream, dtype):
    stream.append(np.asfortranarray(X.astype(dtype)))
    assert_array_equal(read(stream), X.astype(np.dtype(dtype).name), strict=True)


def test_a_wider_type_is_never_cut_down(stream):
    stream.append(np.array([[1, 255]], np.uint8))
    stream.append([[0.1, -300.0]])
    assert read(stream).tolist() == [[1, 255], [0.1, -300]]


@pytest.mark.parametrize("layout", ["dense", "sparse", "text"])
def test_any_range_of_rows_reads_back(stream, small_segments, layout):
    texts = np.array([f"é\0\n{row}" * (row % 9) for row in range(40)], object)
    given = {"dense": X, "sparse": sparse.csr_array(X * (X % 4 == 0)), "text": texts}[layout]
    for start, stop in [(0, 1), (1, 18), *((row, row + 2) for row in range(18, 40, 2))]:
        stream.append(given[start:stop], ids=range(start, stop))
    for start, stop in [(0, 40), (3, 3), (5, 6), (7, 39), (40, 40)]:
        table = stream._snapshot().read(start, stop)
        lazy = stream._snapshot().only(RowSet.between(start, stop)).to_dask().compute()
        for found in table.X, lazy:
            assert found.shape == given[start:stop].shape
            assert (found != given[start:stop]).sum() == 0
        assert table.extras["ids"].tolist() == list(range(start, stop))
    with pytest.raises(StoreError, match="not within"):
        stream._snapshot().read(30, 41)


def test_sparse_rows_are_never_made_dense(stream):
    wide = sparse.coo_matrix(([1.0, 2.0], ([0, 999], [5, 10**10])), shape=(1000, 10**10 + 1))
    stream.append(wide)
    assert read(stream)[999, 10**10] == 2


@pytest.mark.parametrize("first", [np.asarray, sparse.csr_array])
def test_the_first_append_decides_between_dense_and_sparse(stream, first):
    for convert in first, np.asarray, sparse.csc_array:
        stream.append(convert(X))
    assert type(read(stream)) is type(first(X))
    assert (read(stream) != np.tile(X, (3, 1))).sum() == 0


@pytest.mark.parametrize("first", ["bool", "int8", "float32"])
@pytest.mark.parametrize("second", ["bool", "uint8", "float16", ">f4", "int64"])
def test_dense_rows_of_any_type_join_a_sparse_stream(stream, first, second):
    stream.append(sparse.eye_array(2, dtype=first))
    stream.append(np.ones((1, 2), second))
    assert stream.to_dask().compute().toarray().tolist() == [[1, 0], [0, 1], [1, 1]]


def test_kinds_of_str_are_stored_as_their_text(stream):
    state = Enum("State", {"ON": "on"}, type=str)
    stream.append(np.array(["a", "é"]), y=[state.ON, "off"], ids=[*np.array(["x", "y"])])
    table = stream._snapshot().read()
    assert table.X.tolist() == ["a", "é"]
    assert [values.tolist() for values in table.extras.values()] == [["on", "off"], ["x", "y"]]


def test_a_mapped_file_is_not_read_into_memory(stream, tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "SEGMENT_BYTES", 2**18)
    mapped = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", np.float32, (2**16, 64))
    tracemalloc.start()
    stream.append(mapped)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < mapped.nbytes / 4


def test_plain_zarr_reads_a_segment(stream, path):
    times = np.array(["2024-01-01", "NaT"], "M8[ms]")
    stream.append(X[:2], y=["é", "b"], ids=[7, 8], times=times)
    (folder,) = (path / "data").iterdir()
    group = zarr.open_group(folder, mode="r")
    assert_array_equal(group["X"][:], X[:2], strict=True)
    assert group["y"][:].tolist() == ["é", "b"]
    assert group["times"][0] == times[0]
    assert group["times_absent"][:].tolist() == [False, True]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([2**60 + 1, None], [2**60 + 1, None]),
        (pd.Series([2**60 + 1, None], dtype="Int64"), [2**60 + 1, None]),
        (pa.array([2**60 + 1, None]), [2**60 + 1, None]),
        (np.ma.array([2**60 + 1, 0], mask=[0, 1]), [2**60 + 1, None]),
        (np.array([0.5, np.nan]), [0.5, None]),
        ([1, 0.5], [1, 0.5]),
        (np.array(["007", ""]), ["007", ""]),
        (pd.Categorical(["a", None]), ["a", None]),
        (pd.Series(["a", "b"], index=[9, 3]), ["a", "b"]),
        ([True, None], [True, None]),
        (da.arange(2, chunks=1), [0, 1]),
    ],
)
def test_labels_keep_their_values_and_may_be_absent(stream, given, expected):
    stream.append(X[:1])
    stream.append(X[:2], y=given)
    stream.append(X[:1], y=[None])
    assert extra(stream, "y") == [None, *expected, None]


def test_times_with_a_zone_become_utc(stream):
    stream.append(X[:1], times=["2024-01-31T13:00+01:00"])
    stream.append(X[:1], times=pd.DatetimeIndex(["2024-01-31 07:00"], tz="America/New_York"))
    stream.append(X[:1], times=np.array(["2024-01-31T12"], "M8[h]"))
    assert (stream._snapshot().extras()["times"] == np.datetime64("2024-01-31T12:00")).all()


def test_columns_are_matched_by_name(stream):
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    stream.append(frame)
    stream.append(frame[["c", "a", "b"]])
    stream.append(dd.from_pandas(frame[["b", "c", "a"]], npartitions=3))
    stream.append(X)
    assert_array_equal(read(stream), np.tile(X, (4, 1)))
    assert as_rows(stream).names == ("a", "b", "c")


def with_cell(value):
    cells = X.astype(object if isinstance(value, str) else float)
    cells[33, 1] = value
    return cells


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": with_cell("n/a")}, "'n/a' at row 33, column 1"),
        ({"X": with_cell(np.nan)}, "row 33, column 1"),
        ({"X": da.from_array(with_cell(np.inf), chunks=10)}, "row 33, column 1"),
        ({"X": X[:, :2]}, "has 3 columns, but these rows 2"),
        ({"X": da.ones((4, 2))}, "has 3 columns, but these rows 2"),
        ({"X": X[0]}, "2D"),
        ({"X": ["text"]}, "rows of numbers"),
        ({"X": ["text", None]}, "None at row 1"),
        ({"X": "text"}, "one string"),
        ({"X": pd.DataFrame(X, columns=[*"abz"])}, "Missing: 'c'. Not in the stream: 'z'"),
        ({"X": pd.DataFrame(X, columns=[*"aab"])}, "2 columns are named 'a'"),
        ({"X": X, "y": [1, 2]}, "40 rows, but y has 2"),
        ({"X": da.from_array(X), "y": [1, 2]}, "40 rows, but y has 2"),
        ({"X": X, "y": X}, "one value for each row"),
        ({"X": X[:2], "y": ["a", "b"]}, "labels are numbers"),
        ({"X": X[:2], "y": ["a", 1]}, "holds int and str"),
        ({"X": X[:1], "ids": [0.5]}, "ids are int64"),
        ({"X": X[:1], "times": ["01/02/2024"]}, "no date"),
        ({"X": X[:1], "times": ["9999-12-31"]}, "outside the years"),
        ({"X": X, "batch_id": 7}, "must be a string"),
    ],
)
def test_a_bad_append_is_refused_whole(stream, contents, arguments, message):
    stream.append(pd.DataFrame(X, columns=[*"abc"]), y=range(40), ids=range(40))
    before = contents()
    with dask.config.set(scheduler="sync"), pytest.raises(InputError, match=message):
        stream.append(**arguments)
    assert contents() == before


def test_broken_unicode_is_refused(stream):
    with pytest.raises(InputError, match="not valid Unicode"):
        stream.append(["\udc80"])


def test_a_repeated_batch_changes_nothing_however_it_is_cut(stream, contents, small_segments):
    y = ["a", None] * 20
    stream.append(X, y, batch_id="first")
    for number in range(20):
        stream.append(X[:1], batch_id=f'é"\\{number}')
    compact(stream._log, keep=1, grace=0)
    before = contents()
    assert stream.append(X, y, batch_id="first") == 0
    assert stream.append(da.from_array(X.astype(int), chunks=7), y, batch_id="first") == 0
    assert stream.append(X[:1], batch_id='é"\\11') == 0
    changed = np.where(X == 119, 0, X)
    for other in [(changed, y), (X[:39], y[:39]), (X, ["a"] * 40), (X,), (X, y, X[:, 0]), (X[:0],)]:
        with pytest.raises(InputError, match="'first', with other content"):
            stream.append(*other, batch_id="first")
    assert contents() == before


def test_chunks_are_one_commit_and_are_not_held(stream):
    alive = []

    def chunks(fail):
        for start in range(0, 40, 5):
            assert len(stream) == 0
            assert sum(held() is not None for held in alive) <= 1
            part = X[start : start + 5].copy()
            alive.append(weakref.ref(part))
            yield AppendPart(part, columns=[*"abc"])
        if fail:
            raise InputError("The file ends early.")

    with pytest.raises(InputError, match="ends early"):
        stream._append_chunks(chunks(fail=True))
    alive.clear()
    assert stream._append_chunks(chunks(fail=False), "file") == 40
    assert stream._snapshot().appends() == [{"stop": 40, "version": 1, "id": "file"}]
    assert_array_equal(read(stream), X)


def test_a_batch_that_another_writer_commits_meanwhile_is_not_doubled(stream):
    def chunks():
        yield AppendPart(X)
        stream.append(X, batch_id="same")

    assert stream._append_chunks(chunks(), "same") == 0
    assert len(stream) == 40


def test_racing_to_create_never_mixes_up_columns(stream):
    def chunks():
        yield AppendPart(X, columns=[*"abc"])
        stream.append(pd.DataFrame(X, columns=[*"cba"]))

    with pytest.raises(StartOverError, match="another order"):
        stream._append_chunks(chunks())
    assert len(stream) == 40


def test_small_dask_blocks_at_an_odd_offset(stream):
    stream.append(X[:5])
    stream.append(da.from_array(X[5:], chunks=(10, 2)), y=np.arange(35))
    assert_array_equal(read(stream), X)
    assert extra(stream, "y") == [None] * 5 + list(range(35))


def test_dask_blocks_of_unknown_length_meet_their_labels(stream):
    lazy = da.from_array(X, chunks=(10, -1))
    kept = lazy[(lazy[:, 0] < 9) | (lazy[:, 0] > 100)]
    stream.append(kept, y=kept[:, 0])
    assert extra(stream, "y") == read(stream)[:, 0].tolist() == [0, 3, 6, *range(102, 120, 3)]


def test_zarr_arrays_streams_and_lazy_text_can_be_appended(stream, tmp_path):
    stream.append(zarr.create_array(tmp_path / "plain", data=X, chunks=(7, 2)))
    stream.append(stream)
    assert_array_equal(read(stream), np.tile(X, (2, 1)))
    texts = Stream(tmp_path / "texts")
    with dask.config.set(scheduler="sync"):
        texts.append(db.from_sequence(["a", "b"], npartitions=2), y=[1, 2])
    texts.append(dd.from_pandas(pd.Series(["c", "d"]), npartitions=2))
    assert read(texts).tolist() == [*"abcd"]


def test_workers_write_and_read_by_themselves(tmp_path, monkeypatch, on_cluster):
    monkeypatch.chdir(tmp_path)
    stream = Stream("relative.zarr")
    monkeypatch.setattr(rows, "write_rows", None)
    monkeypatch.setattr(rows, "Segment", None)  # This process can now neither write nor read rows.
    monkeypatch.setattr("daskmm.store.transaction.write_segment", None)
    with on_cluster():
        stream.append(da.from_array(X, chunks=(10, -1)), ids=range(40))
        assert_array_equal(read(pickle.loads(pickle.dumps(stream))), X)
    assert os.listdir(tmp_path) == ["relative.zarr"]


def test_a_position_holds_until_its_rows_are_replaced(stream, tmp_path):
    for start in 0, 10, 20:
        stream.append(X[start : start + 10])
    early, late = stream._snapshot().position(10), stream._snapshot().position(15)
    assert [batch["stop"] for batch in stream._snapshot().appends(10)] == [20, 30]
    compact(stream._log, keep=9, grace=0)
    assert stream._snapshot().holds(late)
    rollback(stream._log, 1)
    assert not stream._snapshot().holds(late)
    stream.append(X)
    assert stream._snapshot().holds(early)
    assert not stream._snapshot().holds(late)
    other = Stream(tmp_path / "other")
    other.append(X[:10])
    assert not other._snapshot().holds(early)
