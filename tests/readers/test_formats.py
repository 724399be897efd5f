import json

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import zarr
from sklearn.datasets import dump_svmlight_file

from daskmm.errors import InputError

X = np.random.default_rng(0).normal(size=(30, 4)).round(6)
Y = np.arange(30) % 3
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(y=Y)
ARFF = "% note\n@RELATION r\n" + "".join(f"@attribute {name} REAL\n" for name in "abcd")


def save_group(path):
    group = zarr.open_group(path, mode="w")
    group["X"], group["y"] = X, Y


WRITERS = {
    "t.csv.gz": lambda path: FRAME.to_csv(path),
    "t.parquet": lambda path: FRAME.set_axis(np.arange(30) ** 2).to_parquet(path, index=True),
    "t.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "lists.parquet": lambda path: pd.DataFrame({"v": list(X), "y": Y}).to_parquet(path),
    "lists.jsonl": lambda path: pd.DataFrame({"v": list(X), "y": Y}).to_json(
        path, orient="records", lines=True
    ),
    "fields.npy": lambda path: np.save(path, FRAME.to_records(index=False)),
    "t.npz": lambda path: np.savez(path, X=X.astype(">f8"), y=Y),
    "t.mat": lambda path: scipy.io.savemat(path, {"fea": X, "y": Y}),
    "sparse.mat": lambda path: scipy.io.savemat(path, {"A": scipy.sparse.csc_array(X), "y": Y}),
    "t.zarr": save_group,
    "t.arff": lambda path: path.write_text(
        ARFF + "@attribute 'y' {0,1,2}\n@data\n" + FRAME.to_csv(header=False, index=False)
    ),
}


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_rows(load, tmp_path, name):
    WRITERS[name](tmp_path / name)
    rows = load(tmp_path / name, label="Y")
    assert np.array_equal(scipy.sparse.csr_array(rows.X).toarray(), X)
    assert list(rows.labels.astype(int)) == list(Y)


@pytest.mark.parametrize(
    "name",
    [name for name in WRITERS if "json" not in name and "arff" not in name and "zarr" not in name],
)
@pytest.mark.parametrize("kept", [0, 0.1, 0.6])
def test_a_file_cut_short_is_a_plain_error(load, tmp_path, name, kept):
    WRITERS[name](path := tmp_path / name)
    content = path.read_bytes()
    path.write_bytes(content[: int(kept * len(content))])
    with pytest.raises(InputError, match=name):
        load(path)


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("zero_based", [True, False])
def test_libsvm(load, tmp_path, zero_based):
    dump_svmlight_file(X, Y, str(tmp_path / "data"), zero_based=zero_based, comment="hello")
    rows = load(tmp_path / "data")
    assert np.allclose(rows.X.toarray(), X, rtol=0, atol=1e-15)
    assert rows.labels.tolist() == Y.tolist()


def test_libsvm_files_share_a_width(load, write):
    first, second = write("+1 1:5\r\n", "a"), write("-1 3:7\n", "b")
    assert load(first, second).X.toarray().tolist() == [[5, 0, 0], [0, 0, 7]]
    assert load(first, expect={"width": 3}, zero_based=True).X.toarray().tolist() == [[0, 5, 0]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a", "1 1:2\n\n1 1:x\n", "line 3"),
        ("a", "1 1:2\n# note\n1 2:nan\n", "line 3, index 2: the value is missing"),
        ("a", "1 2000000000:1\n", "the limit is"),
        ("t.arff", ARFF + "@data\n1,2,3,4\n1,x,3,4\n", "line 9, column 'b'"),
        ("t.arff", ARFF + "@data\n1,2,?,4\n", "line 8, column 'c': the value is missing"),
        ("t.arff", ARFF + "@data\n{0 1}\n", "sparse ARFF"),
        ("t.jsonl", '{"a":1}\n\n{"a":"x"}\n{"a":2}', "line 3, column 'a': 'x' is not a number"),
        ("t.jsonl", '{"a":1}\n{"a":true}\n{"a":2}', "line 2, column 'a'"),
        ("t.jsonl", '{"a":1,"b":2}\n{"a":2}\n', "line 2, column 'b': the value is missing"),
        ("t.jsonl", '{"v":[1,2]}\n{"v":[1]}\n{"v":[3,4]}', "line 2, column 'v': a list of 1"),
        ("t.jsonl", '{"v":[1,2]}\n{"v":[1,"x"]}\n{"v":[3,4]}', "line 2, column 'v': 'x'"),
        ("t.jsonl", '{"a":1}\n{"a":', "line 2.*not JSON"),
        ("t.json", json.dumps([{"a": 1}]), "not one JSON object"),
        ("t.xlsx", "PK", "Save the sheet as CSV"),
    ],
)
def test_mistakes_are_named(load, write, name, text, message):
    with pytest.raises(InputError, match=message):
        load(write(text, name))


