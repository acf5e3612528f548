"""What the protocols with a closed and an open test set have in common."""

import numpy as np

from grimm.base.arrays import Mask, components, flags
from grimm.protocols.partitions import TEST1, TEST2, TRAIN, Partitions
from grimm.protocols.units import Units, random_keys


def carried_over(units: Units) -> Partitions:
    """The partitions that earlier versions call for. New units start in train."""
    folds = units.earlier.partitions(TEST1)
    for fold, closed in zip(folds, units.earlier.closed_to_test2, strict=True):
        _settle_unsupported(units, fold, closed)
    return folds


def _settle_unsupported(units: Units, fold: Partitions, closed: Mask) -> None:
    """Find a place for held-out units with a label that train lacks.

    They go to test2, with all that shares their labels, if none of that is closed to it.
    Otherwise the label's smallest unit has to be trained on.
    """
    unsupported = units.count_per_label(fold == TRAIN) == 0
    if not unsupported.any():
        return
    size = len(units)
    family = components(size + len(unsupported), units.unit, size + units.label)[:size]
    lacking = flags(family[units.unit[unsupported[units.label]]], size)
    fold[(lacking & ~flags(family[closed], size))[family]] = TEST2

    pairs = np.flatnonzero(unsupported[units.label] & (fold[units.unit] != TEST2))
    unit, label = units.unit[pairs], units.label[pairs]
    for pair in np.lexsort((units.sizes[unit], label, units.per_label[label])):
        if unsupported[label[pair]]:
            fold[unit[pair]] = TRAIN
            unsupported[units.labels_of[unit[pair]]] = False


def deal_orphans(units: Units, folds: Partitions, seed: int) -> None:
    """Put each unit that shares no label with another in test2, in the emptiest fold."""
    allowed = units.earlier.new & ~units.earlier.closed_to_test2
    shares_a_label = flags(units.unit[units.per_label[units.label] > 1], len(units))
    is_open = folds == TEST2
    orphans = np.flatnonzero(~shares_a_label & allowed.any(axis=0) & ~is_open.any(axis=0))
    load = is_open.sum(axis=1)
    for orphan in orphans[np.argsort(random_keys(len(units), seed, draw=0)[orphans])]:
        choices = np.flatnonzero(allowed[:, orphan])
        fold = choices[np.argmin(load[choices])]
        folds[fold, orphan] = TEST2
        load[fold] += 1
