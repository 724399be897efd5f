import base64
import io

import numpy as np
from PIL import Image

from daskmm.manifold.records import Event, Manifold, Update
from daskmm.report.changes import lineage
from daskmm.report.maps import MapRows, map_section
from daskmm.report.page import render


def unpack(packed):
    return np.frombuffer(base64.b64decode(packed["base64"]), packed["type"])


def test_a_million_rows_are_sampled_without_losing_the_rare():
    n = 1_000_000
    manifold, novelty = np.zeros(n, int), np.zeros(n)
    manifold[:7], novelty[500] = 3, 9
    embedding = np.random.default_rng(0).normal(size=(n, 2))
    section = map_section("", MapRows(embedding=embedding, manifold=manifold, novelty=novelty), [])
    assert {*range(1, 8), 501} <= set(unpack(section.data["number"]))
    assert [line["size"] for line in section.data["manifolds"]] == [n - 7, 7]
    assert len(render("", [section])) < 2_000_000


def test_every_value_stays_with_its_row():
    at = np.arange(30)
    rows = MapRows(
        embedding=1e12 + np.c_[at, -at],
        manifold=at % 3,
        labels=np.array([10, 9, 9])[at % 3],
        ids=at * 2,
        pictures=(at * 8).astype(np.uint8)[:, None, None].repeat(3, 1).repeat(2, 2),
        updates=[Update(size, 0, 0) for size in (20, 0, 10)],
    )
    data = map_section("", rows, []).data
    order = unpack(data["number"]) - 1
    assert np.allclose(unpack(data["x"]), (order - 14.5) / 14.5)
    assert data["ids"] == [str(2 * row) for row in order]
    assert data["labels"]["names"] == ["9", "10"]
    assert list(unpack(data["labels"]["code"])) == list(order % 3 == 0)
    assert list(unpack(data["batch"])) == list(1 + 2 * (order >= 20))
    thumbnails = data["thumbnails"]
    sheet = Image.open(io.BytesIO(base64.b64decode(thumbnails["url"].split(",")[1])))
    corners = np.asarray(sheet)[::3, ::2]
    assert corners.shape[1] == thumbnails["across"]
    assert list(corners.ravel()[:30]) == list(order * 8)


def test_the_last_batchs_most_novel_rows_are_listed_even_in_a_sample():
    n = 200_000
    novelty = np.full(n, 9.0)
    novelty[-50:] = 0
    novelty[[-3, -40, -7]] = 0.5, 0.25, 2
    rows = MapRows(
        embedding=np.zeros((n, 2)),
        manifold=np.zeros(n, int),
        novelty=novelty,
        updates=[Update(size, 0, 0) for size in (n - 50, 50, 0)],
    )
    data = map_section("", rows, [Manifold(0, n, 2, 0)]).data
    assert list(unpack(data["number"])[data["changes"]["novel"]]) == [n - 6, n - 2, n - 39]


def test_each_sub_manifold_lives_from_its_birth_to_its_fusion():
    events = [
        Event("birth", 0, (), (0,)),
        Event("birth", 0, (), (1,)),
        Event("fusion", 2, (0, 1), (0,)),
        Event("split", 4, (0,), (0, 2)),
    ]
    found = lineage(events, {0, 2}, 6)
    assert [tuple(life.values()) for life in found["lives"]] == [
        (0, 1, None),
        (1, 1, 3),
        (2, 5, None),
    ]
    assert [(event["batch"], event["results"]) for event in found["events"]] == [
        (1, (0, 1)),
        (3, (0,)),
        (5, (0, 2)),
    ]


def test_a_long_lineage_keeps_the_latest_and_says_so():
    found = lineage([Event("birth", at, (), (at,)) for at in range(500)], range(500), 500)
    assert [life["id"] for life in found["lives"]] == list(range(460, 500))
    assert found["events"][-1]["batch"] == 500
    assert found["note"] == "The 40 that changed last, of 500. The last 200 of 500 events."
