"""Kill runs and purges of a workflow that forgets, repeat them, and compare with unbroken ones.

    python -m benchmarks.forgetting_kills [--kills 200] [--seed 0]

Each night brings rows, the labels of the night before, and a deletion, under a window. A child
process runs the workflow, or on every third night purges it, and gets SIGKILL at a random moment,
up to three times. The stream and every stored array must then equal those of the unbroken twin, and
after a purge no deleted id may be found. A kill counts only if the child was still at work.
"""

import argparse
import io
import logging
import multiprocessing
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from itertools import count
from pathlib import Path

import dask
import numpy as np
import pandas as pd

import daskmm
from benchmarks.timing import print_table
from benchmarks.workflow_rig import differences, traces
from daskmm.cli.main import main as command

WORKFLOW = """
stream = "kept/stream"
store = "kept/store"
inbox = "incoming"
labels = "labels"
window = 250
settle = 0
read = { id = "key", label = "part" }
[steps]
scale = { method = "scale", options = { with_std = false } }
reduce = { method = "cipca", input = "scale", options = { n_components = 3 } }
map = { method = "imm-isomap", input = "reduce" }
classify = { method = "ihce", input = "reduce", options = { members = ["linear", "rbf"] } }
"""
_ROWS, _KILLS_IN_A_ROW = 100, 3


def night_of(night: int) -> pd.DataFrame:
    part = np.arange(_ROWS) % 2
    X = np.column_stack([np.random.default_rng(night).random((_ROWS, 2)), 3.0 * part])
    keys = [f"id-{night:03}-{row:03}" for row in range(_ROWS)]
    return pd.DataFrame(X, columns=[*"abc"]).assign(key=keys, part=part)


def deliver(folder: Path, night: int, deleted: list[str]) -> None:
    night_of(night).drop(columns="part").to_csv(folder / f"incoming/{night}.csv", index=False)
    if night:
        night_of(night - 1)[["key", "part"]].to_csv(folder / f"labels/{night}.csv", index=False)
        daskmm.Stream(folder / "kept/stream").delete(ids=deleted)


def act(kind: str, folder: Path) -> None:
    if kind == "run":
        daskmm.run(folder / "w.toml")
    else:
        quietly("compact", folder / "w.toml", "--purge")


def quietly(*arguments: str | Path) -> None:
    with redirect_stdout(said := io.StringIO()), redirect_stderr(said):
        if command(list(map(str, arguments))):
            raise SystemExit(said.getvalue())


def killed(kind: str, folder: Path, seconds: float) -> bool:
    child = multiprocessing.get_context("fork").Process(target=act, args=(kind, folder))
    child.start()
    child.join(seconds)
    child.kill()
    child.join()
    if child.exitcode > 0:
        raise SystemExit(f"A {kind} failed after a kill.")
    return child.exitcode < 0


def faults(broken: Path, whole: Path, erased: list[str]) -> list[str]:
    for name in "stream", "store":
        quietly("verify", broken / "kept" / name)
    ours, theirs = (daskmm.Stream(own / "kept/stream")._snapshot() for own in (broken, whole))
    is_same = ours.rows == theirs.rows and ours.read().equals(theirs.read())
    found = differences(broken / "kept/store", whole / "kept/store") + ["the stream"] * (
        not is_same
    )
    return found + (traces(broken / "kept", erased) if erased else [])


def trial(folder: Path, kills: int, seed: int) -> Counter[tuple[str, bool]]:
    """Count the kills by what was killed, and by whether it ended as its twin did."""
    chance, outcomes, deleted = random.Random(seed), Counter(), []
    broken, whole = folder / "broken", folder / "whole"
    for project in broken, whole:
        (project / "incoming").mkdir(parents=True)
        (project / "labels").mkdir()
        (project / "w.toml").write_text(WORKFLOW)
    for night in count():
        deleted += chance.sample(list(night_of(night - 1)["key"]), 3) if night else []
        for project in broken, whole:
            deliver(project, night, deleted[-3:])
        kind = "purge" if night % 3 == 2 else "run"
        began = time.perf_counter()
        act(kind, whole)
        seconds, n_kills = time.perf_counter() - began, 0
        most = min(_KILLS_IN_A_ROW, kills - outcomes.total()) if night else 0
        while n_kills < most and killed(kind, broken, chance.uniform(0, seconds)):
            n_kills += 1
        act(kind, broken)
        found = faults(broken, whole, deleted if kind == "purge" else [])
        print(f"Night {night}, {kind}, {n_kills} kills: {found or 'same'}", file=sys.stderr)
        outcomes[kind, not found] += n_kills
        if found or outcomes.total() == kills:
            return outcomes
        if kind == "purge":
            for project in broken, whole:
                act("run", project)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    logging.disable(logging.WARNING)  # Labels come for deleted rows too, and each would be named.
    # A child of a process with a pool of threads would wait for threads that it does not have.
    with tempfile.TemporaryDirectory() as folder, dask.config.set(scheduler="synchronous"):
        outcomes = trial(Path(folder), given.kills, given.seed)
    lines = [(kind, outcomes[kind, True], outcomes[kind, False]) for kind in ("run", "purge")]
    print_table(["killed", "ended as the twin", "ended otherwise"], lines)
    return int(not all(same for _, same in outcomes))


if __name__ == "__main__":
    sys.exit(main())
