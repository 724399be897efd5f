"""Testing whether the border between two sets of rows is a neck, or a cut through one cloud.

Modularity cuts any graph, even that of pure noise. So a border is compared with what one Gaussian
would give. The rows are projected on the line between the two sides' means. How far apart tied rows
lie on that line, relative to all rows' spread, tells what share of the ties would cross the best
cut through a Gaussian. A border's *width* is the share that does cross it, over that share. It is 0
between islands, and somewhat under 1 where there is no neck.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from daskmm.base.arrays import Array, Matrix
from daskmm.compiled import kernel
from daskmm.manifold import tasks
from daskmm.manifold.cluster.leiden import Network, aggregate, as_matrix, of_blocks
from daskmm.manifold.cluster.linkage import join_order
from daskmm.manifold.cluster.ties import group_means
from daskmm.manifold.indexing import distinct, split_by
from daskmm.manifold.neighbors.connectivity import components
from daskmm.manifold.neighbors.distances import along_axes, middle

_CLEAR = 0.37  # A neck this narrow divides a group. Wider ones often lie between a topic's themes.
# A group that the user has seen is tested in every review, so a borderline neck would turn up by
# chance.
_CLEAR_IN_SHOWN = 0.25
_FAINT = 0.58  # Cuts through Gaussian and uniform clouds are wider.
# Ties below a short step (see `_Widest`) leave gaps by chance for a cut to follow, most of all
# among few rows. The limit then falls by a power of the step.
_SHORT_STEP = 0.36
_CHANCE_GAPS = 7.5  # That power is this number over the square root of the number of rows.
# Its range. Some gaps remain among any number of rows, and a few dozen can still show a true neck.
_POWERS = 0.2, 0.75
_RESOLVED = 60  # In a part of fewer rows, so many neighbors lie outside that they hide any neck.
_ISLAND = 0.02  # Such parts are joined all the same if under this share of their ties lead away.
# Ties that are sampled from all parts together, from each part at least, and for one test at most.
_TIES, _TIES_PER_PART, _TIES_PER_TEST = 8000, 200, 2000

_Widest = Callable[[Array, int], Array | float]
"""The greatest width of a neck, from the ties' *step* across it and the rows on both its sides.

The step is 0 if ties are tiny compared with the rows' spread, and 1 if they join random rows.
"""


def split_at_necks(
    points: Matrix,
    network: Network,
    groups: Array,
    parts: Array,
    rng: np.random.Generator,
    are_shown: bool = False,
) -> Array:
    """Divide the rows' ``groups`` wherever their finer ``parts`` meet at a clear neck."""
    widest = _CLEAR_IN_SHOWN if are_shown else _CLEAR
    borders, group_of = _Borders(points, network, parts, rng), of_blocks(groups, parts)
    regions = [borders.region(own) for own in split_by(group_of, group_of.max() + 1)]
    pieces = [piece for own in regions for piece in borders.divide(own, lambda *_: widest)]
    return _piece_of_part(pieces)[parts]


def join_without_necks(
    points: Matrix, network: Network, groups: Array, rng: np.random.Generator
) -> Array:
    """Join each set of ``groups`` in which there is not even a faint neck."""
    borders, pieces = _Borders(points, network, groups, rng), []
    everything = borders.region(np.arange(groups.max() + 1))
    for piece in borders.divide(everything, _widest_faint):
        pieces += list(piece[:, None]) if borders.is_blurred(piece) else [piece]
    return _piece_of_part(pieces)[groups]


def _widest_faint(step: Array, n_rows: int) -> Array:
    power = np.clip(_CHANCE_GAPS / n_rows**0.5, *_POWERS)
    widest: Array = _FAINT * np.minimum(step / _SHORT_STEP, 1) ** power
    return widest


def _piece_of_part(pieces: list[Array]) -> Array:
    """For each part, the number of the one among ``pieces`` that lists it."""
    numbers = np.repeat(np.arange(len(pieces), dtype=np.int32), [len(own) for own in pieces])
    return numbers[np.argsort(np.concatenate(pieces))]


