"""`strict`: a cluster lies in one partition, and each label gives its share of proteins."""

import numpy as np

from grimm.base.arrays import Ints, Mask, flags, random_keys
from grimm.base.progress import progress
from grimm.protocols.partitions import TEST1, TEST2, TRAIN, VALIDATION, VALIDATION2, Partitions
from grimm.protocols.protocol import Members, Protocol, RecipeKeys, Rows
from grimm.protocols.units import Units, carried_over, turns, waiting_orphans

# A fold's test2 takes at most one in this many orphans, and so does its validation2.
ORPHAN_GROUPS = 5
# A label's first cluster in a partition should not pass its share by more than this factor,
FIRST_OVERSHOOT = 2.0
# and no further cluster may take it past this one.
FURTHER_OVERSHOOT = 1.3
# A few large clusters would decide a partition's score. Those that pass both this share of all
# proteins and this number wait for the others.
LARGE_SHARE, LARGE_SIZE = 0.0003, 50
# A cluster of more than this many proteins is heavy if it would fill this share of its partition,
# and is taken only after the lighter ones, even those that other folds had. One that is dominant
# is taken only as a label's first.
HEAVY_SIZE, HEAVY_SHARE, DOMINANT_SHARE = 10, 0.2, 0.5
# A cluster that passes both of these is reported, and cut on request.
LARGEST_SHARE, LARGEST_SIZE = 0.2, 20


class Strict(Protocol):
    name = "strict"
    has_validation2 = True
    avoids_fragments = True

    def notes(self, settings: RecipeKeys) -> list[str]:
        if settings.test1 + settings.validation <= 0.5:
            return []
        return ["Train keeps half of all records, so test1 and validation get less than asked."]

    def largest_cluster(self, proteins: int, settings: RecipeKeys) -> int:
        return max(int(LARGEST_SHARE * proteins), LARGEST_SIZE)

    def sides(self, members: Members, bound: Ints, settings: RecipeKeys) -> Ints:
        from grimm.protocols.annealing import NO_GROUP, grouped  # Numba is slow to import

        shares = {TRAIN: 1 - settings.test1 - settings.validation, TEST1: settings.test1}
        shares |= {VALIDATION: settings.validation} if settings.validation else {}
        parts, sides = np.array(list(shares)), []
        with progress("Dealing the members", len(bound), "folds") as bar:
            for number, fold in enumerate(bound[:, :, None]):
                allowed, seed = (fold < 0) | (fold == parts), settings.seed * len(bound) + number
                group = grouped(members, allowed, shares, seed)
                sides.append(np.where(group == NO_GROUP, TRAIN, parts[group]))
                bar.update()
        return np.array(sides)

    def deal(self, rows: Rows, settings: RecipeKeys) -> Partitions:
        units = rows.by_cluster()
        open_sets = (TEST2, VALIDATION2) if settings.validation2 else (TEST2,)
        if rows.needs_support:
            folds = carried_over(units, rows.taught(units), open_sets)
        else:
            folds = units.earlier.partitions(TEST1)
        for part in open_sets:
            _deal_orphans(units, folds, part, settings)
        shares = {TEST1: settings.test1, VALIDATION: settings.validation}
        shares = {part: share for part, share in shares.items() if share}
        is_large = units.sizes > max(LARGE_SHARE * units.sizes.sum(), LARGE_SIZE)
        delay = np.where(is_large, units.sizes, 0)
        free = units.earlier.new & ~flags(units.of_protein[rows.fragment], len(units))
        for number, fold in enumerate(folds):
            order = turns(folds[:number], settings.seed, delay)
            dealer = _Dealer(units, fold, free[number] & (fold == TRAIN), shares)
            for part in shares:
                dealer.give_first_clusters(part, order[part])
            for part in shares:
                dealer.fill_shares(part, order[part])
        return folds[:, units.of_protein]


