import json

import numpy as np
import pandas as pd
import pytest

from daskmm.errors import InputError

WORDS = ["red", '"big', "sea", 'day"', '"', "#", ",", "nan", "2024", "é"]
X = np.random.default_rng(0).normal(size=(len(WORDS), 30)).round(4)


def word_lines(words, vectors, end="\n"):
    rows = zip(words, vectors, strict=True)
    return "".join(" ".join([word, *map(str, row)]) + end for word, row in rows)


def test_quotes_are_words(load, write):
    text = 'red 1.5 2.5\n"big 3.5 1.5\nsea 2.5 4.5\nday" 5.5 0.5\nsun 4.5 3.5\nsky 0.5 6.5\n'
    rows = load(write(text, "t.txt"), id="1")
    assert list(rows.ids) == ["red", '"big', "sea", 'day"', "sun", "sky"]
    assert list(rows.X[:, 0]) == [1.5, 3.5, 2.5, 5.5, 4.5, 0.5]


@pytest.mark.parametrize("separator", " ,\t")
def test_a_first_word_that_could_be_a_name_is_a_row(load, write, separator):
    text = "time 0.11 -0.52\nyear 0.25 0.41\nway -0.31 0.12\n".replace(" ", separator)
    assert load(write(text, "t.txt")).X.tolist() == [[0.11, -0.52], [0.25, 0.41], [-0.31, 0.12]]


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("counts", ["", "10 30\n"])
@pytest.mark.parametrize("end", ["\n", " \n", "\r\n", "\n\n"])
def test_glove_word2vec_and_fasttext(load, write, counts, end):
    rows = load(write(counts + word_lines(WORDS, X, end), "t.vec"))
    assert np.array_equal(rows.X, X)
    assert (rows.id_name, list(rows.ids)) == ("word", WORDS)


def test_odd_lines_far_down(load, write, notes):
    words = [f"w{at}" for at in range(1100)] + ['"', ". . .", "end"]
    text = word_lines(words, np.resize(X[:, :2], (1103, 2)))
    assert list(load(write(text, "t.txt"), id="1").ids) == words
    for line, message in {"w 1 2 3": "1104 has 3 values", "w 1 x": "1104, column '3'"}.items():
        with pytest.raises(InputError, match=message):
            load(write(text + line, "t.txt"))
    load(write("2000 2\n" + text, "t.txt"))
    assert "counts 2,000 words, but it has 1,103" in str(notes)


def test_quoted_names_in_a_table_with_spaces_are_still_quoted(load, write):
    rows = load(write('"big cat" 1.5 2.5\n"dog" 3.5 1.5\n"elk" 2.5 0.5\n', "t.txt"), id="1")
    assert list(rows.ids) == ["big cat", "dog", "elk"]
    assert load(write('"cat" 1.5 2.5\n"dog" 3.5 1.5\n', "t.txt"), id="1").ids[0] == "cat"


SPELLINGS = {
    "list": lambda row: str(row.tolist()),
    "array": str,
    "repr": repr,
    "scalars": lambda row: str(list(row)),
    "tuple": lambda row: str(tuple(row.tolist())),
    "postgres": lambda row: "{" + ",".join(map(str, row)) + "}",
    "bare": lambda row: " ".join(map(str, row)),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.parquet"])
def test_a_vector_saved_as_text_is_read_as_a_list_would_be(load, tmp_path, notes, spelling, name):
    frame = pd.DataFrame({"text": "first", "n_tokens": range(10), "embedding": list(X)})
    frame.to_parquet(tmp_path / "lists.parquet")
    frame["embedding"] = frame["embedding"].map(SPELLINGS[spelling])
    if name == "t.parquet":
        frame.to_parquet(tmp_path / name)
    else:
        frame.to_csv(tmp_path / name, sep="\t" if "tsv" in name else ",", index=False)
    rows = load(tmp_path / name)
    assert np.array_equal(rows.X, np.c_[range(10), X])
    assert rows.columns == load(tmp_path / "lists.parquet").columns
    assert "pass --columns embedding" in str(notes)
    assert np.array_equal(load(tmp_path / name, columns=("embedding",)).X, X)


def test_vectors_with_no_header_lose_no_row(load, write):
    assert load(write('a,"[0.1, 0.2]"\nb,"[0.3, 0.4]"\n')).X.tolist() == [[0.1, 0.2], [0.3, 0.4]]


@pytest.mark.parametrize("count", [1, 10])
@pytest.mark.parametrize("wrap", [lambda inner: inner, lambda inner: [inner]])
def test_a_vector_nested_in_json(load, write, wrap, count):
    records = [{"data": wrap({"embedding": row, "index": 0})} for row in X[:count].tolist()]
    rows = load(write("\n".join(map(json.dumps, records)), "t.jsonl"))
    assert np.array_equal(rows.X, X[:count])
    assert rows.columns[0] == "data.embedding[0]"


def test_lists_of_tags_are_left_out(load, write):
    assert load(write('a,tags\n1,"[3, 5]"\n2,"[1, 2, 9]"\n')).X.tolist() == [[1], [2]]


@pytest.mark.parametrize(
    ("cell", "message"),
    [("[0.1 ... 0.3]", "shortened"), ("[0.1]", "a list of 1"), ("", "the value is missing")],
)
def test_a_damaged_vector_is_named(load, write, cell, message):
    with pytest.raises(InputError, match=f"line 3, column 'v.*{message}"):
        load(write(f"n,v\n1,[0.1 0.2]\n2,{cell}\n3,[0.3 0.4]\n"))


def test_totals_under_vectors_are_left_out_but_not_a_row_called_total(load, write):
    top = 'word,v,n\na,"[0.1, 0.2]",2\nb,"[0.3, 0.4]",5\n'
    assert load(write(top + "Total,,7\n")).X.tolist() == [[0.1, 0.2, 2], [0.3, 0.4, 5]]
    assert len(load(write(top + 'total,"[0.5, 0.6]",7\n'))) == 3
