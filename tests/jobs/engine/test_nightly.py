"""What keeps a run onto a stored map short, and that it changes no result."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from benchmarks.workflow_rig import blobs, differences, new_project
from daskmm import IMMIsomap, Stream, load, run
from daskmm.cli.demo import swiss_roll
from daskmm.inputs import as_rows
from daskmm.jobs.engine.spans import StoredRows
from daskmm.jobs.state.stored import open_stream
from daskmm.manifold import resumed
from daskmm.store.rowsets import RowSet

SMOOTH, ROUGH = swiss_roll(2200)[0], blobs(2200, 24)[0]
MAP = """
stream = "stream.zarr"
store = "model.zarr"
inbox = "incoming/*.csv"
settle = 0
steps.map.method = "imm-isomap"
"""


@pytest.mark.parametrize(("X", "unused"), [(SMOOTH, {"scipy.fft"}), (ROUGH, set())])
def test_a_night_imports_only_what_it_needs(tmp_path, X, unused):
    toml, table = new_project(tmp_path, MAP), pd.DataFrame(X).add_prefix("c")
    Stream(tmp_path / "stream.zarr").append(table[:2000])
    run(toml)
    table[2000:2020].to_csv(tmp_path / "incoming/a.csv", index=False)
    script = "import sys; from daskmm.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    said = subprocess.check_output([sys.executable, "-c", script, "run", toml], text=True)
    assert said.startswith("Learnt 20 rows")
    slow = {"dask.array", "distributed", "rich", "scipy.io", "scipy.stats", "sklearn", "zarr"}
    slow |= {"PIL", "pyarrow.parquet"}
    assert (slow | unused).isdisjoint(said.splitlines()[-1].split())


@pytest.mark.parametrize(
    ("X", "options"),
    [
        (SMOOTH, {"sample_size": 1000}),
        (SMOOTH, {"layout": "neighbors"}),
        (ROUGH, {"false_alarm_rate": 0.05}),
    ],
)
def test_a_resumed_map_stores_what_the_estimator_would(build, tmp_path, monkeypatch, X, options):
    ours = build({"map": ("imm-isomap", None, options)}, window=2100)
    theirs = replace(ours, store=tmp_path / "other.zarr")
    for rows in np.split(X, [2000, 2100]):
        Stream(ours.stream).append(rows)
        record = run(ours)
        with monkeypatch.context() as patch:
            patch.setattr(resumed, "can_resume", lambda _: False)
            assert len(run(theirs).alerts) == len(record.alerts)
        assert differences(ours.store, theirs.store) == []
    assert (record.expired_rows, len(load(ours.store).labels_)) == (100, 2100)


def test_only_a_fitted_map_of_plain_rows_with_all_options_is_resumed():
    state = IMMIsomap().fit(SMOOTH[:100])._to_state()
    assert resumed.can_resume(state)
    assert not resumed.can_resume(replace(state, version=state.version + 1))
    del state.meta["options"]["layout"]
    assert not resumed.can_resume(state)
    assert not resumed.can_resume(IMMIsomap()._to_state())
    distances = np.linalg.norm(SMOOTH[:100, None] - SMOOTH[:100], axis=2)
    assert not resumed.can_resume(IMMIsomap(metric="precomputed").fit(distances)._to_state())


@pytest.mark.parametrize("form", [np.asarray, np.float32, np.int32, sparse.csr_array])
def test_stored_rows_have_the_blocks_of_their_dask_array(tmp_path, monkeypatch, form):
    monkeypatch.setattr("daskmm.jobs.engine.spans.segment_rows", lambda _: 300)
    Stream(tmp_path / "s.zarr").append(form(ROUGH))
    X = StoredRows(open_stream(tmp_path / "s.zarr"), RowSet.of(np.arange(5, 2000, 2)))
    ours, theirs = as_rows(X), as_rows(X.to_dask())
    assert len(ours.sizes()) > 1
    assert (ours.sizes(), ours.dtype) == (theirs.sizes(), theirs.dtype)
    found, expected = (sparse.csr_array(rows.collect()).toarray() for rows in (ours, theirs))
    assert_array_equal(found, expected, strict=True)
