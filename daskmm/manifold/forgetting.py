"""Taking rows out of a map. The others keep their ids and positions."""

from typing import Any

import numpy as np

from daskmm.arrays import Array
from daskmm.blas import one_blas_thread
from daskmm.errors import InputError
from daskmm.manifold.extend.answers import labels_of, positions_of
from daskmm.manifold.extend.resupporting import resupport
from daskmm.manifold.neighbors.duplicates import KeyIndex
from daskmm.manifold.records import Event, Update
from daskmm.manifold.state.model import Model, unsampled_code
from daskmm.manifold.state.table import Table

_NAMED = 5  # Unknown numbers that an error lists.


def places_of(model: Model, rows: Any) -> Array:
    """Where the arrivals with these numbers are."""
    numbers = np.asarray(list(rows) if isinstance(rows, set | frozenset) else rows)
    if numbers.ndim > 1 or (numbers.size and numbers.dtype.kind not in "iu"):
        raise InputError(
            f"rows must be whole numbers from rows_, not {numbers.dtype} of shape {numbers.shape}. "
            "For a mask, pass rows_[mask]."
        )
    numbers, known = np.unique(numbers), model.arrivals.number
    if len(unknown := numbers[~np.isin(numbers, known)]):
        named = ", ".join(map(str, unknown[:_NAMED].tolist()))
        more = f" and {len(unknown) - _NAMED:,} more" * (len(unknown) > _NAMED)
        raise InputError(
            f"This map has no row {named}{more}: never learnt, or forgotten already. rows_ lists "
            "those that it has. Nothing was forgotten."
        )
    return np.searchsorted(known, numbers)


def forget(model: Model, places: Array) -> None:
    """Remove these arrivals, in place. On any failure the model is left as it was.

    A row's values go with its last copy.
    """
    with model.transaction(), one_blas_thread():
        ids, arrivals = model.engine.ids, _taken(model.arrivals, ~_marked(model.arrivals, places))
        codes, is_kept = arrivals.row, arrivals.row >= 0
        rows_stay = _marked(model.rows, codes[is_kept])
        unsampled_stay = _marked(model.unsampled, unsampled_code(codes[~is_kept]))
        codes[is_kept] = _new_places(rows_stay)[codes[is_kept]]
        codes[~is_kept] = unsampled_code(
            _new_places(unsampled_stay)[unsampled_code(codes[~is_kept])]
        )
        staying = np.flatnonzero(rows_stay)
        labels = model.engine.labels(staying)
        positions = model.engine.positions(model.rows.point, staying)

        model.unsampled = _supported(model, unsampled_stay, rows_stay, labels, positions)
        model.unsampled_keys = KeyIndex().grown(model.unsampled.key)
        model.arrivals = arrivals
        if not rows_stay.all():
            _drop_kept(model, rows_stay, labels, positions)
        ended = sorted(set(ids) - set(model.engine.ids))
        model.events += tuple(Event("end", len(model.updates), (group,), ()) for group in ended)
        model.updates += (Update(0, 0, 0.0, len(places)),)


def _drop_kept(model: Model, stay: Array, labels: Array, positions: Array) -> None:
    model.rows = _taken(model.rows, stay)
    model.row_keys = KeyIndex().grown(model.rows.key)
    if not len(model.rows):
        model.engine, model.kept_share = model.engine.empty(model.settings, model.rows.point), 1.0
        return
    rng = np.random.default_rng([model.settings.seed, len(model.updates)])
    model.engine = model.engine.forget(model.kept(len(model.rows)), labels, positions, stay, rng)


def _supported(
    model: Model, stay: Array, rows_stay: Array, labels: Array, positions: Array
) -> Table:
    """The unsampled rows that ``stay``, on the kept rows that do, which have these labels."""
    table, points = _taken(model.unsampled, stay), model.rows.point
    if len(table) and not len(labels):
        raise InputError(
            f"These are all the rows of the map's sample, and the other {len(table):,} are placed "
            "by them. Forget those too, or fit them afresh. Nothing was forgotten."
        )
    loose = np.flatnonzero(~rows_stay[table.supports].all(axis=1))
    codes = unsampled_code(np.flatnonzero(stay)[loose])
    former = table.supports[loose, 0]
    table.supports[:] = _new_places(rows_stay)[table.supports]
    if len(loose):
        shown = labels_of(model, codes), positions_of(model, codes)
        kept = np.flatnonzero(rows_stay), labels, positions
        supports, table.weights[loose], table.offset[loose] = resupport(
            points, *kept, former, *shown
        )
        table.supports[loose] = supports
        table.outlying[loose] = labels[supports[:, 0]] != shown[0]
    return table


def _marked(table: Table, places: Array) -> Array:
    marks = np.zeros(len(table), bool)
    marks[places] = True
    return marks


def _taken(table: Table, stay: Array) -> Table:
    rows = np.flatnonzero(stay)
    return Table(**{name: column[rows] for name, column in table.columns().items()})


def _new_places(stay: Array) -> Array:
    places: Array = np.cumsum(stay) - 1
    return places
