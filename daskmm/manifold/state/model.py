"""What lasts of a map, whichever engine draws it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy import sparse

from daskmm.arrays import Array, Matrix
from daskmm.manifold.neighbors.distances import prepare
from daskmm.manifold.neighbors.duplicates import UNSEEN, KeyIndex
from daskmm.manifold.records import Event, Update
from daskmm.manifold.state.engine import SUPPORTS, Engine, KeptRows
from daskmm.manifold.state.settings import FEWEST_IN_GROUP, Settings
from daskmm.manifold.state.table import Table, undoable


def unsampled_code(places: Array) -> Array:
    """Places in `Model.unsampled` as the codes below `UNSEEN`, and those codes as places again."""
    codes: Array = UNSEEN - 1 - places
    return codes


@dataclass
class Model:
    """The durable state, and the engine that is derived from it.

    A row's *code* is its place in ``rows``, or the `unsampled_code` of its place in ``unsampled``.
    Copies share one code.
    """

    settings: Settings
    arrivals: Table
    rows: Table
    unsampled: Table
    n_arrived: int = 0
    """The next arrival's number."""
    next_id: int = 0
    kept_share: float = 1.0
    """Of the rows learnt, the share that is in the sample."""
    events: tuple[Event, ...] = ()
    updates: tuple[Update, ...] = ()
    row_keys: KeyIndex = field(default_factory=KeyIndex)
    unsampled_keys: KeyIndex = field(default_factory=KeyIndex)
    engine: Engine = field(init=False)

    @classmethod
    def empty(cls, settings: Settings, points: Matrix, engine: type[Engine]) -> "Model":
        """A model for rows of the width and kind of ``points``."""
        keys = np.empty(0, np.uint64)
        model = cls(
            settings,
            arrivals=Table(  # Every row given.
                number=np.empty(0, np.int64),  # It lasts, and is never given again.
                row=np.empty(0, np.int64),  # Its code.
                novelty=np.empty(0, np.float32),  # When it arrived.
            ),
            rows=Table(point=points[:0].copy(), key=keys),  # The distinct rows that are kept.
            unsampled=Table(  # The other distinct rows, as `Coverage` describes them.
                key=keys,
                supports=np.empty((0, SUPPORTS), np.int32),
                weights=np.empty((0, SUPPORTS), np.float32),
                outlying=np.empty(0, bool),
                # What weights cannot give of a row's position, once its supports are forgotten.
                offset=np.empty((0, settings.n_components), np.float32),
            ),
        )
        model.engine = engine.empty(settings, model.rows.point)
        return model

    def kept(self, n_old: int) -> KeptRows:
        wanted = self.settings.smallest
        smallest = max(min(wanted, FEWEST_IN_GROUP), int(np.ceil(wanted * self.kept_share)))
        counts = len(self.arrivals), smallest, self.next_id, len(self.updates)
        return KeptRows(self.settings, self.rows.point, n_old, *counts)

    @property
    def prepare(self) -> Callable[..., Matrix]:
        """A function that copies any rows into the form of the kept ones."""
        kept, unit = self.rows.point, self.settings.metric == "cosine"
        return partial(prepare, kept.dtype, sparse.issparse(kept), unit)

    def is_void(self, points: Matrix) -> Array:
        """Marks the rows of zeros, where they have no direction or would be everyone's neighbor."""
        if sparse.issparse(points):
            void: Array = np.diff(points.indptr) == 0
            return void
        return (
            ~points.any(axis=1) if self.settings.metric == "cosine" else np.zeros(len(points), bool)
        )

    def find(self, keys: Array) -> Array:
        """Each key's code, or `UNSEEN`."""
        rows, unsampled = self.row_keys.find(keys), self.unsampled_keys.find(keys)
        return np.where(unsampled == UNSEEN, rows, unsampled_code(unsampled))

    def build_indexes(self) -> None:
        """Do now what tasks that answer for rows would each do for themselves."""
        self.engine.build_index()
        self.row_keys.built()
        self.unsampled_keys.built()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with undoable(self), self.engine.transaction():
            yield
