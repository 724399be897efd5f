"""The `IMMIsomap` estimator."""

import warnings
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin
from sklearn.utils.validation import check_is_fitted

from daskmm.base.arrays import Array, Matrix
from daskmm.base.inputs import (
    Rows,
    as_rows,
    columns_state,
    remember_columns,
    require_rows,
    restore_columns,
)
from daskmm.base.outputs import LazyTransformerMixin
from daskmm.base.state import State
from daskmm.errors import InputError
from daskmm.manifold import forgetting, tasks
from daskmm.manifold.answers.methods import Answers
from daskmm.manifold.attributes import FittedAttributes
from daskmm.manifold.choice import RULES
from daskmm.manifold.corrections import edits
from daskmm.manifold.corrections.guidance import label_texts
from daskmm.manifold.extend.lookup import (
    classify,
    classify_and_locate,
    locate,
    positions_of,
    slim,
    snapshot,
)
from daskmm.manifold.extend.sampling import Batch
from daskmm.manifold.indexing import MEDIAN_SAMPLE, evenly
from daskmm.manifold.neighbors.distances import prepare
from daskmm.manifold.precomputed import embedders
from daskmm.manifold.state import stored
from daskmm.manifold.state.arrivals import placed_at
from daskmm.manifold.state.model import MapState
from daskmm.manifold.state.options import ADJUSTABLE, idle_options, settings_from
from daskmm.manifold.state.settings import Settings
from daskmm.manifold.update import learn
from daskmm.parallel.blas import one_blas_thread_for
from daskmm.parallel.locks import changes, locked, reads
from daskmm.parallel.workers import explaining_losses

_DENSE_COLUMNS = 1024  # Sparse rows up to this wide are kept dense, and so get tangents.
_FEWEST_FOR_TASKS = 4096  # Fewer rows are answered sooner here than through Dask.


