"""What each of the cloud's rules earns: ``python -m benchmarks.cloud_rules DATA [RULE...]``.

A rule is switched off through its constant or its function. The groups are then found in one fit
and over nights on the rough sets, and in 20 batches on the streams in their own order. Neighbors
are searched once, and nothing is laid out. Each line gives the changes from the usual figures.
The rules for small parts show only in small samples, as with ``--rows 350``.
"""

import argparse
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest.mock import patch

import dask
import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score

from benchmarks.map_measures import SETS, by_night, churn, rough, stream
from daskmm import IMMIsomap
from daskmm.manifold.cloud.graph import NEIGHBORS, KnnGraph
from daskmm.manifold.cloud.grouper import CommunityGrouper
from daskmm.manifold.cluster import necks
from daskmm.manifold.cluster.revision import move_rows
from daskmm.manifold.state.options import settings_from
from daskmm.manifold.state.sample import Sample
from daskmm.manifold.state.table import Table

STREAMS, BATCHES = ("elec2", "weather", "outdoor"), 20
NEVER = 1e9
BY_RANK = 1 / np.arange(1, NEIGHBORS + 1, dtype=np.float32)
RULES = {
    "affinities": ("ties.all_affinities", lambda lists, _: BY_RANK * (lists >= 0)),
    "like densities": ("levels.density_likeness", lambda lists, _: np.float32(1)),
    "gaps": ("ties.GAP", NEVER),
    "consensus": ("levels.consensus", lambda found, level, _: found.draws[0][level]),
    "second round": ("levels._ROUNDS", 1),
    "clear necks": ("necks.split_at_necks", lambda _, __, groups, *___: groups),
    "clearer once shown": ("necks._CLEAR_IN_SHOWN", necks._CLEAR),
    "no necks": ("necks.join_without_necks", lambda _, __, groups, ___: groups),
    "chance gaps": ("necks._POWERS", (0, 0)),
    "blurred parts": ("necks._RESOLVED", 0),
    "islands": ("necks._ISLAND", -1),
    "splits": ("revision.split_groups", lambda _, __, labels, ___: labels),
    "moves of parts": ("revision.move_parts", lambda _, __, labels: labels),
    "margin": ("revision._MARGIN", 0.0),
    "moves of rows": ("revision.move_rows", lambda _, __, labels, ___: labels),
    "loyalty": ("revision.move_rows", lambda *given: move_rows(*given[:-1], n_old=0)),
    "budget": ("communities.within_budget", lambda _, wanted, *__: (wanted, 0.0)),
    "debt": ("budget._EARNED", NEVER),
    "births": ("births.FEWEST", NEVER),
    "onset": ("births.ONSET", 0),
    "trickles": ("births._TRICKLE", 0),
    "trickles only when quiet": ("births._TRICKLE", NEVER),
    "different times": ("births._AHEAD", NEVER),
}


@dataclass
class Life:
    """Distinct rows in order of arrival, and all rows' lists of neighbors after each batch."""

    points: np.ndarray
    labels: np.ndarray
    late: set
    lists: list


def default_settings():
    return settings_from(IMMIsomap().get_params())


def sample_of(points, starts, next_id, settings):
    """The sample after the batches that begin at the rows ``starts``."""
    batch = np.repeat(starts, np.diff([*starts, len(points)])).astype(np.int32)
    counts = starts[-1], len(points), settings.smallest, next_id, len(starts) - 1
    return Sample(settings, points, np.ones(len(points), np.int64), batch, *counts)


