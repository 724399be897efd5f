"""From a model's steps to the sections of its report."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sklearn.preprocessing import StandardScaler

from daskmm.ensemble.estimator import IHCEClassifier
from daskmm.errors import InputError
from daskmm.manifold.answers.view import MapView
from daskmm.manifold.estimator import IMMIsomap
from daskmm.pca.estimator import CIPCA
from daskmm.pca.text import TextVectorizer
from daskmm.persistence.models import is_fitted
from daskmm.report.accuracy import accuracy_section
from daskmm.report.batches import Batches
from daskmm.report.columns import components_section, scaling_section, words_section
from daskmm.report.maps import model_section
from daskmm.report.news import RunNews, news_panel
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
class ReportedChain:
    """A model's steps, and all else that its report shows.

    Attributes
    ----------
    steps, inputs : mapping
        Each step's estimator, and the name of the step that it reads, or None for the user's rows.
    columns, image_shape : optional
        The names of those rows' columns, and their shape if they are pictures.
    labels, arrivals, batches : optional
        The learnt rows' labels, numbers and batches, for a classifier's chart.
    views, known : mapping
        For each fitted map, its `MapView` and further fields of `MapRows`.
    run : RunNews, optional
        What a workflow's last run did.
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
    run: RunNews | None = None

    def maps(self) -> dict[str, Any]:
        """The maps that have learnt rows."""
        return {
            name: step
            for name, step in self.steps.items()
            if isinstance(step, IMMIsomap) and is_fitted(step)
        }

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
        if self.run and not self.maps():
            return [Section("news", "", news_panel(self.run)), *sections]
        return sections

    def _heading(self, name: str, title: str) -> str:
        """The title for the step's kind, with the step's name if that says more."""
        if len(self.steps) == 1 and not self.run:
            return ""
        says_no_more = name.lower() in (title.lower(), type(self.steps[name]).__name__.lower())
        return title if says_no_more else f"{title} ({name})"

    def _section(self, name: str, title: str) -> Section:
        """The section for one step, by the class of its estimator."""
        step = self.steps[name]
        if not is_fitted(step):
            return panel_section(title, f"This {type(step).__name__} has learnt no rows yet.")
        if isinstance(step, IMMIsomap):
            run = self.run if name == next(iter(self.maps())) else None
            view, known = self.views[name], self.known[name]
            return model_section(title, view, run, name or "the map", batches=self.batches, **known)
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
