from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from daskmm import Workflow, load, run
from daskmm.jobs.state.notes import set_aside_files
from daskmm.store.files import open_files


@pytest.fixture
def put(toml):
    def put(name, X):
        pd.DataFrame(X, columns=[*"abc"]).to_csv(toml.parent / "incoming" / name, index=False)

    return put


def normal(seed, n_rows=200):
    return np.random.default_rng(seed).normal(size=(n_rows, 3))


def reasons(toml):
    return set_aside_files(open_files(toml.parent / "model.zarr"))


@pytest.mark.parametrize("name", ["0.csv", "2.csv"], ids=["first", "later"])
@pytest.mark.parametrize(
    ("value", "cells"),
    [
        (1e15, np.s_[4, 1]),
        (1e300, np.s_[4, 1]),
        (-9.99e36, np.s_[4:150, 1]),
        (-9.99e36, np.s_[4, 1:]),
    ],
)
def test_a_huge_cell_is_set_aside_and_named(toml, put, name, value, cells):
    X = normal(0)
    X[cells] = value
    put(name, X)
    put("1.csv", normal(1))
    record = run(toml)
    assert (record.rows, record.set_aside_names) == (200, (name,))
    assert f"{name}, line 6, column 'b': {value:.3g} is over" in reasons(toml)[name]
    assert load(toml.parent / "model.zarr").explained_variance_.max() < 2


@pytest.mark.parametrize("X", [[[1, 1e15, 1]], np.full((50, 3), -9.99e36)], ids=["one row", "all"])
def test_a_file_with_little_else_is_measured_against_the_stream(toml, put, X):
    put("1.csv", normal(1))
    put("2.csv", X)
    assert run(toml).set_aside_names == ("2.csv",)


HONEST = {
    "a new level": lambda random, night: random.normal(1e9 * (night > 1), 1, (200, 3)),
    "new units": lambda random, night: random.random((200, 3)) * [1, 1e9 ** (night > 1), 1],
    "a step within a file": lambda random, _: (
        random.normal(np.repeat([0, 1e9], [180, 20]), 1, (3, 200)).T
    ),
    "Cauchy": lambda random, _: random.standard_cauchy((2000, 3)),
    "lognormal": lambda random, _: random.lognormal(0, 5, (2000, 3)),
    "a column wakes": lambda random, night: (
        random.random((200, 3)) * [1, 1, 0] + [0, 0, 900 * night]
    ),
    "a large constant": lambda random, _: random.random((200, 3)) * [1, 1, 0] + [0, 0, 1.7e12],
    "single rows": lambda random, _: random.random((1, 3)) * [1e-9, 1, 1e9],
}


@pytest.mark.parametrize("kind", HONEST)
def test_honest_rows_pass(toml, put, kind):
    random = np.random.default_rng(0)
    for night in range(4):
        put(f"{night}.csv", HONEST[kind](random, night))
    assert (run(toml).appended, reasons(toml)) == (4, {})


def test_the_advice_lets_the_file_in(toml, put):
    put("day [1].csv", np.vstack([normal(0), [0, 1e15, 0]]))
    assert run(toml).set_aside == 1
    advice = reasons(toml)["day [1].csv"].partition("set ")[2].removesuffix(".")
    toml.write_text(advice + toml.read_text())
    assert (run(toml).rows, reasons(toml)) == (201, {})


def test_the_line_is_right_after_dropped_rows(toml, put):
    put("a.csv", np.vstack([[np.nan, 0, 0], [0, 1e15, 0], normal(0)]))
    run(replace(Workflow.from_file(toml), read={"missing": "drop"}))
    assert "line 3, column 'b'" in reasons(toml)["a.csv"]


def test_a_huge_cell_in_sparse_rows(toml):
    inbox = toml.parent / "incoming"
    for night in range(3):
        X = normal(night) * (normal(9) > 0)
        X[4, 1] = 1e15 if night == 1 else 1
        dump_svmlight_file(
            sparse.csr_matrix(X), [0] * 200, f"{inbox}/{night}.svm", zero_based=False
        )
    assert run(replace(Workflow.from_file(toml), inbox=inbox)).set_aside_names == ("1.svm",)
    assert "line 5, index 2: 1e+15" in reasons(toml)["1.svm"]
