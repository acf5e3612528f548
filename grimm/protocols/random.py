"""`random`: the sizes of `strict`, filled without regard to clusters."""

import numpy as np

from grimm.base.arrays import Ints, random_keys
from grimm.protocols.partitions import TEST1, TRAIN, VALIDATION, Partitions
from grimm.protocols.protocol import Members, Protocol, RecipeKeys, Rows
from grimm.protocols.strict import Strict


class Random(Protocol):
    name = "random"
    keeps_clusters = False

    def bound(self, identity: float | None, nouns: str) -> str:
        return "No bound on identity: the random protocol ignores clusters."

    def sides(self, members: Members, bound: Ints, settings: RecipeKeys) -> Ints:
        folds, size = bound.shape
        ends = np.cumsum([settings.test1, settings.validation]) * size
        parts = np.array([TEST1, VALIDATION, TRAIN])[
            np.searchsorted(ends, np.arange(size), "right")
        ]
        draws = (random_keys(size, settings.seed, draw=1000 + number) for number in range(folds))
        return np.array([parts[np.argsort(keys)] for keys in draws])

    def deal(self, rows: Rows, settings: RecipeKeys) -> Partitions:
        folds = Strict().deal(rows, settings)
        for number, fold in enumerate(folds):
            fold[:] = fold[np.argsort(random_keys(len(fold), settings.seed, draw=1000 + number))]
        return folds
