"""Make the frozen stores that do not exist yet. The tests open them for as long as daskmm lives.

    python -m storage.freeze [NAME ...]

Beside each model it writes the rows used and the results that they gave, before and after learning
one more batch. A released store is never made again: give a new layout a new name in `STORES`.
"""

import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.metrics import pairwise_distances
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import daskmm
from daskmm.jobs.steps import vectors
from daskmm.scaling.estimator import ColumnScaler
from daskmm.store.models import ModelStore
from daskmm.store.purging import purge
from daskmm.store.upkeep import compact, rollback
from tests import tiny_encoder

FROZEN = Path(__file__).parent / "frozen" / "format-1"


def dense_stream(path):
    """Eight batches of two rows, with a page in each ledger, a compaction and a rollback."""
    stream = daskmm.Stream(path)
    for batch in range(9):
        rows = np.array([2 * batch, 2 * batch + 1])
        X = pd.DataFrame({"a": rows, "b": rows / 4})
        y = pd.Series([f"é{batch}", None], name="state")
        stream.append(X, y, rows, np.datetime64("2024-01-01", "s") + rows, f"batch-{batch}")
        if batch == 6:
            compact(stream._log, keep=1, grace=0)
    rollback(stream._log, stream._log.head().version - 1)


def sparse_stream(path):
    daskmm.Stream(path).append(sparse.eye_array(3, 1000, k=2, dtype=np.float32), y=[1, 2, 3])


def text_stream(path):
    daskmm.Stream(path).append(["first", "", "naïve\nthird"])


def squares():
    """Two flat squares far apart, in four columns, and the square of each row."""
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    flat = rng.random((400, 2)) * [1.0, 0.6]
    return np.column_stack([flat, 5.0 * y, flat.sum(axis=1)]), y


def squares_with_a_rare_class():
    """`squares`, with a third class for the few rows along one edge."""
    X, y = squares()
    return X, np.where(X[:, 0] > 0.97, 2, y)


def texts():
    words = [
        "oil",
        "prices",
        "rising",
        "wheat",
        "harvests",
        "falling",
        "banks",
        "lending",
        "rates",
        "the",
        "and",
    ]
    rng = np.random.default_rng(0)
    return np.array([" ".join(rng.choice(words, 6)) for _ in range(40)]), np.zeros(40)


def html_texts():
    plain, y = texts()
    return np.array([f'<p class="note">{text}</p>' for text in plain]), y


MODELS = {
    "cipca": (lambda: daskmm.CIPCA(2), squares),
    "column-scaler": (lambda: ColumnScaler(), squares),
    "ihce": (lambda: daskmm.IHCEClassifier(), squares),
    "rare-class-ihce": (lambda: daskmm.IHCEClassifier(), squares_with_a_rare_class),
    "imm-isomap": (lambda: daskmm.IMMIsomap(sample_size=200), squares),
    "text": (lambda: daskmm.TextVectorizer(64), texts),
    "html-text": (lambda: daskmm.TextVectorizer(64), html_texts),
}


def results(model, X):
    """What each of the model's ways of answering gives for `X`."""
    methods = [name for name in ("transform", "predict", "predict_proba") if hasattr(model, name)]
    answers = {name: getattr(model, name)(X) for name in methods}
    return {name: got.toarray() if sparse.issparse(got) else got for name, got in answers.items()}


def model(path):
    make, data = MODELS[path.name]
    estimator, (X, y) = make(), data()
    half, most, probe = len(X) // 2, len(X) * 5 // 8, len(X) * 7 // 8
    for rows in slice(half), slice(half, most):
        daskmm.save(estimator.partial_fit(X[rows], y[rows]), path)
    record = {"probe": X[probe:], "X": X[most:probe], "y": y[most:probe]}
    record |= {f"before_{name}": got for name, got in results(estimator, X[probe:]).items()}
    estimator.partial_fit(record["X"], record["y"])
    record |= {f"after_{name}": got for name, got in results(estimator, X[probe:]).items()}
    np.savez_compressed(path.with_suffix(".npz"), **record)


