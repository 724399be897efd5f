"""t-SNE's repulsion in two axes, from a grid that is convolved by FFT.

Each row adds 1 / (1 + d²) to a potential. Its slope is the force, and its sum over the rows is
t-SNE's normalizer.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.ndimage import laplace

from daskmm.base.arrays import Array
from daskmm.compiled import sum_kernel

CELL = 0.7  # The side of a grid cell. A side of 1 loses 0.02 of recall, and finer cells are slow.
_SHARPENING = 0.8  # Undoes the blur of spreading rows over the grid, and of reading it back.
_MOST_CELLS = 512  # Along an axis. A wider map gets larger cells.
_MARGIN = 4  # Cells around the rows, for slopes and for rows that are placed later.
_ROUNDED = 16  # Grids come in multiples of this, so that most steps reuse a cached `_kernel`.

_Corners = tuple[Array, Array, Array]
"""For each row: the flat index of its cell's lower left corner, and its x and y within the cell."""


class Field(NamedTuple):
    """The push on a row at each grid point, (nx, ny, 2), in the units of the attraction."""

    push: Array
    left: float
    bottom: float
    cell: float


def field_of(positions: Array) -> Field:
    """The repulsion that rows at the float32 ``positions`` (rows, 2) cause around them."""
    return _field(np.ascontiguousarray(positions))[0]