class IMMIsomap(
    FittedAttributes, Answers, ClassNamePrefixFeaturesOutMixin, LazyTransformerMixin, BaseEstimator
):
    """A map of rows, and the groups in them, kept current by `partial_fit`.

    The paper calls a group a (sub-)manifold, and so do the names of the options and attributes.
    Try the defaults first. Once a map has begun, only ``level``, ``guided``, ``layout``,
    ``false_alarm_rate`` and ``tolerance`` can change, and they apply from the next `partial_fit`.

    Parameters
    ----------
    n_components : int, default=2
        Axes of the map.
    intrinsic_dim : int or "auto", default="auto"
        The dimension of the groups. "auto" looks for curves, sheets and solids, of 1 to 3
        dimensions, and otherwise treats the data as rough, as embeddings and images are.
    metric : {"euclidean", "cosine", "manhattan", "precomputed"}, default="euclidean"
        With "precomputed", ``X`` is a square matrix or a sparse graph of distances, and later rows
        come as their distances to all the learnt ones.
    min_manifold_size : int or "auto", default="auto"
        The fewest distinct rows in a group. Smaller pieces join a neighbor, or wait as -1.
        "auto" is 6, and more for a piece that touches a larger one.
    n_manifolds : int, optional
        How many groups to find. By default the data decide. With it, rough data get no new groups.
    level : int or "auto", default="auto"
        How fine the groups in ``labels_`` are, from 0 to 6. "auto" divides the rows only where they
        thin out. Smooth data, and sets of under 40 rows, have only one level.
    guided : bool, default=False
        Whether the groups follow the labels ``y``, of which a few will do. -1, None and NaN mean
        no label. Kinds of row that have no label are still found.
    layout : {"auto", "geodesic", "neighbors"}, default="auto"
        What the map keeps. "auto" keeps geodesics on sheets and curves, and neighbors on clouds,
        such as embeddings and images. Neighbors need ``n_components=2``.
    false_alarm_rate : float or "auto", default="auto"
        The share of ordinary new rows whose novelty is above 1. "auto" is 0.01 on rough data. On
        smooth data it goes by the local spacing, and is near 0.
    n_landmarks : int, "auto" or "all", default="auto"
        Per group, the rows that geodesics are measured to. "all" is exact Isomap, and takes
        memory quadratic in the rows.
    neighborhood : {"robust", "growth", "knn"}, default="robust"
        "robust" fits tangents where the data are smooth and goes by mutual rank elsewhere.
        "growth" is the paper's rule. "knn" is plain Isomap's graph, whose connected parts are the
        groups.
    assignment : {"evidence", "expansion"}, default="evidence"
        "evidence" weighs all edges between two groups. With "expansion", the paper's rule, one
        edge is enough to join them.
    n_neighbors : int, default=10
        Neighbors per row, for ``neighborhood="knn"``.
    max_angle : float, optional
        Degrees by which neighbors' tangents may differ. By default it follows the curvature.
        For "growth", the angle out of the tangent, 20 by default.
    growth_ratio : float, default=0.6
        The paper's ξ, for ``neighborhood="growth"``.
    tolerance : float, default=0.01
        An update passes on only those shortcuts that save this share of a path. 0 is exact.
    sample_size : int, "auto" or "all", default="auto"
        Past this many rows the map is learnt from a random sample, and from every row that lies
        where the map does not reach. The others are placed among those, and not kept. "auto" is
        250,000, and less for a large batch of wide rows from Dask or Zarr. A cloud takes a batch
        of up to a tenth of this size whole, and thins it out once as many rows have followed.
        If a given size leaves many groups only a few rows each, a batch adds up to 5,000 rows.
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples_seen, n_components)
        Positions of all rows seen and not forgotten, in the order of arrival.
    rows_ : ndarray of shape (n_samples_seen,)
        Their arrival numbers, from 0. A number is never given again.
    labels_ : ndarray of shape (n_samples_seen,)
        Their groups' ids, -1 for unplaced rows. Ids last, and are never reused.
    novelty_ : ndarray of shape (n_samples_seen,)
        Each row's `novelty` when it arrived. A first batch's rows are scored against each other.
    probabilities_ : ndarray of shape (n_samples_seen,)
        How firmly each belongs to its group: the share of its neighbors' pull that is from there.
    levels_ : tuple of Level
        From coarse to fine, each level's ``n_manifolds`` and ``stability``. A cloud has seven.
    n_manifolds_ : int
    manifolds_ : tuple of Manifold
        Each group's ``id``, ``size``, ``dimension``, ``residual_variance`` and ``corrected``.
    events_ : tuple of Event
        Each birth, fusion, split and end: ``kind``, ``update``, ``sources`` and ``results``.
    updates_ : tuple of Update
        Per batch: ``rows_added``, ``novel_rows``, ``movement``, ``rows_forgotten``, ``regrouped``
        and ``redrawn``.

    Examples
    --------
    >>> import numpy as np
    >>> from daskmm import IMMIsomap
    >>> square = np.random.default_rng(0).random((400, 2))
    >>> model = IMMIsomap().fit(square)
    >>> model.partial_fit(square + 5).n_manifolds_
    2
    >>> model.predict([[0.5, 0.5], [5.5, 5.5], [50, 50]]).tolist()
    [0, 1, -1]
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        intrinsic_dim: int | str = "auto",
        metric: str = "euclidean",
        min_manifold_size: int | str = "auto",
        n_manifolds: int | None = None,
        level: int | str = "auto",
        guided: bool = False,
        layout: str = "auto",
        false_alarm_rate: float | str = "auto",
        n_landmarks: int | str = "auto",
        neighborhood: str = "robust",
        assignment: str = "evidence",
        n_neighbors: int = 10,
        max_angle: float | None = None,
        growth_ratio: float = 0.6,
        tolerance: float = 0.01,
        sample_size: int | str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.intrinsic_dim = intrinsic_dim
        self.metric = metric
        self.min_manifold_size = min_manifold_size
        self.n_manifolds = n_manifolds
        self.level = level
        self.guided = guided
        self.layout = layout
        self.false_alarm_rate = false_alarm_rate
        self.n_landmarks = n_landmarks
        self.neighborhood = neighborhood
        self.assignment = assignment
        self.n_neighbors = n_neighbors
        self.max_angle = max_angle
        self.growth_ratio = growth_ratio
        self.tolerance = tolerance
        self.sample_size = sample_size
        self.random_state = random_state

    @classmethod
    def paper(cls, **options: Any) -> Self:
        """The published rules. For faces the paper adds ``intrinsic_dim=3, growth_ratio=0.5``."""
        published: dict[str, Any] = {"neighborhood": "growth", "assignment": "expansion"}
        return cls(**published | options)

    @explaining_losses()
    def fit(self, X: Any, y: Any = None) -> Self:
        """Start a new map of ``X``. ``y`` is ignored unless the map is ``guided``."""
        require_rows(self._begin(settings_from(self.get_params()), X, y))
        rows = evenly(np.arange(len(self._model.sampled)), MEDIAN_SAMPLE)
        positions = positions_of(self._model, placed_at(rows, self.n_components))
        if (used := positions.any(axis=0).sum()) < self.n_components:
            warnings.warn(
                f"The geodesics span only {used} of the {self.n_components} axes asked for. "
                "The other axes are zeros.",
                stacklevel=2,
            )
        return self

    @changes
    @explaining_losses()
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add rows to the map, or start one. A refused batch changes nothing."""
        if not self.__sklearn_is_fitted__():
            self._begin(settings_from(self.get_params()), X, y)
            return self
        model = self._model
        settings = settings_from(self.get_params(), model.settings.seed)
        began, fixed = vars(model.settings), vars(settings).keys() - set(ADJUSTABLE)
        if changed := [name for name in sorted(fixed) if getattr(settings, name) != began[name]]:
            raise InputError(
                f"{' and '.join(changed)} changed since this map began. Set the earlier value "
                "again, or call fit to start afresh."
            )
        embedder, X = embedders.grown(self._embedder, X) if self._embedder else (None, X)
        batch = Batch(model, as_rows(X, None if embedder else self, allow_empty=True))
        try:
            learn(model, batch, settings, _labels_for(batch, settings, y))
        finally:
            self._views = {}
        self._set_embedder(embedder)
        return self

    @changes
    @explaining_losses()
    def forget(self, rows: Any) -> Self:
        """Take out the rows with these numbers in ``rows_``. The others keep ids and positions.

        A group that is left empty ends, with an event. A refused call changes nothing.
        """
        self._require_columns("forget")
        if len(places := forgetting.places_of(self._model, rows)):
            self._views = {}
            forgetting.forget(self._model, places)
        return self

    @changes
    def merge(self, groups: Any) -> int:
        """Make one group of these, for good. Returns the id that remains: that of the largest."""
        return edits.merge(self._model_to_change(), groups)

    @changes
    def split(self, group: int) -> tuple[int, ...]:
        """Cut a group where its rows are least alike, for good. Returns the ids, its own first."""
        return edits.split(self._model_to_change(), group)

    @changes
    def move(self, rows: Any, to: int | None = None) -> int:
        """Put the rows with these numbers in ``rows_`` into the group ``to``, and return its id.

        With None they make a new group, which later rows of their kind then join.
        """
        model = self._model_to_change()
        return edits.move(model, forgetting.places_of(model, rows), to)

    @changes
    def release(self, group: int) -> None:
        """Undo the corrections and labels of a group, so that the data decide on it again."""
        edits.release(self._model_to_change(), group)

    @property
    def _label_names(self) -> dict[int, str]:
        """The name of each group that follows labels: its label, or its labels if it was merged."""
        names: dict[int, list[str]] = {}
        for text, group in self._model.holds.labels if self._model.holds else ():
            names.setdefault(group, []).append(text)
        return {group: " + ".join(sorted(texts)) for group, texts in names.items()}

    def _model_to_change(self) -> MapState:
        """The fitted state, for a method that `changes` it. Cached attributes are dropped."""
        check_is_fitted(self)
        self._views = {}
        return self._model

    def _begin(self, settings: Settings, X: Any, y: Any) -> int:
        """Learn a first batch, and return the number of its rows."""
        embedder, rows = None, as_rows(X, allow_empty=True)
        if settings.metric == "precomputed" and rows.n_rows != 0:
            embedder, coordinates = embedders.start(X)
            rows = as_rows(coordinates)
        if rows.n_rows == 0:
            return 0
        keep_sparse = rows.n_columns > _DENSE_COLUMNS and rows.is_sparse()
        if keep_sparse and settings.needs_tangents:
            raise InputError(
                f"neighborhood='growth' and max_angle need tangents, which sparse rows of over "
                f"{_DENSE_COLUMNS} columns do not get. Reduce them with CIPCA, or pass them dense."
            )
        if (settings.intrinsic_dim or 0) > rows.n_columns:
            raise InputError(
                f"intrinsic_dim={settings.intrinsic_dim} exceeds the {rows.n_columns} columns of X."
            )
        for remark in idle_options(settings):
            warnings.warn(remark, stacklevel=2)
        nothing = prepare(rows.dtype, keep_sparse, False, np.empty((0, rows.n_columns)))
        model = MapState.empty(settings, nothing, RULES[0])
        batch = Batch(model, rows)
        if batch.count:
            learn(model, batch, settings, _labels_for(batch, settings, y))
            with locked(self, exclusive=True):
                self._adopt(model)
                remember_columns(self, rows)
                self._set_embedder(embedder)
        return batch.count

    def _adopt(self, model: MapState) -> None:
        """Become the estimator of this fitted state."""
        self._model, self._n_features_out = model, model.settings.n_components
        self._views, self._name_hashes = {}, {}

    def _set_embedder(self, embedder: embedders.Embedder | None) -> None:
        self._embedder = embedder
        if embedder:
            self.n_features_in_ = embedder.count

    def _rows(self, X: Any) -> Rows:
        """``X`` checked against the fitted map. Precomputed distances become coordinates."""
        check_is_fitted(self)
        return as_rows(embedders.placed(self._embedder, X)) if self._embedder else as_rows(X, self)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit`, and return a copy of ``embedding_``."""
        return self.fit(X, y).embedding_.copy()

    def fit_predict(self, X: Any, y: Any = None) -> Array:
        """`fit`, and return a copy of ``labels_``."""
        return self.fit(X, y).labels_.copy()

    @reads
    def transform(self, X: Any) -> Any:
        """Map positions, of shape (n_samples, n_components). Lazy for Dask input."""
        rows = self._rows(X)
        return self._answer(rows, locate, self._n_features_out, rows.dtype)

    @reads
    def predict(self, X: Any) -> Any:
        """Each row's group, or -1 if it lies on none. Lazy for Dask input."""
        return self._answer(self._rows(X), _labels, None, np.int64)

    @reads
    def novelty(self, X: Any) -> Any:
        """Each row's distance from the known rows, over the distance that ordinary rows keep.

        Above 1 means on no group. Lazy for Dask input.
        """
        rows = self._rows(X)
        return self._answer(rows, _novelty, None, rows.dtype)

    @reads
    def _place(self, X: Any) -> tuple[Array, Array, Array]:
        """`predict`, `transform` and `novelty` at once, as arrays in memory."""
        rows = self._rows(X)
        table = np.asarray(self._answer(rows, _everything, 2 + self._n_features_out, np.float64))
        labels, novelty, positions = table[:, 0], table[:, 1], table[:, 2:]
        return labels.astype(np.int64), positions.astype(rows.dtype), novelty.astype(rows.dtype)

    @explaining_losses()
    def _answer(self, rows: Rows, question: "_Question", width: int | None, dtype: Any) -> Any:
        """Apply ``question`` to each block of the rows: lazily for Dask input, and otherwise now.

        The result has the shape (n_rows, width), or (n_rows,) if ``width`` is None.
        """
        model, with_positions = self._model, question in (locate, _everything)
        model.build_indexes()
        if rows.source == "dask":  # It is about the map as it is now, whatever is learnt later.
            take = partial(snapshot, with_positions=with_positions)
            now = self._view(f"snapshot, positions: {with_positions}", take)
            return rows.map(partial(_ask, question, now), width, dtype)
        if rows.in_memory and rows.data.shape[0] <= _FEWEST_FOR_TASKS:
            return _ask(question, model, rows.collect()).astype(dtype, copy=False)
        model.known_rows(in_segments=True).build()
        shared, sizes = (question, slim(model, with_positions)), rows.sizes()
        with tasks.for_batch(sum(sizes), len(model.sampled)):
            answers = tasks.map_blocks(_ask, shared, rows, sizes)
        return np.concatenate(answers, dtype=dtype)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @reads
    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "_model" in state:  # It changes in place, perhaps before pickle has written it out.
            state["_model"], state["_views"] = deepcopy(self._model), {}
        return state

    @reads
    def _to_state(self) -> State:
        options = self.get_params()
        if not isinstance(options["random_state"], Integral):
            options["random_state"] = None  # A fitted map keeps the seed that it drew.
        options = {name: np.asarray(value).item() for name, value in options.items()}
        if not self.__sklearn_is_fitted__():
            return State(stored.VERSION, {"options": options}, {})
        meta, arrays = embedders.packed_with(self._embedder, *stored.pack(self._model))
        meta |= {"name_marks": list(self._name_hashes.items())} if self._name_hashes else {}
        meta |= {"options": options, "columns": columns_state(self)}
        segments = tuple(block.records for block in self._model.arrivals.sealed)
        return State(stored.VERSION, meta, arrays, segments)

    @classmethod
    def _from_state(cls, state: State) -> Self:
        if state.version > stored.VERSION:
            raise InputError(f"This IMMIsomap was saved in layout {state.version}. Upgrade daskmm.")
        estimator = cls(**state.meta["options"])
        if state.arrays:
            estimator._embedder, arrays = embedders.unpack(state.meta, state.arrays)
            packed = state.meta, arrays
            estimator._adopt(stored.unpack(state.version, packed, state.segments, RULES))
            estimator._name_hashes = dict(state.meta.get("name_marks", ()))
            restore_columns(estimator, state.meta["columns"])
        return estimator


_Question = Callable[[MapState, Matrix], Array]


def _labels_for(batch: Batch, settings: Settings, y: Any) -> Array | None:
    return label_texts(y, batch.count) if settings.guided and y is not None else None


def _ask(question: _Question, model: MapState, block: Matrix) -> Array:
    with one_blas_thread_for(block.shape[0]):
        return question(model, model.prepare(block))


def _everything(model: MapState, points: Matrix) -> Array:
    """Columns for the group, the novelty and each axis."""
    return np.column_stack(classify_and_locate(model, points))


def _labels(model: MapState, points: Matrix) -> Array:
    return classify(model, points)[0]


def _novelty(model: MapState, points: Matrix) -> Array:
    return classify(model, points)[1]
