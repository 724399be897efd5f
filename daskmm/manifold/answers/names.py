"""What a map's groups are called."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from daskmm.arrays import Array
from daskmm.errors import InputError
from daskmm.state import State

_STATE_VERSION = 1

Name = tuple[str, ...]


def spelled(names: Mapping[int, Name]) -> dict[int, str]:
    """Each name as text. A group that has none, or an older group's, is told by its id."""
    texts: dict[str, int] = {}
    for group in sorted(names):
        text = ", ".join(names[group]) or f"group {group}"
        texts[f"{text} ({group})" if text in texts else text] = group
    return {group: text for text, group in texts.items()}


@dataclass(frozen=True)
class Names:
    """A map's names, as a store keeps them.

    ``sizes`` are those at which the groups were last looked at, and ``given`` are users' own names.
    """

    found: dict[int, Name] = field(default_factory=dict)
    sizes: dict[int, int] = field(default_factory=dict)
    given: dict[int, str] = field(default_factory=dict)

    def shown(self) -> dict[int, str]:
        return spelled(self.found) | self.given

    def column(self, labels: Array) -> Array:
        """Each row's name, and "" for a row in no group."""
        ids, part = np.unique(labels, return_inverse=True)
        shown = self.shown()
        return np.array([shown.get(group, "") for group in ids.tolist()], object)[part]

    def to_state(self) -> State:
        groups = [
            {"id": group, "terms": terms, "size": self.sizes[group], "given": self.given.get(group)}
            for group, terms in sorted(self.found.items())
        ]
        return State(_STATE_VERSION, {"groups": groups}, {})

    @classmethod
    def from_state(cls, state: State) -> Self:
        if state.version != _STATE_VERSION:
            raise InputError(f"These names were saved in layout {state.version}. Upgrade daskmm.")
        groups = state.meta["groups"]
        return cls(
            {group["id"]: tuple(group["terms"]) for group in groups},
            {group["id"]: group["size"] for group in groups},
            {group["id"]: group["given"] for group in groups if group["given"] is not None},
        )