def _field(positions: Array) -> tuple[Field, _Corners]:
    """The field of the rows, and where each row lies on its grid."""
    left, bottom, width, height = _bounds(positions)
    excess = max(width, height, 1) / _MOST_CELLS / CELL
    # Larger cells come in steps of 1.25, whose logarithm is 0.223, so that `_kernel` is reused.
    cell = CELL * 1.25 ** max(0, np.ceil(np.log(excess) / 0.223))
    nx, ny = (
        _ROUNDED * int((side / cell + 2 * _MARGIN) // _ROUNDED + 1) for side in (width, height)
    )
    left, bottom = left - _MARGIN * cell, bottom - _MARGIN * cell
    spectrum, corner_kernel = _kernel(nx, ny, cell)
    corners = _on_grid(positions, left, bottom, cell, ny)
    charge, self_potential = _deposit(corners, nx, ny, corner_kernel)
    # Axis by axis, so that the padding's empty lines are not transformed.
    transformed = fft.fft(
        fft.rfft(charge, 2 * spectrum.shape[1] - 2), len(spectrum), 0, overwrite_x=True
    )
    transformed *= spectrum
    potential = fft.irfft(fft.ifft(transformed, axis=0, overwrite_x=True)[:nx])
    return Field(_slopes(potential, charge, self_potential, cell), left, bottom, cell), corners


@lru_cache(16)
def _kernel(nx: int, ny: int, cell: float) -> tuple[Array, Array]:
    """The FFT of 1 / (1 + d²) on a padded grid, and its values (2, 2) at one cell's corners."""
    sizes = (2 * fft.next_fast_len(count, real=True) for count in (nx, ny))
    x, y = (cell * fft.fftfreq(size, 1 / size).astype(np.float32) for size in sizes)
    values = 1 / (1 + x[:, None] ** 2 + y**2)
    values -= _SHARPENING * laplace(values, mode="wrap")
    return fft.rfft2(values).real.astype(np.float32), values[:2, :2].copy()


@sum_kernel
def _bounds(positions: Array) -> tuple[float, float, float, float]:
    """The positions' bounding box: left, bottom, width and height."""
    left = right = positions[0, 0]
    bottom = top = positions[0, 1]
    for row in range(len(positions)):
        left, right = min(left, positions[row, 0]), max(right, positions[row, 0])
        bottom, top = min(bottom, positions[row, 1]), max(top, positions[row, 1])
    return float(left), float(bottom), float(right - left), float(top - bottom)


@sum_kernel
def _on_grid(positions: Array, left: float, bottom: float, cell: float, ny: int) -> _Corners:
    """Find each row's cell, on a grid with ``ny`` points along y."""
    f32, flat, count = np.float32, positions.ravel(), len(positions)
    corner = np.empty(count, np.uint32)
    x_fractions = np.empty(count, f32)
    y_fractions = np.empty(count, f32)
    for row in range(count):
        x = (flat[2 * row] - f32(left)) * f32(1 / cell)
        y = (flat[2 * row + 1] - f32(bottom)) * f32(1 / cell)
        i, j = np.floor(x), np.floor(y)
        corner[row], x_fractions[row], y_fractions[row] = np.int32(i * f32(ny) + j), x - i, y - j
    return corner, x_fractions, y_fractions


@sum_kernel
def _deposit(corners: _Corners, nx: int, ny: int, corner_kernel: Array) -> tuple[Array, float]:
    """Spread each row over its cell's four corners, which gives the charge (nx, ny).

    Also returns the total potential that rows cause at their own positions, which t-SNE's
    normalizer must leave out.
    """
    (corner, x_fractions, y_fractions) = corners
    f32 = np.float32
    one = np.uint64(1)
    row_stride = np.uint64(ny)
    charge, sides, both = np.zeros(nx * ny, f32), 0.0, 0.0
    for row in range(len(corner)):
        at, u, v = np.uint64(corner[row]), x_fractions[row], y_fractions[row]
        charge[at] += f32(1) - u - v + u * v
        charge[at + one] += v - u * v
        charge[at + row_stride] += u - u * v
        charge[at + row_stride + one] += u * v
    for row in range(len(corner)):
        a = x_fractions[row] * (f32(1) - x_fractions[row])
        b = y_fractions[row] * (f32(1) - y_fractions[row])
        sides, both = sides + 2 * (a + b), both + 4 * (a * b)
    same, beside, across = corner_kernel[0, 0], corner_kernel[0, 1], corner_kernel[1, 1]
    self_potential = (
        same * (len(corner) - sides + both) + beside * (sides - 2 * both) + across * both
    )
    return charge.reshape(nx, ny), self_potential


@sum_kernel
def _slopes(potential: Array, charge: Array, self_potential: float, cell: float) -> Array:
    """The push (nx, ny, 2): the potential's downward slope, divided by t-SNE's normalizer.

    With central differences, no row pushes itself.
    """
    (nx, ny), normalizer, count = charge.shape, -self_potential, 0.0
    for i in range(nx):
        for j in range(ny):
            normalizer += charge[i, j] * potential[i, j]
            count += charge[i, j]
    push = np.zeros((nx, ny, 2), np.float32)
    scale = np.float32(count / max(normalizer, 1e-3 * count) / (4 * cell))
    for i in range(1, nx - 1):
        for j in range(1, ny - 1):
            push[i, j, 0] = scale * (potential[i - 1, j] - potential[i + 1, j])
            push[i, j, 1] = scale * (potential[i, j - 1] - potential[i, j + 1])
    return push


@sum_kernel
def push_at(field: Field, x: float, y: float) -> tuple[float, float]:
    """The repulsion at a point, interpolated from the grid. It is zero outside the grid."""
    push, left, bottom, cell = field
    x = min(max((x - left) * (1 / cell), 0.0), push.shape[0] - 1.001)
    y = min(max((y - bottom) * (1 / cell), 0.0), push.shape[1] - 1.001)
    i, j = np.uint32(x), np.uint32(y)
    u, v, k, m = x - i, y - j, i + np.uint32(1), j + np.uint32(1)
    a, b, c, d = 1 - u - v + u * v, v - u * v, u - u * v, u * v
    return (
        a * push[i, j, 0] + b * push[i, m, 0] + c * push[k, j, 0] + d * push[k, m, 0],
        a * push[i, j, 1] + b * push[i, m, 1] + c * push[k, j, 1] + d * push[k, m, 1],
    )


def repulsion(positions: Array) -> Array:
    """The repulsion (rows, 2) on each of the float32 ``positions`` from all the others.

    The grid is rotated by an arbitrary angle each time, or rows would line up along it.
    """
    rotation = np.complex64(np.exp(1e4j * float(positions[0, 0])))
    rotated = (positions.view(np.complex64) * rotation).view(np.float32)
    field, corners = _field(rotated)
    force: Array = _pushes(field.push, corners).view(np.complex64) * rotation.conjugate()
    return force.view(np.float32)


@sum_kernel
def _pushes(push: Array, corners: _Corners) -> Array:
    """The repulsion (rows, 2) at the rows that made the field ``push``, as `push_at` gives it."""
    (corner, x_fractions, y_fractions) = corners
    flat = push.ravel()
    row_stride = np.uint64(2 * push.shape[1])
    force, two = np.empty((len(corner), 2), np.float32), np.uint64(2)
    for row in range(len(corner)):
        u, v = x_fractions[row], y_fractions[row]
        for axis in range(2):
            at = two * corner[row] + np.uint64(axis)
            low = flat[at] + u * (flat[at + row_stride] - flat[at])
            high = flat[at + two] + u * (flat[at + row_stride + two] - flat[at + two])
            force[row, axis] = low + v * (high - low)
    return force
