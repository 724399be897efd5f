"""The Reuters-21578 stories that have topics, in date order."""

import gzip
import json
from pathlib import Path


def read_stories(folder: Path) -> tuple[list[str], list[list[str]]]:
    """Each story's title and body, and its topics."""
    with gzip.open(folder / "text" / "reuters21578.jsonl.gz") as lines:
        stories = sorted(map(json.loads, lines), key=lambda story: story["date"])
    return [f"{s['title']}\n{s['body']}" for s in stories], [s["topics"] for s in stories]
