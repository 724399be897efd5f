"""Giving a map's rows new coordinates, without moving any on the map or changing its group.

A workflow does so when it brings a step before the map, such as the PCA, up to date.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate

import numpy as np
from scipy import sparse

from daskmm.base.arrays import Array, Matrix
from daskmm.base.inputs import Rows
from daskmm.base.segments import Segment, SegmentWriter
from daskmm.errors import InputError
from daskmm.manifold import tasks
from daskmm.manifold.extend.recording import rewrite, writer_for
from daskmm.manifold.neighbors.duplicates import fingerprints
from daskmm.manifold.state.arrivals import Block, Selection, unsampled_code
from daskmm.manifold.state.model import MapState
from daskmm.manifold.state.table import Table
from daskmm.parallel.blas import one_blas_thread


def rebase(model: MapState, rows: Rows) -> None:
    """Replace the values of all arrivals by ``rows``, in place, and make the graph afresh.

    The sample stays the same rows, so the others keep their supports. Only the sampled rows'
    values reach this process. On any failure the model is left as it was.
    """
    sizes = rows.sizes()
    if (count := sum(sizes)) != len(model.arrivals):
        raise InputError(f"The map has {len(model.arrivals):,} rows, but X has {count:,}.")
    if not count:
        return
    firsts = model.arrivals.places_of(model.sampled.number)
    wanted = np.sort(firsts)

    def wanted_in(start: int, stop: int) -> tuple[Array]:
        return (wanted[slice(*np.searchsorted(wanted, (start, stop)))] - start,)

    shared = model.prepare, writer_for(count)
    answers = tasks.map_blocks(_read, shared, rows, sizes, wanted_in, local=True)
    pieces, lengths, segments = zip(*answers, strict=True)
    points = sparse.vstack(pieces, "csr") if sparse.issparse(pieces[0]) else np.vstack(pieces)
    points = points[np.searchsorted(wanted, firsts)]
    spans = zip(accumulate(lengths), lengths, segments, strict=True)
    keys = [Block(stop - length, stop, segment) for stop, length, segment in spans]

    with model.transaction(), one_blas_thread():
        former, columns = model.sampled.point, {"point": points, "key": fingerprints(points)}
        model.sampled = Table(**model.sampled.columns() | columns)
        model.index_keys()
        if model.holds:
            places = model.arrivals.first_places(model.holds.unsampled.code)
            model.holds.unsampled.replace(code=unsampled_code(Selection.of(keys, places)["key"]))
        if model.n_unsampled:
            rewrite(model, partial(_with_keys, keys))
        rng = np.random.default_rng([model.settings.seed, len(model.updates)])
        stay = np.ones(len(model.sampled), bool)
        model.rules = model.rules.rebuilt(model.sample(), former, stay, rng)


def _read(
    prepare: Callable[..., Matrix], write: SegmentWriter, block: Matrix, wanted: Array
) -> tuple[Matrix, int, Segment]:
    """The values of a block's ``wanted`` rows, its length, and a segment of its fingerprints."""
    points = prepare(block)
    return points[wanted], points.shape[0], write({"key": fingerprints(points)})


def _with_keys(keys: Sequence[Block], block: Block) -> dict[str, Array]:
    """A block's records, with the codes that the new fingerprints give its unsampled rows."""
    records, new = dict(block.records), Selection.of(keys, slice(block.start, block.stop))["key"]
    return records | {"code": np.where(records["code"] < 0, unsampled_code(new), records["code"])}
