"""`per-label`: the published method, which keeps a cluster together within one label only."""

import numpy as np
import pyarrow.compute as pc

from grimm.base.arrays import Ints, Mask, flags, paired, random_keys, sorted_codes
from grimm.protocols.partitions import (
    EXCLUDED,
    TEST1,
    TEST2,
    TRAIN,
    VALIDATION,
    Partitions,
    held_out,
)
from grimm.protocols.protocol import Protocol, RecipeKeys, Rows
from grimm.protocols.units import Units, carried_over, turns, waiting_orphans


class PerLabel(Protocol):
    name = "per-label"
    default_identity = None
    within_labels = True

    def bound(self, identity: float | None, nouns: str) -> str:
        if identity is None:
            return super().bound(identity, nouns)
        return (
            f"No bound on identity across labels. Within a label, no two {nouns} in different "
            f"partitions are linked at identity {identity:g}."
        )

    def deal(self, rows: Rows, settings: RecipeKeys) -> Partitions:
        label, _ = sorted_codes(pc.binary_join(rows.labels, ";"))
        unit = paired(rows.cluster, label)
        units = Units.of(unit, np.arange(len(unit)), label, rows.earlier)
        dealt = _deal(units, settings)[:, unit]
        copy = paired(rows.sequence, label)
        for fold in dealt:
            copy_in_train = flags(copy[fold == TRAIN], len(fold))[copy]
            fold[held_out(fold) & copy_in_train] = EXCLUDED
        return dealt


def _deal(units: Units, settings: RecipeKeys) -> Partitions:
    """Each unit's partition in each fold, with quotas that count clusters."""
    folds = carried_over(units, (units.unit, units.label))
    _deal_orphans(units, folds, settings.seed)
    goals = {
        TEST1: _goal(units.per_label, settings.test1, needs=2),
        VALIDATION: _goal(units.per_label, settings.validation, needs=3),
    }
    for number, (fold, new) in enumerate(zip(folds, units.earlier.new, strict=True)):
        _fill(units, fold, new & (fold == TRAIN), goals, turns(folds[:number], settings.seed))
    return folds


def _deal_orphans(units: Units, folds: Partitions, seed: int) -> None:
    """Put each orphan in test2 of the fold that has the fewest."""
    orphans, allowed = waiting_orphans(units, folds)
    load = (folds == TEST2).sum(axis=1)
    for orphan in orphans[np.argsort(random_keys(len(units), seed, draw=0)[orphans])]:
        choices = np.flatnonzero(allowed[:, orphan])
        fold = choices[np.argmin(load[choices])]
        folds[fold, orphan] = TEST2
        load[fold] += 1


def _goal(clusters: Ints, share: float, needs: int) -> Ints:
    rounded = np.floor(np.round(clusters * share, 9) + 0.5).astype(np.int64)
    return np.where((clusters >= needs) & (share > 0), np.maximum(rounded, 1), 0)


def _fill(
    units: Units, fold: Partitions, free: Mask, goals: dict[int, Ints], orders: dict[int, Ints]
) -> None:
    """Hold out free units until each label meets its goals, rarest label first.

    Every label gets one unit in test1, then one in validation, before any gets a second.
    """
    in_train = units.count_per_label(fold == TRAIN).tolist()
    labels_of, is_free = units.weights_of, free.tolist()
    rarest_first = np.argsort(units.per_label, kind="stable").tolist()
    bounds = np.append(0, np.cumsum(units.per_label)).tolist()
    queues = {
        part: units.unit[np.lexsort((np.argsort(order)[units.unit], units.label))].tolist()
        for part, order in orders.items()
    }
    counts = {part: units.count_per_label(fold == part).tolist() for part in goals}
    for most in (1, len(units)):
        for part, goal in goals.items():
            wanted, count, queue = np.minimum(goal, most).tolist(), counts[part], queues[part]
            for label in rarest_first:
                for place in range(bounds[label], bounds[label + 1]):
                    if count[label] >= wanted[label]:
                        break
                    unit = queue[place]
                    if is_free[unit] and all(in_train[other] > 1 for other in labels_of[unit]):
                        is_free[unit] = False
                        fold[unit] = part
                        for other in labels_of[unit]:
                            in_train[other] -= 1
                            count[other] += 1
