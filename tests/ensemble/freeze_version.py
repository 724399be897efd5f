"""Write the stores of the installed scikit-learn: ``python -m tests.ensemble.freeze_version``."""

from pathlib import Path

import numpy as np
import sklearn
from sklearn.tree import DecisionTreeClassifier

from daskmm import IHCEClassifier, save
from daskmm.ensemble.members.training import BUILT_IN
from tests.ensemble.conftest import make_stream

if __name__ == "__main__":
    version = ".".join(sklearn.__version__.split(".")[:2])
    folder = Path(__file__).parent / "stores" / f"scikit-learn-{version}"
    folder.mkdir(parents=True)
    X, y = make_stream()
    model = IHCEClassifier(members=BUILT_IN, train_on_sketch=False).fit(X[:60], y[:60])
    save(model, folder / "built-in")
    np.save(folder / "proba.npy", model.predict_proba(X[:100]))
    own = IHCEClassifier(members=[DecisionTreeClassifier()], train_on_sketch=False)
    save(own.fit(X[:60], y[:60]), folder / "own-tree")
