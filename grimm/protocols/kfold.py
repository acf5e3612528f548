"""`kfold`: whole clusters in k folds, balanced by label and by size."""

import numpy as np

from grimm.base.arrays import Ints, random_keys
from grimm.protocols.partitions import TEST, TEST1, TRAIN, VALIDATION, Partitions
from grimm.protocols.protocol import Members, Protocol, RecipeKeys, Rows
from grimm.protocols.units import Units

# A fold may pass its even share by this much to keep a label balanced.
SLACK = 1.01


class KFold(Protocol):
    name = "kfold"
    needs_labels = False
    has_open_set = False
    has_validation_fold = True

    def partitions(self, settings: RecipeKeys) -> tuple[str, ...]:
        return ("train", "validation", "test") if settings.validation_fold else ("train", "test")

    def check(self, settings: RecipeKeys) -> None:
        if settings.folds < 2 + settings.validation_fold:
            raise ValueError("kfold needs 2 folds or more, and 3 with a validation fold")
        super().check(settings)

    def largest_cluster(self, proteins: int, settings: RecipeKeys) -> int:
        return max(proteins // settings.folds, 1)

    def too_large(self, largest: str, settings: RecipeKeys) -> str:
        return (
            f"The folds are uneven: the largest cluster holds {largest}, "
            f"and a fold should hold {1 / settings.folds:.0%}."
        )

    def sides(self, members: Members, bound: Ints, settings: RecipeKeys) -> Ints:
        from grimm.protocols.annealing import NO_GROUP, grouped  # Numba is slow to import

        folds, clusters = bound.shape
        allowed = (bound < 0) | (bound == TEST1)
        if settings.validation_fold:
            allowed &= np.roll(bound != TRAIN, 1, axis=0)
        tested = allowed & (bound == TEST1)
        allowed = np.ascontiguousarray(np.where(tested.any(axis=0), tested, allowed).T)
        if settings.positions:  # the clusters are the positions, in their order
            runs = np.array_split(np.arange(clusters), folds)
            group: Ints = np.repeat(np.arange(folds), list(map(len, runs)))
            group = np.arange(clusters) % folds if settings.positions == "modulo" else group
            left = np.where(allowed.any(axis=1), allowed.argmax(axis=1), NO_GROUP)
            group = np.where(allowed[np.arange(clusters), group], group, left)
        else:
            new = members.where(members.must_be_new)
            group = grouped(new, allowed, dict.fromkeys(range(folds), 1 / folds), settings.seed)
        tests = group == np.arange(folds)[:, None]
        tunes = np.roll(tests, -1, axis=0) & settings.validation_fold
        return np.select([tests, tunes], [TEST1, VALIDATION], TRAIN)

    def deal(self, rows: Rows, settings: RecipeKeys) -> Partitions:
        units = rows.by_cluster()
        return _deal(units, settings)[:, units.of_protein]


def _deal(units: Units, settings: RecipeKeys) -> Partitions:
    folds = units.earlier.partitions(TEST)
    tested = folds == TEST
    sizes = (tested @ units.sizes).tolist()
    totals = np.bincount(units.label, units.weight).tolist()
    per_label = [units.proteins_per_label(fold).tolist() for fold in tested]
    new = np.flatnonzero(units.earlier.new.all(axis=0))
    everything = sum(sizes) + int(units.sizes[new].sum())
    room = SLACK * everything / settings.folds

    # Among equal sizes, label by label and the commonest first: single clusters come last, to
    # level the sizes.
    rank = np.argsort(np.argsort(-units.per_label, kind="stable"))
    rarest = np.zeros(len(units), np.int64)
    np.maximum.at(rarest, units.unit, rank[units.label])
    order = np.lexsort((random_keys(len(units), settings.seed, draw=0), rarest, -units.sizes))
    largest_first = order[np.isin(order, new)]
    for unit, size in zip(largest_first.tolist(), units.sizes[largest_first].tolist(), strict=True):
        pairs = units.weights_of[unit].items()
        fitting = [fold for fold, load in enumerate(sizes) if load + size <= room]
        # The growth of the sum of squared shares, over each label and over all proteins.
        _, home = min(
            (
                size * sizes[fold] / everything
                + sum(weight * per_label[fold][label] / totals[label] for label, weight in pairs),
                fold,
            )
            for fold in fitting or [sizes.index(min(sizes))]
        )
        sizes[home] += size
        for label, weight in pairs:
            per_label[home][label] += weight
        folds[home, unit] = TEST
        if settings.validation_fold:
            folds[home - 1, unit] = VALIDATION
    return folds
