"""The classifier's options, checked and frozen so that Dask tasks can share them."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

from sklearn.base import BaseEstimator, is_classifier

from daskmm.ensemble.members.ridge import landmark_count
from daskmm.ensemble.members.training import BUILT_IN, MAX_DENSE_COLUMNS
from daskmm.errors import InputError

# With 16 buckets: enough rows to rival a batch forest, few enough to retrain on at every block.
AUTO_BUCKET_SIZE = 200
# Many classes in wide rows need larger buckets. With 16 buckets, this gives the sketch four rows
# for each landmark of the RBF member.
LANDMARKS_PER_BUCKET_ROW = 4
# The paper's hundredth of a block would leave small blocks' buckets with one row, or none.
MIN_BUCKET_SIZE = 5
# Accuracy on fewer rows is mostly noise, so a smaller block counts as part of one.
FULL_BLOCK_ROWS = 100


class MemberKind(NamedTuple):
    """An algorithm, by its position in ``members``, and what it trains on: "block" or "sketch"."""

    position: int
    trained_on: str


@dataclass(frozen=True)
class Options:
    """The options of `IHCEClassifier`, and the ``seed`` drawn when learning starts."""

    block_size: Any
    members: Any
    max_members: int | None
    n_buckets: int
    bucket_size: Any
    train_on_sketch: bool
    voting: str
    seed: int

    def __post_init__(self) -> None:
        size = self.bucket_size
        is_share = isinstance(size, Real) and 0 < float(size) < 1
        is_list = isinstance(self.members, list | tuple) and len(self.members) > 0
        self._require("block_size", _is_count_or(self.block_size, "auto"), "'auto' or 1 or more")
        self._require("n_buckets", _is_count(self.n_buckets), "a whole number, 1 or more")
        self._require(
            "bucket_size",
            is_share or _is_count_or(size, "auto"),
            "'auto', a number of rows, or a share of the block between 0 and 1",
        )
        self._require("train_on_sketch", self.train_on_sketch in (True, False), "True or False")
        self._require("voting", self.voting in ("recent", "paper"), "'recent' or 'paper'")
        self._require(
            "members",
            is_list and all(map(_is_algorithm, self.members)),
            f"a list of scikit-learn classifiers or of names among {', '.join(BUILT_IN)}",
        )
        limit = self.max_members
        self._require(
            "max_members",
            limit is None or (_is_count(limit) and limit >= len(self.member_kinds)),
            f"None or at least {len(self.member_kinds)}, the members that each block adds",
        )

    def _require(self, option: str, holds: bool, expected: str) -> None:
        if not holds:
            raise InputError(f"{option} must be {expected}; got {getattr(self, option)!r}.")

    @property
    def member_kinds(self) -> list[MemberKind]:
        """The kinds of member. Each block adds one member of each kind."""
        sources = ["block", "sketch"] if self.train_on_sketch else ["block"]
        return [
            MemberKind(position, source)
            for source in sources
            for position in range(len(self.members))
        ]

    @property
    def boosts_rare_classes(self) -> bool:
        """Whether the rule of `rare_classes` applies. The paper has no such rule."""
        return self.voting != "paper"

    def capacity(self, block_rows: int, n_columns: int, n_classes: int) -> int:
        """How many rows one bucket holds, when a block of ``block_rows`` rows is added."""
        if self.bucket_size == "auto":
            landmarks = landmark_count(min(n_columns, MAX_DENSE_COLUMNS), n_classes)
            return max(AUTO_BUCKET_SIZE, landmarks // LANDMARKS_PER_BUCKET_ROW)
        if self.bucket_size < 1:
            return max(MIN_BUCKET_SIZE, round(float(self.bucket_size) * block_rows))
        return int(self.bucket_size)

    def alpha_memory(self, block_rows: int) -> float:
        """The weight of the old alpha when it is averaged with the accuracy on a block."""
        blocks = 1.0 if self.voting == "paper" else min(1.0, block_rows / FULL_BLOCK_ROWS)
        return float(0.5**blocks)

    def beta_memory(self, block_rows: int) -> float:
        """The factor by which a block lowers the weight of older sketch rows in beta."""
        return 1.0 if self.voting == "paper" else self.alpha_memory(block_rows)


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1


def _is_count_or(value: Any, word: str) -> bool:
    return value == word if isinstance(value, str) else _is_count(value)


def _is_algorithm(member: Any) -> bool:
    if isinstance(member, str):
        return member in BUILT_IN
    return isinstance(member, BaseEstimator) and bool(is_classifier(member))