def pipeline(path):
    X, _ = squares()
    chain = make_pipeline(StandardScaler(), daskmm.CIPCA(2)).fit(X)
    daskmm.save(chain, path)
    np.savez_compressed(
        path.with_suffix(".npz"), probe=X[:9], before_transform=chain.transform(X[:9])
    )


def digits():
    """Rough rows: scikit-learn's copy of the UCI digits, by E. Alpaydin and C. Kaynak."""
    return load_digits().data[:800].astype(np.float32)


MAPS = {
    # Version 1 of the map's state.
    "rough-map": {},
    "sampled-map": {"sample_size": 400},
    # Version 2.
    "cloud-map": {},
    "sampled-cloud-map": {"sample_size": 400, "metric": "cosine"},
    "geodesic-cloud-map": {"layout": "geodesic"},
    "atlas-neighbors-map": {"layout": "neighbors", "n_landmarks": 16, "neighborhood": "knn"},
    "upgraded-map": {},
    # Version 3.
    "parted-cloud-map": {"sample_size": 400},
    "parted-atlas-map": {"layout": "neighbors", "n_landmarks": 16, "neighborhood": "knn"},
}


def rough_map(path):
    estimator, X = daskmm.IMMIsomap(**MAPS[path.name]), digits()
    batches = X[:500], X[500:700]
    if path.name == "upgraded-map":  # One of version 1 that went on under version 2.
        estimator, batches, X = daskmm.load(FROZEN / "rough-map"), [X[780:]], X[:780]
    for batch in batches:
        daskmm.save(estimator.partial_fit(batch), path)
    record = {"labels": estimator.labels_, "embedding": estimator.embedding_, "X": X[700:]}
    np.savez_compressed(path.with_suffix(".npz"), **record)


def corrected_map(path):
    """A sampled map that follows labels of two digits, after a merge, a move and a split."""
    X, digit = digits(), load_digits().target[:700]
    y = np.where(np.isin(digit, (0, 6)) & (np.arange(700) < 40), digit, -1)
    daskmm.save(daskmm.IMMIsomap(guided=True, sample_size=400).fit(X[:700], y), path)
    opened = daskmm.open(path)
    groups = opened.export().manifold
    fours, sevens, twos, threes = (groups[digit == own].mode()[0] for own in (4, 7, 2, 3))
    opened.merge([fours, sevens])
    opened.move(1 + np.flatnonzero(digit == 5)[:20], to="Fives")
    opened.split(opened.merge([twos, threes]))
    estimator = daskmm.load(path)
    record = {"labels": estimator.labels_, "embedding": estimator.embedding_, "X": X[700:]}
    np.savez_compressed(path.with_suffix(".npz"), **record)


def precomputed_map(path):
    distances = pairwise_distances(digits()[:220])[:, :200]
    estimator = daskmm.IMMIsomap(metric="precomputed").fit(distances[:200])
    daskmm.save(estimator, path)
    record = {f"before_{name}": got for name, got in results(estimator, distances[200:]).items()}
    np.savez_compressed(path.with_suffix(".npz"), probe=distances[200:], **record)


def table_night(night):
    X, y = (part[80 * night : 80 * (night + 1)] for part in squares())
    ids = [f"n{night}-{row}" for row in range(len(X))]
    return pd.DataFrame(X.round(4), columns=list("abcd")).assign(kind=y, key=ids)


def eventful_night(night):
    """From the fourth night on, a quarter of the rows lie in a square of their own."""
    table = table_night(night)
    return table.assign(c=table.c.mask((table.index < 20) & (night >= 3), 12.0))


def text_night(night):
    """The first two nights tie the vote between "card" and "cards", and the third has neither."""
    topics = {"money": "bank loan rate fee debt cash", "farm": "wheat barley soil seed crop hay"}
    rng = np.random.default_rng(night)
    kinds = list(topics) * 20
    notes = [" ".join(rng.choice(topics[kind].split(), 5)) for kind in kinds]
    notes[0] += {0: " card", 1: " cards"}.get(night, "")
    ids = [f"n{night}-{row}" for row in range(len(notes))]
    return pd.DataFrame({"note": notes, "kind": kinds, "key": ids})