class _Region(NamedTuple):
    """Some ``parts``, and the order in which they join, the most closely tied first."""

    parts: Array
    joins: Array
    """Pairs of places in ``parts``. The first of each is absorbed by the second."""

    def sides(self, n_joins: int) -> list["_Region"]:
        """The regions that the first ``n_joins`` make."""
        side = components(len(self.parts), *self.joins[:n_joins].T)
        members = split_by(side, side.max() + 1)
        place = np.empty(len(side), np.int64)
        for own in members:
            place[own] = np.arange(len(own))
        joins = self.joins[:n_joins]
        return [
            _Region(self.parts[own], place[joins[side[joins[:, 0]] == at]])
            for at, own in enumerate(members)
        ]

    def branches(self) -> Array:
        """A mask (branches, parts) of each part alone, and of what each join but the last makes."""
        current = np.eye(len(self.parts), dtype=bool)
        branches = list(current.copy())
        for absorbed, absorber in self.joins[:-1]:
            current[absorber] |= current[absorbed]
            branches.append(current[absorber].copy())
        return np.array(branches)


class _Borders:
    """The borders among ``parts``, which number each row's part from 0 without gaps."""

    def __init__(
        self, points: Matrix, network: Network, parts: Array, rng: np.random.Generator
    ) -> None:
        coarse = aggregate(network, parts)
        self.ties, self.volume = as_matrix(coarse), coarse.volume
        self.outward = self.ties.sum(axis=1)
        members = split_by(parts, len(self.volume))
        self.sizes = np.bincount(parts)
        ends = _random_ties(network, members, rng)
        self.reached = parts[ends[1]]
        rows, self.ends = distinct(ends)
        self.coordinates, self.axes = _along_means(points, rows, group_means(points, members))

    def region(self, parts: Array) -> _Region:
        if len(parts) == 1:
            return _Region(parts, np.empty((0, 2), np.int64))
        return _Region(parts, join_order(self.ties[parts][:, parts], self.volume[parts]))

    def divide(self, region: _Region, widest: _Widest) -> Iterator[Array]:
        """Cut a region at a neck, and its sides likewise. Yield the sets of parts with none."""
        waiting = [region]
        while waiting:
            region = waiting.pop()
            if len(region.parts) > 1 and (sides := self._sides_of_neck(region, widest)):
                waiting += sides
            else:
                yield region.parts

    def is_blurred(self, parts: Array) -> bool:
        """Whether these parts are too small for the lack of a neck among them to mean anything."""
        if len(parts) == 1 or self.sizes[parts].mean() >= _RESOLVED:
            return False
        outward = self.outward[parts].sum() - self.ties[parts][:, parts].sum()
        return bool(outward > _ISLAND * self.volume[parts].sum())

    def _sides_of_neck(self, region: _Region, widest: _Widest) -> list[_Region]:
        """The region's islands, or the two sides of a neck in it, or nothing."""
        parts, joins = region
        if len(joins) < len(parts) - 1:
            return region.sides(len(joins))
        # The border that is joined last is the likeliest neck, and one test is cheap.
        halves = region.sides(len(joins) - 1)
        if self._relative_widths(parts, np.isin(parts, halves[0].parts)[None], widest)[0] <= 1:
            return halves
        if len(parts) > 2:
            branches = region.branches()
            widths = self._relative_widths(parts, branches, widest)
            if widths.min() <= 1:
                best = branches[widths.argmin()]
                return [self.region(parts[best]), self.region(parts[~best])]
        return []

    def _relative_widths(self, parts: Array, branches: Array, widest: _Widest) -> Array:
        """The width of each branch's border with the rest of ``parts``, over the widest allowed."""
        inside, outside = np.zeros((2, len(self.volume), len(branches)))
        inside[parts], outside[parts] = branches.T, ~branches.T
        # Ties that leave the region do not count.
        volume = self.volume - self.outward + self.ties @ (inside + outside)[:, 0]
        total = volume[parts].sum()
        crossing = ((self.ties @ inside) * outside).sum(axis=0) / total
        share = volume @ inside / total
        mixture = (inside / share - outside / (1 - share)) * volume[:, None] / total
        step = self._step(parts, self.axes.T @ mixture)
        # The middle of a long cloud has the same mean as its ends, so their line shows nothing.
        # That border is two cuts across the cloud, and is held to no more than those.
        step = np.minimum(step, 2 * step.min())
        # Owen's T gives the chance that two correlated normal values lie on either side of a cut.
        in_gaussian = 2 * special.owens_t(special.ndtri(share), step)
        allowed = in_gaussian * widest(step, self.sizes[parts].sum())
        widths: Array = crossing / np.maximum(allowed, 1e-300)
        return widths

    def _step(self, parts: Array, lines: Array) -> Array:
        """On each line, the spread of the differences of tied rows over that of their sums."""
        taken = slice(max(_TIES_PER_TEST // len(parts), 1))
        is_member = np.zeros(len(self.volume), bool)
        is_member[parts] = True
        stays = is_member[self.reached[parts, taken]]
        if not stays.any():
            return np.ones(lines.shape[1])
        weights = np.broadcast_to(self.volume[parts, None], stays.shape)[stays]
        weights = weights / weights.sum()
        ends = self.coordinates[self.ends[:, parts, taken][:, stays]]
        first, second = (ends @ lines.astype(ends.dtype)).astype(np.float64)
        sums = first + second
        differences, spread = (weights @ own**2 for own in (first - second, sums - weights @ sums))
        step: Array = np.sqrt(differences / np.maximum(spread, differences + 1e-300))
        return step


def _random_ties(network: Network, members: list[Array], rng: np.random.Generator) -> Array:
    """The rows at both ends (2, parts, ties) of ties from each part, drawn by their weights."""
    rows, sizes = np.concatenate(members), np.array([len(own) for own in members])
    shape = len(members), max(_TIES // len(members), _TIES_PER_PART)
    last, passed = np.cumsum(sizes)[:, None], np.append(0, np.cumsum(network.volume[rows]))
    low, high = passed[last - sizes[:, None]], passed[last]
    drawn = low + (high - low) * rng.random(shape)
    place = np.minimum(np.searchsorted(passed, drawn, side="right"), last) - 1
    ends = np.array([rows[place], rows[place]])
    _follow(network, ends[1].ravel(), (drawn - passed[place]).ravel())
    return ends


@kernel
def _follow(network: Network, rows: Array, depths: Array) -> None:
    """Replace each of ``rows`` (m,), in place, by the other end of one of its ties.

    The tie is the one at which the running sum of the row's weights passes its entry in ``depths``
    (m,). The volume beyond that sum ties the row to its own copies, so a greater depth leaves it as
    it is.
    """
    starts, others, weights, _ = network
    for at in range(len(rows)):
        left = depths[at]
        for edge in range(starts[rows[at]], starts[rows[at] + 1]):
            left -= weights[edge]
            if left < 0:
                rows[at] = others[edge]
                break


def _along_means(points: Matrix, rows: Array, means: Matrix) -> tuple[Array, Array]:
    """Short ``coordinates`` (rows, d) for the ``rows``, and ``axes`` (means, d).

    ``coordinates @ axes.T`` is each row's projection on each mean, but for the origin and the
    scale.
    """
    if sparse.issparse(points):
        return (points[rows] @ means.T).toarray(), np.eye(means.shape[0])
    origin, means = middle(points), means - middle(means)
    means /= max(np.abs(means).max(), 1e-300)  # Or products of large values might overflow.
    if points.shape[1] <= len(means):
        return points[rows] - origin, means
    project = partial(along_axes, points, origin, means.T.astype(points.dtype))
    return tasks.map_rows(project, (), rows, local=True), np.eye(len(means))
