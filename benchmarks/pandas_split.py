"""The yardstick: a plain pandas script that reads a table and writes five folds.

It checks nothing and ignores labels, so it does less than any real splitter.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

table = pd.read_csv(sys.argv[1], sep="\t", usecols=["Entry", "EC number", "Cluster", "Sequence"])
clusters = table["Cluster"].unique()
for fold in range(1, 6):
    names = ["train", "validation", "test1", "test2"]
    drawn = np.random.default_rng(fold).choice(names, len(clusters), p=[0.79, 0.1, 0.1, 0.01])
    partition = table["Cluster"].map(dict(zip(clusters, drawn, strict=True)))
    folder = Path(sys.argv[2]) / f"split_{fold}"
    folder.mkdir(parents=True)
    for name, rows in table.groupby(partition):
        rows.to_csv(folder / f"{name}.tsv", sep="\t", index=False)
