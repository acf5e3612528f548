"""Time and memory as the data grows: ten times the proteins, and ten releases."""

import argparse
import tempfile
from pathlib import Path

import grow
from timing import GRIMM, record, timed

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("table", type=Path, help="swissprot_2014_01.tsv.gz")
table = parser.parse_args().table

figures = {}
for copies, count in ((1, 2), (10, 2), (1, 10)):
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        project = scratch / "project"
        grow.project(project, grow.releases(table, scratch, copies, count))
        figures[f"{copies} times the table, {count} releases"] = {
            "dvc repro": timed(["dvc", "repro", "-q"], project),
            "diff": timed([*GRIMM, "diff", f"ec_r{count - 1}", f"ec_r{count}"], project),
            "export": timed([*GRIMM, "export", "ec", "-o", scratch / "snapshot"], project),
        }
record("scale", figures)
