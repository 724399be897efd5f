"""What each of the atlas's rules is worth: ``python -m benchmarks.map_rules DATA [RULE...]``.

A rule is switched off through its constant. Each set is mapped at once, and as 60% of its rows and
four batches. DATA holds images/{umist,coil20,orl}.npz.
"""

import argparse
import hashlib
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import dask
import numpy as np
from sklearn.datasets import make_blobs
from sklearn.decomposition import PCA

from benchmarks import shapes
from benchmarks.map_quality import images
from benchmarks.shapes import Shape, accuracy, disparity
from daskmm import IMMIsomap
from daskmm.manifold.geometry.scales import choose_scales

NEVER = 1e9
RULES = {
    "cluster.borders._FEW": 0,
    "cluster.evidence._AGAINST_WEIGHT": 0,
    "cluster.evidence._CREASE": 0,
    "cluster.evidence._FADE": 1 / NEVER,
    "cluster.evidence._FULL": NEVER,
    "cluster.evidence._LENGTH_PENALTY": 0,
    "cluster.evidence._PATH_HORIZONS": 1,
    "cluster.evidence._SMOOTH_CONTACT": 0,
    "cluster.evidence._THINNEST": 1,
    "cluster.fragments._ENCLOSING_SHARE": NEVER,
    "cluster.fragments._FEWEST_ANCHORS": 0,
    "cluster.fragments._ISOLATION": NEVER,
    "cluster.fragments._OUTLYING_ROWS": 0,
    "cluster.fragments._SATELLITE": 0,
    "embed.charts._NEAR_TIE": 1,
    "embed.landmarks._RANDOMNESS": 0,
    "embed.landmarks._REPICK_COVER": NEVER,
    "embed.lags.LAG_STEP": NEVER,
    "geometry.attachment._NOISE_DISCOUNT": 0,
    "geometry.attachment._REVERSE": 1,
    "geometry.attachment._SLACK": 1,
    "geometry.anchors._CAP": NEVER,
    "geometry.anchors._REACH_RADII": 0,
    "geometry.neighborhoods._CURVE_NEIGHBORS": 8,
    "geometry.noise._FIRM": 0,
    "geometry.noise._SPARSE": NEVER,
    "geometry.scales._BEST": NEVER,
    "geometry.scales._FALL": NEVER,
    "geometry.scales._LAYERED": 0,
    "geometry.scales._SHARP_SHARE": NEVER,
    "geometry.scales._SMOOTH_CURVE": 0.68,
    "geometry.scales._SMOOTH_SOLID": 0,
    "geometry.scales._STALL_GROWTH": 0,
    "geometry.scales._WIDTHS": {},
}
_MEASURES = ("accuracy", "accuracy in batches", "disparity", "movement without events")
_NOTABLE = 0.005  # A smaller change in a measure is left out.


def coplanar(rng):
    """A dense square, and beside it two that are too small to have many anchors."""
    groups = np.repeat([0, 1, 2], [20_000, 500, 500])
    rows = rng.random((len(groups), 3)) * [1, 1, 0] * np.where(groups, 0.04, 1)[:, None]
    rows[:, 0] += np.array([0, 1.2, 1.44])[groups]
    return Shape(rows, groups)


def necked(roll):
    """With five rows across its first gap."""
    along = (shapes.ROLL_LENGTH + 4) / 5 - 4 * (np.arange(5) + 0.5) / 5
    rows = shapes.rolled(np.column_stack([along, np.full(5, 10)]))
    return Shape(np.vstack([roll.rows, rows]), np.r_[roll.groups, [0] * 5])


def data_sets(folder):
    roll, rng = shapes.roll(3000, 5), np.random.default_rng(1)
    noise = rng.uniform(roll.rows.min(axis=0), roll.rows.max(axis=0), (60, 3))
    sets = {
        "roll": shapes.roll(1400, 5),
        "thin roll": shapes.roll(700, seed=3),
        "noisy roll": shapes.roll(12_000, 5, 0.3),
        "roll in noise": Shape(np.vstack([roll.rows, noise]), np.r_[roll.groups, [9] * 60]),
        "sheets": shapes.sheets(),
        "planes": shapes.planes(),
        "noisy planes": shapes.planes(6000, 0.01),
        "spheres": shapes.spheres(),
        "circles": shapes.spheres(columns=2),
        "noisy circles": shapes.spheres(columns=2, noise=0.02),
        "pierced": shapes.pierced(5000, 0.5, seed=7),
        "tiles": shapes.tiles(20),
        "tiles in one plane": coplanar(rng),
        "very noisy roll": shapes.roll(20_000, 5, 0.5, seed=1),
        "roll with a neck": necked(shapes.roll(1400, 5, seed=1)),
        "blobs": Shape(*make_blobs(1500, 3, centers=5, center_box=(-8, 8), random_state=0)),
        "small cloud": Shape(*make_blobs(190, 10, centers=1, random_state=0)),
    }
    for name in ("coil20", "umist", "orl"):  # Turned onto their own axes, which keeps distances.
        faces = images(folder, name)
        faces = faces[np.unique(faces.rows, axis=0, return_index=True)[1]]
        sets[name] = Shape(PCA().fit_transform(faces.rows), faces.groups)
    return {name: each[rng.permutation(len(each.rows))] for name, each in sets.items()}


def measure(shape):
    whole, model = IMMIsomap().fit(shape.rows), IMMIsomap()
    for batch in np.split(shape.rows, len(shape.rows) * np.arange(6, 10) // 10):
        model.partial_fit(batch)
    eventful = {event.update for event in model.events_}
    return (
        accuracy(shape.groups, whole.labels_),
        accuracy(shape.groups, model.labels_),
        0 if shape.flat is None else disparity(shape.flat, model.embedding_),
        max((u.movement for at, u in enumerate(model.updates_) if at not in eventful), default=0),
    )


def remembering(known):
    """`choose_scales`, which takes most of the time, and which few rules affect."""

    def choose(points, settings, rng):
        key = hashlib.sha256(points.tobytes()).digest(), repr(rng.bit_generator.state)
        if key not in known:
            known[key] = choose_scales(points, settings, rng), rng.bit_generator.state
        found, rng.bit_generator.state = known[key]
        return found

    return patch("daskmm.manifold.atlas.rules.choose_scales", choose)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("rules", nargs="*", default=list(RULES))
    options, known = parser.parse_args(), {}
    sets = data_sets(options.data)
    dask.config.set(scheduler="synchronous")
    with remembering(known):
        usual = {name: measure(shape) for name, shape in sets.items()}
    print({name: np.round(values, 3).tolist() for name, values in usual.items()})
    for rule in options.rules:
        with ExitStack() as stack:
            stack.enter_context(patch(f"daskmm.manifold.{rule}", RULES[rule]))
            stack.enter_context(remembering({} if ".scales." in rule else known))
            changes = [
                f"{name}: {what} {new - old:+.3f}"
                for name, shape in sets.items()
                for what, old, new in zip(_MEASURES, usual[name], measure(shape), strict=True)
                if abs(new - old) >= _NOTABLE
            ]
        print(f"{rule}: {'; '.join(changes) or 'no change'}", flush=True)


if __name__ == "__main__":
    main()
