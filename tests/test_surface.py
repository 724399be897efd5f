"""All that the first release let users import and call still works. It wrote ``surface.json``."""

import json
from itertools import takewhile
from pathlib import Path

import pytest

from tests import surface

RELEASED = json.loads(Path(__file__).with_name("surface.json").read_text())


@pytest.mark.parametrize(("name", "released"), RELEASED["calls"].items())
def test_a_call_keeps_its_parameters_and_gains_only_optional_keywords(name, released):
    present = surface.calls()[name]
    by_position = [list(takewhile(lambda p: p[0] != "*", each)) for each in (released, present)]
    assert by_position[0] == by_position[1]
    assert set(released) <= set(present)
    assert all("=" in each for each in set(present) - set(released))


def test_no_error_flag_attribute_or_field_is_gone():
    present = surface.names()
    lost = {key: set(old) - set(present[key]) for key, old in RELEASED["names"].items()}
    assert not {key: names for key, names in lost.items() if names}
