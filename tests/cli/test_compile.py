"""`daskmm compile`."""

import numpy as np
from numba.core import event
from sklearn.datasets import load_digits

from benchmarks import first_fit, shapes
from daskmm import IHCEClassifier, IMMIsomap
from daskmm.cli.main import main
from daskmm.compiled import ahead


def test_usual_work_has_nothing_left_to_compile(capsys):
    assert main(["compile"]) == 0
    assert "compiled" in capsys.readouterr().out
    digits, labels = load_digits(return_X_y=True)
    with event.install_recorder("numba:compile") as recorded:
        for rows in (shapes.roll(3000, 5).rows, digits, digits.astype(np.float32)):
            model = IMMIsomap().fit(rows[:-100]).partial_fit(rows[-100:])
            assert np.isfinite(model.embedding_).all()
            assert model.transform(rows + 0.1).shape == (len(rows), 2)
        IHCEClassifier().fit(digits, labels).predict(digits)
    assert {each.data["dispatcher"].__name__ for _, each in recorded.buffer} == set()


def test_helpers_know_nearly_all_that_fits_call():
    """A few calls depend on the version of SciPy, and one that is missed costs little."""
    listed, now = (
        set(text.splitlines()) for text in (ahead.PATHS.read_text(), first_fit.recorded())
    )
    assert len(now - listed) <= len(now) // 10, "Run python -m benchmarks.first_fit --record."
