import copy
import doctest
import json
from dataclasses import replace

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from daskmm import CIPCA, TextVectorizer
from daskmm.errors import InputError
from daskmm.pca import documents, text

TEXTS = [
    "The company's profits rose 12%, and PROFITS will rise",
    "Companies buy wheat",
    "",
    "1987 and the",
    "Wheat, wheat and more wheat for the company",
]
ARRAY = np.array(TEXTS, dtype=object)
KINDS = {
    "generator": lambda: iter(TEXTS),
    "array": lambda: np.array(TEXTS),
    "series": lambda: pd.Series(TEXTS, index=[5, 4, 3, 2, 1]),
    "frame": lambda: pd.DataFrame({"text": TEXTS}),
    "zarr": lambda: zarr.create_array({}, data=ARRAY.astype("T"), chunks=(2,)),
    "dask array": lambda: da.from_array(ARRAY, chunks=((2, 0, 3),)),
    "dask series": lambda: dd.from_pandas(pd.Series(TEXTS), npartitions=2),
    "dask frame": lambda: dd.from_pandas(pd.DataFrame({"text": TEXTS}), npartitions=2),
    "bag": lambda: db.from_sequence(TEXTS, npartitions=2),
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(documents, "_BLOCK_TEXTS", 3)


def weights(model, one_text):
    row = model.transform([one_text])
    return dict(zip(model.get_feature_names_out()[row.indices], row.data, strict=True))


def assert_same_rows(actual, expected):
    assert actual.shape == expected.shape
    assert abs(actual - expected).max() < 1e-15


def test_the_docstring_example():
    assert doctest.testmod(text) == (0, 4)


def test_weights_are_ltc_over_stems():
    model = TextVectorizer().fit(TEXTS)
    raw = {
        "company": np.log(5 / 3),
        "profits": (1 + np.log(2)) * np.log(5),
        "rose": np.log(5),
        "rise": np.log(5),
    }
    length = np.linalg.norm(list(raw.values()))
    assert weights(model, TEXTS[0]) == pytest.approx({w: x / length for w, x in raw.items()})
    assert model.transform(TEXTS[2:4]).nnz == 0


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_every_kind_of_input_gives_the_same_rows(kind):
    expected = TextVectorizer().fit_transform(TEXTS)
    for rows in (
        TextVectorizer().fit(kind()).transform(kind()),
        TextVectorizer().fit_transform(kind()),
    ):
        assert isinstance(rows, da.Array) == dask.is_dask_collection(kind())
        assert_same_rows(dask.compute(rows)[0], expected)


def test_batches_add_up_and_new_words_need_no_refit():
    model = TextVectorizer().partial_fit([]).partial_fit(TEXTS[:2])
    pinned, before = copy.copy(model), model.transform(["zebra wheat"])
    model.partial_fit([]).partial_fit(TEXTS[2:])
    assert_array_equal(model.idf_, TextVectorizer().fit(TEXTS).idf_)
    assert_allclose(before.data, [0.5**0.5] * 2)
    assert_same_rows(pinned.transform(["zebra wheat"]), before)


def test_other_languages():
    texts = ["Häuser und the Haus", "हिन्दी भाषा", "猫 犬", "cafe\u0301 café"]
    plain = TextVectorizer(stemmer=None, stop_words=None).fit(texts)
    assert [set(weights(plain, one)) for one in texts] == [
        {"häuser", "und", "the", "haus"},
        {"हिन्दी", "भाषा"},
        {"猫", "犬"},
        {"café"},
    ]
    german = TextVectorizer(stemmer="german", stop_words=["UND"]).fit(texts)
    assert set(weights(german, texts[0])) == {"häuser", "the"}


def test_a_shared_column_is_named_by_its_commonest_word():
    model = TextVectorizer(1).fit(["rare"])
    for batch in (["oil oil gas"], ["oil"], ["gas"]):
        model.partial_fit(batch)
    assert list(model.get_feature_names_out()) == ["oil"]
    assert model.transform(["oil"]).nnz == 0  # In every text, so it says nothing.


def test_top_words_come_by_size_of_loading():
    model = TextVectorizer().fit(TEXTS)
    names = model.get_feature_names_out()
    loadings = np.array([(names == "buy") - 2.0 * (names == "wheat"), np.zeros(len(names))])
    assert model.top_words(loadings) == [["wheat", "buy"], []]
    with pytest.raises(InputError, match="262144 columns"):
        model.top_words(CIPCA())


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ("one text", "is a str"),
        ([*TEXTS, None], "None at row 5"),
        ([b"oil"], "decode bytes"),
        (dd.from_pandas(pd.Series(["a", "b", "c", None]), 2), "row 1 of block 1"),
        (pd.DataFrame({"a": ["x"], "b": ["y"]}), "2 columns"),
        (da.ones((2, 3)), "3 columns"),
    ],
)
def test_a_refused_batch_is_named_and_changes_nothing(batch, message):
    model = TextVectorizer().fit(TEXTS)
    for learn in (model.fit, model.partial_fit, model.fit_transform):
        with pytest.raises(InputError, match=message):
            learn(batch)
    assert model.n_samples_seen_ == 5


