import numpy as np
import pandas as pd
import pytest

from daskmm.errors import InputError
from daskmm.readers.writing import write_table

FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\tx", "  =1", "-1+2"]


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.csv.gz", "t.parquet"])
def test_chunks_come_back_exactly(tmp_path, name):
    values = np.random.default_rng(0).normal(size=4)
    ids = np.array(["007", 'a "b", c', "two\nlines", "é"])
    chunks = [{"id": ids[at : at + 2], "x": values[at : at + 2]} for at in (0, 2)]
    assert write_table(tmp_path / name, chunks) == 4
    if name.endswith("parquet"):
        back = pd.read_parquet(tmp_path / name)
    else:
        separator = "\t" if "tsv" in name else ","
        back = pd.read_csv(tmp_path / name, sep=separator, converters={"x": float})
    assert list(back["id"]) == list(ids)
    assert list(back["x"]) == list(values)


@pytest.mark.parametrize("wrap", [list, np.array, pd.Categorical])
def test_text_never_becomes_a_formula(tmp_path, wrap):
    write_table(tmp_path / "t.csv", [{"=name": wrap([*FORMULAS, "-1", "+2.5", "a=b"])}])
    back = pd.read_csv(tmp_path / "t.csv", dtype=str)
    assert list(back["'=name"]) == [f"'{text}" for text in FORMULAS] + ["-1", "+2.5", "a=b"]


def test_parquet_keeps_text_as_it_is(tmp_path):
    write_table(tmp_path / "t.parquet", [{"a": FORMULAS}])
    assert list(pd.read_parquet(tmp_path / "t.parquet")["a"]) == FORMULAS


def test_a_failure_leaves_the_old_file_and_no_scrap(tmp_path):
    def chunks():
        yield {"a": [1]}
        raise InputError("bad row")

    (tmp_path / "t.csv").write_text("old")
    with pytest.raises(InputError, match="bad row"):
        write_table(tmp_path / "t.csv", chunks())
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("name", "message"), [("t.xlsx", "End it in"), ("no/t.csv", "does not exist"), ("", "folder")]
)
def test_a_bad_destination_is_named(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        write_table(tmp_path / name, [{"a": [1]}])
