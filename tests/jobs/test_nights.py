"""The starter workflow, run and reported on night after night, for each kind of rows."""

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

from benchmarks.workflow_rig import differences
from storage import freeze

NIGHTS = 4


def text(inbox, night):
    freeze.text_night(night).to_csv(inbox / f"{night}.csv", index=False)


def tables(inbox, night):
    freeze.table_night(night).to_csv(inbox / f"{night}.csv", index=False)


def images(inbox, night):
    digits = load_digits(n_class=3)
    for at in range(40 * night, 40 * (night + 1)):
        folder = inbox / f"night{night}/{digits.target[at]}"
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(15 * digits.images[at])).save(folder / f"{at}.png")


COLUMNS = ["--label", "kind", "--id", "key"]


@pytest.mark.parametrize(
    ("deliver", "flags", "n_rows"),
    [(text, ["--text", "note", *COLUMNS], 160), (tables, COLUMNS, 320), (images, [], 160)],
    ids=["text", "tables", "images"],
)
def test_nights_give_the_model_of_one_run(tmp_path, cli, deliver, flags, n_rows):
    nightly, once = tmp_path / "nightly/w.toml", tmp_path / "once/w.toml"
    for path in nightly, once:
        cli("init", path, *flags)
        path.write_text("settle = 0\n" + path.read_text())
    for night in range(NIGHTS):
        for path in nightly, once:
            deliver(path.parent / "incoming", night)
        cli("run", nightly, "--fail-on-set-aside")
        cli("report", nightly, "--out", tmp_path / "report.html")
    assert f"Version {NIGHTS} has {n_rows} rows" in cli("run", once).out
    assert differences(*(path.parent / "models/w.zarr" for path in (nightly, once))) == []
    cli("verify", nightly)
