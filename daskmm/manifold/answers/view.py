"""A map with all that is known around it, for the commands and pages that answer from a store."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from daskmm.arrays import Array, Matrix
from daskmm.errors import InputError
from daskmm.inputs import as_rows
from daskmm.manifold import tasks
from daskmm.manifold.answers.names import Names
from daskmm.manifold.answers.naming import updated
from daskmm.manifold.answers.nearest import FEW_QUERIES, Finder, unsampled_near
from daskmm.manifold.answers.reasons import column_reasons, own_rows, suited, word_reasons
from daskmm.manifold.answers.summary import group_table
from daskmm.manifold.answers.traits import Source, sample_of, traits_of
from daskmm.manifold.neighbors.searchers import closest

if TYPE_CHECKING:
    from daskmm.manifold.estimator import IMMIsomap

# Rows past the sample are looked for around at least this many kept rows.
_LEANED_ON = 10


@dataclass(frozen=True)
class MapView:
    """``steps`` are the fitted transformers that rows pass through on their way to the ``model``.

    ``rows`` gives the learnt rows as the first step took them. Without it, those that the map
    holds stand in. Without ``stored`` names, the groups are named now.
    """

    model: "IMMIsomap"
    steps: Sequence[Any] = ()
    rows: Source | None = None
    stored: Names | None = None

    @cached_property
    def source(self) -> Source:
        return self.rows or own_rows(self.model, self.steps)

    @cached_property
    def names(self) -> Names:
        return self.stored or updated(Names(), self.model.labels_, self.source)

    def groups(self, y: Any = None, recent: int | None = None) -> pd.DataFrame:
        """As `IMMIsomap.describe`. Rows count as new from the arrival number ``recent``."""
        model, labels = self.model._model, self.model.labels_
        traits = traits_of(labels, model.engine.ids, self.source)
        return group_table(model, labels, self.names.shown(), traits, self.source, y, recent)

    def reasons(self, X: Any, novelty: Array) -> Array:
        """Why each new row of ``X`` is novel, in a few words, and "" if it is not."""
        odd, reasons = np.flatnonzero(novelty > 1), np.full(len(novelty), "", object)
        if len(odd):
            reasons[odd] = self._reasons(X[odd], None)
        return reasons

    def reasons_of_learnt(self, places: Array) -> Array:
        """As `reasons`, for rows at ascending positions in ``labels_``, when they arrived."""
        odd, reasons = self.model.novelty_[places] > 1, np.full(len(places), "", object)
        if self.source.known is not None:
            odd &= self.source.known[places]
        if odd.any():
            reasons[odd] = self._reasons(self.source.take(places[odd]), places[odd])
        return reasons

    def prepared(self, X: Any) -> Matrix:
        """Rows as the map takes them."""
        for step in self.steps:
            X = step.transform(suited(step, X))
        return X

    def learnt_row(self, place: int) -> Matrix:
        """A learnt row as the map took it, in a matrix of its own."""
        model = self.model._model
        if (code := model.arrivals.row[place]) >= 0:
            return model.rows.point[[code]]
        if self.rows is None:
            raise InputError(
                "The map does not keep that row's values: it is a near-copy, a row of zeros or "
                "past the map's sample."
            )
        return self.prepared(self.rows.take(np.array([place])))

    def nearest(self, prepared: Matrix, k: int) -> tuple[Array, Array]:
        """Positions in ``labels_`` of up to ``k`` learnt rows for each query, and their distances.

        Given ``rows``, those past the sample that lie around the nearest kept ones are read and
        measured too, and those that are no longer known are left out.
        """
        model, known = self.model._model, self.rows.known if self.rows else None
        gone = model.arrivals.number[:0] if known is None else model.arrivals.number[~known]
        queries = as_rows(prepared).collect()
        finder = Finder.of(model, exact=queries.shape[0] <= FEW_QUERIES, without=gone)
        if not (count := min(max(k, _LEANED_ON), len(finder.numbers))):
            raise InputError("The rows of this map are all deleted.")
        distances, numbers = tasks.by_rows(finder.nearest, (count,), queries)
        others = unsampled_near(model, numbers)
        others = others if known is None else others[known[others]]
        if self.rows and len(others):
            points = model.prepare(as_rows(self.prepared(self.rows.take(others))).collect())
            own = model.arrivals.number[others]
            finder = Finder.over(model, points, np.arange(len(own)), own, exact=True)
            more = tasks.by_rows(finder.nearest, (min(k, len(own)),), queries)
            distances, numbers = np.hstack([distances, more[0]]), np.hstack([numbers, more[1]])
        return closest(np.searchsorted(model.arrivals.number, numbers), distances, k)

    def _reasons(self, X: Any, places: Array | None) -> list[str]:
        if X.ndim == 1:
            return word_reasons(X, self._usual_texts)
        # Behind a step for text whose rows are not at hand, or with none but distances.
        if self.model.metric == "precomputed" or not hasattr(self._first, "n_features_in_"):
            return [""] * X.shape[0]
        return column_reasons(self.model, self.steps, X, self._columns, places)

    @property
    def _first(self) -> Any:
        return self.steps[0] if self.steps else self.model

    @property
    def _columns(self) -> Sequence[str] | None:
        named = getattr(self._first, "feature_names_in_", None)
        return self.rows.columns if named is None and self.rows else named

    @cached_property
    def _usual_texts(self) -> Sequence[str]:
        known = True if self.source.known is None else self.source.known
        ordinary = np.flatnonzero((self.model.novelty_ <= 1) & known)
        return list(self.rows.take(sample_of(ordinary))) if self.rows and len(ordinary) else []
