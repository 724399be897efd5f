"""Asking a map for its groups' names, and for why its odd rows are odd."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np

from daskmm.arrays import Array
from daskmm.errors import InputError
from daskmm.manifold.answers.view import MapView
from daskmm.report.rows import Description, MapRows

_MOST_REASONS = 200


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
    return replace(
        rows,
        level=replace(rows.level, described=own),
        reasons=_reasons(view, np.sort(rows.odd[:_MOST_REASONS])) if has_traits else {},
    )


def _says_something(name: str) -> bool:
    """A name such as "high column 371" would only crowd the map."""
    return not re.match(r"((high|low) column|group) \d", name)


def _reasons(view: MapView, places: Array) -> dict[int, str]:
    """None can be given behind a step that does not lead back to columns."""
    with suppress(InputError):
        return dict(zip(places.tolist(), view.reasons_of_learnt(places), strict=True))
    return {}
