"""The baseline and the protocol of the paper's experiment."""

import gzip
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from benchmarks import paper_cipca
from benchmarks.ccipca_loop import plain_loop

every_method = pytest.mark.parametrize(
    "options", paper_cipca.METHODS.values(), ids=paper_cipca.METHODS
)


def two_topics(count):
    """Rows that show each of two independent labels in a column, and those labels."""
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=(count, 2))
    X = rng.normal(3, 0.1, (count, 8))
    X[:, :2] += labels * [9, 4]
    return sparse.csr_array(X), labels


@pytest.mark.parametrize(
    ("amnesia", "recenter", "expected"),
    [(0, False, 1 / 3 + 3), (0, True, 2 / 3 * (1 + 2.25) + 3), (1, False, 1 / 6 + 6)],
)
def test_the_loop_takes_the_steps_worked_by_hand(amnesia, recenter, expected):
    # The means are 0, 1 and 2.5, so u is 1 then 3, and Δ is 1 then 1.5.
    rows = np.array([[0.0], [2.0], [5.5]])
    assert_allclose(plain_loop(rows, 1, amnesia, recenter), [[expected]])


@pytest.mark.parametrize("recenter", [False, True])
def test_the_loop_converges_to_batch_pca(recenter):
    X = np.random.default_rng(0).normal(size=(3000, 4)) * [4, 2, 1, 0.5] + 7
    values, vectors = np.linalg.eigh(np.cov(X, rowvar=False))
    found = plain_loop(X, 2, amnesia=1, recenter=recenter)
    assert_allclose(np.abs(found @ vectors[:, :-3:-1]), np.diag(values[:-3:-1]), 0.05, 0.3)


@every_method
def test_each_method_converges_and_classifies(options):
    X, labels = two_topics(600)
    cosines = paper_cipca.convergence(X[np.argsort(labels[:, 0], stable=True)], options)
    assert len(cosines) == 20
    assert max(cosines[:8]) < 0.1  # The widest column has not yet varied.
    assert cosines[-1] > 0.95
    assert_allclose(list(paper_cipca.next_block_f1(X, labels, options).values()), np.ones((2, 19)))


def test_a_block_is_scored_before_its_labels_are_seen():
    X, labels = two_topics(600)
    labels[-30:, 0] = 1 - labels[-30:, 0]
    f1 = paper_cipca.next_block_f1(X, labels, {"solver": "merge"})
    assert list(f1["earn"]) == [1] * 18 + [0]


def test_one_command_writes_tables_and_plots(tmp_path, monkeypatch):
    monkeypatch.setattr(paper_cipca, "SKIPPED_STORIES", [0, 7])
    rng, words = np.random.default_rng(0), {"earn": "profit loss net", "acq": "merger stake bid"}
    (tmp_path / "text").mkdir()
    with gzip.open(tmp_path / "text" / "reuters21578.jsonl.gz", "wt") as lines:
        for day, topic in enumerate(["earn", "acq"] * 60):
            body = " ".join(rng.choice(words[topic].split(), 5))
            story = {"date": f"{day:03}", "topics": [topic], "title": "", "body": body}
            print(json.dumps(story), file=lines)
    paper_cipca.main(tmp_path, tmp_path / "out")
    for name in ("cipca_convergence", "cipca_f1"):
        assert (tmp_path / "out" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (tmp_path / "out" / f"{name}.md").read_text().count("| mean") == 2
    assert "| 7 " in (tmp_path / "out" / "cipca_starts.md").read_text()
