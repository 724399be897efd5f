"""Saving and loading estimators, as arrays and JSON."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

import daskmm.preprocessing as preprocessing
from daskmm.errors import InputError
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
_MAP = "imm-isomap"
_PIPELINE, _MAP_PIPELINE = "sklearn.pipeline:Pipeline", "daskmm.manifold.pipeline:MapPipeline"
# What a command may store beside a map: its groups' names, the ids and texts of its rows, and the
# numbers of those that a workflow has forgotten.
_BESIDE = ("names", "excerpts", "row-sets")
_ONLY_STEP = "model"
_OUTPUT = "set_output"


def save(model: Any, path: Location) -> int:
    """Store a model as a new version, writing only what changed since the last.

    Parameters
    ----------
    model : estimator
        One of daskmm's estimators, scikit-learn's StandardScaler, SimpleImputer or Normalizer, or
        a Pipeline of those.
    path : str or Path
        A folder or an ``s3://`` URL that is new, empty, or was written by `save`.

    Returns
    -------
    int
        The new version's number. The first is 1.

    Examples
    --------
    >>> import tempfile
    >>> from sklearn.preprocessing import StandardScaler
    >>> path = tempfile.mkdtemp()
    >>> save(StandardScaler().fit([[1.0], [3.0]]), path)
    1
    >>> load(path).transform([[4.0]])
    array([[2.]])
    """
    return save_with(model, path, {})


def save_with(
    model: Any, path: Location, info: dict[str, Any], beside: Mapping[str, Step] | None = None
) -> int:
    """As `save`, with JSON that belongs to the version, such as how its rows were read."""
    from sklearn.pipeline import Pipeline  # Slow, and a workflow has none.

    chained = type(model).__name__ in ("Pipeline", "MapPipeline") and isinstance(model, Pipeline)
    parts = model.steps if chained else [(_ONLY_STEP, model)]
    steps = {name: to_step(part) for name, part in parts}
    if not 0 < len(steps) == len(parts):
        raise InputError("A Pipeline needs at least one step, and a different name for each.")
    store = ModelStore(path)
    last = store.checkpoint()
    if last.version and "saved" not in last.info:
        raise StoreError(f"{path} belongs to a workflow. Save the model somewhere else.")
    info = info | {"saved": "pipeline" if chained else "estimator"}
    return store.commit(steps | dict(beside or {}), info, kind="save").version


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
        A Pipeline that ends in a map also has the map's methods, such as ``novelty``, ``explain``
        and ``partial_fit``.
    """
    log = ModelStore(path).log
    return log.attempt(lambda head: _restore(Checkpoint(log, log.resolve(version, head)), step))


def to_step(estimator: Any) -> Step:
    """Give an estimator's state, with the name of its method."""
    method = _method_of(type(estimator))
    state = (
        estimator._to_state() if method in _CLASSES else preprocessing.to_state(method, estimator)
    )
    # scikit-learn has no public way to read what `set_output` chose.
    if output := getattr(estimator, "_sklearn_output_config", None):
        state = replace(state, meta=state.meta | {_OUTPUT: dict(output)})
    return Step(method, state)


def from_step(step: Step) -> Any:
    """Undo `to_step`."""
    meta = dict(step.state.meta)
    output, state = meta.pop(_OUTPUT, None), replace(step.state, meta=meta)
    if step.method in preprocessing.CLASSES and state.version == preprocessing.VERSION:
        estimator = preprocessing.from_state(step.method, state)
    elif step.method in _CLASSES:
        estimator = class_of(step.method)._from_state(state)
    else:
        raise StoreError(f"A newer daskmm stored this {step.method!r} step. Upgrade to load it.")
    return estimator.set_output(**output) if output else estimator


def loading_problems(checkpoint: Checkpoint) -> Iterator[str]:
    """Load each estimator of a version, and say why any fails. Whole files may yet not load."""
    for name, method in checkpoint.methods.items():
        if method in preprocessing.CLASSES or method in _CLASSES:
            try:
                from_step(checkpoint.read(name))
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
                yield f"The step {name!r} of version {checkpoint.version} does not load. {cause}"


def class_of(method: str) -> Any:
    """Import a method's estimator, and no other."""
    return resolve_name((_CLASSES | preprocessing.CLASSES)[method])


def estimator_steps(checkpoint: Checkpoint) -> list[str]:
    """The names of a version's steps, but for what is stored beside a map."""
    return [name for name, method in checkpoint.methods.items() if method not in _BESIDE]


def _method_of(kind: type) -> str:
    names = {
        method: home.partition(":")[2]
        for method, home in (_CLASSES | preprocessing.CLASSES).items()
    }
    for method, name in names.items():
        if kind.__name__ == name and kind is class_of(method):
            return method
    raise InputError(
        f"Cannot save a {kind.__name__}. save(model, path) takes {', '.join(names.values())}, "
        "or a Pipeline of those."
    )


def _restore(checkpoint: Checkpoint, step: str | None) -> Any:
    names = estimator_steps(checkpoint)
    if step is not None:
        return from_step(checkpoint.read(step))
    if checkpoint.info.get("saved") == "pipeline":
        ends_in_map = checkpoint.methods[names[-1]] == _MAP
        kind = resolve_name(_MAP_PIPELINE if ends_in_map else _PIPELINE)
        return kind([(name, from_step(checkpoint.read(name))) for name in names])
    if len(names) != 1:
        raise StoreError(
            f"{checkpoint.log.files.location} has the steps {', '.join(map(repr, names))}. "
            "Choose one with step=."
        )
    return from_step(checkpoint.read(names[0]))
