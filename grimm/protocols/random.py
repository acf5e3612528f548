"""`random`: the sizes of `strict`, filled without regard to clusters."""

import numpy as np

from grimm.base.arrays import random_keys
from grimm.protocols.partitions import Partitions
from grimm.protocols.protocol import Protocol, RecipeKeys, Rows
from grimm.protocols.strict import Strict


class Random(Protocol):
    name = "random"
    keeps_clusters = False

    def bound(self, identity: float | None, nouns: str) -> str:
        return "No bound on identity: the random protocol ignores clusters."

    def deal(self, rows: Rows, settings: RecipeKeys) -> Partitions:
        folds = Strict().deal(rows, settings)
        for number, fold in enumerate(folds):
            fold[:] = fold[np.argsort(random_keys(len(fold), settings.seed, draw=1000 + number))]
        return folds
