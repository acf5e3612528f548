"""Choose the embedded sample: python scripts/make_sample.py swissprot_2014_01.tsv.gz data/sample"""

import csv
import gzip
import random
import sys
from collections import defaultdict
from pathlib import Path

Row = dict[str, str]
# (fewest clusters, most clusters, labels to take): orphans, pairs, triples, then larger families.
STRATA = [(1, 1, 70), (2, 2, 45), (3, 3, 30), (4, 9, 30), (10, 30, 14)]
PROTEINS_PER_CLUSTER = 9
MAX_LENGTH = 600
LABELS_WITH_COMPANY = 14


def choose(rows: list[Row]) -> list[Row]:
    rng = random.Random(2014)
    members: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        if len(row["Sequence"]) <= MAX_LENGTH:
            for label in row["EC number"].split(";"):
                members[label.strip()][row["Cluster"]].append(row)
    labels = []
    for fewest, most, count in STRATA:
        labels += rng.sample(
            sorted(k for k, v in members.items() if fewest <= len(v) <= most), count
        )
    # Labels that share proteins with another, so that clusters carry several labels.
    shared = sorted({row["EC number"] for row in rows if row["EC number"].count(";") == 1})
    pairs = [[label.strip() for label in pair.split(";")] for pair in shared]
    small = [pair for pair in pairs if all(1 <= len(members[label]) <= 8 for label in pair)]
    labels += [label for pair in rng.sample(small, LABELS_WITH_COMPANY) for label in pair]
    chosen = {
        row["Entry"]: row
        for label in labels
        for cluster in members[label].values()
        for row in rng.sample(cluster, min(PROTEINS_PER_CLUSTER, len(cluster)))
    }
    return [chosen[accession] for accession in sorted(chosen)]


def write(path: Path, rows: list[Row]) -> None:
    lines = ["\t".join(rows[0]), *("\t".join(row.values()) for row in rows), ""]
    path.write_bytes(gzip.compress("\n".join(lines).encode(), mtime=0))


if __name__ == "__main__":
    table, folder = map(Path, sys.argv[1:])
    with gzip.open(table, "rt") as text:
        sample = choose(list(csv.DictReader(text, delimiter="\t")))
    write(folder / "sample_1.tsv.gz", [row for row in sample if row["Entry"][0] in "OPQ"])
    write(folder / "sample_2.tsv.gz", sample)
