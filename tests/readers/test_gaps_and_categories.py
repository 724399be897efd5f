import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.spatial.distance import pdist

from daskmm.errors import InputError
from daskmm.readers.means import Means


def test_gaps_get_their_columns_mean(load, write, notes, tmp_path):
    path = write("a,b\n,1\n2,NA\n4,5\n")
    assert load(path, missing="impute").X.tolist() == [[3, 1], [2, 3], [4, 5]]
    assert "Imputed 2 missing values in 2 of 3 rows, by column means" in notes
    fixed = load(path, missing="impute", expect={"means": Means([7, 8])})
    assert fixed.X.tolist() == [[7, 1], [2, 8], [4, 5]]
    scipy.sparse.save_npz(tmp_path / "t.npz", scipy.sparse.csr_array([[np.nan], [0], [6]]))
    assert load(tmp_path / "t.npz", missing="impute").X.toarray().tolist() == [[3], [0], [6]]


def test_the_means_run_on_from_file_to_file(load, write):
    paths = write("a,b\n1,2\n3,4\n", "1.csv"), write("b,a\n9,\n", "2.csv")
    assert load(*paths, missing="impute").X[-1].tolist() == [2, 9]


def test_a_column_with_no_values_cannot_be_filled(load, write):
    with pytest.raises(InputError, match="column 'b': the column has no values"):
        load(write("a,b\n1,\n2,\n"), missing="impute", columns=("a,b",))


@pytest.mark.usefixtures("small_chunks")
def test_a_value_that_first_appears_far_down_has_its_column(load, write):
    frame = pd.DataFrame({"mode": ["idle", "run", ""] * 40 + ["fault"], "a": range(121)})
    rows = load(write(frame.to_csv(index=False)), categorical=("mode",))
    expected = pd.get_dummies(frame, prefix_sep="=")
    assert rows.columns[:5] == tuple(expected)
    assert np.array_equal(rows.X, np.c_[expected, np.zeros((121, 8))])


def test_values_of_later_files_are_apart_from_all_others(load, write):
    first = load(write("a,mode\n1,3\n1,run\n"), categorical=("mode",))
    expect = {"columns": first.columns, "width": len(first.columns)}
    later = load(write("Mode,a\n3.0,1\nrun,1\nfault,1\noff,1\nfault,1\n"), expect=expect)
    assert np.array_equal(later.X[:2], first.X)
    assert np.array_equal(later.X[2], later.X[4])
    assert np.allclose(pdist(later.X[:3]), np.sqrt(2))
    assert np.linalg.norm(later.X[2] - later.X[3]) > 0.5
    with pytest.raises(InputError, match="no categorical column 'a'"):
        load(write("a,mode\n1,3\n"), categorical=("a",), expect=expect)


def test_a_column_of_names_stays_narrow(load, write):
    rows = load(write("n\n" + "".join(f"n{at}\n" for at in range(500))), categorical=("n",))
    assert rows.X.shape == (500, 108)
    assert len(np.unique(rows.X, axis=0)) == 500


def test_a_text_column_that_is_left_out_names_the_flag(load, write, notes):
    load(write("a,mode\n1,idle\n"))
    assert "--categorical" in str(notes)


def test_kept_columns_are_no_measurements_unless_named(load, write):
    path = write("customer,a,b\n007,1,\n008,2,3\n")
    rows = load(path, keep=("customer",), missing="drop")
    assert (rows.X.tolist(), list(rows.kept["customer"])) == ([[2, 3]], ["008"])
    rows = load(path, keep=("a",), columns=("a",))
    assert (rows.X.tolist(), list(rows.kept["a"])) == ([[1], [2]], ["1", "2"])


def test_new_values_and_near_spellings_are_pointed_out(load, write, notes):
    first = load(write("a,mode\n1,run\n2,idle\n"), categorical=("mode",))
    assert not any("Hint" in note or "of their own" in note for note in notes)
    load(write("a,mode\n1,Run\n"), expect={"columns": first.columns, "width": first.X.shape[1]})
    assert "Values of mode without a column of their own: Run" in notes
    assert "Hint: in mode, 'run' and 'Run' count as two values" in notes


def test_a_formulas_error_is_a_gap_in_csv_too(load, write):
    assert load(write("a,b\n1,2\n#DIV/0!,3\n5,4\n"), missing="impute").X[1, 0] == 3
