import io
import subprocess
import sys

import pytest

import daskmm
from daskmm.cli.main import app, main

COMMANDS = [command.name or command.callback.__name__ for command in app.registered_commands]


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from daskmm.cli.main import main\n"
        f"assert not any(main([*name, '--help']) for name in {[[], *([c] for c in COMMANDS)]})\n"
        "heavy = {'numpy', 'pyarrow', 'dask', 'zarr', 'sklearn', 'numba'} & set(sys.modules)\n"
        "assert not heavy, heavy"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "--standardize" in done.stdout


def test_version(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"daskmm {daskmm.__version__}\n"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("unknown", "No such command"),
        ("embed", "Missing argument"),
        ("embed in.csv", "Say where the map goes"),
        ("embed absent.csv --out m.csv", "absent.csv does not exist"),
        ("embed in.csv --out in.csv", "would overwrite"),
        ("embed in.csv --out m.txt", "End it in"),
        ("embed in.csv --out absent/m.csv", "does not exist"),
        ("embed in.csv --report in.csv", ".html"),
        ("embed in.csv --out m.csv --save other", "other"),
        ("embed in.csv --out m.csv --missing guess", "error, drop or impute"),
        ("embed in.csv --out m.csv --encoding nope", "not a text encoding"),
        ("embed in.csv --out m.csv --image-size 64", "64x48"),
        ("embed in.csv --out m.csv --scheduler thread", "threads, processes or an address"),
        ("embed in.csv --out m.csv --label c", "has no column 'c'"),
        ("apply absent.zarr in.csv --out m.csv", "absent.zarr"),
        ("report absent.zarr", "no store at"),
        ("report other", "not a daskmm store"),
        ("report other --out in.csv", ".html"),
        ("report other --out other/r.html", "within the store"),
        ("demo --out in.csv", "Cannot make the folder"),
    ],
)
def test_a_mistake_is_status_two_and_writes_nothing(tmp_path, capsys, call, message):
    (tmp_path / "in.csv").write_text("a,b\n1,2\n")
    (tmp_path / "other").mkdir()
    (tmp_path / "other/notes.txt").write_text("mine")
    assert main(call.split()) == 2
    out, err = capsys.readouterr()
    assert message in err
    assert not out
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["in.csv", "notes.txt", "other"]
    assert (tmp_path / "in.csv").read_text() == "a,b\n1,2\n"


def test_names_that_the_terminal_cannot_show(tmp_path, monkeypatch):
    (tmp_path / "in.csv").write_text("größe,b\n1,2\n", "utf-8")
    monkeypatch.setattr(sys, "stdout", terminal := io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert main(["append", "rows", "in.csv"]) == main(["status", "rows"]) == 0
    terminal.flush()
    assert rb"gr\xf6\xdfe" in terminal.buffer.getvalue()
