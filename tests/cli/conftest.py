import json
import re
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sections():
    """Read back the JSON that a report draws."""

    def sections(path="report.html"):
        page = Path(path).read_text("utf-8")
        return json.loads(re.search('id="sections">(.*?)</script>', page)[1])

    return sections
