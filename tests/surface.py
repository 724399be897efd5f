"""What users can import and call. As a script, it prints that for the installed daskmm."""

import inspect
import json
from dataclasses import fields, is_dataclass
from importlib import import_module

import numpy as np
from typer.main import get_command

import daskmm
from daskmm.cli.main import app

_ERROR_MODULES = ("daskmm.errors", "daskmm.store.errors")


def _parameters(function):
    """As ``name``, ``*name`` if by keyword only, and ``=default`` if it has one."""
    marks = {"KEYWORD_ONLY": "*", "VAR_KEYWORD": "**", "VAR_POSITIONAL": "..."}
    return [
        marks.get(each.kind.name, "") + name + f"={each.default!r}" * (each.default != each.empty)
        for name, each in inspect.signature(function).parameters.items()
    ]


def calls():
    found = {}
    for name in daskmm.__all__:
        found[name] = _parameters(public := getattr(daskmm, name))
        for member, value in vars(public).items() if inspect.isclass(public) else ():
            is_generated = member.startswith("set_") and member.endswith("_request")
            is_method = inspect.isfunction(value) or isinstance(value, classmethod)
            if is_method and not member.startswith("_") and not is_generated:
                found[f"{name}.{member}"] = _parameters(getattr(public, member))
    return found


def names():
    """The bases of errors, the flags of commands, and the attributes of objects and records."""
    found = {
        f"{module}.{name}": [base.__name__ for base in error.__mro__[1:-3]]
        for module in _ERROR_MODULES
        for name, error in vars(import_module(module)).items()
        if inspect.isclass(error) and issubclass(error, Exception)
    }
    for name, command in get_command(app).commands.items():
        flags = (flag for each in command.params for flag in each.opts + each.secondary_opts)
        found[f"daskmm {name}"] = sorted(flag for flag in flags if flag.startswith("-"))
    rows = np.random.default_rng(0).random((200, 2))
    fitted = daskmm.IMMIsomap().fit(rows), daskmm.IHCEClassifier(100).fit(rows, rows[:, 0] > 0.5)
    records = fitted[0].manifolds_, fitted[0].events_, fitted[0].updates_, fitted[1].history_
    others = daskmm.CIPCA(1).fit(rows), daskmm.TextVectorizer(8).fit(["card"]), daskmm.Stream
    for each in (*fitted, *others, *(listed[0] for listed in records)):
        own = [part.name for part in fields(each)] if is_dataclass(each) else dir(each)
        is_estimator = hasattr(each, "fit")
        found[getattr(each, "__name__", type(each).__name__)] = [
            name for name in own if name[0] != "_" and (name[-1] == "_" or not is_estimator)
        ]
    return found


if __name__ == "__main__":
    print(json.dumps({"calls": calls(), "names": names()}, indent=1))
