"""An ensemble as JSON values and named arrays, and back.

Array names follow the fields of the dataclasses, so renaming a field needs a new `VERSION`.
"""

from dataclasses import fields
from typing import Any

import numpy as np
from scipy import sparse

from daskmm.base.arrays import Array, Matrix
from daskmm.base.state import State
from daskmm.ensemble.blocks import WaitingRows
from daskmm.ensemble.learning import Ensemble, Member
from daskmm.ensemble.members.custom import CustomModel, dump_estimator, load_estimator
from daskmm.ensemble.members.forest import Forest
from daskmm.ensemble.members.paper import SVM, Boosted
from daskmm.ensemble.members.ridge import RBF, Linear
from daskmm.ensemble.members.training import ScaledPredictor
from daskmm.ensemble.options import MemberKind, Options
from daskmm.ensemble.scaling import Scaler
from daskmm.ensemble.sketch import NO_KEY, PER_ROW, CosineHash, Sketch
from daskmm.errors import InputError

VERSION = 3
_MODELS = {"forest": Forest, "boosted": Boosted, "svm": SVM, "rbf": RBF, "linear": Linear}
_MODEL_NAMES = {model: name for name, model in _MODELS.items()}
_TABLES = ("alpha", "beta", "outcomes", "history", "class_counts", "vote_factors")
_CSR_PARTS = ("data", "indices", "indptr")


def pack(
    ensemble: Ensemble | None, waiting: WaitingRows | None, options: Options
) -> tuple[dict[str, Any], dict[str, Array]]:
    """The ensemble, the waiting rows and the options, as JSON values and named arrays."""
    arrays: dict[str, Array] = {}
    values = {k: v.item() if isinstance(v, np.generic) else v for k, v in vars(options).items()}
    values["members"] = [
        each if isinstance(each, str) else _put_estimator(arrays, f"template{at}", each)
        for at, each in enumerate(options.members)
    ]
    meta = {"seed": values.pop("seed"), "options": values, "ensemble": None}
    if waiting is not None:
        _put_rows(arrays, "waiting", waiting.rows)
        _put(arrays, "waiting", waiting, ("labels", "weights", "keys"))
    if ensemble is not None:
        sketch = ensemble.sketch
        _put(arrays, "ensemble", ensemble, _TABLES)
        _put_rows(arrays, "sketch", sketch.rows)
        _put(arrays, "sketch", sketch, PER_ROW)
        _put(arrays, "hash", sketch.hash, ("directions", "offsets"))
        _put(arrays, "hash", sketch.hash.scaler, _names(Scaler))
        meta["ensemble"] = {
            "members": [_pack_member(arrays, member) for member in ensemble.members],
            "last_label": ensemble.last_label,
            "published": ensemble.paper_voting,
        }
    return meta, arrays


def upgraded(state: State) -> State:
    """A state of any earlier version, in today's layout. It predicts as it did."""
    if state.version > VERSION:
        raise InputError("This IHCEClassifier was saved by a newer daskmm. Upgrade to load it.")
    arrays = dict(state.arrays) if state.version >= 2 else _from_version_1(state)
    if state.version < 3 and "ensemble.class_counts" in arrays:
        arrays["ensemble.vote_factors"] = np.ones(len(arrays["ensemble.class_counts"]))
    return State(VERSION, state.meta, arrays)


def _from_version_1(state: State) -> dict[str, Array]:
    """Version 1 had no weights or keys, and other names for two kinds of array."""
    arrays = {}
    for name, array in state.arrays.items():
        arrays[name.replace(".centre", ".center").replace(".verdicts", ".outcomes")] = array
        if name in ("sketch.labels", "waiting.labels"):
            arrays[name.replace(".labels", ".weights")] = np.ones(len(array))
            arrays[name.replace(".labels", ".keys")] = np.full(len(array), NO_KEY)
    return arrays


def unpack_options(state: State) -> dict[str, Any]:
    """The estimator's options."""
    options: dict[str, Any] = state.meta["options"]
    members = tuple(
        each if isinstance(each, str) else load_estimator(state.arrays[f"template{at}"], each)
        for at, each in enumerate(options["members"])
    )
    return options | {"members": members}


