"""The atlas's groups as they stand, and as a decomposition proposes them."""

from dataclasses import dataclass, replace

from daskmm.base.arrays import Array, Matrix
from daskmm.manifold.indexing import by_label
from daskmm.manifold.records import UNPLACED


@dataclass(frozen=True)
class Group:
    """What is counted of one group. Its rows are those of the sample."""

    n_anchors: int
    n_rows: int
    strength: float
    """The most support that any join within it had."""
    anchors_decomposed: int
    """Its number of anchors when it was last decomposed afresh."""
    rows_surveyed: int
    """Its number of rows when its scale was last chosen."""


@dataclass(frozen=True)
class Grouping:
    """Each anchor's ``group``, and each group's counts. A group needs ``smallest`` rows or more."""

    group: Array
    tallies: dict[int, Group]
    points: Matrix
    anchor: Array
    """The sample's rows, and the anchor of each."""
    smallest: int
    piles: Array
    """The anchors of the rows that have enough copies to be a group by themselves."""


@dataclass(frozen=True)
class Parts:
    """The outcome of a decomposition.

    ``part`` numbers the part of each ``free`` anchor, or is -1. ``whole`` maps the ids of the
    groups that took part as wholes to their parts. ``pairs`` and ``length`` are the edges that the
    graph should have: the passable links, and bridges that keep each part connected.
    ``provisional`` says that no part was large enough for a group, so that all were joined into
    one.
    """

    free: Array
    part: Array
    whole: dict[int, int]
    strength: Array
    pairs: Array
    length: Array
    provisional: bool


def tally(grouping: Grouping, parts: Parts, ids: Array, sizes: Array) -> dict[int, Group]:
    """Each group's counts, once the parts have these ``ids``.

    ``sizes`` has each free anchor's number of rows.
    """
    former, dissolved = grouping.tallies, set(grouping.group[parts.free].tolist())
    groups = {group: counts for group, counts in former.items() if group not in dissolved}
    for part, own in by_label(parts.part):
        if part == UNPLACED:
            continue
        group, n_rows = int(ids[part]), int(sizes[own].sum())
        if whole := groups.get(group):
            groups[group] = replace(
                whole, n_anchors=whole.n_anchors + len(own), n_rows=whole.n_rows + n_rows
            )
        else:
            surveyed = former[group].rows_surveyed if group in former else n_rows
            groups[group] = Group(len(own), n_rows, float(parts.strength[part]), len(own), surveyed)
    return dict(sorted(groups.items()))
