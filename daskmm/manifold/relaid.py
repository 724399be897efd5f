"""The atlas's groups, shown in the layout that keeps neighbors."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from daskmm.arrays import Array, Matrix
from daskmm.manifold.atlas.engine import Atlas
from daskmm.manifold.cloud import steps
from daskmm.manifold.cloud.engine import Cloud
from daskmm.manifold.neighbors.searchers import Found
from daskmm.manifold.records import Event
from daskmm.manifold.state.engine import KeptRows, Probe
from daskmm.manifold.state.settings import Settings
from daskmm.manifold.state.table import prefixed, unprefixed


@dataclass
class Relaid:
    """The atlas answers for groups and novelty. Its map is the frame of the cloud's positions."""

    atlas: Atlas
    cloud: Cloud

    name: ClassVar[str] = "relaid"
    version: ClassVar[int] = 100 * Atlas.version + Cloud.version

    @classmethod
    def empty(cls, settings: Settings, points: Matrix) -> Self:
        return cls(Atlas.empty(settings, points), Cloud.empty(settings, points))

    @classmethod
    def restore(
        cls, kept: KeptRows, labels: Array, positions: Array, rng: np.random.Generator
    ) -> Self:
        atlas = Atlas.restore(kept, labels, positions, rng)
        return cls(atlas, Cloud.restore(kept, labels, positions, rng))

    def learn(self, kept: KeptRows, rng: np.random.Generator) -> tuple[Event, ...]:
        events = self.atlas.learn(kept, rng)
        self.lay_out(kept, rng)
        return events

    def lay_out(self, kept: KeptRows, rng: np.random.Generator) -> None:
        """Bring the cloud up to the rows that the atlas has."""
        each, kept = np.arange(kept.points.shape[0]), replace(kept, n_old=len(self.cloud.rows))
        steps.learn(self.cloud, kept, rng, lambda: self.atlas.positions(kept.points, each))

    def forget(
        self,
        kept: KeptRows,
        labels: Array,
        positions: Array,
        stay: Array,
        rng: np.random.Generator,
    ) -> Self:
        frame = self.atlas.positions(self.cloud.index.points, np.flatnonzero(stay))
        atlas = self.atlas.forget(kept, labels, frame, stay, rng)
        own = self.cloud.rows.group[stay]
        return type(self)(atlas, self.cloud.forget(kept, own, positions, stay, rng))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self.atlas.transaction(), self.cloud.transaction():
            yield

    @property
    def settings(self) -> Settings:
        return self.atlas.settings

    @property
    def ids(self) -> list[int]:
        return self.atlas.ids

    @property
    def n_axes(self) -> int:
        return self.cloud.n_axes

    @property
    def stabilities(self) -> tuple[float, ...]:
        return self.atlas.stabilities

    @property
    def zoom(self) -> float:
        return self.cloud.zoom

    @property
    def spacing(self) -> float:
        return self.atlas.spacing

    def labels(self, rows: Array, level: int | None = None) -> Array:
        return self.atlas.labels(rows)

    def probabilities(self) -> Array:
        return self.atlas.probabilities()

    def held_out_novelty(self, points: Matrix) -> Array:
        return self.atlas.held_out_novelty(points)

    def positions(self, points: Matrix, rows: Array) -> Array:
        return self.cloud.positions(points, rows)

    def nearest(self, points: Matrix, k: int) -> Found:
        return self.cloud.nearest(points, k)

    def place(self, points: Matrix) -> Array:
        return self.cloud.place(points)

    def classify(self, points: Matrix) -> tuple[Array, Array]:
        return self.atlas.classify(points)

    def build_index(self) -> None:
        self.atlas.build_index()
        self.cloud.build_index()

    def slim(self, with_positions: bool) -> Self:
        return replace(self, atlas=self.atlas.slim(False), cloud=self.cloud.slim(with_positions))

    def probe(self, points: Matrix) -> Probe:
        return self.atlas.probe(points)

    def rename(self, ids: Mapping[int, int]) -> None:
        self.atlas.rename(ids)

    def move(self, turn: Array, shift: Array) -> None:
        self.cloud.move(turn, shift)

    def diagnose(self, points: Matrix) -> dict[int, tuple[int, float]]:
        return self.atlas.diagnose(points)

    def pack(self) -> tuple[dict[str, Any], dict[str, Array]]:
        (atlas, of_atlas), (cloud, of_cloud) = self.atlas.pack(), self.cloud.pack()
        arrays = prefixed("atlas", of_atlas) | prefixed("cloud", of_cloud)
        return {"atlas": atlas, "cloud": cloud}, arrays | {"pinned": self.atlas.pinned}

    @classmethod
    def unpack(
        cls,
        meta: dict[str, Any],
        arrays: dict[str, Array],
        kept: KeptRows,
        labels: Array,
        positions: Array,
    ) -> Self:
        atlas, cloud = unprefixed("atlas", arrays), unprefixed("cloud", arrays)
        return cls(
            Atlas.unpack(meta["atlas"], atlas, kept, labels, arrays["pinned"]),
            Cloud.unpack(meta["cloud"], cloud, kept, labels, positions),
        )
