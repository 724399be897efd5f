import json
import pickle

import dask.array as da
import dask.bag as db
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from daskmm import Stream, TextEncoder, load, save
from daskmm.encoder import files, network
from daskmm.errors import InputError
from tests.tiny_encoder import POSITIONS, WIDTH, WORDS, build, texts_on, word_vectors

TEXTS = texts_on("card", 700) + texts_on("login", 600)


def by_hand(texts, pool=lambda rows: rows.mean(axis=0)):
    vectors = word_vectors()
    rows = np.array([pool(vectors[[WORDS.index(word) for word in t.split()]]) for t in texts])
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def test_a_row_is_the_unit_mean_of_its_tokens(tiny_model):
    rows = TextEncoder(tiny_model).fit_transform(TEXTS)
    assert rows.dtype == np.float32
    assert_allclose(rows, by_hand(TEXTS), atol=1e-6)


def test_a_row_does_not_depend_on_its_batch(tiny_model):
    encoder = TextEncoder(tiny_model).fit()
    alone = np.vstack([encoder.transform([text]) for text in TEXTS[:20]])
    assert_array_equal(alone, encoder.transform(TEXTS)[:20])


def test_blank_long_and_broken_texts(tiny_model):
    encoder = TextEncoder(tiny_model, max_tokens=8).fit()
    rows = encoder.transform(["", " \n", "card " * 8 + "login " * 10**6, "\ud800card"])
    assert not rows[:2].any()
    assert_allclose(rows[2:], by_hand(["card", "card"]), atol=1e-6)
    assert encoder.transform([]).shape == (0, WIDTH)
    with pytest.raises(InputError, match="None at row 1"):
        encoder.transform(["card", None])


def test_the_models_own_pooling_is_followed(tmp_path):
    (config := build(tmp_path) / files.POOLING).parent.mkdir()
    config.write_text(json.dumps({"pooling_mode_cls_token": True, "pooling_mode_max": False}))
    expected = by_hand(TEXTS[:9], lambda rows: rows[0])
    assert_allclose(TextEncoder(tmp_path).fit_transform(TEXTS[:9]), expected, atol=1e-6)
    config.write_text(json.dumps({"pooling_mode_max_tokens": True}))
    with pytest.raises(InputError, match="pools by pooling_mode_max_tokens"):
        TextEncoder(tmp_path).fit()


def test_lazy_input_stays_lazy_and_a_cluster_agrees(tiny_model, on_cluster, tmp_path):
    encoder = TextEncoder(tiny_model).fit()
    expected = encoder.transform(TEXTS)
    lazy = encoder.transform(da.from_array(np.array(TEXTS, object), chunks=1100))
    assert lazy.chunks == ((1100, 200), (WIDTH,))
    assert_array_equal(lazy.compute(), expected)
    assert_array_equal(encoder.transform(db.from_sequence(TEXTS, 500)).compute(), expected)
    Stream(tmp_path).append(TEXTS)
    with on_cluster():
        assert_array_equal(encoder.transform(Stream(tmp_path)), expected)


def test_it_is_cloned_pickled_and_saved_with_its_output(tiny_model, tmp_path):
    encoder = clone(TextEncoder(tiny_model)).set_output(transform="pandas").fit()
    texts = pd.Series(TEXTS[:3], index=[7, 8, 9])
    expected = encoder.transform(texts)
    assert list(expected.index) == [7, 8, 9]
    save(encoder, tmp_path)
    for copy in load(tmp_path), pickle.loads(pickle.dumps(encoder)):
        assert copy.revision_ == encoder.revision_
        pd.testing.assert_frame_equal(copy.transform(texts), expected)


def test_a_saved_encoder_refuses_changed_files(tmp_path):
    save(TextEncoder(build(tmp_path / "model", seed=5)).fit(), tmp_path / "store")
    build(tmp_path / "model", seed=6)
    network._load.cache_clear()
    with pytest.raises(InputError, match="have changed"):
        load(tmp_path / "store").transform(["card"])


def test_options_may_not_change_between_batches(tiny_model):
    encoder = TextEncoder(tiny_model).partial_fit([])
    with pytest.raises(InputError, match="changed since the first batch"):
        encoder.set_params(max_tokens=9).partial_fit([])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": 3}, "hub name or a folder"),
        ({"model": "./no/such/folder"}, "There is no folder"),
        ({"revision": "main"}, "is a folder"),
        ({"max_tokens": 10**12}, "max_tokens must be"),
        ({"max_tokens": POSITIONS + 1}, "cannot take max_tokens"),
    ],
)
def test_bad_options_are_named(tiny_model, options, message):
    with pytest.raises(InputError, match=message):
        TextEncoder(**{"model": tiny_model} | options).fit()


def test_a_bad_folder_is_explained(tmp_path):
    (build(tmp_path) / "onnx/model.onnx").write_text("version https://git-lfs")
    with pytest.raises(InputError, match="does not work as a text encoder"):
        TextEncoder(tmp_path).fit()
    (tmp_path / "tokenizer.json").unlink()
    with pytest.raises(InputError, match=r"no tokenizer\.json"):
        TextEncoder(tmp_path).fit()
    (tmp_path / "onnx/model.onnx").unlink()
    with pytest.raises(InputError, match="ONNX form"):
        TextEncoder(tmp_path).fit()


def test_without_the_extra_it_says_what_to_install(tiny_model, monkeypatch):
    monkeypatch.setattr(files, "_LIBRARIES", ("a_library_that_is_not_installed",))
    with pytest.raises(InputError, match=r"daskmm\[encoder\]"):
        TextEncoder(tiny_model).fit()
