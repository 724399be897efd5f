"""Saving and loading estimators, as arrays and JSON."""

from collections.abc import Iterator
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from daskmm.errors import InputError
from daskmm.state import State
from daskmm.store.errors import StoreError
from daskmm.store.files import Location
from daskmm.store.models import Checkpoint, ModelStore, Step

# A store names a method, never a class, so that it cannot choose what gets imported.
_CLASSES = {
    "cipca": "daskmm.pca.estimator:CIPCA",
    "encode": "daskmm.encoder.estimator:TextEncoder",
    "ihce": "daskmm.ensemble.estimator:IHCEClassifier",
    "imm-isomap": "daskmm.manifold.estimator:IMMIsomap",
    "text": "daskmm.pca.text:TextVectorizer",
}
_SCALE = "scale"
_SCALE_VERSION = 1
_SCALE_ARRAYS = ("mean_", "var_", "scale_", "n_samples_seen_")
_ONLY_STEP = "model"
_OUTPUT = "set_output"


def save(model: Any, path: Location) -> int:
    """Store a model as a new version, writing only what changed since the last.

    Parameters
    ----------
    model : estimator
        One of daskmm's estimators, scikit-learn's StandardScaler, or a Pipeline of those.
    path : str or Path
        A folder or an ``s3://`` URL that is new, empty, or was written by `save`.

    Returns
    -------
    int
        The new version's number. The first is 1.

    Examples
    --------
    >>> import tempfile
    >>> path = tempfile.mkdtemp()
    >>> save(StandardScaler().fit([[1.0], [3.0]]), path)
    1
    >>> load(path).transform([[4.0]])
    array([[2.]])
    """
    return save_with(model, path, {})


def save_with(model: Any, path: Location, info: dict[str, Any]) -> int:
    """As `save`, with JSON that belongs to the version, such as how its rows were read."""
    chained = type(model) is Pipeline
    parts = model.steps if chained else [(_ONLY_STEP, model)]
    steps = {name: to_step(part) for name, part in parts}
    if not 0 < len(steps) == len(parts):
        raise InputError("A Pipeline needs at least one step, and a different name for each.")
    store = ModelStore(path)
    last = store.checkpoint()
    if last.version and "saved" not in last.info:
        raise StoreError(f"{path} belongs to a workflow. Save the model somewhere else.")
    info = info | {"saved": "pipeline" if chained else "estimator"}
    return store.commit(steps, info, kind="save").version


def load(path: Location, *, step: str | None = None, version: int | None = None) -> Any:
    """Read a model back. It predicts, and goes on learning, as the one that was saved would.

    Parameters
    ----------
    path : str or Path
        A folder or an ``s3://`` URL.
    step : str, optional
        One step of a Pipeline or a workflow. A workflow of several steps needs it.
    version : int, optional
        A number that `save` returned or ``daskmm history`` lists. The default is the newest.

    Returns
    -------
    estimator
    """
    log = ModelStore(path).log
    return log.attempt(lambda head: _restore(Checkpoint(log, log.resolve(version, head)), step))


def to_step(estimator: Any) -> Step:
    """Give an estimator's state, with the name of its method."""
    method = _method_of(type(estimator))
    state = _scaler_state(estimator) if method == _SCALE else estimator._to_state()
    # scikit-learn has no public way to read what `set_output` chose.
    if output := getattr(estimator, "_sklearn_output_config", None):
        state = replace(state, meta=state.meta | {_OUTPUT: dict(output)})
    return Step(method, state)


def from_step(step: Step) -> Any:
    """Undo `to_step`."""
    meta = dict(step.state.meta)
    output, state = meta.pop(_OUTPUT, None), replace(step.state, meta=meta)
    if step.method == _SCALE and state.version == _SCALE_VERSION:
        estimator = _scaler(state)
    elif step.method in _CLASSES:
        estimator = class_of(step.method)._from_state(state)
    else:
        raise StoreError(f"A newer daskmm stored this {step.method!r} step. Upgrade to load it.")
    return estimator.set_output(**output) if output else estimator


def loading_problems(checkpoint: Checkpoint) -> Iterator[str]:
    """Load each estimator of a version, and say why any fails. Whole files may yet not load."""
    for name, method in checkpoint.methods.items():
        if method == _SCALE or method in _CLASSES:
            try:
                from_step(checkpoint.read(name))
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
                yield f"The step {name!r} of version {checkpoint.version} does not load. {cause}"


def class_of(method: str) -> Any:
    """Import a method's estimator, and no other."""
    return StandardScaler if method == _SCALE else resolve_name(_CLASSES[method])


def _method_of(kind: type) -> str:
    if kind is StandardScaler:
        return _SCALE
    names = {method: home.partition(":")[2] for method, home in _CLASSES.items()}
    for method, name in names.items():
        if kind.__name__ == name and kind is class_of(method):
            return method
    raise InputError(
        f"Cannot save a {kind.__name__}. save(model, path) takes {', '.join(names.values())}, "
        "StandardScaler, or a Pipeline of those."
    )


def _restore(checkpoint: Checkpoint, step: str | None) -> Any:
    names = list(checkpoint.methods)
    if step is not None:
        return from_step(checkpoint.read(step))
    if checkpoint.info.get("saved") == "pipeline":
        return Pipeline([(name, from_step(checkpoint.read(name))) for name in names])
    if len(names) != 1:
        raise StoreError(
            f"{checkpoint.log.files.location} has the steps {', '.join(map(repr, names))}. "
            "Choose one with step=."
        )
    return from_step(checkpoint.read(names[0]))


def _scaler_state(scaler: StandardScaler) -> State:
    names = getattr(scaler, "feature_names_in_", None)
    meta = {
        "options": scaler.get_params(),
        "n_features": getattr(scaler, "n_features_in_", None),
        "names": None if names is None else list(names),
    }
    learnt = {name: getattr(scaler, name, None) for name in _SCALE_ARRAYS}
    arrays = {name: np.asarray(value) for name, value in learnt.items() if value is not None}
    return State(_SCALE_VERSION, meta, arrays)


def _scaler(state: State) -> StandardScaler:
    scaler = StandardScaler(**state.meta["options"])
    if state.meta["n_features"] is None:
        return scaler
    scaler.n_features_in_ = state.meta["n_features"]
    if state.meta["names"] is not None:
        scaler.feature_names_in_ = np.array(state.meta["names"], dtype=object)
    for name in _SCALE_ARRAYS:
        setattr(scaler, name, state.arrays[name][()] if name in state.arrays else None)
    return scaler
