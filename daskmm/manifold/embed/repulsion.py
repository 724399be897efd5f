"""t-SNE's repulsion in two axes, from a grid that is convolved by FFT.

Each row adds 1 / (1 + d²) to a potential. Its slope is the force, and its sum over the rows is
t-SNE's normalizer.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from daskmm.arrays import Array
from daskmm.compiled import sum_kernel

CELL = 0.7  # Finer cells keep no more neighbors.
_SHARPENING = 0.8  # Undoes the blur of spreading rows over the grid, and of reading it back.
_MOST_CELLS = 512  # Along an axis. A wider map gets larger cells.
_MARGIN = 4  # Cells around the rows, for slopes and for rows that are placed later.
_ROUNDED = 16  # Grids come in multiples of this, so that steps share the kernel's spectrum.

_Corners = tuple[Array, Array, Array]
"""Per row, the flat number of its cell's first corner, and its place along each side."""


class Field(NamedTuple):
    """The push on a row at each grid point, (nx, ny, 2), in the units of the attraction."""

    push: Array
    left: float
    bottom: float
    cell: float


def field_of(positions: Array) -> Field:
    """Of float32 ``positions`` (n, 2)."""
    return _field(np.ascontiguousarray(positions))[0]


def _field(positions: Array) -> tuple[Field, _Corners]:
    from scipy import fft

    left, bottom, width, height = _bounds(positions)
    cell = CELL * 1.25 ** max(
        0, np.ceil(np.log(max(width, height, 1) / _MOST_CELLS / CELL) / 0.223)
    )
    nx, ny = (
        _ROUNDED * int((side / cell + 2 * _MARGIN) // _ROUNDED + 1) for side in (width, height)
    )
    left, bottom = left - _MARGIN * cell, bottom - _MARGIN * cell
    spectrum, close = _kernel(nx, ny, cell)
    corners = _on_grid(positions, left, bottom, cell, ny)
    charge, own = _deposit(corners, nx, ny, close)
    # Axis by axis, so that the padding's empty lines are not transformed.
    waves = fft.fft(fft.rfft(charge, 2 * spectrum.shape[1] - 2), len(spectrum), 0, overwrite_x=True)
    waves *= spectrum
    potential = fft.irfft(fft.ifft(waves, axis=0, overwrite_x=True)[:nx])
    return Field(_slopes(potential, charge, own, cell), left, bottom, cell), corners


@lru_cache(16)
def _kernel(nx: int, ny: int, cell: float) -> tuple[Array, Array]:
    """Its spectrum, and its values at the corners of a cell."""
    from scipy import fft
    from scipy.ndimage import laplace

    sizes = (2 * fft.next_fast_len(count, real=True) for count in (nx, ny))
    x, y = (cell * fft.fftfreq(size, 1 / size).astype(np.float32) for size in sizes)
    values = 1 / (1 + x[:, None] ** 2 + y**2)
    values -= _SHARPENING * laplace(values, mode="wrap")
    return fft.rfft2(values).real.astype(np.float32), values[:2, :2].copy()


@sum_kernel
def _bounds(positions: Array) -> tuple[float, float, float, float]:
    left = right = positions[0, 0]
    bottom = top = positions[0, 1]
    for row in range(len(positions)):
        left, right = min(left, positions[row, 0]), max(right, positions[row, 0])
        bottom, top = min(bottom, positions[row, 1]), max(top, positions[row, 1])
    return float(left), float(bottom), float(right - left), float(top - bottom)


@sum_kernel
def _on_grid(positions: Array, left: float, bottom: float, cell: float, ny: int) -> _Corners:
    f, flat, count = np.float32, positions.ravel(), len(positions)
    corner, us, vs = np.empty(count, np.uint32), np.empty(count, f), np.empty(count, f)
    for row in range(count):
        x, y = (
            (flat[2 * row] - f(left)) * f(1 / cell),
            (flat[2 * row + 1] - f(bottom)) * f(1 / cell),
        )
        i, j = np.floor(x), np.floor(y)
        corner[row], us[row], vs[row] = np.int32(i * f(ny) + j), x - i, y - j
    return corner, us, vs


@sum_kernel
def _deposit(corners: _Corners, nx: int, ny: int, close: Array) -> tuple[Array, float]:
    """Spread each row over four grid points. Also sum the potential that rows give themselves."""
    (corner, us, vs), f, one, line = corners, np.float32, np.uint64(1), np.uint64(ny)
    charge, sides, both = np.zeros(nx * ny, f), 0.0, 0.0
    for row in range(len(corner)):
        at, u, v = np.uint64(corner[row]), us[row], vs[row]
        charge[at] += f(1) - u - v + u * v
        charge[at + one] += v - u * v
        charge[at + line] += u - u * v
        charge[at + line + one] += u * v
    for row in range(len(corner)):
        a, b = us[row] * (f(1) - us[row]), vs[row] * (f(1) - vs[row])
        sides, both = sides + 2 * (a + b), both + 4 * (a * b)
    same, beside, across = close[0, 0], close[0, 1], close[1, 1]
    own = same * (len(corner) - sides + both) + beside * (sides - 2 * both) + across * both
    return charge.reshape(nx, ny), own


@sum_kernel
def _slopes(potential: Array, charge: Array, own: float, cell: float) -> Array:
    """Central differences, under which no row pushes itself."""
    (nx, ny), normalizer, count = charge.shape, -own, 0.0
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
    """Off the grid there is none."""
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
    """The grid is turned by an arbitrary angle each time, or rows would line up along it."""
    turn = np.complex64(np.exp(1e4j * float(positions[0, 0])))
    turned = (positions.view(np.complex64) * turn).view(np.float32)
    field, corners = _field(turned)
    force: Array = _pushes(field.push, corners).view(np.complex64) * turn.conjugate()
    return force.view(np.float32)


@sum_kernel
def _pushes(push: Array, corners: _Corners) -> Array:
    """`push_at` for the rows that made the field."""
    (corner, us, vs), flat, line = corners, push.ravel(), np.uint64(2 * push.shape[1])
    force, two = np.empty((len(corner), 2), np.float32), np.uint64(2)
    for row in range(len(corner)):
        u, v = us[row], vs[row]
        for axis in range(2):
            at = two * corner[row] + np.uint64(axis)
            low = flat[at] + u * (flat[at + line] - flat[at])
            high = flat[at + two] + u * (flat[at + line + two] - flat[at + two])
            force[row, axis] = low + v * (high - low)
    return force
