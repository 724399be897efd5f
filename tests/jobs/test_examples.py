import shutil
from pathlib import Path

import pytest
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from daskmm import run
from daskmm.encoder import DEFAULT_MODEL
from daskmm.jobs.config.tickets import NIGHTS, tickets
from daskmm.pca.words import split_words
from tests.tiny_encoder import build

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


def test_the_alert_names_the_new_kind_of_ticket(tmp_path):
    words = set(split_words(" ".join(tickets(NIGHTS - 1)[0]))) - ENGLISH_STOP_WORDS
    build(tmp_path / "encoder", words=sorted(words))
    path = tmp_path / "tickets.toml"
    path.write_text((EXAMPLES / path.name).read_text().replace(DEFAULT_MODEL, "encoder"))
    alerts = [run(path).alerts for _ in range(NIGHTS)]
    assert list(map(len, alerts)) == [0, 0, 0, 0, 1, 0]
    assert alerts[4][0].names[0].startswith("battery")
