"""How many test records still have a relative in train, below the bound on identity."""

import numpy as np

from grimm.base.arrays import Column, numpy
from grimm.base.random_keys import random_keys
from grimm.protocols.partitions import PARTITIONS, TESTS, TRAIN, Partitions
from grimm.schemas.counts import Relatives
from grimm.similarity import Search, nearest

# The (fold, record) pairs of each test set that are searched. Their share is within 5 points.
SAMPLE = 400


def relatives_in_train(
    sequences: Column, partitions: Partitions, search: Search, molecule: str
) -> dict[str, Relatives]:
    asked = np.zeros(partitions.shape, bool)
    for part in TESTS:
        pairs = np.flatnonzero(partitions == part)
        asked.flat[pairs[np.argsort(random_keys(len(pairs), seed=0, draw=part))[:SAMPLE]]] = True
    if not asked.any():
        return {}
    hits, _ = nearest(sequences, asked, partitions == TRAIN, search, molecule=molecule)
    related = partitions[numpy(hits["fold"]), numpy(hits["query"])]
    return {
        PARTITIONS[part]: Relatives(searched=int(searched), related=int((related == part).sum()))
        for part, searched in zip(*np.unique(partitions[asked], return_counts=True), strict=True)
    }
