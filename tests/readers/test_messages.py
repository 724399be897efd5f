import pickle
import re
from pathlib import Path

from daskmm import readers
from daskmm.readers.messages import Message, Option, OptionError, spelled
from daskmm.readers.options import ReadOptions


def test_options_are_spelled_anew_and_users_text_is_not():
    remedy = Message(Option("separator", ";", "Pass"), " or ", Option("header", False))
    error = pickle.loads(pickle.dumps(OptionError("a --label.csv: ", remedy)))
    assert str(error) == "a --label.csv: Pass --separator ';' or --no-header"
    assert spelled(error, lambda option: option.name) == "a --label.csv: separator or header"


def test_no_reader_writes_a_flag_as_plain_text():
    """A workflow has keys, not flags. Use `Option`, in an `OptionError` or `Message`."""
    flags = "|".join(name.replace("_", "-") for name in vars(ReadOptions()))
    for file in Path(readers.__file__).parent.rglob("*.py"):
        assert not re.findall(rf"--(?:{flags})\b.*", file.read_text()), file
