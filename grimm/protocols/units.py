"""Units: the groups of proteins that a protocol moves as one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from grimm.base.arrays import Ints, Mask, components, flags, random_keys
from grimm.protocols.partitions import TEST1, TEST2, TRAIN, VALIDATION, Partitions


@dataclass(frozen=True)
class Earlier:
    """What earlier versions did with each protein or unit; one row per fold."""

    trained: Mask
    validated: Mask
    """It served in validation or in validation2."""
    held_out: Mask
    label_known: Mask
    """It has a label that cannot be novel, such as one that was trained on."""
    label_validated: Mask

    @property
    def new(self) -> Mask:
        return ~(self.trained | self.held_out)

    def closed_to(self, part: int) -> Mask:
        """What cannot enter test2, or validation2."""
        known = self.trained | self.label_known
        return known | self.validated | self.label_validated if part == TEST2 else known

    def partitions(self, test: int) -> Partitions:
        """Held-out units stay in validation or in `test`, unless they were also trained on."""
        folds = np.full(self.trained.shape, TRAIN, np.int8)
        folds[self.held_out & ~self.trained] = test
        folds[self.validated & ~self.trained] = VALIDATION
        return folds

    def changed(self, change: Callable[[Mask], Mask]) -> "Earlier":
        return Earlier(**{name: change(marks) for name, marks in vars(self).items()})


@dataclass(frozen=True)
class Units:
    of_protein: Ints
    sizes: Ints
    unit: Ints
    """With `label` and `weight`: each (unit, label) pair, sorted, and its number of proteins."""
    label: Ints
    weight: Ints
    earlier: Earlier

    @classmethod
    def of(cls, of_protein: Ints, protein: Ints, label: Ints, earlier: Earlier) -> "Units":
        """`protein` and `label` list the proteins' labels, and `earlier` is by protein."""
        width = int(label.max(initial=0)) + 1
        pairs, weight = np.unique(of_protein[protein] * width + label, return_counts=True)
        sizes = np.bincount(of_protein)
        of_units = earlier.changed(
            lambda marks: np.array([flags(of_protein[fold], len(sizes)) for fold in marks])
        )
        return cls(of_protein, sizes, pairs // width, pairs % width, weight, of_units)

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def per_label(self) -> Ints:
        return np.bincount(self.label)

    @cached_property
    def is_orphan(self) -> Mask:
        """The units that share no label with another."""
        return ~flags(self.unit[self.per_label[self.label] > 1], len(self))

    @cached_property
    def weights_of(self) -> list[dict[int, int]]:
        """Each unit's labels, with its number of proteins of each."""
        weights: list[dict[int, int]] = [{} for _ in range(len(self))]
        pairs = zip(self.unit.tolist(), self.label.tolist(), self.weight.tolist(), strict=True)
        for unit, label, weight in pairs:
            weights[unit][label] = weight
        return weights

    def proteins_per_label(self, chosen: Mask) -> Ints:
        weights = self.weight * chosen[self.unit]
        return np.bincount(self.label, weights, len(self.per_label)).astype(np.int64)

    def count_per_label(self, chosen: Mask) -> Ints:
        return np.bincount(self.label[chosen[self.unit]], minlength=len(self.per_label))


def turns(dealt: Partitions, seed: int, delay: Ints | None = None) -> dict[int, Ints]:
    """For the fold after those `dealt`, the order in which test1 and validation take units.

    Each takes first the units that it had least often, then those with the least `delay`, then
    any. Validation draws from the other end, and so leaves test1's next picks alone.
    """
    tested, validated = ((dealt == part).sum(axis=0) for part in (TEST1, VALIDATION))
    keys = random_keys(dealt.shape[1], seed, draw=len(dealt) + 1)
    if delay is None:
        delay = np.zeros_like(tested)
    return {
        TEST1: np.lexsort((keys, delay, tested)),
        VALIDATION: np.lexsort((~keys, -tested, delay, validated)),
    }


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
