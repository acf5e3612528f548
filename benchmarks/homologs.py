"""Split a table into folds, and count the homologs that are left without GRIMM's code.

    python benchmarks/homologs.py ../shared/data/homology/scop40.tsv.gz 300 --homologs
    python benchmarks/homologs.py enzymes.tsv 100 --identity 0.3 --homologs --max-excluded 0.1

The number is of random test proteins in the first fold. Plain phmmer, with no mask, searches each
in that fold's train at an E-value of 0.001. Other options go to `grimm split`, which starts with an
empty cache unless GRIMM_CACHE names one.
"""

import argparse
import json
import os
import tempfile
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyhmmer
from tables import read, subset
from timing import GRIMM, timed

EVALUE = 0.001


def digital(table: pa.Table) -> pyhmmer.easel.DigitalSequenceBlock:
    return pyhmmer.easel.TextSequenceBlock(
        pyhmmer.easel.TextSequence(name=str(row), sequence=text)
        for row, text in enumerate(table["Sequence"].to_pylist())
    ).digitize(pyhmmer.easel.Alphabet.amino())


def measure(table: Path, sample: int, options: list[str], folder: Path) -> dict[str, object]:
    os.environ.setdefault("GRIMM_CACHE", str(folder / "cache"))
    output = folder / "split"
    cost = timed([*GRIMM, "split", table, "--protocol", "kfold", *options, "-o", output])
    train, test = (read(output / "split_1" / f"{name}.tsv") for name in ("train", "test"))
    tested = [read(path) for path in output.glob("split_*/test.tsv")]
    sizes = Counter(name for fold in tested for name in fold["Cluster"].to_pylist())
    total = json.loads((output / "manifest.json").read_text())["counts"]["proteins"]
    hits = list(pyhmmer.phmmer(digital(subset(test, sample)), digital(train), E=EVALUE))
    figures = {
        "proteins": total,
        "largest_cluster": max(sizes.values()),
        "never_tested": total - sum(sizes.values()),
        "test_sizes": sorted(map(len, tested)),
        "judged": len(hits),
        "with_a_hit_in_train": sum(len(each.reported) > 0 for each in hits),
    }
    for level in {"family", "superfamily"} & set(test.column_names):
        known = set(train[level].to_pylist())
        share = sum(each in known for each in test[level].to_pylist()) / len(test)
        figures[f"with_{level}_in_train"] = round(share, 3)
    return cost | figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("table", type=Path)
    parser.add_argument("sample", type=int)
    given, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(measure(given.table, given.sample, options, Path(folder)), indent=2))
