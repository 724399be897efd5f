"""From a model's steps to the sections of its report."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from daskmm.ensemble.estimator import IHCEClassifier
from daskmm.errors import InputError
from daskmm.manifold.answers.traits import Source
from daskmm.manifold.answers.view import MapView
from daskmm.manifold.estimator import IMMIsomap
from daskmm.pca.estimator import CIPCA
from daskmm.pca.text import TextVectorizer
from daskmm.report.accuracy import accuracy_section
from daskmm.report.batches import Batches
from daskmm.report.columns import components_section, scaling_section, words_section
from daskmm.report.maps import model_section
from daskmm.report.page import Section
from daskmm.report.panels import panel_section

# In the order of the page: results first, and then what led to them.
_TITLES = {
    IMMIsomap: "Map",
    IHCEClassifier: "Classifier",
    CIPCA: "Principal components",
    TextVectorizer: "Words",
    StandardScaler: "Scaling",
}


@dataclass(frozen=True, kw_only=True)
class Chain:
    """Estimators by name, each with the name of the one that it reads, or `None` for the rows.

    For each map, ``known`` has fields of `MapRows`, and ``views`` may have more than its steps
    tell. ``news`` is that of a workflow's last run.
    The rest describes the rows that were learnt, as in `MapRows`.
    """

    steps: Mapping[str, Any]
    inputs: Mapping[str, str | None]
    columns: Any = None
    image_shape: tuple[int, ...] | None = None
    labels: Any = None
    arrivals: Any = None
    batches: Batches | None = None
    known: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    views: Mapping[str, MapView] = field(default_factory=dict)
    news: Mapping[str, Any] | None = None

    @classmethod
    def in_line(cls, steps: Mapping[str, Any]) -> "Chain":
        """Steps that each read the one before, as in a Pipeline."""
        return cls(steps=steps, inputs=dict(zip(steps, [None, *steps], strict=False)))

    def maps(self) -> dict[str, Any]:
        """The maps that have learnt rows."""
        return {
            name: step
            for name, step in self.steps.items()
            if isinstance(step, IMMIsomap) and is_fitted(step)
        }

    def before(self, name: str) -> list[str]:
        """The steps through which rows come to this one, in order."""
        source = self.inputs[name]
        return [] if source is None else [*self.before(source), source]

    def view(self, name: str, rows: Source | None = None) -> MapView:
        """A map behind its steps. Without its `rows`, only those that can be undone count."""
        steps = [self.steps[earlier] for earlier in self.before(name)]
        view = MapView(self.steps[name], steps, rows)
        if rows or not steps or not len(view.model.labels_):
            return view
        width = view.source.take(np.arange(1)).shape[1]
        return view if width == getattr(steps[0], "n_features_in_", 0) else MapView(view.model)

    def sections(self) -> list[Section]:
        """One section for each step of a kind that daskmm knows."""
        sections = [
            self._section(name, self._heading(name, title))
            for kind, title in _TITLES.items()
            for name, step in self.steps.items()
            if isinstance(step, kind)
        ]
        if not sections:
            given = ", ".join(type(step).__name__ for step in self.steps.values())
            raise InputError(
                f"Cannot plot a {given}. Pass one of daskmm's estimators, a Pipeline of them, or "
                "a Stream."
            )
        if self.news and not self.maps():
            return [Section("news", "", dict(self.news)), *sections]
        return sections

    def _heading(self, name: str, title: str) -> str:
        if len(self.steps) == 1 and not self.news:
            return ""
        says_no_more = name.lower() in (title.lower(), type(self.steps[name]).__name__.lower())
        return title if says_no_more else f"{title} ({name})"

    def _section(self, name: str, title: str) -> Section:
        step = self.steps[name]
        if not is_fitted(step):
            return panel_section(title, f"This {type(step).__name__} has learnt no rows yet.")
        if isinstance(step, IMMIsomap):
            news = self.news if name == next(iter(self.maps())) else None
            view = self.views.get(name) or self.view(name)
            known = self.known.get(name, {})
            return model_section(title, view, "", news, batches=self.batches, **known)
        if isinstance(step, IHCEClassifier):
            return accuracy_section(title, step, self.batches, self.labels, self.arrivals)
        if isinstance(step, TextVectorizer):
            return words_section(title, step)
        if isinstance(step, CIPCA):
            return components_section(title, step, *self._input_of(name))
        return scaling_section(title, step, self._input_of(name)[0])

    def _input_of(self, name: str) -> tuple[Any, tuple[int, ...] | None]:
        """The names of the columns that a step reads, and their shape if they are pixels."""
        names, source = getattr(self.steps[name], "feature_names_in_", None), self.inputs[name]
        if source is None:
            return self.columns if names is None else names, self.image_shape
        earlier = self.steps[source]
        if isinstance(earlier, StandardScaler):
            return self._input_of(source)
        if names is None and hasattr(earlier, "get_feature_names_out"):
            names = earlier.get_feature_names_out(self._input_of(source)[0])
        return names, None


def is_fitted(estimator: Any) -> bool:
    """Whether it has learnt any rows."""
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True
