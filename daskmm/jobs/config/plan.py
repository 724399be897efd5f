"""The steps of a workflow, checked and in an order in which they can run."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeAlias

from daskmm.jobs.config.keys import advice, checked, mistake

MAP, CLASSIFIER, ENCODER = "imm-isomap", "ihce", "encode"
_OF_TEXT = ("text", ENCODER)
_DRIFTING = ("text", "scale", "cipca")
TRANSFORMS = (*_DRIFTING, ENCODER)
METHODS = (*TRANSFORMS, MAP, CLASSIFIER)
# Well above the sampling noise of a few hundred rows, and less than a new group brings.
MAX_DRIFT = 0.05

_NAME = re.compile(r"[\w-]+")
_KEYS = ("method", "input", "options", "max_drift")


@dataclass(frozen=True)
class StepSpec:
    """One step. Its ``input`` is another step's name, or None for the stream."""

    method: str
    input: str | None
    options: dict[str, Any]
    max_drift: float = MAX_DRIFT


Plan: TypeAlias = dict[str, StepSpec]


def readers_of(plan: Plan, source: str | None) -> list[str]:
    """The steps whose input is `source`."""
    return [name for name, spec in plan.items() if spec.input == source]


def make_plan(steps: Mapping[str, Any]) -> Plan:
    """Check the ``steps`` table, all but the estimators' own options."""
    if not steps:
        raise mistake("steps", f'there are none. Add a [steps.map] with method = "{MAP}".')
    plan = {name: _spec(name, table) for name, table in steps.items()}
    for name in plan:
        _check_input(plan, name)
    inputs = {name: [spec.input] if spec.input else [] for name, spec in plan.items()}
    try:
        return {name: plan[name] for name in TopologicalSorter(inputs).static_order()}
    except CycleError as error:
        circle = error.args[1]
        problem = f"the steps read each other in a circle: {' to '.join(circle)}."
        raise mistake(f"steps.{circle[0]}.input", problem) from None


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
    if method not in METHODS:
        problem = "it is missing" if method is None else f"there is no method {method!r}"
        raise mistake(f"{key}.method", f"{problem}. {advice(method, METHODS)}")
    source = table.get("input")
    if "max_drift" in table and method not in _DRIFTING:
        raise mistake(f"{key}.max_drift", f"only {', '.join(_DRIFTING)} steps have it.")
    max_drift = checked(f"{key}.max_drift", table.get("max_drift", MAX_DRIFT), float)
    if not 0 < max_drift <= 1:
        raise mistake(f"{key}.max_drift", f"expected above 0 and up to 1, not {max_drift}.")
    options = checked(f"{key}.options", table.get("options", {}), dict)
    if method == MAP and options.get("metric") == "precomputed":
        raise mistake(f"{key}.options.metric", "a stream holds rows, not the distances among them.")
    return StepSpec(
        method,
        None if source is None else checked(f"{key}.input", source, str),
        {option: _as_json(f"{key}.options.{option}", options[option]) for option in options},
        max_drift,
    )


def _as_json(key: str, value: Any) -> Any:
    try:
        return json.loads(json.dumps(value, allow_nan=False, default=os.fspath))
    except (TypeError, ValueError):
        problem = f"expected a finite number, text, true, false or a list, not {value!r:.60}."
        raise mistake(key, problem) from None


def _check_input(plan: Plan, name: str) -> None:
    spec, key = plan[name], f"steps.{name}.input"
    if spec.input is None:
        return
    if spec.method in _OF_TEXT:
        kind = "a text" if spec.method == "text" else f"an {ENCODER}"
        raise mistake(key, f"{kind} step reads the stream. Leave input out.")
    if spec.input not in plan:
        others = [other for other in plan if other != name]
        hint = f"{advice(spec.input, others)} " if others else ""
        raise mistake(key, f"there is no step {spec.input!r}. {hint}Leave it out for the stream.")
    source = plan[spec.input].method
    if source not in TRANSFORMS:
        problem = f"{spec.input!r} is an {source} step. Only {', '.join(TRANSFORMS)} feed others."
        raise mistake(key, problem)
    if (source, spec.method) == ("text", "scale") and spec.options.get("with_mean", True):
        problem = "sparse rows of text cannot be centred. Set it to false."
        raise mistake(f"steps.{name}.options.with_mean", problem)


def check_rows_suit(plan: Plan, are_text: bool) -> None:
    """Refuse a step that reads the stream, but the other kind of rows."""
    for name in readers_of(plan, None):
        if are_text and plan[name].method not in _OF_TEXT:
            problem = 'the rows are text. Add a step with method = "text", and name it here.'
            raise mistake(f"steps.{name}.input", problem)
        if not are_text and plan[name].method in _OF_TEXT:
            problem = 'the rows are numbers. To read text, name its column in [read]: text = "..."'
            raise mistake(f"steps.{name}.method", problem)
