"""A workflow's whole life, against a plain list of its rows."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from numpy.testing import assert_allclose

from benchmarks.workflow_rig import Killed, killing, traces
from daskmm import Stream, Workflow, load, run
from daskmm.cli.main import main
from daskmm.errors import InputError
from daskmm.jobs.engine.purge import purge
from daskmm.jobs.state.progress import Progress
from daskmm.store import editing, inspection, upkeep
from daskmm.store.models import ModelStore

STEPS = {
    "reduce": {"method": "cipca", "options": {"n_components": 2}},
    "map": {"method": "imm-isomap", "input": "reduce"},
    "classify": {"method": "ihce", "input": "reduce", "options": {"members": ["linear"]}},
}
SEEDS = st.integers(0, 99)
KILLS = st.none() | st.integers(0, 30)


class Life(RuleBasedStateMachine):
    """``rows`` maps each id to its values and label, in order. ``versions`` has earlier ones."""

    @initialize(window=st.sampled_from([None, 45]))
    def begin(self, window):
        self.folder = Path(tempfile.mkdtemp())
        paths = {"stream": self.folder / "stream", "store": self.folder / "store"}
        self.workflow = Workflow(**paths, steps=STEPS, window=window)
        self.stream, self.log = Stream(paths["stream"]), Stream(paths["stream"])._log
        self.rows, self.versions, self.gone, self.n_ids = {}, {}, set(), 0
        self.append(0, 30, True)

    def teardown(self):
        shutil.rmtree(getattr(self, "folder", ""), ignore_errors=True)

    def remember(self):
        self.versions[self.log.head().version] = dict(self.rows)

    def some(self, seed, share):
        random = np.random.default_rng(seed)
        return [key for key in self.rows if random.random() < share]

    @rule(seed=SEEDS, n_rows=st.sampled_from([1, 12, 30]), labeled=st.booleans())
    def append(self, seed, n_rows, labeled):
        X = np.random.default_rng([seed, self.n_ids]).normal(size=(n_rows, 3)) * [5, 2, 0.1]
        ids = [f"row-{self.n_ids + at:04}" for at in range(n_rows)]
        y = [("high" if row[0] > 0 else "low") if labeled else None for row in X]
        self.stream.append(X, y, ids)
        self.rows |= {key: (row.tolist(), own) for key, row, own in zip(ids, X, y, strict=True)}
        self.n_ids += n_rows
        self.remember()

    @rule(seed=SEEDS, label=st.sampled_from(["high", "low", "odd"]))
    def label(self, seed, label):
        ids = self.some(seed, 0.5)
        changed = sum(self.rows[key][1] != label for key in ids)
        assert self.stream.label(ids, [label] * len(ids)) == changed
        self.rows |= {key: (self.rows[key][0], label) for key in ids}
        self.remember()

    @rule(seed=SEEDS, share=st.sampled_from([0.1, 0.1, 0.6, 1]))
    def delete(self, seed, share):
        ids = self.some(seed, share)
        assert self.stream.delete(ids=ids) == len(ids)
        self.rows = {key: row for key, row in self.rows.items() if key not in ids}
        self.gone |= set(ids)
        self.remember()

    @precondition(lambda self: self.log.head().kind == "delete")
    @rule()
    def undo(self):
        version = self.log.head().version
        editing.undo(self.log, version)
        self.rows = dict(self.versions[max(own for own in self.versions if own < version)])
        self.remember()

    @rule(seed=SEEDS)
    def roll_back_the_stream(self, seed):
        kept = [version for version in self.versions if version >= self.log.head().oldest]
        version = kept[seed % len(kept)]
        upkeep.rollback(self.log, version)
        self.rows = dict(self.versions[version])
        self.remember()

    @precondition(lambda self: ModelStore(self.workflow.store).log.head().version)
    @rule(seed=SEEDS)
    def roll_back_the_store(self, seed):
        log = ModelStore(self.workflow.store).log
        kept = range(log.head().oldest, log.head().version + 1)
        upkeep.rollback(log, kept[seed % len(kept)])

    @rule(keep=st.integers(1, 3))
    def compact(self, keep):
        for log in self.log, ModelStore(self.workflow.store).log:
            if log.head().version:
                upkeep.compact(log, keep, 0)
        self.remember()

    @rule(kill=KILLS)
    def run(self, kill):
        with suppress(Killed), killing(kill):
            self.catch_up()
        self.catch_up()
        assert run(self.workflow).batches == 0
        self.check_the_steps()

    @rule(kill=KILLS)
    def purge(self, kill):
        self.catch_up()
        store, stream = ModelStore(self.workflow.store).log, str(self.workflow.stream)
        with suppress(Killed), killing(kill):
            purge(store, stream, keep_expired=True, dry_run=False)
        purge(store, stream, keep_expired=True, dry_run=False)
        self.remember()
        assert traces(self.folder, self.gone - self.rows.keys()) == []
        assert [inspection.verify(log).problems for log in (self.log, store)] == [[], []]

    def catch_up(self):
        try:
            run(self.workflow)
        except InputError as error:
            assert "rolled back" in str(error)  # noqa: PT017
            run(self.workflow, rebuild=True)

    def check_the_steps(self):
        store, out = self.workflow.store, self.folder.with_suffix(".csv")
        progress = Progress.of(ModelStore(store).checkpoint())
        if progress is None or not progress.learnt:
            assert not self.rows or self.workflow.window
            return
        assert main(["export", str(store), "--out", str(out)]) == 0
        table = pd.read_csv(out)
        out.unlink()
        held = list(table["id"])
        assert len(held) == len(progress.learnt) <= (self.workflow.window or len(held))
        assert held == list(self.rows)[-len(held) if self.workflow.window else 0 :]
        X, reduce = np.array([self.rows[key][0] for key in held]), load(store, step="reduce")
        assert reduce.n_samples_seen_ == len(X) == len(load(store, step="map").labels_)
        assert_allclose(reduce._summary.matrix, (X - X.mean(0)).T @ (X - X.mean(0)), atol=1e-8)
        kept = ModelStore(store).checkpoint().read("classify.predictions").state
        taught = [kept.meta["classes"][at] if at >= 0 else None for at in kept.arrays["taught"]]
        assert taught == [self.rows[key][1] for key in held]
        if any(taught):
            self.check_the_sketch(load(store, step="classify"), progress.learnt, taught)

    def check_the_sketch(self, model, rows, taught):
        """It has room for all these rows, so it holds each labelled one once, and no other."""
        parts = filter(None, [model._ensemble and model._ensemble.sketch, model._waiting])
        found = [
            (key, model.classes_[code])
            for part in parts
            for key, code in zip(part.keys, part.labels, strict=True)
        ]
        assert sorted(found) == [
            pair for pair in zip(rows.numbers(), taught, strict=True) if pair[1]
        ]

    @invariant()
    def the_stream_is_the_list(self):
        table = self.stream._snapshot().read()
        found = zip(table.X.tolist(), table.extras["y"].tolist(), strict=True)
        assert list(zip(table.extras["ids"], found, strict=True)) == list(self.rows.items())
        assert len(self.stream) == len(self.rows)


TestLife = Life.TestCase
TestLife.settings = settings(
    max_examples=12,
    stateful_step_count=25,
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
