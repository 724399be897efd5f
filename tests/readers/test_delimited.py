import gzip

import numpy as np
import pandas as pd
import pytest

from daskmm.errors import InputError
from daskmm.readers import limits

CLEAN = "id,a,b,label\nr1,1.5,20.25,cat\nr2,-3.25,4,dog\nr3,0.125,7,café\n"
VALUES = [[1.5, 20.25], [-3.25, 4], [0.125, 7]]
HEADER, *ROWS = CLEAN.splitlines()
BODY = "\n".join(ROWS) + "\n"
SEMICOLONS = CLEAN.replace(",", ";")

SAME_TABLE = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": '"'
    + SEMICOLONS.replace(".", ",").replace(";", '","')[:-1].replace("\n", '"\n"')
    + '"',
    "aligned": CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "single spaces": CLEAN.replace(",", " "),
    "aligned decimal commas": CLEAN.replace(",", "  ").replace(".", ","),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN[:-1],
    "title": "Results, May 2024\n\n" + CLEAN,
    "padded title": "Results,,,\n,,,\n" + CLEAN,
    "title of as many words": "Results of the run\n\n" + CLEAN.replace(",", "  "),
    "export details": "Exported,2024-01-02\nRows,3\nBy,me\n" + CLEAN,
    "group names": ",Size,,Kind\n" + CLEAN,
    "comments": "# made today\n# by me\n" + CLEAN,
    "commented header": "# " + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "blank rows": CLEAN.replace("\n", "\n\n") + "  \n",
    "bare separators": CLEAN + ",,,\n,,,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "spaces around cells": CLEAN.replace(",", " , "),
    "other letter case": HEADER.upper() + "\n" + BODY,
    "pandas index": f",{HEADER}\n" + "".join(f"{at},{row}\n" for at, row in enumerate(ROWS)),
    "pandas index saved twice": f"Unnamed: 0,{HEADER}\n"
    + "".join(f"{at},{row}\n" for at, row in enumerate(ROWS)),
    "R row names": f"{HEADER}\n" + "".join(f'"{at + 1}",{row}\n' for at, row in enumerate(ROWS)),
    "units": f"{HEADER}\n,kg,m/s,\n{BODY}",
    "units and statistics": f"{HEADER}\ntext,[kg],%,text\n,Avg,,\n{BODY}",
    "no units": f"{HEADER}\n,-,-,\n{BODY}",
    "totals": CLEAN + "Total,-1.625,31.25,\n",
    "totals with no values saved": CLEAN + "Total:,,,\n",
    "typographic minus": CLEAN.replace("-", "−"),
    "separate accents": CLEAN.replace("é", "e\u0301"),
    "unseen characters in labels": CLEAN.replace("cat", "cat\u200b").replace("dog", "dog\0"),
    "dates with spaces": "".join(
        f"{line}\t{day}\n"
        for line, day in zip(
            CLEAN.replace(",", "\t").splitlines(), ["day", *["2 Jan 2024"] * 3], strict=True
        )
    ),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_every_form_gives_the_clean_table(load, write, form):
    rows = load(write(SAME_TABLE[form]), id=" ID", label="label")
    assert rows.X.tolist() == VALUES
    assert [name.lower() for name in rows.columns] == ["a", "b"]
    assert list(rows.ids) == ["r1", "r2", "r3"]
    assert list(rows.labels) == ["cat", "dog", "café"]


@pytest.mark.parametrize(
    "text",
    [BODY, "Results\n\n" + BODY, BODY.replace(",", ";").replace(".", ","), BODY.replace(",", "  ")],
)
def test_no_header_loses_no_row(load, write, notes, text):
    rows = load(write(text), label="4")
    assert (rows.X.tolist(), rows.columns, rows.labels[0]) == (VALUES, None, "cat")
    assert "Left out as text: 1" in notes


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("label", [True, False])
def test_pandas_numbered_columns_are_a_header(load, tmp_path, index, label):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)))
    (frame.assign(kind="a") if label else frame).to_csv(tmp_path / "t.csv", index=index)
    assert np.array_equal(load(tmp_path / "t.csv").X, frame.to_numpy())


@pytest.mark.parametrize("separator", [" ", ",", "\t"])
@pytest.mark.parametrize("header", ["", "abc"])
def test_numpy_savetxt(load, tmp_path, separator, header):
    X = np.random.default_rng(0).normal(size=(30, 3))
    np.savetxt(tmp_path / "t.txt", X, delimiter=separator, header=separator.join(header))
    rows = load(tmp_path / "t.txt")
    assert np.array_equal(rows.X, X)
    assert rows.columns == (tuple(header) or None)


