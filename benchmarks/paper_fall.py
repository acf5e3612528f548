"""How much of a score's fall from a random split is label support, and how much is identity.

The random split's held-out proteins are reweighted until their support, or their identity to train,
is distributed as in another test set. What they then lose is that factor's part of the fall.
"""

from collections import Counter

import numpy as np
import pyarrow as pa

import grimm

TESTS = ("test1", "test2")
OUTCOME = [("partition", "U10"), ("right", bool), ("support", int), ("identity", float)]
# The upper ends of the bins. The first holds labels that train lacks, or proteins with no relative.
BINS = {
    "support": (0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512),
    "identity": (0, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9),
}


def outcomes(version: "grimm.Version", homology: pa.Table) -> np.ndarray:
    """For each fold's held-out proteins: whether exactly their labels are called, how many train
    proteins their rarest label has, and their identity to train."""
    calls = {(row["fold"], row["accession"]): row for row in homology.to_pylist()}
    found = []
    for fold in range(1, version.folds + 1):
        train = version.partition("train", fold=fold)["labels"].to_pylist()
        support = Counter(label for labels in train for label in labels)
        for name in ("validation", *TESTS):
            for row in (
                version.partition(name, fold=fold).select(["accession", "labels"]).to_pylist()
            ):
                call, labels = calls[fold, row["accession"]], row["labels"]
                right = set(call["prediction"].split(";")) == set(labels)
                found.append((name, right, min(support[each] for each in labels), call["score"]))
    return np.array(found, OUTCOME)


def reweighted(random: np.ndarray, like: np.ndarray, factor: str) -> float:
    """The share of `random` that is right, were `factor` distributed as in `like`."""
    ours, theirs = (np.searchsorted(BINS[factor], each[factor]) for each in (random, like))
    bins, counts = np.unique(theirs, return_counts=True)
    return np.average([random["right"][ours == each].mean() for each in bins], weights=counts)


def explained_fall(cases: np.ndarray, random: np.ndarray) -> dict[str, dict[str, float]]:
    found = {}
    for name in TESTS:
        test, before = cases[cases["partition"] == name], random["right"].mean()
        found[name] = {
            "right": test["right"].mean(),
            "fall": before - test["right"].mean(),
            **{f"by_{factor}": before - reweighted(random, test, factor) for factor in BINS},
            **{f"median_{factor}": np.median(test[factor]) for factor in BINS},
            "labels_in_train": (test["support"] > 0).mean(),
            "above_0.5": (test["identity"] > 0.5).mean(),
        }
    return found
