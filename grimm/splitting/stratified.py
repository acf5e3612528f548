"""Deal units into train, validation, test1 and test2, label by label."""

import numpy as np

from grimm.base.arrays import Ints, Mask, components, flags
from grimm.model.version import TEST1, TEST2, TRAIN, VALIDATION, Partitions
from grimm.schemas.recipe import Recipe
from grimm.splitting.units import Promises, Units, lots


def deal_stratified(units: Units, promises: Promises, recipe: Recipe) -> Partitions:
    """Each unit's partition in each fold."""
    folds = np.full(promises.trained.shape, TRAIN, np.int8)
    folds[promises.held_out & ~promises.trained] = TEST1
    folds[promises.validated & ~promises.trained] = VALIDATION
    never_open = promises.trained | promises.validated | promises.label_trained
    for fold, closed in zip(folds, never_open, strict=True):
        _settle_unsupported(units, fold, closed)
    _deal_orphans(units, folds, promises.new & ~never_open, recipe.seed)

    clusters = units.per_label
    goals = {
        TEST1: _goal(clusters, recipe.test1, needs=2),
        VALIDATION: _goal(clusters, recipe.validation, needs=3),
    }
    for number, (fold, new) in enumerate(zip(folds, promises.new, strict=True)):
        tested, validated = ((folds[:number] == part).sum(axis=0) for part in (TEST1, VALIDATION))
        lot = lots(len(units), recipe.seed, draw=number + 1)
        # Those whose turn it is come first; validation leaves test1's next picks alone.
        turns: dict[int, Ints] = {
            TEST1: np.lexsort((lot, tested)),
            VALIDATION: np.lexsort((~lot, -tested, validated)),
        }
        _fill(units, fold, new & (fold == TRAIN), goals, turns)
    return folds


def _goal(clusters: Ints, share: float, needs: int) -> Ints:
    rounded = np.floor(np.round(clusters * share, 9) + 0.5).astype(np.int64)
    return np.where((clusters >= needs) & (share > 0), np.maximum(rounded, 1), 0)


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


def _deal_orphans(units: Units, folds: Partitions, allowed: Mask, seed: int) -> None:
    """Put each unit that shares no label with another in test2, in the emptiest fold."""
    shares_a_label = flags(units.unit[units.per_label[units.label] > 1], len(units))
    is_open = folds == TEST2
    orphans = np.flatnonzero(~shares_a_label & allowed.any(axis=0) & ~is_open.any(axis=0))
    load = is_open.sum(axis=1)
    for orphan in orphans[np.argsort(lots(len(units), seed, draw=0)[orphans])]:
        choices = np.flatnonzero(allowed[:, orphan])
        fold = choices[np.argmin(load[choices])]
        folds[fold, orphan] = TEST2
        load[fold] += 1


def _fill(
    units: Units, fold: Partitions, free: Mask, goals: dict[int, Ints], turns: dict[int, Ints]
) -> None:
    """Hold out free units until each label meets its goals, rarest label first.

    Every label gets one unit in test1, then one in validation, before any gets a second.
    """
    in_train = units.count_per_label(fold == TRAIN).tolist()
    labels_of, is_free = units.labels_of, free.tolist()
    rarest_first = np.argsort(units.per_label, kind="stable").tolist()
    bounds = np.append(0, np.cumsum(units.per_label)).tolist()
    queues = {
        part: units.unit[np.lexsort((np.argsort(turn)[units.unit], units.label))].tolist()
        for part, turn in turns.items()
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
