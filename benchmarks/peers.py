"""GRIMM beside its peers on random subsets of a table; writes the tables in docs/peers.md.

    python benchmarks/peers.py TABLE ENVIRONMENTS [--sizes N...] [--cap SECONDS]

Each peer from PyPI is installed into a folder of its own under ENVIRONMENTS. `mmseqs` and `diamond`
must be on the path.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import venv
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from peers_measure import measure
from tables import read, subset, write, write_fasta
from timing import GRIMM, RESULTS, record

from grimm.similarity import Search, related_pairs

THRESHOLD, FOLDS = 0.3, 5
PACKAGES = {"GraphPart": "graph-part", "DataSAIL": "datasail", "Hestia-GOOD": "hestia-good"}
TOOLS = ("GRIMM", *PACKAGES, "mmseqs easy-cluster")
PAGE = Path(__file__).parents[1] / "docs" / "peers.md"
MARK = "<!-- benchmarks/peers.py writes the rest of this page. -->\n"

# Each leaves parts.json: a part for every protein that it keeps.
DATASAIL = f"""
import json
from datasail.sail import datasail
parts = datasail(techniques=["C1e"], splits=[1] * {FOLDS}, names=list(map(str, range({FOLDS}))),
                 e_type="P", e_data="proteins.fasta", e_sim="diamond", threads={os.cpu_count()})
