"""The page around the sections.

A section is JSON, drawn by `assets/<kind>.js`. Users' text reaches the page only inside that JSON,
and the scripts only ever set it as text.
"""

import base64
import hashlib
import html
import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from daskmm.base.arrays import Array
from daskmm.errors import InputError
from daskmm.readers.writing import check_destination, replacing
from daskmm.version import __version__

# In the order in which they run, with those of the map last.
_SCRIPTS = (
    *("page", "colours", "sheet", "tables", "charts", "panels", "news", "lineage"),
    *("fields", "selection", "search", "lasso", "view", "scatter", "gestures", "keys"),
    *("names", "pictures", "card", "colourings", "legend", "trends", "group", "csv", "rows"),
    *("commands", "slider", "toolbar", "map"),
)
_STYLES = ("page", "panels", "map", "side", "rows")


@dataclass(frozen=True)
class Section:
    """One part of a report: the script that draws it, its heading and its JSON values."""

    kind: str
    title: str
    data: dict[str, Any]
    caption: str = ""


class Report:
    """A whole page. A notebook shows it, and `save` writes it to a file."""

    def __init__(self, title: str, sections: Sequence[Section]) -> None:
        self._title, self._sections = title, sections

    def __repr__(self) -> str:
        return f"<Report on {self._title}: show it in a notebook, or call save('report.html')>"

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and names apart from the notebook's.
        page = html.escape(render(self._title, self._sections))
        return (
            f'<div><iframe title="{html.escape(self._title)}" width="100%" height="700" '
            f'style="border: 0" srcdoc="{page}"></iframe></div>'
        )

    def save(self, path: str | Path) -> None:
        """Write one HTML file, which needs no network."""
        check_page_destination(Path(path))
        with replacing(Path(path)) as scratch:
            scratch.write_bytes(render(self._title, self._sections).encode())


def packed(values: Array) -> dict[str, str]:
    """Floats, or counts in as few bytes as hold them, for `unpack` in `page.js`."""
    dtype = np.dtype("f4") if values.dtype.kind == "f" else np.min_scalar_type(values.max())
    content = np.ascontiguousarray(values, dtype.newbyteorder("<")).tobytes()
    return {"type": dtype.name, "base64": base64.b64encode(content).decode()}


def check_page_destination(path: Path) -> None:
    """Refuse a file that could not be written, or that is not named as a web page."""
    check_destination(path)
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is a web page. End {path} in .html.")


def render(title: str, sections: Sequence[Section]) -> str:
    """The whole page. Its policy lets it run its own script and load nothing."""
    scripts = [_asset(f"{name}.js") for name in _SCRIPTS]
    script = "\n".join(['"use strict";', *scripts, "drawSections();"])
    style = "\n".join(_asset(f"{name}.css") for name in _STYLES)
    content = json.dumps(
        [vars(section) for section in sections],
        allow_nan=False,
        default=int,
        ensure_ascii=False,
        separators=(",", ":"),
    )
    content = _encodable(content).replace("<", "\\u003c")
    policy = (
        f"default-src 'none'; img-src data:; style-src '{_hash(style)}'; "
        f"script-src '{_hash(script)}'"
    )
    heading = html.escape(_encodable(title))
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{heading}</title>
<style>{style}</style>
</head>
<body>
<header><h1>{heading}</h1><span>daskmm {__version__}</span></header>
<main><noscript>This report needs JavaScript.</noscript></main>
<script type="application/json" id="sections">{content}</script>
<script>{script}</script>
</body>
</html>
"""


def _encodable(text: str) -> str:
    """The text with ? for what UTF-8 cannot hold, such as stray bytes in a file's name."""
    return text.encode(errors="replace").decode()


def _asset(name: str) -> str:
    return (files("daskmm.report") / "assets" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    """The hash by which the page's security policy allows its own script or style."""
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
