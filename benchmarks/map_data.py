"""Large inputs for the map's benchmarks."""

import numpy as np
from scipy import ndimage

from benchmarks import shapes
from benchmarks.map_measures import rough
from benchmarks.shapes import Shape
from daskmm import Stream

BLOCK = 100_000


def noisy_roll(count, seed=0):
    return shapes.roll(count, 5, 0.05, seed)


def write_roll(path, count, columns=None):
    """Append the five-part roll to a stream, block by block. `roll_truth` gives its truth."""
    stream = Stream(path)
    for block in range(count // BLOCK):
        shape = noisy_roll(BLOCK, block)
        stream.append((shapes.lifted(shape, columns, block=block) if columns else shape).rows)


def roll_truth(count):
    blocks = [noisy_roll(BLOCK, block) for block in range(count // BLOCK)]
    groups = np.concatenate([block.groups for block in blocks])
    return Shape(None, groups, np.vstack([block.flat for block in blocks]))


def varied_digits(folder, copies=20):
    """images/mnist10k.npz, each copy of an image turned by up to 15° and shifted by up to 2."""
    with np.load(folder / "images" / "mnist10k.npz") as stored:
        images, digits = stored["X"].reshape(-1, 28, 28).astype(np.float32), stored["y"]
    rng = np.random.default_rng(0)
    source = rng.permutation(copies * len(images)) % len(images)
    rows, centre = np.empty((len(source), 28, 28), np.float32), np.full(2, 13.5)
    for row, image in zip(rows, source, strict=True):
        angle = np.radians(rng.uniform(-15, 15))
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        offset = centre - turn @ centre + rng.uniform(-2, 2, 2)
        ndimage.affine_transform(images[image], turn, offset, output=row, order=1)
    return Shape(rows.reshape(len(rows), -1), digits[source])


def blended_embeddings(folder, count):
    """Rows that each lie between two embeddings of one class, with noise; and their classes."""
    (base, labels), rng = rough(folder, "banking"), np.random.default_rng(0)
    order, X = np.argsort(labels, kind="stable"), np.empty((count, base.shape[1]), np.float32)
    y = rng.choice(labels, count)
    starts, sizes = np.searchsorted(labels[order], y), np.bincount(labels)[y]
    for block in np.array_split(np.arange(count), 100):
        a, b = base[order[starts[block] + rng.integers(sizes[block], size=(2, len(block)))]]
        X[block] = (
            a + rng.random((len(a), 1), "f4") * (b - a) + rng.standard_normal(a.shape, "f4") / 100
        )
    return X, y
