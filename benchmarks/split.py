"""`grimm split` on given clusters against a plain pandas script; `grimm --help`; `grimm diff`."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import grow
from timing import GRIMM, median, record, timed

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("table", type=Path, help="swissprot_2014_01.tsv.gz")
parser.add_argument("--pandas-python", default=sys.executable, help="a Python that has pandas")
parser.add_argument("--runs", type=int, default=5)
arguments = parser.parse_args()

with tempfile.TemporaryDirectory() as folder:
    scratch, table = Path(folder), arguments.table.resolve()
    output, project = scratch / "output", scratch / "project"
    script = Path(__file__).with_name("pandas_split.py")
    commands = {
        "grimm split": [*GRIMM, "split", table, "-o", output, "--identity", "none"],
        "pandas script": [arguments.pandas_python, script, table, output],
        "grimm --help": [*GRIMM, "--help"],
    }
    runs: dict[str, list[dict[str, float]]] = {name: [] for name in commands}
    for _ in range(arguments.runs):
        for name, command in commands.items():
            runs[name].append(timed(command))
            shutil.rmtree(output, ignore_errors=True)

    grow.project(project, grow.releases(table, scratch, copies=1, count=2))
    timed(["dvc", "repro", "-q"], project)
    for version in ("ec_r1", "ec_r2"):
        timed([*GRIMM, "export", version, "-o", scratch / version], project)
    for name, prefix in (("diff of versions", ""), ("diff of TSV snapshots", "../")):
        command = [*GRIMM, "diff", f"{prefix}ec_r1", f"{prefix}ec_r2"]
        runs[name] = [timed(command, project) for _ in range(arguments.runs)]
record("split", {"runs": arguments.runs, **{name: median(each) for name, each in runs.items()}})
