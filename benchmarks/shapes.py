"""Synthetic manifolds whose groups and true coordinates are known, and scores against them."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import procrustes


@dataclass(frozen=True)
class Shape:
    """Rows in random order, their groups, and their isometric coordinates where those exist."""

    rows: np.ndarray
    groups: np.ndarray
    flat: np.ndarray | None = None

    def __getitem__(self, which):
        flat = None if self.flat is None else self.flat[which]
        return Shape(self.rows[which], self.groups[which], flat)


def _arc_length(turn):
    """Along the spiral r = turn, from its centre."""
    return (turn * np.sqrt(1 + turn**2) + np.arcsinh(turn)) / 2


ROLL_START = _arc_length(1.5 * np.pi)
ROLL_LENGTH = _arc_length(4.5 * np.pi) - ROLL_START
ROLL_WIDTH = 21


def rolled(flat):
    """Points (along, across) of a flat strip, wound into a Swiss roll."""
    arc = ROLL_START + flat[:, 0]
    turn = np.sqrt(2 * arc)
    for _ in range(4):  # Newton's method.
        turn -= (_arc_length(turn) - arc) / np.sqrt(1 + turn**2)
    return np.column_stack([turn * np.cos(turn), flat[:, 1], turn * np.sin(turn)])


def roll(count, parts=1, noise=0.0, seed=0):
    """A Swiss roll of even density, in equal parts with gaps of 4 between them."""
    rng = np.random.default_rng(seed)
    groups, pitch = rng.integers(parts, size=count), (ROLL_LENGTH + 4) / parts
    flat = rng.random((count, 2)) * [pitch - 4, ROLL_WIDTH]
    flat[:, 0] += pitch * groups
    return Shape(rolled(flat) + rng.normal(0, noise, (count, 3)), groups, flat)


def sheets(count=3000, seed=0):
    """Three wavy unit squares, stacked 0.04 apart: less than a row's tenth neighbour is."""
    rng = np.random.default_rng(seed)
    groups, (x, y) = rng.integers(3, size=count), rng.random((2, count))
    return Shape(np.column_stack([x, y, np.sin(3 * x) / 10 + 0.04 * groups]), groups)


def planes(count=3000, noise=0.0, seed=0):
    """Two squares that cross at 60°."""
    rng = np.random.default_rng(seed)
    groups, (x, y) = rng.integers(2, size=count), rng.uniform(-1, 1, (2, count))
    turned = x * np.exp(1j * np.pi / 3 * groups)
    rows = np.column_stack([turned.real, y, turned.imag])
    return Shape(rows + rng.normal(0, noise, rows.shape), groups)


def pierced(count=3000, share=0.2, degrees=90, seed=0):
    """A square, and a line with this share of the rows that meets it at an angle."""
    rng, angle = np.random.default_rng(seed), np.radians(degrees)
    groups, (x, y) = (rng.random(count) > share).astype(int), rng.uniform(-1, 1, (2, count))
    line = np.outer(x, [np.cos(angle), 0, np.sin(angle)])
    return Shape(np.where(groups[:, None], np.column_stack([x, y, 0 * x]), line), groups)


def spheres(count=4000, columns=3, noise=0.0, seed=0):
    """Two unit spheres with centres 1.2 apart. In two columns they are circles."""
    rng = np.random.default_rng(seed)
    groups, rows = rng.integers(2, size=count), rng.standard_normal((count, columns))
    rows = rows / np.linalg.norm(rows, axis=1)[:, None] + np.outer(1.2 * groups, np.eye(columns)[0])
    return Shape(rows + rng.normal(0, noise, rows.shape), groups)


def tiles(count, each=60, seed=0):
    """``count`` unit squares of ``each`` rows, tilted at random, on a grid with wide gaps."""
    rng = np.random.default_rng(seed)
    groups = rng.permutation(count * each) % count
    axes = np.linalg.qr(rng.standard_normal((count, 3, 2)))[0]
    rows = np.einsum("ijk,ik->ij", axes[groups], rng.random((len(groups), 2)))
    rows[:, :2] += 4 * np.column_stack(np.divmod(groups, int(np.ceil(np.sqrt(count)))))
    return Shape(rows, groups)


def lifted(shape, columns, noise=0.002, seed=0, block=0):
    """The shape turned into more columns, as float32, with noise in each.

    Blocks with one ``seed`` share the turn, and differ in their noise.
    """
    axes = np.random.default_rng(seed).standard_normal((columns, shape.rows.shape[1]))
    rows = np.random.default_rng([seed, block, 1]).standard_normal(
        (len(shape.rows), columns), np.float32
    )
    rows *= noise
    rows += shape.rows.astype(np.float32) @ np.linalg.qr(axes)[0].T.astype(np.float32)
    return Shape(rows, shape.groups, shape.flat)


def accuracy(groups, labels):
    """The share of rows that the best one-to-one matching gets right. Label -1 is wrong."""
    placed = labels >= 0
    _, first = np.unique(groups[placed], return_inverse=True)
    _, second = np.unique(labels[placed], return_inverse=True)
    counts = np.zeros((first.max(initial=0) + 1, second.max(initial=0) + 1))
    np.add.at(counts, (first, second), 1)
    return float(counts[linear_sum_assignment(counts, maximize=True)].sum() / len(groups))


def disparity(flat, embedding):
    """What is left of the squared error after the best turn, shift and scaling. 0 is exact."""
    return float(procrustes(flat, embedding)[2])
