"""`rule`: the user's conditions choose the test rows, and perhaps the validation rows."""

import numpy as np

from grimm.base.arrays import Ints, flags, random_keys
from grimm.protocols.partitions import TEST, TEST1, TRAIN, VALIDATION, Partitions
from grimm.protocols.protocol import DEFAULT_SHARE, Members, Protocol, RecipeKeys, Rows
from grimm.protocols.units import Units


class Rule(Protocol):
    name = "rule"
    default_folds = 1
    needs_labels = False
    has_open_set = False
    has_conditions = True

    def partitions(self, settings: RecipeKeys) -> tuple[str, ...]:
        has_validation = settings.validation_where is not None or settings.validation > 0
        return ("train", "validation", "test") if has_validation else ("train", "test")

    def check(self, settings: RecipeKeys) -> None:
        if settings.test_where is None:
            raise ValueError("a split by rule needs test_where, a condition for its test rows")
        if settings.folds != 1:
            raise ValueError(f"a split by rule has one fold, not {settings.folds}")
        if settings.test1 != DEFAULT_SHARE:
            raise ValueError("test_where chooses the test rows, so there is no use for test1")
        if settings.validation_where is not None and settings.validation != DEFAULT_SHARE:
            raise ValueError("give validation_where or a share for validation, not both")
        super().check(settings)

    def bound(self, identity: float | None, nouns: str) -> str:
        if identity is None:
            return (
                f"No bound on identity: a rule parts the {nouns}, and keeps together only "
                "identical sequences, given cluster ids and given links."
            )
        return super().bound(identity, nouns)

    def meaning(self, partition: str) -> str | None:
        return "the rows that meet the condition for test" if partition == "test" else None

    def sides(self, members: Members, bound: Ints, settings: RecipeKeys) -> Ints:
        """A cluster is on the side of its rows, and on the one that is kept if they differ."""
        from grimm.protocols.annealing import grouped  # Numba is slow to import

        assert members.chosen is not None
        (before,), chosen = bound, members.chosen[members.row]
        side = np.full(len(before), TRAIN)
        order = [TEST, VALIDATION, TRAIN]
        for part in order if settings.keep == "train" else order[::-1]:
            own = (chosen == part) & (members.must_be_new | (part == TRAIN))
            side[members.cluster[own]] = TEST1 if part == TEST else part
        side[(before == VALIDATION) & (side == TEST1)] = VALIDATION
        side[before == TRAIN] = TRAIN
        if settings.validation_where is None and settings.validation > 0:
            parted = flags(members.row[side[members.cluster] != TRAIN], len(members.stratum))
            rest = members.where((chosen == TRAIN) & ~parted[members.row])
            free = flags(rest.cluster, len(side)) & (before != TRAIN)
            allowed = np.column_stack([~free | (before != VALIDATION), free])
            shares = {TRAIN: 1 - settings.validation, VALIDATION: settings.validation}
            group = grouped(rest, allowed, shares, settings.seed)
            side[group == 1] = VALIDATION
        return side[np.newaxis]

    def deal(self, rows: Rows, settings: RecipeKeys) -> Partitions:
        """The rows come chosen, and no cluster lies on two sides. Only a share is left to deal."""
        assert rows.chosen is not None
        fold = rows.chosen.copy()
        if settings.validation_where is None and settings.validation > 0:
            units = rows.by_cluster()
            is_test = flags(units.of_protein[fold == TEST], len(units))
            sides = np.where(is_test, TEST, TRAIN).astype(np.int8)
            _fill_validation(units, sides, settings)
            fold[(sides[units.of_protein] == VALIDATION) & (fold == TRAIN)] = VALIDATION
        return fold[np.newaxis]


def _fill_validation(units: Units, fold: Partitions, settings: RecipeKeys) -> None:
    """Take random clusters from train while they fit the share, but never a label's last."""
    free = (fold == TRAIN) & ~units.earlier.trained[0]
    room = round(settings.validation * units.sizes[fold == TRAIN].sum())
    fold[free & units.earlier.validated[0]] = VALIDATION
    room -= int(units.sizes[fold == VALIDATION].sum())
    in_train = units.count_per_label(fold == TRAIN).tolist()
    order = np.argsort(random_keys(len(units), settings.seed, draw=0))
    for unit in order[(free & (fold == TRAIN))[order]].tolist():
        labels = units.weights_of[unit]
        if units.sizes[unit] <= room and all(in_train[label] > 1 for label in labels):
            fold[unit] = VALIDATION
            room -= int(units.sizes[unit])
            for label in labels:
                in_train[label] -= 1