def searched(data, name, settings, n_rows=None):
    X, y = rough(data, name) if name in SETS else stream(data, name)
    kept = np.sort(np.random.default_rng(0).permutation(len(X))[:n_rows])
    X, y = X[kept], y[kept]
    in_order = np.array_split(np.arange(len(X)), BATCHES), set()
    batches, late = by_night(y, 0) if name in SETS else in_order
    order = np.concatenate(batches)
    first = np.sort(np.unique(X[order], axis=0, return_index=True)[1])
    ends = np.searchsorted(first, np.cumsum([len(batch) for batch in batches])).tolist()
    life, graph = Life(X[order[first]], y[order[first]], late, []), KnnGraph.empty(settings)
    for at, end in enumerate(ends):
        sample = sample_of(life.points[:end], [0, *ends[:at]], 0, settings)
        graph.add(sample)
        life.lists.append(tuple(column.copy() for column in graph.lists))
    return life


def grouped(life, lists, settings, seed):
    """The last labels, each later batch's share of changed ids, and each birth's main label."""
    grouper, rng = CommunityGrouper.empty(KnnGraph.empty(settings)), np.random.default_rng(seed)
    starts, next_id, changes, born = [0], 0, [], []
    for neighbors, distances in lists:
        sample = sample_of(life.points[: len(neighbors)], starts, next_id, settings)
        before, grouper.graph.rows = (
            grouper.rows.group.copy(),
            Table(neighbors=neighbors, distances=distances.astype(np.float64)),
        )
        grouper.add(sample)
        events = grouper.review(sample, rng) if grouper.is_review_due(sample, rng) else ()
        labels, next_id = grouper.rows.group, max(next_id, grouper.ids[-1] + 1)
        if len(before):
            changes.append(churn(before, labels))
            for new in (event.results[0] for event in events if event.kind == "birth"):
                born.append(np.bincount(life.labels[np.flatnonzero(labels == new)]).argmax())
        starts = [*starts, len(neighbors)]
    return labels, changes, born


def measure(life, settings, seed):
    fit, _, _ = grouped(life, life.lists[-1:], settings, seed)
    labels, changes, born = grouped(life, life.lists, settings, seed)
    changes = changes[-7:] if life.late else changes[-15:]
    return {
        "AMI, one fit": adjusted_mutual_info_score(life.labels, fit),
        "AMI, batches": adjusted_mutual_info_score(life.labels, labels),
        "ids changed": np.mean(changes),
        "at worst": max(changes),
        "late born": len(life.late & set(born)) / len(life.late) if life.late else np.nan,
        "born again": sum(label in life.late for label in born) - len(life.late & set(born)),
        "other births": sum(label not in life.late for label in born),
    }


def switched_off(rule):
    target, off = RULES[rule]
    return patch(f"daskmm.manifold.cluster.{target}", off)


def compare_rules(description, rules, switched_off, measurer, seeds, rows=None):
    """The command line: print the usual figures, and their changes without each of the ``rules``.

    ``measurer`` takes a `Life`, and gives a function of the settings and a seed that measures it.
    """
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path)
    parser.add_argument("rules", nargs="*", default=list(rules), help=", ".join(rules))
    parser.add_argument("--seeds", type=int, default=seeds)
    parser.add_argument("--sets", nargs="+", default=SETS + STREAMS)
    parser.add_argument("--rows", type=int, default=rows, help="how many rows of each set to take")
    options = parser.parse_args()
    dask.config.set(scheduler="synchronous")
    settings = default_settings()
    measures = {
        name: measurer(searched(options.data, name, settings, options.rows))
        for name in options.sets
    }

    def measure_all():
        runs = {
            (name, seed): own(settings, seed)
            for name, own in measures.items()
            for seed in range(options.seeds)
        }
        return pd.DataFrame(runs).T.groupby(level=0, sort=False).mean()

    usual = measure_all()
    print(usual.round(3).to_string())
    kinds = np.where(usual.index.isin(SETS), "rough sets", "streams")
    for rule in options.rules:
        with switched_off(rule):
            change = measure_all() - usual
        print(f"\nWithout {rule}:\n{change.groupby(kinds).mean().round(3).to_string()}", flush=True)


def main():
    compare_rules(__doc__, RULES, switched_off, lambda life: partial(measure, life), seeds=3)


if __name__ == "__main__":
    main()
