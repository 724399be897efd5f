"""Answers from a map whose records lie in many segments: they are exact, and read little."""

from collections import Counter
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import daskmm
from benchmarks.workflow_rig import blobs
from daskmm import Stream, Workflow
from daskmm.manifold.extend import lookup
from daskmm.store.state_segments import StoredSegment
from tests.report import pages

N_ROWS, N_SEGMENTS = 9000, 60
X, KIND = blobs(N_ROWS, 12)
X[4000:4080] = X[4000:4080] / 10 + 30  # A small group, of one stretch of the stream.
TIMES = np.datetime64("2024-01-01") + np.arange(N_ROWS) * np.timedelta64(3, "m")


@pytest.fixture(scope="module", autouse=True)
def small_limits():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("daskmm.manifold.extend.recording.SEGMENT_ROWS", N_ROWS // N_SEGMENTS)
        patch.setattr("daskmm.manifold.tasks.MOST_ROWS", N_ROWS // N_SEGMENTS)
        patch.setattr("daskmm.manifold.answers.columns.SPAN_ROWS", 2000)
        patch.setattr("daskmm.report.sample._MOST_POINTS", 400)
        patch.setattr("daskmm.report.sample._RUNS", 4)
        yield


@pytest.fixture(scope="module")
def workflow(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    steps = {"map": {"method": "imm-isomap", "options": {"sample_size": 1500}}}
    workflow = Workflow(stream=folder / "rows", store=folder / "model", steps=steps)
    for rows in slice(0, 8700), slice(8700, 8900), slice(8900, None):
        Stream(workflow.stream).append(
            pd.DataFrame(X[rows]).add_prefix("c"),
            np.char.add("kind ", (KIND[rows] % 3).astype(str)),
            ids=7 * np.arange(N_ROWS)[rows],
            times=TIMES[rows],
        )
        daskmm.run(workflow)
    return workflow


@pytest.fixture
def reads(monkeypatch):
    """How often each column of the records is read from a segment."""
    reads, read = Counter(), StoredSegment.__getitem__

    def counted(segment, name):
        reads[name] += 1
        return read(segment, name)

    monkeypatch.setattr(StoredSegment, "__getitem__", counted)
    return reads


def page_of(model):
    return model._report()._sections[0].data


def assert_agrees_with_export(model, level=None):
    rows = model.export(level)
    by_day = rows.groupby([rows.time.dt.floor("D"), "manifold"]).size()
    trends = model.trends(level=level)
    assert trends[trends.rows > 0].set_index(["period", "manifold"]).rows.to_dict() == dict(by_day)
    groups = model.groups(level).set_index("id")
    assert set(groups.index) == set(rows.manifold) - {-1}
    for key, own in rows[rows.manifold >= 0].groupby("manifold"):
        group = groups.loc[key]
        assert (group["size"], group.new_rows) == (len(own), (own.id >= 7 * 8900).sum())
        assert (group.first_seen, group.last_seen) == (own.time.min(), own.time.max())
        assert (group.first_row, group.last_row) == (own.id.min() / 7 + 1, own.id.max() / 7 + 1)
        assert group.labels == pytest.approx(own.label.value_counts(normalize=True).to_dict())
        assert group.traits
        assert set() < set(group.example_ids) <= set(own.id)
    return rows


@pytest.mark.xfail(strict=True, reason="The examples and novel rows that it shows lie in all 60.")
def test_the_page_reads_places_from_few_segments(workflow, reads):
    page_of(daskmm.open(workflow))
    assert max(reads["supports"], reads["novelty"] / 2) < N_SEGMENTS / 2


def test_the_page_counts_all_rows_but_works_out_the_places_of_few(workflow, reads, monkeypatch):
    monkeypatch.setattr(lookup, "blend", blend := Mock(wraps=lookup.blend))
    model = daskmm.open(workflow)
    data = page_of(model)
    assert 400 <= sum(len(call.args[0]) for call in blend.call_args_list) < N_ROWS / 2
    assert reads["leader"] > N_SEGMENTS / 2
    rows = model.export()
    shown = rows.iloc[pages.numbers(data) - 1]
    assert len(shown) == 400
    assert set(shown.manifold) >= set(rows.manifold) - {-1}
    assert pages.column(data, "Id") == shown.id.astype(str).tolist()
    x = pages.unpack(data["x"]) * data["unit"] + data["origin"][0]
    np.testing.assert_allclose(x, shown.x0, atol=1e-3)
    (labels,) = (field for field in data["fields"] if field["name"] == "Label")
    assert pages.unpack(labels["totals"]).tolist() == rows.groupby("label").size().tolist()
    by_day = pd.crosstab(rows.manifold, rows.time.dt.floor("D"))
    for key, own in rows.groupby("manifold"):
        group = pages.groups(data)[key]
        assert (group["size"], group["recent"]) == (len(own), (own.index >= 8900).sum())
        assert group["trend"] == by_day.loc[key].tolist()
        assert dict(group["labels"]) == own.label.value_counts().to_dict()


def test_what_needs_no_pass_over_the_rows_makes_none(workflow, reads):
    model = daskmm.open(workflow)
    model.status(), model.news()
    assert not reads
    model.export(lazy=True)
    assert max(reads.values()) <= 2


def test_similar_finds_rows_past_the_sample(workflow):
    found = daskmm.open(workflow).similar(X[:8000:400] + 1e-3, k=1)
    assert found.id.tolist() == list(range(0, 7 * 8000, 7 * 400))


def test_a_cluster_gives_the_same_answers(workflow, on_cluster):
    def answers():
        model = daskmm.open(workflow)
        return model.groups(), model.trends("1w"), model.similar(id=7 * 5000), page_of(model)

    *tables, page = answers()
    with on_cluster():
        *others, other_page = answers()
    for table, other in zip(tables, others, strict=True):
        pd.testing.assert_frame_equal(table, other)
    assert page == other_page


def test_groups_and_trends_agree_with_export_after_a_move_and_a_deletion(workflow):
    model = daskmm.open(workflow)
    assert_agrees_with_export(model, level=-1)
    model.move(7 * np.flatnonzero(KIND == 3)[::9])
    Stream(workflow.stream).delete(ids=7 * np.r_[:200, 5000:9000:11])
    rows = assert_agrees_with_export(model)
    sizes = {key: group["size"] for key, group in pages.groups(page_of(model)).items()}
    assert sizes == rows.manifold.value_counts().to_dict()
