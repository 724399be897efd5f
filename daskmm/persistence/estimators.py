"""Estimators as the steps of a store, which are arrays and JSON, and back."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import clone, config_context

from daskmm.base.outputs import in_container
from daskmm.encoder.estimator import TextEncoder
from daskmm.ensemble.estimator import IHCEClassifier
from daskmm.errors import InputError
from daskmm.manifold.estimator import IMMIsomap
from daskmm.pca.estimator import CIPCA
from daskmm.pca.text import TextVectorizer
from daskmm.persistence import preprocessing
from daskmm.scaling.estimator import ColumnScaler
from daskmm.store.errors import StoreError
from daskmm.store.models import Checkpoint, Step

# A store names a method, never a class, so that it cannot choose what gets imported.
_CLASSES: dict[str, Any] = {
    "cipca": CIPCA,
    "column-scaler": ColumnScaler,
    "encode": TextEncoder,
    "ihce": IHCEClassifier,
    "imm-isomap": IMMIsomap,
    "text": TextVectorizer,
    **{method: form.estimator_class for method, form in preprocessing.FORMS.items()},
}
_METHODS = {estimator_class: method for method, estimator_class in _CLASSES.items()}
# The methods of the steps that hold data: a map's names, the ids and texts of a saved map's rows,
# and a workflow's forgotten rows, embeddings, past predictions and news.
_DATA_METHODS = ("names", "excerpts", "row-sets", "vectors", "predictions", "news")
_OUTPUT = "set_output"


def to_step(estimator: Any) -> Step:
    """An estimator's state, with the name of its method."""
    method = _METHODS.get(type(estimator))
    if method is None:
        known = ", ".join(estimator_class.__name__ for estimator_class in _METHODS)
        raise InputError(
            f"Cannot save a {type(estimator).__name__}. save(model, path) takes {known}, "
            "or a Pipeline of those."
        )
    form = preprocessing.FORMS.get(method)
    state = form.to_state(estimator) if form else estimator._to_state()
    if output := _chosen_output(estimator):
        state = replace(state, meta=state.meta | {_OUTPUT: {"transform": output}})
    return Step(method, state)


def _chosen_output(estimator: Any) -> str | None:
    """What ``set_output`` chose, if it was called. scikit-learn shows that only by its effect."""
    if not hasattr(estimator, "set_output"):
        return None
    unfitted = clone(estimator)
    unfitted.get_feature_names_out = lambda *_: ["x"]
    for unless_chosen in "default", "pandas":
        with config_context(transform_output=unless_chosen):
            library = type(in_container(unfitted, np.zeros((1, 1)))).__module__.partition(".")[0]
        if (output := "default" if library == "numpy" else library) != unless_chosen:
            return output
    return None


def from_step(step: Step) -> Any:
    """The estimator whose state `to_step` gave."""
    meta = dict(step.state.meta)
    output, state = meta.pop(_OUTPUT, None), replace(step.state, meta=meta)
    form = preprocessing.FORMS.get(step.method)
    if step.method not in _CLASSES or (form and state.version != preprocessing.VERSION):
        raise StoreError(f"A newer daskmm stored this {step.method!r} step. Upgrade to load it.")
    estimator = form.from_state(state) if form else class_of(step.method)._from_state(state)
    return estimator.set_output(**output) if output else estimator


def loading_problems(checkpoint: Checkpoint) -> Iterator[str]:
    """Try to load each estimator of a version, and give the cause of each failure."""
    for name, method in checkpoint.methods.items():
        if method in _CLASSES:
            try:
                from_step(checkpoint.read(name))
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
                yield f"The step {name!r} of version {checkpoint.version} does not load. {cause}"


def class_of(method: str) -> Any:
    """The estimator's class for a method's name."""
    return _CLASSES[method]


def estimator_steps(checkpoint: Checkpoint) -> list[str]:
    """The names of a version's steps, but for those that hold data and no estimator."""
    return [name for name, method in checkpoint.methods.items() if method not in _DATA_METHODS]
