"""Maps, groups and classifiers that stay current over streams of wide rows."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from daskmm.version import __version__ as __version__

if TYPE_CHECKING:
    from daskmm.encoder.estimator import TextEncoder
    from daskmm.ensemble.estimator import IHCEClassifier
    from daskmm.jobs.config.workflow import Workflow
    from daskmm.jobs.engine.running import run
    from daskmm.manifold.estimator import IMMIsomap
    from daskmm.pca.estimator import CIPCA
    from daskmm.pca.text import TextVectorizer
    from daskmm.persistence import load, save
    from daskmm.report.plotting import plot
    from daskmm.store.stream import Stream

__all__ = [
    "CIPCA",
    "IHCEClassifier",
    "IMMIsomap",
    "Stream",
    "TextEncoder",
    "TextVectorizer",
    "Workflow",
    "load",
    "plot",
    "run",
    "save",
]

# Names resolve on first use, so that `daskmm --help` does not wait for scikit-learn and Numba.
_HOMES = {
    "CIPCA": "pca.estimator",
    "IHCEClassifier": "ensemble.estimator",
    "IMMIsomap": "manifold.estimator",
    "Stream": "store.stream",
    "TextEncoder": "encoder.estimator",
    "TextVectorizer": "pca.text",
    "Workflow": "jobs.config.workflow",
    "load": "persistence",
    "plot": "report.plotting",
    "run": "jobs.engine.running",
    "save": "persistence",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'daskmm' has no attribute {name!r}")
    return getattr(import_module(f"daskmm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