def test_wavelengths_as_names_are_not_guessed(load, tmp_path):
    X = np.random.default_rng(0).random((20, 10))
    pd.DataFrame(X, columns=range(400, 420, 2)).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match=r"line 1.*--header or --no-header"):
        load(tmp_path / "t.csv")
    assert np.array_equal(load(tmp_path / "t.csv", header=True).X, X)
    assert len(load(tmp_path / "t.csv", header=False)) == 21


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("a\n1\n2\n", {}, [[1], [2]]),
        ("1\n2\n", {}, [[1], [2]]),
        ("1,2,3\n", {}, [[1, 2, 3]]),
        ("a;b\n1,234;2,345\n3,456;4,567\n", {}, [[1.234, 2.345], [3.456, 4.567]]),
        ("a;b\n1.234;2.345\n3.456;4.567\n", {}, [[1.234, 2.345], [3.456, 4.567]]),
        ("a\tb\n1,234\t2\n3,456\t4\n", {"decimal": ","}, [[1.234, 2], [3.456, 4]]),
        ("a\n1,5\n2,5\n", {"separator": ";"}, [[1.5], [2.5]]),
        ("kg,m\na,b\n1,2\n", {"skip_lines": 1}, [[1, 2]]),
        ("a|n|b\n1,5|x|2,5\n3,5|y|4,5\n", {}, [[1.5, 2.5], [3.5, 4.5]]),
        ("a,a\n1,2\n3,4\n", {}, [[1, 2], [3, 4]]),
        ("d,a\n31.01.2024,2\n01.02.2024,4\n", {}, [[2], [4]]),
        ("n,a\nJan 2 2024,1.5\nJan 3 2024,2.5\n", {}, [[1.5], [2.5]]),
        ("id,2019,2020\nx,1,2\ny,3,4\n", {}, [[1, 2], [3, 4]]),
        ("n,a,b\nx,,\ny,3,4\nz,5,6\n", {"missing": "drop"}, [[3, 4], [5, 6]]),
        ("p1,q,p2\n1,2,3\n4,5,6\n", {"columns": ("P*",)}, [[1, 3], [4, 6]]),
        ("a,b,c\n1,2,3\n4,5,6\n", {"columns": ("c, a",)}, [[3, 1], [6, 4]]),
        ("a,b,c\n1,x,3\n4,5,6\n", {"exclude": ("B",)}, [[1, 3], [4, 6]]),
    ],
)
def test_corner_cases(load, write, text, options, expected):
    assert load(write(text), **options).X.tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no rows"),
        ("a,b\n", "has no rows"),
        ("a,b\n1,2\n\n3,x7\n5,6\n", r"t.csv, line 4, column 'b': 'x7' is not a number"),
        ('n,b\n"two\nlines",2\nc,oops\nd,6\n', "line 4, column 'b'"),
        ("a,b\n1,2\n3,?\n5,\n", r"line 3, column 'b': the value is missing.*1 more \(line 4, col"),
        ("a,b\n1,2\n3,inf\n", "line 3, column 'b': the value is infinite"),
        ("a,b\n1,2\n3,1e999\n", "infinite"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3 has 2 cells"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3 has 3 cells"),
        ("1,2\n3,4,5\n6,7,8\n", "line 1 has 2 cells"),
        ('a,n\n1,"open\n2,x\n3,y\n', "line 2: a quote is not closed"),
        ("n,a\nx,oops\ny,2\nz,4\n", "line 2, column 'a': 'oops'"),
        ("n,a,b\nr1,ERR,ERR\nr2,1,2\nr3,3,4\n", "line 2, column 'a': 'ERR'"),
        ("a,b\n<0.5,<0.5\n1,2\n3,4\n", "line 2, column 'a': '<0.5'"),
        ('a,b\n1.5,"1,23,4"\n2.5,4\n', "'1,23,4' is not a number"),
        ("a\tb\n1,234\t2\n3,456\t4\n", "decimals or thousands"),
        ("a;b\n1.234;2\n987;4\n", "decimals or thousands"),
        ("a;b\n1,5;2,5\n1.234;4,5\n", "line 3, column 'a'.*decimals or thousands"),
        ("a,b\n1,12%\n2,13%\n", "'12%' is not a number"),
        ("a\n1,5\n2,5\n", "two columns or one number"),
        ("0,1\n0.5,0.7\n0.1,0.2\n", "--header or --no-header"),
        ("a,b\nx,y\n", "no columns of numbers"),
        ("a,é\n1,2\n".encode("cp1252"), "--encoding"),
        ("a,b\n1,2\n".encode("utf-16-le"), "UTF-16"),
    ],
)
def test_mistakes_are_named(load, write, text, message):
    with pytest.raises(InputError, match=message):
        load(write(text))


def test_encoding_and_gzip(load, write):
    assert load(write(CLEAN.encode("utf-16")), encoding="utf-16").X.tolist() == VALUES
    packed = gzip.compress(CLEAN.encode())
    assert load(write(packed, "t.CSV.GZ")).X.tolist() == VALUES
    with pytest.raises(InputError, match=r"Cannot read .*cut\.csv\.gz"):
        load(write(packed[:-12], "cut.csv.gz"))


