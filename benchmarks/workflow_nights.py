"""Nights of real texts through the starter workflow, against the same batches in one process.

    python -m benchmarks.workflow_nights DATA [--nights 14] [--rows 880]

DATA holds rough/banking.csv.gz: BANKING77, by Casanueva and others (PolyAI), CC BY 4.0.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.workflow_rig import DASKMM, differences


def daskmm(*arguments: str | Path) -> str:
    done = subprocess.run([DASKMM, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"daskmm {arguments[0]} ended with {done.returncode}:\n{done.stderr}")
    return done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--nights", type=int, default=14)
    parser.add_argument("--rows", type=int, default=880)
    given = parser.parse_args()
    texts = pd.read_csv(given.data / "rough/banking.csv.gz").rename_axis("id")
    with tempfile.TemporaryDirectory() as folder:
        nightly, once = (Path(folder, name, "w.toml") for name in ("nightly", "once"))
        for path in nightly, once:
            daskmm("init", path, "--text", "text", "--label", "label", "--id", "id")
        for night in range(given.nights):
            for path in nightly, once:
                rows = texts[night * given.rows : (night + 1) * given.rows]
                rows.to_csv(path.parent / f"incoming/night{night + 1}.csv")
            print(f"Night {night + 1}: {daskmm('run', nightly, '--fail-on-set-aside')}", flush=True)
            daskmm("report", nightly, "--out", Path(folder, "report.html"))
        print(f"In one process: {daskmm('run', once)}\n{daskmm('verify', nightly)}")
        if found := differences(*(path.parent / "models/w.zarr" for path in (nightly, once))):
            raise SystemExit(f"The models differ in {', '.join(found)}.")
    print("The models are the same, bit for bit.")


if __name__ == "__main__":
    main()
