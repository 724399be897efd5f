"""Messages from templates, compared by their words, are grouped by their form."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_mutual_info_score

from daskmm.cli.main import main

WITH_IDS = [
    "Payment {number} declined by issuer",
    "Queue depth exceeded {number} on broker {small}",
    "Certificate for host{small} expires in {small} days",
    "Backup job {number} finished after {small} seconds",
    "Timeout while calling inventory service",
    "Cache miss for key {digest}",
    "Disk {number} is nearly full",
    "Could not parse header of upload {digest}",
]
WITH_USERS = ["User {user} logged in", "Order {number} shipped to {user}", "Mail to {user} bounced"]
USERS = ["ann", "bob", "cy", "dee", "eli", "fay", "gus", "hal", "ivy", "jo", "kim", "lee"]


def agreement(forms, seed, folder):
    rng, odds = np.random.default_rng(seed), 1 / np.arange(1, len(forms) + 1)
    drawn = rng.choice(len(forms), 2000, p=rng.permutation(odds) / odds.sum())
    messages = [
        forms[form].format(
            number=rng.integers(99_999),
            small=rng.integers(30),
            digest=rng.bytes(4).hex(),
            user=rng.choice(USERS),
        )
        for form in drawn
    ]
    log, out = folder / f"log{seed}.csv", folder / f"map{seed}.csv"
    pd.DataFrame({"message": messages}).to_csv(log, index=False)
    assert main(["embed", str(log), "--text", "message", "--out", str(out)]) == 0
    return adjusted_mutual_info_score(drawn, pd.read_csv(out)["manifold"])


@pytest.mark.parametrize("seed", [0, 1])
def test_numbers_and_hashes_cut_no_form(seed, tmp_path):
    assert agreement(WITH_IDS, seed, tmp_path) > 0.97


def test_forms_mostly_hold_when_users_names_recur(tmp_path):
    scores = [agreement(WITH_IDS + WITH_USERS, seed, tmp_path) for seed in range(4)]
    assert np.mean(scores) > 0.85
