"""Which new part is which old sub-manifold, and what happened in between."""

import numpy as np

from daskmm.arrays import Array
from daskmm.manifold.records import UNPLACED, Event


def carry_ids(
    former: Array, part: Array, rows: Array, kept: dict[int, int], next_id: int, update: int
) -> tuple[Array, list[Event]]:
    """An id for each part, and the events.

    ``former``, ``part`` and ``rows`` give each anchor's old id, new part and size. ``kept`` maps
    ids to parts that are known to continue them. Otherwise ids follow the largest overlap, and
    parts that are left take new ids from ``next_id``, the largest first.
    """
    count = max([int(part.max(initial=-1)), *kept.values()]) + 1
    ids = np.full(count, UNPLACED)
    ids[list(kept.values())] = list(kept)
    both = (former != UNPLACED) & (part != UNPLACED)
    keys, slot = np.unique(former[both] * count + part[both], return_inverse=True)
    shared = np.bincount(slot, rows[both])
    heir: dict[int, int] = {}  # Where most of an old sub-manifold went.
    origin: dict[int, int] = {}  # Where most of a part's old rows came from.
    given = set(kept)
    for key in keys[np.argsort(-shared, kind="stable")].tolist():
        old, new = divmod(key, count)
        heir.setdefault(old, new)
        origin.setdefault(new, old)
        if ids[new] == UNPLACED and old not in given:
            ids[new] = old
            given.add(old)

    sizes = np.bincount(part[part != UNPLACED], rows[part != UNPLACED], count)
    fresh = [int(new) for new in np.argsort(-sizes, kind="stable") if ids[new] == UNPLACED]
    ids[fresh] = next_id + np.arange(len(fresh))
    fused: dict[int, list[int]] = {}
    for old in sorted(set(heir) - given):
        fused.setdefault(int(ids[heir[old]]), []).append(old)
    split: dict[int, list[int]] = {}
    for new in fresh:
        split.setdefault(origin.get(new, UNPLACED), []).append(int(ids[new]))
    events = [Event("birth", update, (), (born,)) for born in split.pop(UNPLACED, [])]
    events += [Event("split", update, (old,), (old, *news)) for old, news in split.items()]
    gone = set(np.unique(former[part == UNPLACED]).tolist()) - {UNPLACED} - set(heir) - given
    events += [Event("split", update, (old,), ()) for old in sorted(gone)]
    for new, olds in fused.items():
        events.append(
            Event("fusion", update, tuple(sorted([*olds, new] if new in given else olds)), (new,))
        )
    return ids, events
