"""What a cluster gains, and what it moves: ``python -m benchmarks.map_cluster DATA PART...``.

Smooth rows are 10,000,000 of the five-part roll, read from Zarr. Rough ones are 1,000,000 blends of
sentence embeddings, in memory. Times include ``embedding_``.
"""

import argparse
import pickle
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import dask
import dask.array as da

from benchmarks.map_data import blended_embeddings, noisy_roll, write_roll
from benchmarks.map_scale import MILLION, fit, warm, workers
from benchmarks.replay import Recorder
from benchmarks.timing import print_table, timed
from benchmarks.traffic import counting_cluster
from daskmm import IMMIsomap, Stream


@contextmanager
def _long_roll():
    with tempfile.TemporaryDirectory() as folder:
        write_roll(f"{folder}/roll.zarr", 10 * MILLION)
        yield Stream(f"{folder}/roll.zarr")


def _shares(name, X):
    """On one thread, by stage. Then the same tasks, played back."""
    warm(X)
    with (record := Recorder()).recording():
        model = IMMIsomap().fit(X)
        record.begin("Assembling embedding_")
        _ = model.embedding_
    places = record.on_workers, record.on_threads, record.alone
    total = sum(place.total() for place in places)
    lines = [[stage, *(place[stage] + 0.0 for place in places)] for stage in record.alone]
    lines.append(["Share", *(f"{place.total() / total:.1%}" for place in places)])
    print_table([f"{name}, s", "workers", "the coordinator's threads", "it alone"], lines)
    projected = [total / record.replayed(count) for count in (16, 64)]
    n_tasks = sum(len(each.tasks) for each in record.rounds)
    header = ["one thread, s", "tasks", "speed-up of 16 workers, projected", "of 64, projected"]
    print_table(header, [[total, n_tasks, *projected]])


def smooth(_):
    with _long_roll() as stream:
        _shares("10,000,000 smooth rows", stream)


def rough(data):
    _shares("1,000,000 rough rows", blended_embeddings(data, MILLION)[0])


def _doubled(name, scheduler):
    seconds = []
    with _long_roll() as stream:
        for count in (1, 2):
            with scheduler(count):
                warm(stream)
                seconds.append(timed(lambda: fit(stream))[0])
    print_table([f"one {name}, s", "two", "ratio"], [[*seconds, seconds[0] / seconds[1]]])


def threads(_):
    _doubled("thread", lambda count: dask.config.set(scheduler="threads", num_workers=count))


def processes(_):
    _doubled("worker process", workers)


def _moved(name, X, new):
    model, (batch, asked, others) = IMMIsomap(), (new[at::3].copy() for at in range(3))
    calls = {
        "fit": partial(model.fit, X),
        "update": partial(model.partial_fit, batch),
        "transform": partial(model.transform, asked),
        "transform again": partial(model.transform, others),
        "lazy novelty": lambda: model.novelty(da.from_array(asked, (1000, -1))).compute(),
    }
    with counting_cluster() as (_, moved):
        counts = {step: moved(call) for step, call in calls.items()}
    rows, kept, each = X.nbytes / 1e6, len(pickle.dumps(model)) / 1e6, batch.nbytes / 1e6
    print(f"The rows have {rows:.0f} MB, the model {kept:.0f}, and each later call's {each:.1f}.")
    lines = [[step, *(count / 1e6 for count in own.values())] for step, own in counts.items()]
    print_table([f"{name}, MB", *counts["fit"]], lines)


def traffic(data):
    _moved("1,000,000 smooth rows", noisy_roll(MILLION).rows, noisy_roll(30_000, 1).rows)
    X = blended_embeddings(data, 115_000)[0]
    _moved("100,000 rough rows", X[:100_000], X[100_000:])


PARTS = {part.__name__: part for part in (smooth, rough, threads, processes, traffic)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    options = parser.parse_args()
    for part in options.parts:
        PARTS[part](options.data)


if __name__ == "__main__":
    main()
