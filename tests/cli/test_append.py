from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from PIL import Image

from daskmm import Stream
from daskmm.cli.main import main


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr("daskmm.readers.limits.CHUNK_CHARACTERS", 200)


def append(text, options="", name="in.csv"):
    Path(name).write_text(text)
    return main(["append", "s.zarr", name, *options.split()])


def stored(path="s.zarr"):
    return Stream(path)._snapshot().read()


def test_columns_are_matched_by_name_and_extras_kept(capsys):
    roles = "--label kind --id n --time t"
    assert append("n,t,a,b,kind\n007,2024-01-02,1,2,cat\n", roles) == 0
    assert append("B;A;kind;t;n\n4,5;3;;2024-01-03;8\n", roles) == 0
    rows = stored()
    assert rows.X.tolist() == [[1, 2], [3, 4.5]]
    assert rows.extras["y"].tolist() == ["cat", None]
    assert rows.extras["ids"].tolist() == ["007", "8"]
    assert rows.extras["times"][1] == np.datetime64("2024-01-03")
    assert Stream("s.zarr").columns == ["a", "b"]
    assert capsys.readouterr().out.endswith("Appended 1 row. s.zarr has 2 rows.\n")


def test_other_columns_are_refused_with_the_difference(capsys):
    append("a,b\n1,2\n")
    assert append("a,c\n1,2\n") == 2
    assert "Missing: b. Extra: c." in capsys.readouterr().err


def test_a_bad_cell_far_down_leaves_the_stream_as_it_was(capsys):
    append("a,b\n1,2\n")
    assert append("a,b\n" + "3,4\n" * 200 + "5,x\n") == 2
    assert "in.csv, line 202, column 'b'" in capsys.readouterr().err
    assert stored().X.tolist() == [[1, 2]]
    assert main(["verify", "s.zarr"]) == 0


def test_a_batch_is_added_once():
    text = "a,b\n" + "3,4\n" * 200
    assert [append(text, "--batch-id monday") for _ in range(2)] == [0, 0]
    assert append(text + "5,6\n", "--batch-id monday") == 2
    assert len(Stream("s.zarr")) == 200


@pytest.mark.parametrize(
    ("last", "expected"), [("-2", [1, -2]), ("A", ["1", "A"]), ("01", ["1", "01"])]
)
def test_labels_are_numbers_only_if_all_are(last, expected):
    assert append("a,y\n" + "0.5,1\n" * 100 + f"0.5,{last}\n", "--label y") == 0
    assert stored().extras["y"].tolist() == expected[:1] * 100 + expected[1:]


def test_labels_take_the_type_of_the_stream(capsys):
    Stream("s.zarr").append([[1.0]], y=[5], ids=[1])
    assert append("a,y,n\n2,+1,2\n", "--label y --id n") == 0
    assert append("a,y,n\n2,cat,3\n", "--label y --id n") == 2
    assert "line 2: the label 'cat'" in capsys.readouterr().err
    assert [values.tolist() for values in stored().extras.values()] == [[5, 1], [1, 2]]


def test_text():
    assert append('{"title": "Hi", "body": "=there"}\n', "--text title,body", "in.jsonl") == 0
    assert stored().X.tolist() == ["Hi\n=there"]


def test_a_narrower_sparse_file_is_padded():
    assert append("1 3:7\n", name="first") == append("0 1:5\n", name="second") == 0
    assert stored().X.toarray().tolist() == [[0, 0, 7], [5, 0, 0]]


def test_images_and_a_stream_as_input():
    Path("in/cat").mkdir(parents=True)
    Image.new("L", (2, 1), 9).save("in/cat/a.png")
    assert main(["append", "s.zarr", "in"]) == 0
    Stream("s.zarr").append([[1, 2]])
    assert main(["append", "copy.zarr", "s.zarr"]) == 0
    rows = stored("copy.zarr")
    assert rows.X.tolist() == [[9, 9], [1, 2]]
    assert rows.extras["y"].tolist() == ["cat", None]
    assert rows.extras["ids"].tolist() == ["cat/a.png", None]


def test_gaps_are_filled_from_the_rows_before_their_batch():
    append("a,b\n2,1\n4,1\n")
    assert append("a,b\n,1\n", "--missing impute --batch-id monday") == 0
    append("a,b\n900,1\n")
    assert append("a,b\n,1\n", "--missing impute --batch-id monday") == 0
    assert stored().X[:, 0].tolist() == [2, 4, 3, 900]


def test_a_new_category_fits_the_stream():
    assert append("a,mode\n1,idle\n", "--categorical mode") == 0
    assert append("a,mode\n1,fault\n1,idle\n", "--categorical mode") == 0
    idle, fault, again = stored().X
    assert np.array_equal(idle, again)
    assert np.linalg.norm(idle - fault) == pytest.approx(np.sqrt(2))


def test_kept_columns_last_until_the_export():
    append("a\n0\n")
    assert append("a,Customer,y\n1,007,=x\n", "--keep customer,y --batch-id one") == 0
    assert append("a,Customer,y\n1,008,=x\n", "--keep customer,y --batch-id one") == 2
    assert append("customer,a\n12000000000,2\n", "--keep customer") == 0
    for call in ("compact s.zarr", "verify s.zarr", "append copy.zarr s.zarr"):
        assert main(call.split()) == 0
    for out in ("out.xlsx", "out.zarr"):
        assert main(["export", "copy.zarr", "--out", out]) == 0
    table = pd.read_excel("out.xlsx", engine="openpyxl", dtype=str).fillna("")
    customers = ["", "007", "12000000000"]
    assert table.to_dict("list") == {"Customer": customers, "y": ["", "=x", ""], "a": list("012")}
    assert list(zarr.open("out.zarr")["Customer"][:]) == customers
