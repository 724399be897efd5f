"""The ``scale`` step, around `ColumnScaler`."""

from typing import Any

import numpy as np

from daskmm.base.inputs import as_rows
from daskmm.jobs.logs import tell
from daskmm.jobs.steps.base import StepInput
from daskmm.jobs.steps.records import StepRecord
from daskmm.jobs.steps.transform import Transform, squared_sine
from daskmm.scaling.estimator import ColumnScaler, describe_scaling


class Scaling(Transform):
    """Standardises every column, or with ``columns = "unlike"`` only those in unlike units.

    An older store holds a `StandardScaler`, which cannot tell wild values from the rest. It is
    replaced, from the rows held, as soon as rows are learnt or forgotten.
    """

    method = "scale"

    @classmethod
    def estimator_class(cls) -> Any:
        return ColumnScaler

    @classmethod
    def unsuited_option(cls, options: dict[str, Any], is_sparse: bool) -> tuple[str, str] | None:
        if is_sparse and options.get("with_mean", True) and options.get("columns") != "unlike":
            return "with_mean", "sparse rows of text cannot be centred. Set it to false."
        return None

    def check_options(self) -> None:
        self.model.partial_fit([[0.0]])

    def learn_part(self, batch: StepInput) -> StepRecord:
        if not isinstance(self.model, ColumnScaler):
            n_held = int(np.max(self.model.n_samples_seen_))
            self.model = ColumnScaler(**self.spec.options)
            for X in batch.read_first(n_held):
                self.model.partial_fit(X)
        return super().learn_part(batch)

    def subtract(self, X: Any) -> bool:
        return isinstance(self.model, ColumnScaler) and super().subtract(X)

    def transform(self, X: Any) -> Any:
        return self.read_model.transform(as_rows(X).collect())

    def transform_lazily(self, X: Any) -> Any:
        rows = as_rows(X).lazily()
        return rows.map(self.read_model.transform, rows.n_columns, rows.dtype)

    def drift(self) -> float:
        """How much the columns' deviations differ between the pinned scaling and the live one."""
        if not self.model.with_std:
            return 0.0
        deviations = np.sqrt(self.model.var_)
        return squared_sine(deviations / self.model.scale_, deviations / self.pinned.scale_)

    def pin(self) -> None:
        """Pin a copy that holds no single row's values, and say if scaling has just begun."""
        is_chosen = self.spec.options.get("columns") == "unlike" and self.model.changes_rows
        if is_chosen and not (self.pinned and self.pinned.changes_rows):
            remedy = f"To use them as they are, take out steps.{self.name} and rebuild."
            tell("note", f"{describe_scaling(self.model)} {remedy}")
        super().pin()
        if isinstance(self.pinned, ColumnScaler):
            self.pinned._drop_tails()
