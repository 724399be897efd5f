"""A map's way from distances to coordinates, for either form in which they come."""

from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.errors import InputError
from daskmm.inputs import require_rows
from daskmm.manifold.precomputed.complete import MatrixFrame
from daskmm.manifold.precomputed.matrices import as_distances, check_own_distances
from daskmm.manifold.precomputed.paths import GraphFrame

Frame: TypeAlias = MatrixFrame | GraphFrame

_PREFIX = "frame."


def start(X: Any) -> tuple[Frame, Array]:
    """The frame of a first batch, and that batch's coordinates."""
    distances = as_distances(X)
    require_rows(distances.shape[0])
    check_own_distances(distances)
    return (GraphFrame if sparse.issparse(distances) else MatrixFrame).start(distances)


def grown(frame: Frame, X: Any) -> tuple[Frame, Array]:
    """The frame with a further batch, and that batch's coordinates."""
    if np.shape(X)[:1] == (0,):
        return frame, np.empty((0, frame.axes.shape[1] + 1 + frame.is_sparse))
    return frame.grown(to_learnt(frame, X, or_themselves=True))


def placed(frame: Frame, X: Any) -> Array:
    """The coordinates of rows that are not to be learnt."""
    return frame.place(to_learnt(frame, X))


def to_learnt(frame: Frame, X: Any, or_themselves: bool = False) -> Matrix:
    """Check the distances from some rows to the learnt ones."""
    distances = as_distances(X)
    count, width = distances.shape
    require_rows(count)
    if width != frame.count and not (or_themselves and width == frame.count + count):
        also = f", or {frame.count + count} with the new rows themselves" * or_themselves
        raise InputError(
            f"X has {width} features, but IMMIsomap is expecting {frame.count} features as input: "
            f"with metric='precomputed', the distance to each row that it has learnt{also}."
        )
    if sparse.issparse(distances) != frame.is_sparse:
        form = "a sparse graph" if frame.is_sparse else "a dense matrix"
        raise InputError(f"This map began with {form} of distances, so X must be one too.")
    return distances


def packed_with(
    frame: Frame | None, meta: dict[str, Any], arrays: dict[str, Array]
) -> tuple[dict[str, Any], dict[str, Array]]:
    """A map's stored form, with its frame if it has one."""
    if frame is None:
        return meta, arrays
    values = vars(frame)
    own = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    plain = {name: value for name, value in values.items() if name not in own}
    return meta | {"frame": plain}, arrays | {_PREFIX + name: own[name] for name in own}


def unpack(meta: dict[str, Any], arrays: dict[str, Array]) -> tuple[Frame | None, dict[str, Array]]:
    """The frame that `packed_with` stored, if any, and the other arrays."""
    own = {name.removeprefix(_PREFIX): arrays[name] for name in arrays if name.startswith(_PREFIX)}
    others = {name: value for name, value in arrays.items() if not name.startswith(_PREFIX)}
    if not own:
        return None, others
    return (GraphFrame if "paths" in own else MatrixFrame)(**meta["frame"] | own), others
