"""Time the scoring of both baselines on five folds of a large table, with their intervals.

The labels and clusters are those of the given table. The nearest-train table is drawn at random,
since scoring takes as long whatever it holds.
"""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from timing import record

import grimm
from grimm.baselines.scored import scored_baselines
from grimm.model.version import TEST2, held_out

RIGHT = 0.7


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("proteins", type=Path, help="about 200,000, with EC numbers and clusters")
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    version = grimm.split(given.proteins, identity="none")
    nearest, seconds = drawn_nearest(version), []
    for _ in range(given.runs):
        start = time.process_time()
        scored_baselines(version, nearest, {}, grimm.Search())
        seconds.append(round(time.process_time() - start, 2))
    counts = version.record.counts
    sizes = {
        "held_out_per_fold": held_out(version.partitions).sum(axis=1).tolist(),
        "labels": counts.labels,
        "clusters": counts.clusters,
    }
    record("evaluate", {**sizes, "cpu_seconds": statistics.median(seconds), "runs": seconds})


def drawn_nearest(version: "grimm.Version") -> pa.Table:
    random, accession = np.random.default_rng(0), version.proteins["accession"]
    fold, protein = np.nonzero(held_out(version.partitions))
    in_closed_set = version.partitions[fold, protein] != TEST2
    donor = random.permutation(np.resize(protein[in_closed_set], len(fold)))
    donor = np.where(in_closed_set & (random.random(len(fold)) < RIGHT), protein, donor)
    columns = {
        "fold": fold + 1,
        "accession": accession.take(protein),
        "train_accession": accession.take(donor),
        "identity": random.random(len(fold)),
    }
    return pa.table(columns)


if __name__ == "__main__":
    main()
