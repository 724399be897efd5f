"""The estimator behind each method, and what its options must be."""

from typing import Any

from daskmm.jobs.config.keys import mistake, require_known
from daskmm.jobs.config.plan import Plan, StepSpec
from daskmm.persistence import class_of


def new_estimator(spec: StepSpec) -> Any:
    return class_of(spec.method)(**spec.options)


def all_options(spec: StepSpec) -> dict[str, Any]:
    """The options as given, over the defaults."""
    defaults = class_of(spec.method)().get_params()
    defaults.pop("copy", None)  # A scaler must not write to rows that other steps read.
    lists = {name: list(value) for name, value in defaults.items() if isinstance(value, tuple)}
    return dict(defaults | lists | spec.options)


def check_options(plan: Plan) -> None:
    """Have each estimator judge its options, on a batch that costs nothing."""
    for name, spec in plan.items():
        key = f"steps.{name}.options"
        require_known(spec.options, all_options(StepSpec(spec.method, None, {})), f"{key}.")
        try:
            new_estimator(spec).partial_fit([[0.0]] if spec.method == "scale" else [])
        except (ValueError, TypeError) as error:
            raise mistake(key, str(error)) from None
