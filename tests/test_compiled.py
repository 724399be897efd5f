"""Kernels compile once, say so, and need no writable install."""

import math
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np
import pytest

from daskmm.compiled import ahead, kernel

INNER = "from daskmm.compiled import kernel\n@kernel\ndef inner(x):\n    return x + 1\n"
OUTER = (
    "from daskmm.compiled import kernel\nfrom inner import inner\n"
    "@kernel\ndef outer(x):\n    return 2 * inner(x)\n"
)


@pytest.fixture
def call(tmp_path):
    """Call a kernel that calls another, and give the answer and the lines of standard error."""
    (tmp_path / "inner.py").write_text(INNER)
    (tmp_path / "outer.py").write_text(OUTER)
    settings = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    settings |= {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home/.cache")}

    def call(first="pass"):
        command = [sys.executable, "-B", "-c", f"{first}; from outer import outer; print(outer(1))"]
        done = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return int(done.stdout), done.stderr.splitlines()

    return call


def test_compiling_is_announced_once_and_repeated_when_a_called_kernel_changes(call, tmp_path):
    answer, (notice,) = call()
    assert answer == 4
    assert "Later runs read them from a cache" in notice
    assert call() == (4, [])
    (tmp_path / "inner.py").write_text(INNER.replace("+ 1", "+ 2"))
    assert call() == (6, [notice])


def test_a_process_from_before_an_upgrade_does_not_spoil_the_cache(call):
    upgraded = INNER.replace("+ 1", "+ 2")
    assert call(f"import outer, pathlib; pathlib.Path('inner.py').write_text({upgraded!r})")[0] == 4
    assert call()[0] == 6


def test_a_changed_constant_of_another_file_renews_the_cache(call, tmp_path):
    (tmp_path / "inner.py").write_text(
        "import tuned\nfrom tuned import STEP\n" + INNER.replace("+ 1", "+ STEP + tuned.TABLE[0]")
    )
    for step, entry, expected in (1, 0, 4), (2, 0, 6), (2, 5, 16):
        text = f"import numpy\nSTEP, TABLE = {step}, numpy.array([{entry}])\n"
        (tmp_path / "tuned.py").write_text(text)
        assert call()[0] == expected
    assert call() == (16, [])


def test_a_read_only_install_caches_in_the_home_folder(call, tmp_path):
    (tmp_path / "__pycache__").touch()  # Unlike permissions, a file in the way stops root too.
    assert len(call()[1]) == 1
    assert call() == (4, [])


def test_what_was_compiled_into_a_read_only_install_is_used(call, tmp_path):
    # Permissions do not stop root, so the process is told that it may not write there.
    elsewhere = "import os; os.environ['NUMBA_CACHE_DIR'] = 'elsewhere'"
    read_only = f"{elsewhere}; os.access = lambda path, _: '__pycache__' not in str(path)"
    assert len(call()[1]) == 1
    assert call(read_only) == (4, [])
    (tmp_path / "inner.py").write_text(INNER.replace("+ 1", "+ 2"))
    assert call(read_only)[0] == 6


def test_without_any_writable_folder_kernels_still_run(call, tmp_path):
    for name in "__pycache__", "home":
        (tmp_path / name).touch()
    answer, (notice,) = call()
    assert answer == 4
    assert "NUMBA_CACHE_DIR" in notice


def test_a_helper_compiles_what_comes_later_on_the_same_path(call, tmp_path):
    (tmp_path / "later.py").write_text(
        "from daskmm.compiled import kernel\n"
        "@kernel\ndef wanted(pair):\n    return pair[0][0, 0] + pair[1]\n"
        "@kernel\ndef elsewhere(x):\n    return x\n"
    )
    (tmp_path / "paths.txt").write_text(
        'a ["inner:inner", "int64"]\n'
        'a ["later:wanted", ["float32 2 C", "bool"]]\n'
        'b ["later:elsewhere", "int64"]\n'
        'a ["later:renamed", "int64"]\n'
    )
    ahead = "from daskmm.compiled import ahead; ahead.PATHS = ahead.Path('paths.txt')"
    cores = "import os; os.environ['NUMBA_NUM_THREADS'] = '2'"
    call(f"{cores}; {ahead}; import inner; inner.inner(1); [h.wait() for h in ahead._helpers]")
    pair = "import later, numpy; assert later.wanted((numpy.ones((1, 1), 'f4'), True)) == 2"
    assert call(pair) == (4, [])
    assert len(call("import later; later.elsewhere(1)")[1]) == 1


def test_of_two_processes_one_compiles(call, tmp_path):
    report = "import outer; outer.outer(1); open('misses', 'a').write("
    report += "'x' * len(outer.outer.stats.cache_misses))"
    with ThreadPoolExecutor(2) as both:
        assert [answer for answer, _ in both.map(call, [report] * 2)] == [4, 4]
    assert (tmp_path / "misses").read_text() == "x"


def test_new_arrays_in_kernels_are_numpys():
    def made(n):
        plain = np.zeros(n), np.ones((n, 2), np.bool_), np.zeros((2, 0), dtype=np.int8)
        full = np.full(n, -1), np.full((n, n), np.inf), np.full(2, 3, np.float32), np.full(1, True)
        return plain, full, (np.empty((n, 3), full[2].dtype)[:0], np.ones(n), np.arange(n))

    for ours, theirs in zip(chain(*kernel(made)(3)), chain(*made(3)), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    with pytest.raises(ValueError, match="negative"):
        kernel(made)(-1)


def test_an_interrupt_comes_out_of_a_kernel_as_itself():
    @kernel
    def two_arrays(steps):
        total = 0.0
        for step in range(steps):
            total += math.sin(step)
        return np.full(1, total), np.ones(1)

    two_arrays(1)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        while True:
            two_arrays(10**6)
    signal.signal(signal.SIGVTALRM, before)


@pytest.mark.parametrize("oddity", ["sys.path.append(ahead.Path('.'))", "sys.executable = None"])
def test_trouble_with_helpers_costs_only_time(call, tmp_path, oddity):
    (tmp_path / "paths.txt").write_text('a ["outer:outer", "int64"]\na ["inner:inner", "int64"]\n')
    ahead = "from daskmm.compiled import ahead; ahead.PATHS = ahead.Path('paths.txt')"
    cores = "import os, sys; os.environ['NUMBA_NUM_THREADS'] = '2'"
    assert call(f"{cores}; {ahead}; {oddity}")[0] == 4


@pytest.mark.parametrize(("quota", "is_set", "count"), [(1, False, 0), (3, False, 2), (1, True, 3)])
def test_helpers_keep_to_a_containers_quota_unless_told(monkeypatch, quota, is_set, count):
    monkeypatch.setattr("dask.system.CPU_COUNT", quota)
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 64)
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    if is_set:
        monkeypatch.setenv("NUMBA_NUM_THREADS", "64")
    assert ahead._n_helpers() == count
