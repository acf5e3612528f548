"""The identity bound on a large table. Steps add to results/sweep.json, and share a folder.

    python benchmarks/sweep.py TABLE FOLDER [STEP...]

TABLE is a TSV with Entry, EC number, Cluster and Sequence. The default is all steps, in order.
"""

import argparse
import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyopal
from peers_measure import measure
from timing import GRIMM, RESULTS, record

THRESHOLDS = ("0.9", "0.7", "0.5", "0.3")
Figures = dict[str, Any]


def read(path: Path) -> pa.Table:
    options = pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False)
    return pyarrow.csv.read_csv(path, parse_options=options)


def write(table: pa.Table, path: Path) -> Path:
    style = pyarrow.csv.WriteOptions(delimiter="\t", quoting_style="none", quoting_header="none")
    pyarrow.csv.write_csv(table, path, style)
    return path


def write_fasta(names: list[str], sequences: list[str], path: Path) -> Path:
    path.write_text("".join(f">{n}\n{s}\n" for n, s in zip(names, sequences, strict=True)))
    return path


def subset(table: pa.Table, size: int) -> pa.Table:
    return table.take(np.random.default_rng(0).permutation(len(table))[:size])


def grimm(folder: Path, cache: str, *arguments: object, cold: bool = False) -> Figures:
    if cold:
        shutil.rmtree(folder / cache, ignore_errors=True)
    figures = measure([*GRIMM, *arguments], folder, GRIMM_CACHE=folder / cache)
    if "failure" in figures:
        sys.exit(f"grimm {arguments}: {figures['failure']}")
    return figures


def default(table: Path, folder: Path) -> Figures:
    """`grimm split` with no option, from a cold cache and again from a warm one."""
    return {
        name: grimm(folder, "default cache", "split", table, "-o", name, cold=name == "cold")
        for name in ("cold", "warm")
    }


def next_release(table: Path, folder: Path) -> Figures:
    """After `default`: 3% more proteins, each 20% changed from a real one, and 0.2% deleted."""
    random, old = np.random.default_rng(0), read(table)
    new = subset(old, round(0.03 * len(old))).to_pylist()
    for number, row in enumerate(new):
        letters = np.array(list(row["Sequence"]))
        changed = random.random(len(letters)) < 0.2
        letters[changed] = random.choice(list("ACDEFGHIKLMNPQRSTVWY"), changed.sum())
        row |= {"Entry": f"NEW{number}", "Sequence": "".join(letters)}
    kept = old.filter(np.random.default_rng(1).random(len(old)) >= 0.002)
    write(pa.concat_tables([kept, pa.Table.from_pylist(new, old.schema)]), folder / "next.tsv")
    arguments = ("split", "next.tsv", "--previous", "cold", "-o")
    return {name: grimm(folder, "default cache", *arguments, name) for name in ("next", "again")}


def threshold_step(table: Path, folder: Path, threshold: str, name: str = "sweep") -> Figures:
    options = ("--clusters", "none", "--identity", threshold, "-o", f"{name} {threshold}")
    cold = threshold == THRESHOLDS[0]
    figures = grimm(folder, f"{name} cache", "split", table, *options, cold=cold)
    parts = (folder / f"{name} {threshold}" / "split_1").glob("*.tsv")
    clusters = pa.concat_arrays(
        [chunk for part in parts for chunk in read(part)["Cluster"].chunks if len(chunk)]
    )
    sizes = clusters.value_counts().field("counts").to_numpy()
    return figures | {"clusters": len(sizes), "largest_cluster": int(sizes.max())}


def exhaustive(folder: Path, threshold: str) -> Figures:
    """After the sweep: 300 test proteins against all of train, by Opal alone."""
    fold = folder / f"sweep {threshold}" / "split_1"
    as_x = str.maketrans("JOU", "XXX")
    tests = pa.concat_tables(read(fold / f"{name}.tsv") for name in ("test1", "test2"))
    queries = [text.translate(as_x) for text in subset(tests, 300)["Sequence"].to_pylist()]
    train = read(fold / "train.tsv")["Sequence"].unique().to_pylist()
    train = sorted((text.translate(as_x) for text in train), key=len)
    database, aligner = pyopal.Database(train), pyopal.Aligner("BLOSUM62", 12, 1)

    def highest_identity(query: str) -> float:
        best = 0.0
        for hit in aligner.align(query, database):
            if hit.score >= 118:  # 50 bits
                target = train[hit.target_index]
                [full] = aligner.align(query, pyopal.Database([target]), mode="full")
                best = max(best, full.alignment.count("M") / min(len(query), len(target)))
        return best

    with ThreadPoolExecutor(2) as pool:
        highest = np.array(list(pool.map(highest_identity, queries)))
    return {
        "test_proteins": len(queries),
        "distinct_train_sequences": len(train),
        "with_a_relative": int((highest > 0).sum()),
        "above_threshold": int((highest > float(threshold)).sum()),
        "above_threshold_plus_0.02": int((highest > float(threshold) + 0.02).sum()),
        "highest_identity": round(highest.max(), 3),
    }


def nearest(folder: Path) -> Figures:
    """After `default`: each held-out protein's nearest train protein, in all five folds."""
    return grimm(folder, "default cache", "audit", "cold")


def diamond(table: Path, folder: Path) -> Figures:
    """The sweep on 50,000 proteins, then DIAMOND until it has taken three times as long."""
    proteins = subset(read(table), 50_000)
    path = write(proteins, folder / "50000.tsv")
    sweep = {each: threshold_step(path, folder, each, "50000") for each in THRESHOLDS}
    seconds = round(sum(step["seconds"] for step in sweep.values()), 1)
    fasta = folder / "50000.fasta"
    write_fasta(proteins["Entry"].to_pylist(), proteins["Sequence"].to_pylist(), fasta)
    command = ["diamond", "blastp", "-q", fasta, "-d", fasta, "--very-sensitive", "-k", 0]
    peer = measure([*command, "-o", "hits.tsv"], folder, cap=3.1 * seconds)
    return {"sweep": sweep, "sweep_seconds": seconds, "diamond": peer}


def main() -> None:
    steps = {
        "default": lambda: default(table, folder),
        "next": lambda: next_release(table, folder),
        **{f"sweep-{t}": lambda t=t: threshold_step(table, folder, t) for t in THRESHOLDS},
        **{f"exhaustive-{t}": lambda t=t: exhaustive(folder, t) for t in ("0.5", "0.3")},
        "nearest": lambda: nearest(folder),
        "diamond": lambda: diamond(table, folder),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("steps", nargs="*", help=", ".join(steps))
    arguments = parser.parse_args()
    table, folder = arguments.table.resolve(), arguments.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    for step in arguments.steps or steps:
        figures, results = steps[step](), RESULTS / "sweep.json"
        earlier = json.loads(results.read_text()) if results.exists() else {}
        record("sweep", earlier | {"table": table.name, step: figures})


if __name__ == "__main__":
    main()
