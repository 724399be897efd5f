"""A map with all that is known around it, for the commands and pages that answer from a store."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from daskmm.arrays import Array, Matrix
from daskmm.inputs import as_rows
from daskmm.manifold.answers.names import Names
from daskmm.manifold.answers.naming import updated
from daskmm.manifold.answers.nearest import Finder, unsampled_near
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

    def nearest(self, prepared: Matrix, k: int) -> tuple[Array, Array]:
        """Positions in ``labels_`` of up to ``k`` learnt rows for each query, and their distances.

        Given ``rows``, those past the sample that lie around the nearest kept ones are read and
        measured too.
        """
        model = self.model._model
        count = min(max(k, _LEANED_ON), int((model.arrivals.row >= 0).sum()))
        distances, numbers = self.model.kneighbors(suited(self.model, prepared), count)
        others = unsampled_near(model, numbers) if len(model.unsampled) else np.arange(0)
        if self.rows and len(others):
            points = model.prepare(as_rows(self.prepared(self.rows.take(others))).collect())
            own = model.arrivals.number[others]
            finder = Finder.over(model, points, np.arange(len(own)), own, exact=True)
            more = finder.nearest(min(k, len(own)), as_rows(prepared).collect())
            distances, numbers = np.hstack([distances, more[0]]), np.hstack([numbers, more[1]])
        return closest(np.searchsorted(model.arrivals.number, numbers), distances, k)

    def _reasons(self, X: Any, places: Array | None) -> list[str]:
        if X.ndim == 1:
            return word_reasons(X, self._usual_texts)
        if self.model.metric == "precomputed":
            return [""] * X.shape[0]
        return column_reasons(self.model, self.steps, X, self._columns, places)

    @property
    def _columns(self) -> Sequence[str] | None:
        named = getattr([*self.steps, self.model][0], "feature_names_in_", None)
        return self.rows.columns if named is None and self.rows else named

    @cached_property
    def _usual_texts(self) -> Sequence[str]:
        ordinary = np.flatnonzero(self.model.novelty_ <= 1)
        return list(self.rows.take(sample_of(ordinary))) if self.rows and len(ordinary) else []