def test_arff_text(load, write, notes):
    text = "@relation r\n@attribute 'a b' numeric\n@attribute n string\n@data\n1,'it\\'s, é'\n"
    rows = load(write(text, "t.arff"), id="n")
    assert (rows.columns, rows.ids[0]) == (("a b",), "it's, é")


def test_parquet_keeps_its_types(load, tmp_path, notes):
    frame = pd.DataFrame({"x": np.float32([1, 2]), "zip": ["01234", "56789"]})
    frame["kind"] = pd.Categorical(["a", "b"])
    frame["t"] = pd.to_datetime(["2024-01-01T01:00+01:00"] * 2)
    frame.to_parquet(tmp_path / "t.parquet")
    rows = load(tmp_path / "t.parquet", label="kind", time="t")
    assert (rows.X.dtype, rows.columns, list(rows.labels)) == (np.float32, ("x",), ["a", "b"])
    assert rows.times[0] == np.datetime64("2024-01-01")
    assert "Left out as text: zip" in notes


def test_arrays(load, tmp_path):
    np.save(tmp_path / "t.npy", np.c_[X, Y])
    rows = load(tmp_path / "t.npy", label="5", exclude=("1",))
    assert np.array_equal(rows.X, X[:, 1:])
    assert list(rows.labels) == [str(label) for label in Y]
    zarr.save_array(tmp_path / "t.zarr", X.reshape(30, 2, 2))
    rows = load(tmp_path / "t.zarr")
    assert np.array_equal(rows.X, X)
    assert rows.image_shape == (2, 2)
    scipy.sparse.save_npz(tmp_path / "t.npz", scipy.sparse.coo_array(X))
    assert np.array_equal(load(tmp_path / "t.npz").X.toarray(), X)
    scipy.io.savemat(tmp_path / "t.mat", {"X": X[:2], "labels": np.array(["a", "bc"], object)})
    assert list(load(tmp_path / "t.mat").labels) == ["a", "bc"]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"train": X, "test": X}, "--array"),
        ({"X": X.T, "y": Y}, "transposed"),
        ({"X": X.astype(object)}, "not rows of numbers"),
        ({"X": X + 1j}, "not rows of numbers"),
        ({"X": np.where(X[7, 2] == X, np.nan, X)}, "row 8, column 3: the value is missing"),
    ],
)
def test_mistakes_in_arrays(load, tmp_path, arrays, message):
    np.savez(tmp_path / "t.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load(tmp_path / "t.npz")


def test_pickled_labels_are_never_loaded(load, tmp_path):
    np.savez(tmp_path / "t.npz", X=X, y=Y.astype(object))
    assert load(tmp_path / "t.npz").labels is None
    with pytest.raises(InputError, match="pickled"):
        load(tmp_path / "t.npz", label="y")


def test_files_are_matched_by_column_name(load, write, tmp_path):
    write("a,b\n1,2\n", "day2.csv")
    write("B,A\n4,3\n", "day10.csv")
    assert load(tmp_path).X.tolist() == [[1, 2], [3, 4]]
    assert load(tmp_path / "day*.csv").X.tolist() == [[1, 2], [3, 4]]
    with pytest.raises(InputError, match=r"Missing: b\. Extra: c"):
        load(tmp_path, write("a,c\n1,2\n", "other.txt"))
    with pytest.raises(InputError, match="does not exist"):
        load(tmp_path / "absent.csv")


def test_a_model_picks_its_columns(load, write, notes):
    expect = {"columns": ("v[0]", "v[1]", "a"), "width": 3, "ignore_others": True}
    rows = load(write('{"A": 3, "other": null, "n": 9, "v": [1, 2]}', "t.jsonl"), expect=expect)
    assert rows.X.tolist() == [[1, 2, 3]]
    assert "Left out as unknown to the model: n" in notes


@pytest.mark.parametrize("orient", ["columns", "index", "records", "split", "table", "values"])
def test_a_table_as_one_json_document_is_refused_with_the_remedy(load, tmp_path, orient):
    FRAME.to_json(tmp_path / "t.json", orient=orient)
    with pytest.raises(InputError, match="lines=True"):
        load(tmp_path / "t.json")


@pytest.mark.parametrize("shards", [None, (20, 4)])
def test_absent_zarr_chunks_are_pointed_out(load, notes, tmp_path, shards):
    zarr.create_array(tmp_path / "t.zarr", data=X, chunks=(10, 4), shards=shards)
    load(tmp_path / "t.zarr")
    assert "not stored" not in str(notes)
    (tmp_path / "t.zarr/c/0/0").unlink()
    load(tmp_path / "t.zarr")
    assert f"1 of {2 if shards else 3} chunks are not stored, and read as 0.0" in str(notes)
