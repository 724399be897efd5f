"""Checking a workflow's steps, and putting them in an order in which they can run."""

import json
import os
import re
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from daskmm.jobs.config.keys import advice, checked, mistake, require_known
from daskmm.jobs.steps.base import MAX_DRIFT, Plan, StepSpec, readers_of
from daskmm.jobs.steps.registry import METHODS, new_step
from daskmm.jobs.steps.transform import Transform

_TRANSFORMS = [method for method, kind in METHODS.items() if issubclass(kind, Transform)]
_DRIFTING = [method for method in _TRANSFORMS if METHODS[method].learns]
_NAME = re.compile(r"[\w-]+")
_KEYS = ("method", "input", "options", "max_drift")


def make_plan(steps: Mapping[str, Any]) -> Plan:
    """Check and sort the ``steps`` table. Estimators' options are left to `check_options`."""
    if not steps:
        raise mistake("steps", 'there are none. Add a [steps.map] with method = "imm-isomap".')
    plan = {name: _spec(name, table) for name, table in steps.items()}
    for name, spec in plan.items():
        _check_input(plan, name)
        is_sparse = spec.input is not None and METHODS[plan[spec.input].method].gives_sparse_rows
        if unsuited := METHODS[spec.method].unsuited_option(spec.options, is_sparse):
            option, problem = unsuited
            raise mistake(f"steps.{name}.options.{option}", problem)
    inputs = {name: [spec.input] if spec.input else [] for name, spec in plan.items()}
    try:
        return {name: plan[name] for name in TopologicalSorter(inputs).static_order()}
    except CycleError as error:
        circle = error.args[1]
        problem = f"the steps read each other in a circle: {' to '.join(circle)}."
        raise mistake(f"steps.{circle[0]}.input", problem) from None


def check_options(plan: Plan) -> None:
    """Have each step's estimator judge its options. This may load an encoder's model."""
    for name, spec in plan.items():
        key = f"steps.{name}.options"
        require_known(spec.options, METHODS[spec.method].default_options(), f"{key}.")
        try:
            new_step(plan, name).check_options()
        except (ValueError, TypeError) as error:
            raise mistake(key, str(error)) from None


def check_rows_suit(plan: Plan, are_text: bool) -> None:
    """Refuse a step that needs numbers from a stream of text, or the reverse."""
    for name in readers_of(plan, None):
        reads_text = METHODS[plan[name].method].reads_text
        if are_text and not reads_text:
            problem = 'the rows are text. Add a step with method = "text", and name it here.'
            raise mistake(f"steps.{name}.input", problem)
        if reads_text and not are_text:
            problem = 'the rows are numbers. To read text, name its column in [read]: text = "..."'
            raise mistake(f"steps.{name}.method", problem)


def _spec(name: Any, table: Any) -> StepSpec:
    key = f"steps.{name}"
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise mistake(key, "a step's name may have letters, digits, - and _ only.")
    table = checked(key, table, dict)
    for stray in table.keys() - set(_KEYS):
        hint = advice(stray, _KEYS)
        problem = f"there is no such key. {hint} The estimator's own go in options = {{ ... }}."
        raise mistake(f"{key}.{stray}", problem)
    method = table.get("method")
    if not (isinstance(method, str) and method in METHODS):
        problem = "it is missing" if method is None else f"there is no method {method!r}"
        raise mistake(f"{key}.method", f"{problem}. {advice(method, METHODS)}")
    source = table.get("input")
    if "max_drift" in table and method not in _DRIFTING:
        raise mistake(f"{key}.max_drift", f"only {', '.join(_DRIFTING)} steps have it.")
    max_drift = checked(f"{key}.max_drift", table.get("max_drift", MAX_DRIFT), float)
    if not 0 < max_drift <= 1:
        raise mistake(f"{key}.max_drift", f"expected above 0 and up to 1, not {max_drift}.")
    options = checked(f"{key}.options", table.get("options", {}), dict)
    return StepSpec(
        method,
        None if source is None else checked(f"{key}.input", source, str),
        {option: _as_json(f"{key}.options.{option}", options[option]) for option in options},
        max_drift,
    )


def _as_json(key: str, value: Any) -> Any:
    """The value as a store would give it back, so that the two compare equal."""
    try:
        return json.loads(json.dumps(value, allow_nan=False, default=os.fspath))
    except (TypeError, ValueError):
        problem = f"expected a finite number, text, true, false or a list, not {value!r:.60}."
        raise mistake(key, problem) from None


def _check_input(plan: Plan, name: str) -> None:
    spec, key = plan[name], f"steps.{name}.input"
    if spec.input is None:
        return
    if METHODS[spec.method].reads_text:
        article = "an" if spec.method[0] in "aeiou" else "a"
        raise mistake(key, f"{article} {spec.method} step reads the stream. Leave input out.")
    if spec.input not in plan:
        others = [other for other in plan if other != name]
        hint = f"{advice(spec.input, others)} " if others else ""
        raise mistake(key, f"there is no step {spec.input!r}. {hint}Leave it out for the stream.")
    if (source := plan[spec.input].method) not in _TRANSFORMS:
        problem = f"{spec.input!r} is an {source} step. Only {', '.join(_TRANSFORMS)} feed others."
        raise mistake(key, problem)
