"""`daskmm compile`: running each method on a few made-up rows, so that its kernels are cached."""

from typing import Any

from daskmm.cli.console import showing_progress
from daskmm.parallel.progress import announce

_LARGE = 12_000  # Rows from which the map thins its anchors and searches approximately.
_COLUMNS = 40  # Too many for a k-d tree.


def compile() -> None:
    """Compile the kernels now, so that no later run waits for them."""
    import numpy as np
    from scipy import sparse
    from sklearn.neighbors import kneighbors_graph

    from daskmm.cli.demo import swiss_roll
    from daskmm.ensemble.estimator import IHCEClassifier
    from daskmm.manifold.estimator import IMMIsomap
    from daskmm.pca.estimator import CIPCA

    rng, roll = np.random.default_rng(0), swiss_roll()[0]
    noisy = roll[rng.integers(len(roll), size=_LARGE)] + rng.normal(0, 0.3, (_LARGE, 3))
    line = np.outer(rng.uniform(40, 80, 500), np.ones(3))
    labels = rng.integers(_COLUMNS, size=_LARGE) // 4
    clouds = rng.normal(size=(_LARGE, _COLUMNS)) + 6 * np.eye(_COLUMNS)[labels]
    words = sparse.random_array((2400, 2000), density=0.01, format="csr", rng=rng)
    dated_words = sparse.hstack([words, np.full((2400, 1), 1e9)], format="csr")
    near_copies = np.repeat(clouds[:300], 4, axis=0) + rng.normal(0, 1e-3, (1200, _COLUMNS))
    runs = [
        (IMMIsomap(), roll),
        (IMMIsomap(), noisy @ np.eye(3, _COLUMNS)),
        (IMMIsomap(sample_size=2000), noisy),
        (IMMIsomap(), np.vstack([line, roll])),
        (IMMIsomap.paper(), roll),
        (IMMIsomap(), clouds[:500, :2]),
        (IMMIsomap(), clouds),
        (IMMIsomap(), clouds[:200]),
        (IMMIsomap(sample_size=1000), clouds[:2000]),
        (IMMIsomap(), near_copies),
        (IMMIsomap(metric="cosine"), words),
        (IMMIsomap(), dated_words),
        (IMMIsomap(metric="manhattan"), clouds[:3000]),
        *((CIPCA(solver=s), x[:200]) for s in ("merge", "sequential") for x in (clouds, words)),
        (IHCEClassifier(200), clouds[:1000]),
        (IHCEClassifier.paper(block_size=200), clouds[:1000]),
    ]
    with showing_progress():
        for dtype in (np.float32, np.float64):
            for model, rows in runs:
                announce(f"Compiling {type(model).__name__} for {dtype.__name__}")
                _exercise(model, rows.astype(dtype), labels[: rows.shape[0]])
        graph = kneighbors_graph(roll[:500], 8, mode="distance")
        IMMIsomap(metric="precomputed").fit(graph).transform(graph[:10])
    print("The kernels are compiled.")


def _exercise(model: Any, rows: Any, labels: Any) -> None:
    """Do with a model all that a command or a workflow may do."""
    first = rows.shape[0] * 19 // 20
    model.fit(rows[:first], labels[:first]).partial_fit(rows[first:], labels[first:])
    for question in ("transform", "predict", "novelty", "kneighbors", "explain"):
        if hasattr(model, question):
            getattr(model, question)(rows[first:] * 0.999)
    if hasattr(model, "embedding_"):
        model.describe()
        model.inverse_transform(model.embedding_[:10])
        model.forget(range(10))
    model._to_state()
