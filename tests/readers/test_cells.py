import datetime
import shlex

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from daskmm.errors import InputError


def column(*cells):
    return "n;v\n" + "".join(f"{at};{cell}\n" for at, cell in enumerate(cells))


@pytest.mark.parametrize("marks", [",.", ".,", " ,", "\u00a0,", "\u202f,", "'.", " ."])
def test_thousands_marks(load, write, notes, marks):
    cells = ["2,311.6", "-1,234,567.25", "12.5", "4,000"]
    text = column(*(cell.translate(str.maketrans(",.", marks)) for cell in cells))
    assert list(load(write(text)).X[:, 1]) == [2311.6, -1234567.25, 12.5, 4000]
    assert "read thousands marks" in str(notes)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('a,v\n1.5,"2,311"\n2.5,987\n', [2311, 987]),
        ('a,v\n1,"1,234,567"\n2,"2,311"\n', [1234567, 2311]),
        ('a,v\n1,"12,34,567.5"\n2,3\n', [1234567.5, 3]),
    ],
)
def test_other_cells_settle_what_a_mark_means(load, write, text, expected):
    assert list(load(write(text)).X[:, 1]) == expected


@pytest.mark.parametrize("above", [0, 1200])
def test_an_unsettled_mark_is_asked_about(load, write, above):
    path = write("a,v\n" + "1,5\n" * above + '1,987\n2,"2,311"\n')
    with pytest.raises(InputError, match=r"--decimal , for decimals, or --decimal \. for thous"):
        load(path)
    assert [load(path, decimal=mark).X[-1, 1] for mark in ",."] == [2.311, 2311]


@pytest.mark.usefixtures("small_chunks")
def test_totals_below_several_chunks(load, write, notes):
    days = pd.date_range("2024-01-01", periods=100).strftime("%Y-%m-%d")
    text = "day,a\n" + "".join(f"{day},{at}\n" for at, day in enumerate(days))
    assert list(load(write(text + 'Total,"4,950.0"\n'), time="day", decimal=".").X) == list(
        range(100)
    )
    assert "left out the totals in line 102" in str(notes)
    assert len(load(write(text + "total,7\n"))) == 101


@pytest.mark.parametrize(
    "form",
    ["%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d"],
)
@pytest.mark.parametrize("clock", ["", " %H:%M", " %I:%M:%S %p"])
def test_dates_as_people_write_them(load, write, form, clock):
    times = pd.to_datetime(["2024-05-01", "2024-03-13", "2024-06-02"])
    times += pd.Timedelta(minutes=810 * bool(clock))
    assert list(load(write(column(*times.strftime(form + clock))), time="v").times) == list(times)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("01/03/2024", "2024-03-01"),
        ("1-3-2024 1:30 PM", "2024-03-01T13:30"),
        ("45352", "2024-03-01"),
        ("45352,5625", "2024-03-01T13:30"),
    ],
)
def test_the_advice_on_a_time_leads_to_it(load, write, cell, expected):
    path = write(column(cell))
    with pytest.raises(InputError, match="line 2, column 'v'") as refusal:
        load(path, time="v")
    form = shlex.split(str(refusal.value).split("--time-format")[1].rstrip("."))[0]
    assert load(path, time="v", time_format=form).times[0] == np.datetime64(expected)


def test_seconds_since_1970(load, write):
    with pytest.raises(InputError, match="--time-format epoch"):
        load(path := write(column(1706745600)), time="v")
    assert load(path, time="v", time_format="epoch").times[0] == np.datetime64("2024-02-01")


@pytest.mark.parametrize("cell", ["now", "today", "9999-12-31", "March", "Mar 2024", "03/14/2024"])
@pytest.mark.parametrize("form", [None, "%d/%m/%Y"])
@pytest.mark.usefixtures("small_chunks")
def test_what_is_no_time_is_named(load, write, cell, form):
    with pytest.raises(InputError, match="line 42, column 'v'"):
        load(write(column(*["13/03/2024"] * 40, cell)), time="v", time_format=form)


@pytest.mark.parametrize("kind", [datetime.date, datetime.datetime])
def test_a_far_date_in_parquet_does_not_wrap_round(load, tmp_path, kind):
    table = pa.table({"t": [kind(2024, 1, 1), kind(9999, 12, 31)], "a": [1, 2]})
    pyarrow.parquet.write_table(table, tmp_path / "t.parquet")
    with pytest.raises(InputError, match="row 2, column 't': 9999-12-31 is not between"):
        load(tmp_path / "t.parquet", time="t")


@pytest.mark.parametrize(
    "last", [",9,13", "合计,9,13", "Total (3),9,", "Total,9,13\nAverage,3,4.33", "Mean,3,4.33"]
)
def test_totals_however_they_are_captioned(load, write, notes, last):
    rows = load(write(f"n,a,b\nx,1,2\ny,3,4\nz,5,7\n{last}\n"))
    assert rows.X.tolist() == [[1, 2], [3, 4], [5, 7]]
    assert any("left out the totals in line 5" in note for note in notes)


@pytest.mark.parametrize("last", ["w,9,12", "w,9,0", "mean,3,5", "total,8,8"])
def test_a_last_row_that_sums_up_nothing_stays(load, write, last):
    assert len(load(write(f"n,a,b\nx,1,2\ny,3,4\nz,5,7\n{last}\n"))) == 4


@pytest.mark.parametrize("rows", ["x,0,1\ny,1,0\nw,0,0\nz,1,1", "x,0,0\ny,2,1\nw,0,0\nz,2,1"])
def test_flags_and_rare_counts_are_no_totals(load, write, rows):
    assert len(load(write(f"n,a,b\n{rows}\n"))) == 4


def test_day_numbers_read_as_seconds_are_pointed_out(load, write, notes):
    load(write("day,a\n45352,1\n45353,2\n"), time="day", time_format="epoch")
    assert any("January 1970" in note for note in notes)
