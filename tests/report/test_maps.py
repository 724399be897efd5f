import base64
import io

import numpy as np
from PIL import Image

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
        update_sizes=[20, 0, 10],
    )
    data = map_section("", rows, []).data
    order = unpack(data["number"]) - 1
    assert np.allclose(unpack(data["x"]), (order - 14.5) / 14.5)
    assert data["ids"] == [str(2 * row) for row in order]
    assert data["labels"]["names"] == ["9", "10"]
    assert list(unpack(data["labels"]["code"])) == list(order % 3 == 0)
    assert list(unpack(data["update"])) == list(2 * (order >= 20))
    thumbnails = data["thumbnails"]
    sheet = Image.open(io.BytesIO(base64.b64decode(thumbnails["url"].split(",")[1])))
    corners = np.asarray(sheet)[::3, ::2]
    assert corners.shape[1] == thumbnails["across"]
    assert list(corners.ravel()[:30]) == list(order * 8)