def _deal_orphans(units: Units, folds: Partitions, part: int, settings: RecipeKeys) -> None:
    """Deal the orphans into at least five even groups, and give each fold's `part` one of them."""
    orphans, allowed = waiting_orphans(units, folds, part)
    in_part = folds == part
    # The groups without a fold hold the orphans that never get there.
    spare = max(ORPHAN_GROUPS - len(folds), 0)
    left_in_train = units.is_orphan & ~in_part.any(axis=0) & ~allowed.any(axis=0)
    counts = in_part.sum(axis=1).tolist()
    counts += [int(left_in_train.sum()) // max(spare, 1)] * spare
    sizes = (in_part @ units.sizes).tolist()
    sizes += [int(units.sizes[left_in_train].sum()) // max(spare, 1)] * spare
    most = np.ceil(units.is_orphan.sum() / ORPHAN_GROUPS)
    # The open sets leave room for half of all proteins in train, and if they can for the shares.
    total = int(units.sizes.sum())
    room = max(0.5 - settings.test1 - settings.validation, 0.1) * total
    rooms = (room - ((folds == TEST2) & ~in_part) @ units.sizes).tolist()

    keys = random_keys(len(units), settings.seed, draw=0)
    # With too few orphans to go round, the folds come first.
    ties = random_keys(len(counts), settings.seed, draw=2000).tolist()
    if len(orphans) < len(counts):
        ties[len(folds) :] = [2**64] * spare
    # A fold's validation2 takes the test2 of the fold before it, which is an even group already.
    passed_on = np.roll(folds == TEST2, 1, axis=0)
    order = np.lexsort((keys, -units.sizes, ~passed_on.any(axis=0)))
    for orphan in order[np.isin(order, orphans)].tolist():
        size = int(units.sizes[orphan])
        choices = [
            fold
            for fold in np.flatnonzero(allowed[:, orphan]).tolist()
            if counts[fold] < most and sizes[fold] + size <= rooms[fold]
        ]
        if choices:
            heirs = [fold for fold in choices if passed_on[fold, orphan]]
            choices = heirs or [*choices, *range(len(folds), len(counts))]
            group = min(choices, key=lambda each: (counts[each], sizes[each], ties[each]))
            counts[group] += 1
            sizes[group] += size
            if group < len(folds):
                folds[group, orphan] = part


class _Dealer:
    """Moves one fold's free units out of train, rarest label first.

    A unit stays if train would be left with fewer proteins of one of its labels than test1 or
    validation has, or with less than half of all proteins.
    """

    def __init__(
        self, units: Units, fold: Partitions, free: Mask, shares: dict[int, float]
    ) -> None:
        self.units, self.fold, self.shares, self.free = units, fold, shares, free
        self.is_free, self.sizes = free.tolist(), units.sizes.tolist()
        self.totals = units.proteins_per_label(np.ones(len(units), bool))
        self.proteins = {
            part: units.proteins_per_label(fold == part).tolist()
            for part in (TRAIN, TEST1, VALIDATION)
        }
        self.spare = int(units.sizes[fold == TRAIN].sum() - np.ceil(units.sizes.sum() / 2))

    def _fills(self, part: int, share: float) -> Mask:
        """The units that alone would fill more than this share of the partition."""
        sizes = self.units.sizes
        return np.asarray(sizes > max(share * self.shares[part] * sizes.sum(), HEAVY_SIZE))

    def give_first_clusters(self, part: int, order: Ints) -> None:
        """One cluster for each label that has none. Those that are large for a label come last."""
        units, held = self.units, self.proteins[part]
        share_of_label = units.weight / self.totals[units.label]
        overshoots, crowds = (
            flags(units.unit[share_of_label > limit], len(units))
            for limit in (FIRST_OVERSHOOT * self.shares[part], 1 / 3)
        )
        # More than a third of a label may leave no room for the other partition: smallest first.
        delay = overshoots + crowds * units.sizes
        heavy, dominant = (self._fills(part, share) for share in (HEAVY_SHARE, DOMINANT_SHARE))
        order = order[np.lexsort((heavy[order], dominant[order], delay[order]))]
        for label, candidates in self._queues(order, barred=share_of_label > 1 / 2):
            for unit in candidates:
                if held[label]:
                    break
                self._move_if_allowed(unit, part)

    def fill_shares(self, part: int, order: Ints) -> None:
        """Further clusters, as long as each brings its label closer to its share."""
        held, weights_of = self.proteins[part], self.units.weights_of
        goals = np.round(self.shares[part] * self.totals, 9)
        limits = np.maximum(FURTHER_OVERSHOOT * goals, goals + 0.5)
        barred = np.array(held)[self.units.label] + self.units.weight > limits[self.units.label]
        barred |= self._fills(part, DOMINANT_SHARE)[self.units.unit]
        order = order[np.argsort(self._fills(part, HEAVY_SHARE)[order], kind="stable")]
        goal, limit = goals.tolist(), limits.tolist()
        for label, candidates in self._queues(order, barred):
            for unit in candidates:
                if held[label] + 0.5 > goal[label]:
                    break
                weights = weights_of[unit]
                comes_closer = held[label] + weights[label] / 2 <= goal[label]
                if comes_closer and all(held[x] + n <= limit[x] for x, n in weights.items()):
                    self._move_if_allowed(unit, part)

    def _queues(self, order: Ints, barred: Mask) -> list[tuple[int, list[int]]]:
        """The labels from the rarest up, each with its units in `order`.

        A unit is left out if one of its (unit, label) pairs is `barred`, which saves trying it.
        """
        units = self.units
        usable = self.free & (self.fold == TRAIN) & ~flags(units.unit[barred], len(units))
        unit, label = units.unit[usable[units.unit]], units.label[usable[units.unit]]
        place = np.empty_like(order)
        place[order] = np.arange(len(order))
        queued = unit[np.argsort(label * len(units) + place[unit])].tolist()
        lengths = np.bincount(label, minlength=len(units.per_label))
        bounds = np.append(0, np.cumsum(lengths)).tolist()
        rarest_first = np.argsort(units.per_label, kind="stable")
        return [
            (each, queued[bounds[each] : bounds[each + 1]])
            for each in rarest_first[lengths[rarest_first] > 0].tolist()
        ]

    def _move_if_allowed(self, unit: int, part: int) -> None:
        size = self.sizes[unit]
        if not self.is_free[unit] or size > self.spare:
            return
        train, held = self.proteins[TRAIN], self.proteins[part]
        other = self.proteins[VALIDATION if part == TEST1 else TEST1]
        pairs = self.units.weights_of[unit].items()
        for label, weight in pairs:
            left = train[label] - weight
            if left < held[label] + weight or left < other[label]:
                return
        self.is_free[unit], self.fold[unit] = False, part
        self.spare -= size
        for label, weight in pairs:
            train[label] -= weight
            held[label] += weight
