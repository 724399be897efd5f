"""Kill a run's client, a worker or the scheduler at random, rerun, and compare the model.

    python -m benchmarks.workflow_kills [--kills 50] [--seed 0]

Each round delivers two files and starts `daskmm run` on a real cluster. SIGKILL comes at a random
moment in a random one of its four batches. After the rerun, every stored array must equal, bit for
bit, that of an unbroken run on threads. A kill counts only if the run had rows left to commit.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import count, islice
from pathlib import Path

import daskmm
from benchmarks.timing import print_table
from benchmarks.workflow_rig import DASKMM, Cluster, deliver, differences, kill, new_project
from daskmm.cli.schedulers import using_scheduler
from daskmm.jobs.state.status import workflow_status
from daskmm.store.inspection import verify
from daskmm.store.models import ModelStore

VICTIMS = ("client", "worker", "scheduler")
_ROUNDS_PER_PROJECT = 3
_BATCHES = 4
_LOG_LINES_PER_BATCH = 7
_PATIENCE_SECONDS = 120


def broken_run(workflow: Path, cluster: Cluster, victim: str, chance: random.Random) -> int:
    """Kill the victim during a run, and mend the cluster. Give the rows learnt at the kill."""
    command = [DASKMM, "run", workflow, "--scheduler", cluster.address]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as client:
        try:
            commits = (line for line in client.stderr if line.startswith(b"Learnt rows"))
            list(islice(commits, chance.randrange(_BATCHES)))
            list(islice(client.stderr, chance.randint(1, _LOG_LINES_PER_BATCH)))
            time.sleep(chance.uniform(0, 0.1))
            if victim == "worker":
                kill(cluster.workers.pop(0))
                cluster.add_worker()
            else:
                kill(client if victim == "client" else cluster.scheduler)
            learnt = workflow_status(ModelStore(workflow.parent / "model.zarr").log).rows_learnt
            client.communicate(timeout=_PATIENCE_SECONDS)
        finally:
            kill(client)
    if victim == "scheduler":
        cluster.stop()
        cluster.start()
    return learnt


def trial(folder: Path, cluster: Cluster, kills: int, seed: int) -> Counter[tuple[str, bool]]:
    """Count the kills by victim, and by whether the rerun gave the unbroken run's model."""
    chance, outcomes = random.Random(seed), Counter()
    for round_ in count():
        if outcomes.total() == kills:
            break
        if not (day := 2 * (round_ % _ROUNDS_PER_PROJECT)):
            broken, unbroken = (new_project(folder / f"{name}{round_}") for name in "ab")
        for workflow in (broken, unbroken):
            deliver(workflow, day)
            deliver(workflow, day + 1)
        with using_scheduler("threads"):
            expected = daskmm.run(unbroken).total_rows
        victim = VICTIMS[(seed + outcomes.total()) % len(VICTIMS)]
        learnt = broken_run(broken, cluster, victim, chance)
        with using_scheduler(cluster.address):
            daskmm.run(broken)
        stores = [workflow.parent / "model.zarr" for workflow in (broken, unbroken)]
        faults = differences(*stores) + verify(ModelStore(stores[0]).log).problems
        print(f"{victim} at {learnt} of {expected} rows: {faults or 'same'}", file=sys.stderr)
        if learnt < expected or faults:
            outcomes[victim, not faults] += 1
    return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        outcomes = trial(Path(folder), cluster, arguments.kills, arguments.seed)
    rows = [(victim, outcomes[victim, True], outcomes[victim, False]) for victim in VICTIMS]
    print_table(["killed", "same model", "other model"], rows)
    return int(any(other for *_, other in rows))


if __name__ == "__main__":
    sys.exit(main())
