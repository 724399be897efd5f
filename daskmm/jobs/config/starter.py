"""The text of a first workflow file."""

import json

INBOX = "incoming"
TEXT_COMPONENTS = 30

_TOP = f"""\
# Put files in {INBOX}/ and run this with `daskmm run`. Paths are relative to this file.
version = 1
stream = "data/{{name}}.zarr"    # every row, as it came
store = "models/{{name}}.zarr"   # what the steps have learnt
inbox = "{INBOX}/*"            # each new file is appended once
schedule = "0 2 * * *"          # for --watch: a cron line, or an interval such as "10m"
timezone = "UTC"

[read]  # the options of `daskmm append`; set them before the first run
"""
_NUMBERS = """
# For columns in unlike units, or hundreds of columns, put one of these steps
# first, and name it as the `input` of the others.
# [steps.scale]
# method = "scale"
# [steps.reduce]
# method = "cipca"
# options = { n_components = 30 }
"""
_TEXT = f"""
[steps.words]
method = "text"

[steps.reduce]
method = "cipca"
input = "words"
options = {{ n_components = {TEXT_COMPONENTS} }}
"""


def starter(name: str, label: str | None, id: str | None, text: str | None) -> str:
    """A map of numbers or of text, and a classifier if there are labels."""
    top = _TOP.format(name=_quoted(name)[1:-1])
    for key, column in {"label": label, "id": id, "text": text}.items():
        top += f'# {key} = "column name"\n' if column is None else f"{key} = {_quoted(column)}\n"
    source = "" if text is None else 'input = "reduce"\n'
    steps = [
        _NUMBERS if text is None else _TEXT,
        f'\n[steps.map]\nmethod = "imm-isomap"\n{source}options = {{ n_components = 2 }}\n',
        "" if label is None else f'\n[steps.classify]\nmethod = "ihce"\n{source}',
    ]
    return top + "".join(steps)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # JSON's escapes are also TOML's.
