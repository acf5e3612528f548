"""What the protocols with a closed and an open test set have in common."""

import numpy as np

from grimm.base.arrays import Ints, Mask, components, flags
from grimm.protocols.partitions import TEST1, TEST2, TRAIN, Partitions
from grimm.protocols.units import Units


def carried_over(units: Units, taught: tuple[Ints, Ints]) -> Partitions:
    """The partitions that earlier versions call for. New units start in train.

    `taught` pairs each unit with the labels that it supports from train.
    """
    folds = units.earlier.partitions(TEST1)
    unit, label = taught
    for fold, closed in zip(folds, units.earlier.closed_to_test2, strict=True):
        supported = flags(label[fold[unit] == TRAIN], len(units.per_label))
        _settle_unsupported(units, fold, ~supported, closed)
    return folds


def _settle_unsupported(units: Units, fold: Partitions, unsupported: Mask, closed: Mask) -> None:
    """Find a place for held-out units with a label that train lacks.

    They go to test2, with all that shares their labels, if none of that is closed to it.
    Otherwise the label's smallest unit has to be trained on.
    """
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
            unsupported[list(units.weights_of[unit[pair]])] = False


def waiting_orphans(units: Units, folds: Partitions) -> tuple[Ints, Mask]:
    """The orphans that no fold has in test2 yet, and for each fold the units that it may take."""
    allowed = units.earlier.new & ~units.earlier.closed_to_test2
    waiting = units.is_orphan & allowed.any(axis=0) & ~(folds == TEST2).any(axis=0)
    return np.flatnonzero(waiting), allowed