_WORKFLOW = """\
stream = "stream"
store = "store"
inbox = "incoming/*"
settle = 0
read = {{ label = "kind", id = "key"{read} }}

[steps]
first = {{ method = "{first}"{options} }}
reduce = {{ method = "cipca", input = "first", options = {{ n_components = 3 }} }}
map = {{ method = "imm-isomap", input = "reduce" }}
classify = {{ method = "ihce", input = "reduce" }}
"""
_TEXT_WORKFLOW = _WORKFLOW.format(
    first="text", read=', text = "note"', options=", options = { n_features = 512 }"
)
WORKFLOWS = {
    "workflow": (_WORKFLOW.format(first="scale", read="", options=""), table_night),
    "damaged-text-workflow": (_TEXT_WORKFLOW, text_night),
    "text-workflow": (_TEXT_WORKFLOW, text_night),
    "news-workflow": (_WORKFLOW.format(first="scale", read="", options=""), eventful_night),
}


def workflow(path):
    """Four nights, and a file set aside.

    The damaged one lacks a word, for which its fourth night was appended but not learnt.
    """
    text, rows_of = WORKFLOWS[path.name]
    (path / "incoming").mkdir(parents=True)
    (path / "workflow.toml").write_text(text)
    (path / "incoming/bad.csv").write_text("kind\n")
    for night in range(4):
        rows_of(night).to_csv(path / f"incoming/night{night}.csv", index=False)
        with suppress(ValueError):
            daskmm.run(path / "workflow.toml")
    shutil.rmtree(path / "store/jobs")  # They name the host, and are no part of any version.
    (path / "store/run.lock").unlink(missing_ok=True)
    drawn = daskmm.load(path / "store", step="map")
    np.savez_compressed(path / "map.npz", labels=drawn.labels_, embedding=drawn.embedding_)


def edited_stream(path):
    """Rows 0 to 3 and 6 are purged, 9 is deleted, and the rest have late labels, a page of them."""
    stream = daskmm.Stream(path)
    for rows in np.arange(12).reshape(3, 4):
        stream.append(np.column_stack([rows, -rows]), ids=[f"r{row}" for row in rows])
    for row in range(3, 12):
        stream.label([f"r{row}"], [row % 3])
    stream.delete(ids=["r0", "r1", "r2", "r3", "r6"])
    purge(stream._log)
    stream.delete(ids=["r9"])


def windowed_workflow(path):
    """Four nights under a window of 200 rows, with labels a night late and one row deleted."""
    (path / "incoming").mkdir(parents=True)
    (path / "labels").mkdir()
    steps = WORKFLOWS["workflow"][0].replace(
        'map = { method = "imm-isomap", input = "reduce" }\n', ""
    )
    (path / "workflow.toml").write_text(f'window = 200\nlabels = "labels"\n{steps}')
    for night in range(4):
        deliver_late(path, night)
        daskmm.run(path / "workflow.toml")
    daskmm.Stream(path / "stream").delete(ids=["n3-0"])
    daskmm.run(path / "workflow.toml")
    compact(ModelStore(path / "store").log, keep=1, grace=0)
    shutil.rmtree(path / "store/jobs")
    (path / "store/run.lock").unlink(missing_ok=True)


def deliver_late(path, night):
    table_night(night).drop(columns="kind").to_csv(path / f"incoming/{night}.csv", index=False)
    if night:
        table_night(night - 1)[["key", "kind"]].to_csv(path / f"labels/{night}.csv", index=False)


def ticket_night(night):
    """Tickets on three topics. Some are in HTML, some are long, and one has no known word."""
    topics = ("card", "refund", "login")
    notes = [text for topic in topics for text in tiny_encoder.texts_on(topic, 20, night)]
    notes[::5] = [f"<p>{note}</p>" for note in notes[::5]]
    notes[1::20] = [f"{note} " * 60 + "crypto " * 300 for note in notes[1::20]]
    notes[2] = "我的卡丢了"
    return pd.DataFrame({"note": notes, "key": [f"n{night}-{row}" for row in range(len(notes))]})


_ENCODER_WORKFLOW = """\
stream = "stream"
store = "store"
inbox = "incoming/*"
settle = 0
read = { id = "key", text = "note" }

[steps]
encode = { method = "encode", options = { model = "encoder" } }
map = { method = "imm-isomap", input = "encode", options = { metric = "cosine" } }
"""