def test_bad_options_are_named():
    for option in ({"n_features": 0}, {"stemmer": "klingon"}, {"stop_words": "french"}):
        with pytest.raises(InputError, match=next(iter(option))):
            TextVectorizer(**option).fit(TEXTS)
    with pytest.raises(InputError, match="start afresh"):
        TextVectorizer().fit(TEXTS).set_params(stemmer=None).partial_fit(TEXTS)
    with pytest.raises(InputError, match="no rows"):
        TextVectorizer().fit([])


@pytest.mark.parametrize("first", [TEXTS, [""]])
def test_a_restored_vectorizer_continues_exactly(first):
    model = TextVectorizer(999, stop_words={"wheat"}).fit(first)
    state = model._to_state()
    restored = TextVectorizer._from_state(replace(state, meta=json.loads(json.dumps(state.meta))))
    for each in (model, restored):
        each.partial_fit(["profits in café oil"])
    assert_same_rows(restored.transform(TEXTS), model.transform(TEXTS))
    assert_array_equal(restored.get_feature_names_out(), model.get_feature_names_out())


def test_a_pipeline_streams_on_workers(on_cluster):
    pipeline = make_pipeline(TextVectorizer(), CIPCA(2))
    expected = clone(pipeline).fit_transform(TEXTS)
    with on_cluster():
        assert_allclose(
            pipeline.fit_transform(KINDS["dask series"]()).compute(), expected, atol=1e-9
        )


def test_text_without_spaces_is_cut_into_pairs():
    model = TextVectorizer(stop_words=["我们的"]).fit(["東京タワーtowers、猫。我们的", "oil"])
    assert named_words(model) == {"東京", "京タ", "タワ", "ワー", "towers", "猫", "oil"}


def test_a_vectorizer_stored_without_pairs_keeps_whole_words():
    state = TextVectorizer().fit(["oil"])._to_state()
    del state.meta["pairs"]
    model = TextVectorizer._from_state(state).partial_fit(["天然气 管道"])
    assert "天然气" in model.get_feature_names_out()


def named_words(model):
    return {name for name in model.get_feature_names_out() if name[0] != "#"}


def test_codes_give_no_words():
    texts = ["Cache key c9f3ab2 missed on host12", "4TH try:550e8400-e29b-41d4 in"]
    words = named_words(TextVectorizer(stop_words=None).fit(texts))
    assert words == {"cache", "key", "missed", "on", "host", "try", "in"}


def test_a_vectorizer_stored_before_codes_were_skipped_still_reads_them():
    state = TextVectorizer().fit(["oil"])._to_state()
    del state.meta["skips_codes"]
    assert named_words(TextVectorizer._from_state(state).partial_fit(["4TH"])) == {"oil", "th"}


def test_texts_without_words_can_stay_zeros_behind_cipca():
    X = TextVectorizer().fit_transform(["oil gas", "", "rain crop", "the", "oil rain"])
    plain, kept = (CIPCA(2, keep_zeros=keep).fit_transform(X) for keep in (False, True))
    assert plain[1].any()
    assert_allclose(kept, plain * np.c_[[1, 0, 1, 0, 1]])
