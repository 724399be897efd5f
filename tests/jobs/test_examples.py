import shutil
from pathlib import Path

import pytest

from daskmm import run

EXAMPLES = Path(__file__).parents[2] / "workflows"


@pytest.fixture
def all_runs(tmp_path):
    def all_runs(name):
        path, records = shutil.copy(EXAMPLES / f"{name}.toml", tmp_path), []
        while (record := run(path)).rows:
            records.append(record)
        return records

    return all_runs


def test_new_digits_are_novel(all_runs):
    first, second, third = all_runs("digits")
    assert third.total_rows == 1797
    assert second.steps["map"].novel_rows > second.rows / 4
    assert third.steps["map"].n_manifolds > first.steps["map"].n_manifolds


def test_new_topics_move_the_basis_and_are_learnt(all_runs):
    _, second, third = all_runs("topics")
    assert second.steps["map"].rebuilt
    assert third.steps["map"].n_manifolds == 4
    assert third.steps["classify"].accuracy > 0.8


def test_the_sensors_drift_and_the_classifier_recovers(all_runs):
    steps = [record.steps["classify"] for record in all_runs("sensors")]
    assert [bool(step.drift_alarms) for step in steps] == [False] * 3 + [True] + [False] * 2
    assert steps[-1].accuracy > 0.95