def encoder_workflow(path):
    """Three nights, and the embeddings of a fourth.

    "encoder-workflow" has version 1 of the encoder's state, which took no notice of the settings
    that this model's files give, and "encoder-2-workflow" has version 2.
    The store names its model's folder, so it is made in a scratch folder.
    """
    with tempfile.TemporaryDirectory() as scratch:
        made = Path(scratch)
        model = tiny_encoder.build(made / "encoder")
        (model / "1_Pooling").mkdir()
        (model / "1_Pooling/config.json").write_text('{"pooling_mode": "cls"}')
        (model / "sentence_bert_config.json").write_text('{"max_seq_length": 16}')
        (made / "workflow.toml").write_text(_ENCODER_WORKFLOW)
        (made / "incoming").mkdir()
        for night in range(3):
            ticket_night(night).to_csv(made / f"incoming/night{night}.csv", index=False)
            daskmm.run(made / "workflow.toml")
        drawn, encoder = (daskmm.load(made / "store", step=step) for step in ("map", "encode"))
        record = {"labels": drawn.labels_, "embedding": drawn.embedding_}
        record["next_vectors"] = encoder.transform(ticket_night(3).note)
        np.savez_compressed(made / "map.npz", **record)
        shutil.copytree(made, path, ignore=shutil.ignore_patterns("jobs", "run.lock"))


def topic_night(night):
    return tiny_encoder.texts_on("card", 8, night) + tiny_encoder.texts_on("login", 8, night)


def encoder_8_bit_workflow(path):
    """Two nights, in segments that are small for the store's sake. The record has a third too."""
    with tempfile.TemporaryDirectory() as scratch, patch.object(vectors, "_SEGMENT_ROWS", 12):
        made = Path(scratch)
        tiny_encoder.build_for_8_bits(made / "encoder")
        (made / "workflow.toml").write_text(
            'stream = "stream"\nstore = "store"\nsteps.encode.method = "encode"\n'
            'steps.encode.options = { model = "encoder", precision = "int8" }\n'
        )
        for night in range(2):
            daskmm.Stream(made / "stream").append(topic_night(night))
            daskmm.run(made / "workflow.toml")
        texts = [text for night in range(3) for text in topic_night(night)]
        np.save(made / "vectors.npy", daskmm.load(made / "store").transform(texts))
        shutil.copytree(made, path, ignore=shutil.ignore_patterns("jobs", "run.lock"))


def segmented_map(path):
    """A sampled map whose records are in segments and a tail, with recent rows and moved ones."""
    X, estimator = digits(), daskmm.IMMIsomap(sample_size=400)
    with patch("daskmm.manifold.extend.recording.SEGMENT_ROWS", 256):
        estimator.fit(X[:660]).partial_fit(X[660:700])
    estimator.move(np.flatnonzero(load_digits().target[:700] == 5)[:20])
    daskmm.save(estimator, path)
    record = {"labels": estimator.labels_, "embedding": estimator.embedding_, "X": X[700:]}
    np.savez_compressed(path.with_suffix(".npz"), **record)


FORMAT_3 = {"encoder-8-bit-workflow": encoder_8_bit_workflow, "segmented-map": segmented_map}
FORMAT_2 = {"edited-stream": edited_stream, "windowed-workflow": windowed_workflow}
STORES = {
    **FORMAT_3,
    **FORMAT_2,
    "dense-stream": dense_stream,
    "sparse-stream": sparse_stream,
    "text-stream": text_stream,
    "pipeline": pipeline,
    "precomputed-map": precomputed_map,
    "corrected-map": corrected_map,
    "encoder-workflow": encoder_workflow,
    "encoder-2-workflow": encoder_workflow,
    **dict.fromkeys(MODELS, model),
    **dict.fromkeys(MAPS, rough_map),
    **dict.fromkeys(WORKFLOWS, workflow),
}


def home(name):
    number = 3 if name in FORMAT_3 else 2 if name in FORMAT_2 else 1
    return FROZEN.with_name(f"format-{number}") / name


if __name__ == "__main__":
    for name in sys.argv[1:] or STORES:
        if not home(name).exists():
            STORES[name](home(name))
            print(f"Froze {name}.")
