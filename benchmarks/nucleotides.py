"""GRIMM beside GraphPart's mmseqs2 mode on labelled RNAs, at identity 0.8 in five parts.

    python benchmarks/nucleotides.py FASTA ENVIRONMENTS [--size N] [--cap SECONDS]

FASTA has headers such as `>id|label=tRNA`, as GraphPart's 6,500 RNAs of 13 classes do. GraphPart is
installed from PyPI into a folder under ENVIRONMENTS, and `mmseqs` must be on the path. Each tool
starts without stored alignments. A small run beforehand compiles GRIMM's kernels.
"""

import argparse
import gzip
import os
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from Bio import SeqIO
from peers import PACKAGES, environment, read_parts, tool_version
from peers_measure import measure
from tables import write_fasta
from timing import GRIMM, record

THRESHOLD, FOLDS = 0.8, 5


def read_records(path: Path) -> list[tuple[str, str]]:
    """Headers and sequences. Ids are numbered, because some occur twice in GraphPart's file."""
    with gzip.open(path, "rt") if path.suffix == ".gz" else path.open() as file:
        entries = enumerate(SeqIO.parse(file, "fasta"))
        return [(f"{number}_{entry.description}", str(entry.seq)) for number, entry in entries]


def run(tool: str, records: list[tuple[str, str]], root: Path, cap: float) -> dict[str, Any]:
    if tool == "GRIMM":
        programs = Path(sys.executable).parent
        command: list[object] = [*GRIMM, "split", "in.fasta", "-o", "out", "--protocol", "kfold"]
        command += ["--identity", THRESHOLD, "--folds", FOLDS]
    else:
        programs = environment(root, PACKAGES[tool])
        command = [programs / "graphpart", "mmseqs2", "--nucleotide", "-ff", "in.fasta"]
        command += ["-ln", "label", "-th", THRESHOLD, "-pa", FOLDS, "-of", "out.csv"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_fasta(*zip(*records, strict=True), folder / "in.fasta")
        path = f"{programs}{os.pathsep}{os.environ['PATH']}"
        figures = measure(command, folder, cap, PATH=path, GRIMM_CACHE=folder / "cache")
        if "failure" in figures:
            return figures
        return figures | quality(records, read_parts(tool, folder))


def quality(records: list[tuple[str, str]], parts: dict[str, Any]) -> dict[str, Any]:
    """How many records a tool dropped, and how evenly it spread the rest."""
    label = dict(header.split("|label=") for header, _ in records)
    per_label = Counter(label[name] for name in parts)
    in_part = Counter((label[name], part) for name, part in parts.items())
    names = set(parts.values())
    shares = [in_part[each, part] / size for each, size in per_label.items() for part in names]
    return {
        "dropped": len(records) - len(parts),
        "part_sizes": sorted(Counter(parts.values()).values()),
        "share_of_a_label_in_a_part": [round(min(shares), 3), round(max(shares), 3)],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fasta", type=Path)
    parser.add_argument("environments", type=Path)
    parser.add_argument("--size", type=int, help="use a seeded sample of this many records")
    parser.add_argument("--cap", type=float, default=1800)
    arguments = parser.parse_args()
    records, root = read_records(arguments.fasta), arguments.environments
    if arguments.size:
        records = random.Random(0).sample(records, arguments.size)
    run("GRIMM", records[:: max(1, len(records) // 300)], root, arguments.cap)
    tools = {
        tool: {"version": tool_version(tool, root), **run(tool, records, root, arguments.cap)}
        for tool in ("GRIMM", "GraphPart")
    }
    figures = {"file": arguments.fasta.name, "records": len(records), "identity": THRESHOLD}
    record("nucleotides", {**figures, "tools": tools})


if __name__ == "__main__":
    main()
