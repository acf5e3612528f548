"""Deal whole clusters into k folds, balanced by label and by size."""

import numpy as np

from grimm.model.version import TEST, TRAIN, VALIDATION, Partitions
from grimm.schemas.recipe import Recipe
from grimm.splitting.units import Promises, Units, lots

# A fold may pass its even share by this much to keep a label balanced.
SLACK = 1.01


def deal_kfold(units: Units, promises: Promises, recipe: Recipe) -> Partitions:
    """Each unit's partition in each fold."""
    folds = np.full(promises.trained.shape, TRAIN, np.int8)
    folds[promises.held_out & ~promises.trained] = TEST
    folds[promises.validated & ~promises.trained] = VALIDATION

    tested = folds == TEST
    sizes = (tested @ units.sizes).tolist()
    totals = np.bincount(units.label, units.weight).tolist()
    per_label = np.array(
        [np.bincount(units.label, units.weight * t[units.unit], len(totals)) for t in tested]
    ).tolist()
    new = np.flatnonzero(promises.new.all(axis=0))
    everything = sum(sizes) + int(units.sizes[new].sum())
    room = SLACK * everything / recipe.folds

    labels_of, weights_of = units.labels_of, units.by_unit(units.weight)
    # Among equal sizes, label by label and the commonest first: single clusters come last, to
    # level the sizes.
    rank = np.argsort(np.argsort(-units.per_label, kind="stable"))
    rarest = np.zeros(len(units), np.int64)
    np.maximum.at(rarest, units.unit, rank[units.label])
    order = np.lexsort((lots(len(units), recipe.seed, draw=0), rarest, -units.sizes))
    largest_first = order[np.isin(order, new)]
    for unit, size in zip(largest_first.tolist(), units.sizes[largest_first].tolist(), strict=True):
        pairs = list(zip(labels_of[unit], weights_of[unit], strict=True))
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
        if recipe.validation_fold:
            folds[home - 1, unit] = VALIDATION
    return folds
