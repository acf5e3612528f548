"""What the protocols with a closed and an open test set have in common."""

import numpy as np

from grimm.base.arrays import Ints, Mask, components, flags
from grimm.protocols.partitions import TEST1, TEST2, TRAIN, Partitions
from grimm.protocols.units import Units


def carried_over(
    units: Units, taught: tuple[Ints, Ints], open_sets: tuple[int, ...] = (TEST2,)
) -> Partitions:
    """The partitions that earlier versions call for. New units start in train.

    `taught` pairs each unit with the labels that it supports from train.
    """
    folds = units.earlier.partitions(TEST1)
    unit, label = taught
    closed_to = {part: units.earlier.closed_to(part) for part in open_sets}
    for number, fold in enumerate(folds):
        closed = {part: marks[number] for part, marks in closed_to.items()}
        supported = flags(label[fold[unit] == TRAIN], len(units.per_label))
        _settle_unsupported(units, fold, ~supported, closed)
    return folds


def _settle_unsupported(
    units: Units, fold: Partitions, unsupported: Mask, closed: dict[int, Mask]
) -> None:
    """Find a place for held-out units with a label that train lacks.

    They go, with all that shares their labels, to the first open set that is `closed` to none of
    that. Otherwise the label's smallest unit has to be trained on.
    """
    if not unsupported.any():
        return
    size = len(units)
    family = components(size + len(unsupported), units.unit, size + units.label)[:size]
    lacking = flags(family[units.unit[unsupported[units.label]]], size)
    waiting = np.ones(size, bool)
    for part, barred in closed.items():
        admitted = waiting & (lacking & ~flags(family[barred], size))[family]
        fold[admitted], waiting[admitted] = part, False

    pairs = np.flatnonzero(unsupported[units.label] & waiting[units.unit])
    unit, label = units.unit[pairs], units.label[pairs]
    for pair in np.lexsort((units.sizes[unit], label, units.per_label[label])):
        if unsupported[label[pair]]:
            fold[unit[pair]] = TRAIN
            unsupported[list(units.weights_of[unit[pair]])] = False


def waiting_orphans(units: Units, folds: Partitions, part: int = TEST2) -> tuple[Ints, Mask]:
    """The orphans that no fold has in `part` yet, and for each fold the units that it may take."""
    allowed = units.earlier.new & ~units.earlier.closed_to(part) & (folds == TRAIN)
    waiting = units.is_orphan & allowed.any(axis=0) & ~(folds == part).any(axis=0)
    return np.flatnonzero(waiting), allowed
