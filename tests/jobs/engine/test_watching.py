import json
import signal
import subprocess
from threading import Timer

from benchmarks.workflow_rig import DASKMM, kill
from daskmm import load


def test_a_watch_survives_a_failure_and_stops_on_sigterm(toml, drop):
    def wait_for(event):
        return next(log for log in map(json.loads, watcher.stderr) if log["event"] == event)

    def rewrite(text):
        toml.with_suffix(".new").write_text(text)
        toml.with_suffix(".new").replace(toml)

    good = 'schedule = "0.1s"' + toml.read_text()
    rewrite(good)
    drop("a.csv")
    command = [DASKMM, "run", toml, "--watch", "--json"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as watcher:
        (deadline := Timer(120, watcher.kill)).start()
        try:
            assert wait_for("batch")["total_rows"] == 10
            rewrite(good.replace("= 2", "= 3"))
            assert "--rebuild" in wait_for("failed")["error"]
            drop("b.csv")
            rewrite(good.replace("0.1s", "0 2 1 1 *"))
            assert wait_for("batch")["total_rows"] == 20
            assert "-01-01T02:00:00" in wait_for("sleeping")["until"]
            watcher.send_signal(signal.SIGTERM)
            assert wait_for("stopped")
            assert watcher.wait() == 0
        finally:
            deadline.cancel()
            kill(watcher)
    assert load(toml.parent / "model.zarr").n_samples_seen_ == 20


def test_a_mistake_at_the_start_ends_a_watch(toml, cli):
    assert "schedule:" in cli("run", toml, "--watch", "--schedule", "soon", status=2).err
    assert "--rebuild is for one run" in cli("run", toml, "--watch", "--rebuild", status=2).err
    toml.write_text(toml.read_text().replace("= 2", "= 0"))
    assert "n_components" in cli("run", toml, "--watch", status=2).err
