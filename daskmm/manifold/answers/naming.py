"""Naming groups after their strongest traits, and renaming them only when a name no longer fits."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import xxhash

from daskmm.arrays import Array
from daskmm.manifold.answers.names import Name, Names
from daskmm.manifold.answers.traits import Source, Trait, traits_of
from daskmm.manifold.records import UNPLACED

_TERMS, _MOST_TERMS = 3, 5  # A name grows past the first only to differ from another.
_WEAKEST = 0.15  # Of the strongest trait's score. Weaker ones would only blur a name.
# Traits of nearly equal score trade places with every batch. So a name stays while its terms
# score this share of what the best would.
_STILL_FITS = 0.7
_GROWTH = 1.25  # A group that changed less in size is not looked at again.
_HEIR_SHARE = 1 / 3  # A smaller part of a fusion does not lend its given name to the whole.


def marks(name: Name) -> list[int]:
    """Hashes by which `choose` knows a name's terms again, so that the words need not be kept."""
    return [xxhash.xxh32_intdigest(term.encode(errors="replace")) for term in name]


def choose(
    traits: Mapping[int, Sequence[Trait]],
    earlier: Mapping[int, Sequence[int]],
    taken: Iterable[Name] = (),
) -> dict[int, Name]:
    """A name for each group of ``traits``: the one that has its ``earlier`` marks, if that fits."""
    names = {group: _if_it_fits(traits[group], earlier.get(group, ())) for group in traits}
    in_use = set(map(frozenset, [*taken, *names.values()]))
    for group in (group for group in traits if not names[group] and traits[group]):
        terms = tuple(trait.spellings[0] for trait in traits[group][:_MOST_TERMS])
        count = sum(t.score >= _WEAKEST * traits[group][0].score for t in traits[group][:_TERMS])
        while frozenset(terms[:count]) in in_use and count < len(terms):
            count += 1
        names[group] = terms[:count]
        in_use.add(frozenset(names[group]))
    return names


def updated(
    names: Names,
    labels: Array,
    source: Source,
    events: Sequence[Any] = (),
    *,
    afresh: bool = False,
) -> Names:
    """Look again at the groups that have changed, or with ``afresh`` at all of them.

    ``events`` are the map's since then, or a run's record of them.
    """
    ids, counts = np.unique(labels[labels != UNPLACED], return_counts=True)
    sizes = dict(zip(ids.tolist(), counts.tolist(), strict=True))
    touched = {group for event in events for group in (*event.sources, *event.results)}
    steady = [
        group
        for group, size in sizes.items()
        if not (afresh or group in touched or (touched and not names.found.get(group)))
        and 1 / _GROWTH < names.sizes.get(group, 0) / size < _GROWTH
    ]
    kept = {group: names.found[group] for group in steady}
    traits = traits_of(labels, (group for group in sizes if group not in kept), source)
    earlier = {group: marks(name) for group, name in names.found.items()}
    return Names(
        found=kept | choose(traits, earlier, kept.values()),
        sizes=sizes | {group: names.sizes[group] for group in steady},
        given=_inherited(names, events, sizes),
    )


def _inherited(names: Names, events: Sequence[Any], sizes: Mapping[int, int]) -> dict[int, str]:
    # After a rebuild from other rows, a new group may have an id that an old one had.
    born = {group for event in events if event.kind == "birth" for group in event.results}
    given = {group: name for group, name in names.given.items() if group not in born}
    for event in (event for event in events if event.kind == "fusion"):
        (heir,) = event.results
        for group in sorted(event.sources, key=lambda group: -names.sizes.get(group, 0)):
            if group in given and names.sizes.get(group, 0) >= _HEIR_SHARE * sizes.get(heir, 0):
                given.setdefault(heir, given[group])
    return {group: name for group, name in given.items() if group in sizes}


def _if_it_fits(traits: Sequence[Trait], earlier: Sequence[int]) -> Name:
    known = {
        mark: (term, trait.score)
        for trait in traits
        for term, mark in zip(trait.spellings, marks(trait.spellings), strict=True)
    }
    if not earlier or not known.keys() >= set(earlier):
        return ()
    terms, scores = zip(*(known[mark] for mark in earlier), strict=True)
    best = sum(trait.score for trait in traits[: len(earlier)])
    return terms if sum(scores) >= _STILL_FITS * best else ()