def test_ids_and_labels_stay_as_written(load, write):
    rows = load(write("id,x,y\n007,1,NA\n1e3,2,01\n"), id="id", label="y")
    assert (list(rows.ids), list(rows.labels)) == (["007", "1e3"], ["NA", "01"])


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("odd_line", ["", "\n", ",\n"])
def test_lines_are_counted_across_chunks(load, write, notes, odd_line):
    lines = [f"{at},{at / 2}\n" for at in range(300)]
    lines[150] += odd_line
    lines[250] = "250,\n"
    path = write("A title\n" * 40 + "a,b\n" + "".join(lines))
    with pytest.raises(InputError, match=f"line {292 + bool(odd_line)}, column 'b'"):
        load(path)
    rows = load(path, missing="drop")
    kept = [at for at in range(300) if at != 250]
    assert rows.X.tolist() == [[at, at / 2] for at in kept]
    assert list(rows.rows - 1) == kept
    assert "Dropped 1 of 300 rows for missing values" in notes


@pytest.mark.usefixtures("small_chunks")
def test_a_column_that_starts_late_is_not_lost_silently(load, write):
    with pytest.raises(InputError, match="'b' is empty before"):
        load(write("a,b\n" + "1,\n" * 200 + "1,2\n"))


def test_text_and_times(load, write):
    path = write('t,title,body\n2024-01-02T03:00+01:00,Hi,"a,\n""b"""\n2024-03-04,,\n')
    rows = load(path, text=("title,body",), time="t")
    assert list(rows.X) == ['Hi\na,\n"b"', ""]
    assert list(rows.times) == [np.datetime64("2024-01-02T02"), np.datetime64("2024-03-04")]


def test_a_wrong_name_gets_a_suggestion(load, write):
    with pytest.raises(InputError, match="Did you mean 'label'"):
        load(write(CLEAN), label="lable")


def test_limits(load, write, monkeypatch):
    with pytest.raises(InputError, match="the limit is 100,000"):
        load(write("1," * limits.TABLE_WIDTH + "1\n"))
    long = "x" * 200_000
    assert load(write(f'n,a\n"{long}",1\n'), text=("n",)).X[0] == long
    with pytest.raises(InputError, match="line 2: a cell is over the limit"):
        load(write("n,a\n" + "x" * (limits.CELL_CHARACTERS + 1) + ",1\n"))
    monkeypatch.setattr(limits, "LINE_CHARACTERS", 1000)
    with pytest.raises(InputError, match="characters in a line"):
        load(write(long * 2))


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("seed", range(40))
def test_whatever_pandas_writes_comes_back(load, tmp_path, seed):
    random = np.random.default_rng(seed)
    n_rows, width = random.integers(3, 40), random.integers(1, 6)
    X = random.normal(size=(n_rows, width)) * 10.0 ** random.integers(-6, 6, width)
    letters = list("ab ,;|'\"\t1é" + "\n" * (seed % 2))
    names = ["x" + "".join(random.choice(letters, 6)) + "x" for _ in range(n_rows)]
    frame = pd.DataFrame(X).add_prefix("c")
    frame.insert(int(random.integers(width + 1)), "name", names)
    separator = str(random.choice(list(",;\t|")))
    frame.to_csv(
        tmp_path / "t.csv",
        sep=separator,
        decimal=str(random.choice(list(".,"))),
        index=bool(random.integers(2)),
        quoting=int(random.integers(2)),
    )
    rows = load(tmp_path / "t.csv", id="name")
    assert np.array_equal(rows.X, X)
    assert list(rows.ids) == names


def test_a_gap_in_the_first_cell_is_not_taken_for_the_corner_of_a_header(load, write):
    path = write(",3313.1,145\n-0.53,2584.6,252\n2.56,1830.9,1131\n0.4,2000.5,7\n")
    with pytest.raises(InputError, match="--header or --no-header"):
        load(path)
    assert load(path, header=False, missing="drop").X.shape == (3, 3)


@pytest.mark.parametrize("other", ["Oak tree", "oak tree.", "\uff4fak tree"])
def test_spellings_of_a_label_are_kept_and_pointed_out(load, write, notes, other):
    rows = load(write(f"x,kind\n1,oak tree\n2,oak\u00a0tree\n3,{other}\n"), label="kind")
    assert list(rows.labels) == ["oak tree", "oak tree", other]
    assert f"Hint: the labels 'oak tree' and {other!r} count as two classes" in notes


def test_one_column_of_texts_is_not_split_at_spaces(load, write):
    texts = ["oil rig 12", "wheat farm 7", "gas well 3"]
    assert list(load(write("\n".join(["Body", *texts])), text=("body",)).X) == texts


def test_an_empty_text_is_a_row_and_a_blank_line_is_none(load, write):
    rows = load(write('body\nrain\n""\n\noil\n\n'), text=("body",))
    assert rows.X.tolist() == ["rain", "", "oil"]