json.dump(parts[0]["C1e"][0], open("parts.json", "w"))
"""
HESTIA = f"""
import json, pandas
from hestia.partition import ccpart
from hestia.similarity import sequence_similarity_mmseqs
table = pandas.read_csv("proteins.tsv", sep="\\t")
pairs = sequence_similarity_mmseqs(table, field_name="Sequence", threshold={THRESHOLD})
parts = ccpart(table, pairs, test_size={1 / FOLDS}, threshold={THRESHOLD})[:2]
json.dump({{table.Entry[i]: part for part in (0, 1) for i in parts[part]}}, open("parts.json", "w"))
"""


def environment(root: Path, package: str) -> Path:
    programs = root.resolve() / package / "bin"
    if not programs.exists():
        venv.create(programs.parent, with_pip=True)
        # Hestia-GOOD needs networkx and does not declare it.
        subprocess.run([programs / "pip", "install", "-q", package, "networkx"], check=True)
    return programs


def tool_version(tool: str, root: Path) -> str:
    if tool == "GRIMM":
        return version("grimm-bench")
    command: list[Any] = ["mmseqs", "version"]
    if package := PACKAGES.get(tool):
        script = f"import importlib.metadata as m; print(m.version({package!r}))"
        command = [environment(root, package) / "python", "-c", script]
    return subprocess.check_output(command, text=True).strip()


def main_classes(proteins: pa.Table) -> list[str]:
    return [ec[0] for ec in proteins["EC number"].to_pylist()]


def run(
    tool: str, proteins: pa.Table, root: Path, cap: float, *options: str
) -> tuple[dict[str, Any], dict[str, Any]]:
    """A tool's figures from a cold start, and the part that it gave each protein."""
    names, sequences = proteins["Entry"].to_pylist(), proteins["Sequence"].to_pylist()
    programs = (
        environment(root, PACKAGES[tool]) if tool in PACKAGES else Path(sys.executable).parent
    )
    commands: dict[str, list[object]] = {
        "GRIMM": [
            *(*GRIMM, "split", "proteins.tsv", "-o", "out", "--protocol", "kfold"),
            *("--clusters", "none", "--identity", THRESHOLD, *options),
        ],
        "GraphPart": [
            *(programs / "graphpart", "mmseqs2", "-ff", "labelled.fasta", "-ln", "label"),
            *("-th", THRESHOLD, "-pa", FOLDS, "-of", "out.csv"),
        ],
        "DataSAIL": [programs / "python", "-c", DATASAIL],
        "Hestia-GOOD": [programs / "python", "-c", HESTIA],
        "mmseqs easy-cluster": [
            *("mmseqs", "easy-cluster", "proteins.fasta", "out", "tmp", "--min-seq-id", THRESHOLD)
        ],
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write(proteins, folder / "proteins.tsv")
        write_fasta(names, sequences, folder / "proteins.fasta")
        headers = [f"{n}|label={c}" for n, c in zip(names, main_classes(proteins), strict=True)]
        write_fasta(headers, sequences, folder / "labelled.fasta")
        path = f"{programs}{os.pathsep}{os.environ['PATH']}"
        figures = measure(commands[tool], folder, cap, PATH=path, GRIMM_CACHE=folder / "cache")
        return figures, {} if "failure" in figures else read_parts(tool, folder)


def read_parts(tool: str, folder: Path) -> dict[str, Any]:
    if tool == "GRIMM":
        tests = folder.glob("out/split_*/test.tsv")
        return {
            name: test.parent.name for test in tests for name in read(test)["Entry"].to_pylist()
        }
    if tool == "GraphPart":
        with (folder / "out.csv").open() as file:
            return {row["AC"]: row["cluster"] for row in csv.DictReader(file)}
    if tool in PACKAGES:
        return json.loads((folder / "parts.json").read_text())
    clusters: dict[str, list[str]] = {}
    for line in (folder / "out_cluster.tsv").read_text().splitlines():
        representative, member = line.split("\t")
        clusters.setdefault(representative, []).append(member)
    parts, sizes = {}, [0] * FOLDS
    for members in sorted(clusters.values(), key=len, reverse=True):  # each to the smallest fold
        fold = sizes.index(min(sizes))
        sizes[fold] += len(members)
        parts |= dict.fromkeys(members, fold)
    return parts


def close_pairs(proteins: pa.Table) -> tuple[Any, Any, str]:
    pairs, engine = related_pairs(proteins["Sequence"], proteins["Sequence"], Search())
    a, b, identity = (pairs[name].to_numpy() for name in ("query", "target", "identity"))
    close = (a < b) & (identity > THRESHOLD + 0.02)  # aligners break ties in their own ways
    return a[close], b[close], engine.name


def quality(proteins: pa.Table, parts: dict[str, Any], a: Any, b: Any) -> dict[str, float]:
    numbers = {part: number for number, part in enumerate(set(parts.values()))}
    part = np.array([numbers.get(parts.get(name), -1) for name in proteins["Entry"].to_pylist()])
    classes = np.unique(main_classes(proteins), return_inverse=True)[1]
    counts = np.zeros((len(numbers), classes.max() + 1))
    np.add.at(counts, (part[part >= 0], classes[part >= 0]), 1)
    shares = counts / counts.sum(axis=1, keepdims=True)
    return {
        "pairs_across": int(((part[a] != part[b]) & (part[a] >= 0) & (part[b] >= 0)).sum()),
        "dropped": int((part < 0).sum()),
        "label_imbalance": round(abs(shares - counts.sum(axis=0) / counts.sum()).max(), 3),
    }


def write_page(results: dict[str, Any]) -> None:
    versions = ", ".join(f"{tool} {number}" for tool, number in results["versions"].items())
    lines = [f"Measured on {results['hardware']}, one run each: {versions}."]
    for size, table in results["sizes"].items():
        lines += [
            f"\n### {int(size):,} proteins\n",
            f"The engine `{table['judge']}` finds {table['close_pairs']:,} pairs above 0.32.\n",
            "| tool | seconds | peak GB | pairs across parts | dropped | label imbalance |",
            "|---|--:|--:|--:|--:|--:|",
        ]
        for tool, row in table["tools"].items():
            if failure := row.get("failure"):
                outcome = f"over {row['seconds']}" if failure == "time cap" else failure
                lines.append(f"| {tool} | {outcome} | | | | |")
            else:
                lines.append(
                    f"| {tool} | {row['seconds']:.1f} | {row['peak_gb']} | {row['pairs_across']:,} "
                    f"| {row['dropped']:,} | {row['label_imbalance']:.1%} |"
                )
    PAGE.write_text(PAGE.read_text().partition(MARK)[0] + MARK + "\n" + "\n".join(lines) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("environments", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1500, 10_000, 50_000])
    parser.add_argument("--cap", type=float, default=180)
    arguments = parser.parse_args()
    path, root = RESULTS / "peers.json", arguments.environments
    sizes = json.loads(path.read_text())["sizes"] if path.exists() else {}
    for size in sorted(arguments.sizes):
        proteins, rows = subset(read(arguments.table), size), {}
        with tempfile.TemporaryDirectory() as os.environ["GRIMM_CACHE"]:
            a, b, judge = close_pairs(proteins)
        for tool in TOOLS:
            smaller = (table["tools"][tool] for n, table in sizes.items() if int(n) < size)
            if any(row.get("failure") == "time cap" for row in smaller):
                rows[tool] = {"failure": "not run: over the cap on fewer"}
                continue
            figures, parts = run(tool, proteins, root, arguments.cap)
            rows[tool] = figures | (quality(proteins, parts, a, b) if parts else {})
        sizes[str(size)] = {"judge": judge, "close_pairs": len(a), "tools": rows}
        versions = {tool: tool_version(tool, root) for tool in TOOLS}
        record("peers", {"table": arguments.table.name, "versions": versions, "sizes": sizes})
        write_page(json.loads(path.read_text()))


if __name__ == "__main__":
    main()
