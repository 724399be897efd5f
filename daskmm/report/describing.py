"""Asking a map for its groups' names at several levels, and for why its odd rows are odd."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from daskmm.arrays import Array
from daskmm.errors import InputError
from daskmm.manifold.answers.names import spelled
from daskmm.manifold.answers.naming import choose
from daskmm.manifold.answers.traits import traits_of
from daskmm.manifold.answers.view import MapView
from daskmm.report.rows import Description, Level, MapRows

_MOST_REASONS = 200
_TRAITS, _EXAMPLES = 6, 3
# A level is worth its names only if it has about twice the groups of the last, or half.
_LEVEL_RATIO = 1.8


def described(rows: MapRows, view: MapView) -> MapRows:
    """The rows, with all that the map can say of them in their owner's words and columns."""
    has_traits = rows.pictures is None  # A single pixel sets nothing apart.
    given = view.stored.given if view.stored else {}
    own = {
        group.Index: Description(
            given.get(group.Index)
            or (group.name if has_traits and _says_something(group.name) else ""),
            group.traits if has_traits else (),
            np.searchsorted(view.model.rows_, group.example_rows).tolist(),
        )
        for group in view.groups().itertuples()
    }
    has_names = any(about.name for key, about in own.items() if key not in given)
    coarser, finer = (
        [_other_level(groups, view, own) for groups in _spaced(rows.level.groups, side)]
        if has_names
        else []
        for side in _around(view)
    )
    return replace(
        rows,
        level=replace(rows.level, described=own),
        coarser=coarser[::-1],
        finer=finer,
        reasons=_reasons(rows, view) if has_traits else {},
    )


def _says_something(name: str) -> bool:
    """A name such as "high column 371" would only crowd the map."""
    return not re.match(r"((high|low) column|group) \d", name)


def _around(view: MapView) -> tuple[list[Array], list[Array]]:
    """The levels that are coarser than the map's own and those that are finer, nearest first."""
    model = view.model
    counts = list(enumerate(level.n_manifolds for level in model.levels_))
    return (
        [model.labels_at(at) for at, count in counts[::-1] if 1 < count < model.n_manifolds_],
        [model.labels_at(at) for at, count in counts if count > model.n_manifolds_],
    )


def _spaced(own: Array, levels: Sequence[Array]) -> Iterator[Array]:
    last = len(np.unique(own))
    for groups in levels:
        count = len(np.unique(groups))
        if max(count / last, last / count) >= _LEVEL_RATIO:
            last = count
            yield groups


def _other_level(groups: Array, view: MapView, own: Mapping[int, Description]) -> Level:
    """Typical rows are taken in turn from those of the map's own groups that lie within."""
    traits = traits_of(groups, np.unique(groups[groups >= 0]).tolist(), view.source)
    examples: dict[int, list[int]] = {}
    for turn in zip_longest(*(about.examples for about in own.values())):
        for row in (row for row in turn if row is not None):
            examples.setdefault(int(groups[row]), []).append(row)
    descriptions = {
        key: Description(
            name, list(map(str, traits[key][:_TRAITS])), examples.get(key, [])[:_EXAMPLES]
        )
        for key, name in spelled(choose(traits, {})).items()
    }
    return Level(groups, descriptions)


def _reasons(rows: MapRows, view: MapView) -> dict[int, str]:
    """None can be given behind a step that does not lead back to columns."""
    places = np.sort(rows.odd[:_MOST_REASONS])
    opening = "" if rows.texts is None else "rare words: "
    with suppress(InputError):
        reasons = zip(places.tolist(), view.reasons_of_learnt(places), strict=True)
        return {place: opening + reason for place, reason in reasons if reason}
    return {}
