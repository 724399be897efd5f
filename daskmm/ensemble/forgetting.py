"""Taking rows out of an ensemble, by the keys that they were learnt with.

Members hold rows too, as landmarks, support vectors and thresholds. So one that may have been
trained on a forgotten row retires, and a line left empty is trained again on the sketch.
"""

from dataclasses import replace

import numpy as np

from daskmm.arrays import Array
from daskmm.ensemble.blocks import MIN_BLOCK_ROWS, Waiting
from daskmm.ensemble.learning import Ensemble, Member, SketchedBlock, train_line
from daskmm.ensemble.rules import Rules
from daskmm.ensemble.sketch import Sketch, fit_hash
from daskmm.ensemble.voting import bucket_beta


def without_rows(ensemble: Ensemble, keys: Array, rules: Rules, retire: bool) -> Ensemble | None:
    """The ensemble less the rows with these rising keys. None if too few rows are left to train."""
    kept = np.flatnonzero(~np.isin(ensemble.sketch.keys, keys))
    if len(kept) < min(MIN_BLOCK_ROWS, len(ensemble.sketch.keys)):
        return None
    sketch = _thinned(ensemble.sketch, kept, rules)
    stay = [at for at, member in enumerate(ensemble.members) if not (retire and _saw(member, keys))]
    members = [ensemble.members[at] for at in stay]
    alpha, outcomes = list(ensemble.alpha[stay]), list(ensemble.outcomes[stay][:, kept])
    whole = SketchedBlock(
        sketch.rows, sketch.labels, sketch.weights, sketch.keys, sketch, np.arange(len(kept)), 0
    )
    for line in rules.lines:
        retired = [member.line == line for member in ensemble.members]
        if any(retired) and not any(member.line == line for member in members):
            new = train_line(whole, line, ensemble.n_blocks - 1, rules)
            members.append(new.member)
            alpha.append(ensemble.alpha[retired].max())
            outcomes.append(new.outcomes)
    weights, table = np.array(alpha), np.array(outcomes)
    beta = bucket_beta(table, sketch, weights, ensemble.published)
    return replace(
        ensemble, members=tuple(members), alpha=weights, beta=beta, outcomes=table, sketch=sketch
    )


def waiting_without(waiting: Waiting, keys: Array) -> Waiting | None:
    """The waiting rows that have none of these keys, if any."""
    kept = np.flatnonzero(~np.isin(waiting.keys, keys))
    parts = {name: getattr(waiting, name)[kept] for name in ("rows", "labels", "weights", "keys")}
    return replace(waiting, **parts) if len(kept) else None


def _saw(member: Member, keys: Array) -> bool:
    least, most = member.keys
    return bool(np.searchsorted(keys, least) < np.searchsorted(keys, most, "right"))


def _thinned(sketch: Sketch, kept: Array, rules: Rules) -> Sketch:
    rows = sketch.rows[kept]
    hashing = fit_hash(rows, rules.n_buckets, np.random.default_rng(rules.seed))
    return Sketch(
        rows,
        sketch.labels[kept],
        sketch.weights[kept],
        hashing.buckets(rows),
        sketch.freshness[kept],
        hashing,
        sketch.keys[kept],
    )
