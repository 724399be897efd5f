"""From raw texts to named groups in one command, with the default encoder.

python -m benchmarks.texts DATA [--sets banking stack]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score

from benchmarks.timing import print_table, timed

CALL = "from daskmm.cli.main import main; raise SystemExit(main())"


def embed(path):
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "map.csv")
        words = ["embed", path, "--text", "text", "--label", "label", "--encoder", "--out", out]
        subprocess.run([sys.executable, "-c", CALL, *words], check=True, stdout=subprocess.DEVNULL)
        return pd.read_csv(out)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=["banking", "stack"])
    options, lines = parser.parse_args(), []
    for name in options.sets:
        seconds, rows = timed(lambda name=name: embed(options.data / "rough" / f"{name}.csv.gz"))
        agreement = adjusted_mutual_info_score(rows.label, rows.manifold)
        lines.append((name, len(rows), rows.manifold_name.nunique(), agreement, seconds))
    print_table(["set", "texts", "groups", "AMI", "seconds"], lines)


if __name__ == "__main__":
    main()