def unpack_waiting(state: State, options: Options) -> WaitingRows | None:
    """The rows that were waiting for a block to fill."""
    if "waiting.labels" not in state.arrays:
        return None
    n_classes = len(state.meta["classes"]["values"])
    parts = _get(state, "waiting", ("labels", "weights", "keys"))
    return WaitingRows(_get_rows(state, "waiting"), **parts, n_classes=n_classes, options=options)


def unpack_ensemble(state: State) -> Ensemble | None:
    """The ensemble, if a block had been learnt."""
    meta = state.meta["ensemble"]
    if meta is None:
        return None
    scaler = Scaler(**_get(state, "hash", _names(Scaler)))
    hashing = CosineHash(scaler, **_get(state, "hash", ("directions", "offsets")))
    sketch = Sketch(_get_rows(state, "sketch"), hash=hashing, **_get(state, "sketch", PER_ROW))
    return Ensemble(
        members=tuple(_unpack_member(state, each, sketch.rows[:1]) for each in meta["members"]),
        sketch=sketch,
        last_label=meta["last_label"],
        paper_voting=meta["published"],
        **_get(state, "ensemble", _TABLES),
    )


def _pack_member(arrays: dict[str, Array], member: Member) -> dict[str, Any]:
    """Add a member's arrays to ``arrays``, and return the JSON values that describe it."""
    classifier, (position, source) = member.classifier, member.kind
    name, model = f"{source}{member.block}_{position}", classifier.model
    meta = {
        "name": name,
        "algorithm": member.algorithm,
        "line": [*member.kind],
        "keys": [*member.keys],
        "block": member.block,
    }
    _put(arrays, name, classifier, ("classes",))
    if isinstance(model, CustomModel):
        saved = _put_estimator(arrays, name, model.estimator)
        return meta | {"model": "skops", "saved": saved}
    _put(arrays, name, classifier.scaler, _names(Scaler))
    _put(arrays, name, model, _names(model))
    return meta | {"model": _MODEL_NAMES[type(model)]}


def _unpack_member(state: State, meta: dict[str, Any], probe: Matrix) -> Member:
    """Undo `_pack_member`. A user's own classifier is tried on the row ``probe``."""
    name = meta["name"]
    classes = state.arrays[f"{name}.classes"]
    if meta["model"] == "skops":
        estimator = load_estimator(state.arrays[name], meta["saved"], probe)
        classifier = ScaledPredictor(classes, None, CustomModel(estimator))
    else:
        model, scaler = _MODELS[meta["model"]], Scaler(**_get(state, name, _names(Scaler)))
        classifier = ScaledPredictor(classes, scaler, model(**_get(state, name, _names(model))))
    keys = tuple(meta.get("keys", (NO_KEY, NO_KEY)))
    return Member(classifier, meta["algorithm"], MemberKind(*meta["line"]), meta["block"], keys)


def _names(dataclass: Any) -> tuple[str, ...]:
    return tuple(field.name for field in fields(dataclass))


def _put(arrays: dict[str, Array], prefix: str, holder: Any, names: tuple[str, ...]) -> None:
    """Add the attributes ``names`` of ``holder`` to ``arrays``, each as ``prefix.name``."""
    arrays.update({f"{prefix}.{name}": getattr(holder, name) for name in names})


def _get(state: State, prefix: str, names: tuple[str, ...]) -> dict[str, Any]:
    """The arrays that `_put` stored under ``prefix``, by attribute name."""
    return {name: state.arrays[f"{prefix}.{name}"] for name in names}


def _put_estimator(arrays: dict[str, Array], name: str, estimator: Any) -> dict[str, str]:
    arrays[name], saved = dump_estimator(estimator)
    return saved


def _put_rows(arrays: dict[str, Array], prefix: str, rows: Matrix) -> None:
    if sparse.issparse(rows):
        _put(arrays, prefix, rows, _CSR_PARTS)
    else:
        arrays[f"{prefix}.rows"] = rows


def _get_rows(state: State, prefix: str) -> Matrix:
    if f"{prefix}.rows" in state.arrays:
        return state.arrays[f"{prefix}.rows"]
    data, indices, indptr = _get(state, prefix, _CSR_PARTS).values()
    shape = (len(indptr) - 1, state.meta["columns"]["count"])
    return sparse.csr_array((data, indices, indptr), shape=shape)
