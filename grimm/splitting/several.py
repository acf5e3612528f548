"""Split rows that have several members: the members' clusters are dealt, and the rows follow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import (
    TEXT,
    Ints,
    Mask,
    codes,
    distinct_pairs,
    exploded,
    flags,
    positions,
    ranks,
)
from grimm.base.errors import GrimmError
from grimm.core.members import has_new_sequence, kinds_in
from grimm.core.members.several import Pool, cluster_cells
from grimm.core.trained import TrainedOn
from grimm.core.version import SIDE_TABLES, reasons_table
from grimm.protocols.partitions import (
    EXCLUDED,
    MIXED,
    TEST,
    TEST1,
    TRAIN,
    VALIDATION,
    Partitions,
    held_out,
)
from grimm.protocols.protocol import DEFAULT_IDENTITY, Members
from grimm.schemas.engine import Engine
from grimm.schemas.recipe import Recipe
from grimm.schemas.roles import NONE
from grimm.similarity import Search, members, single_linkage
from grimm.sources.release import Release
from grimm.splitting.assign import Dealt
from grimm.splitting.by_rule import on_empty_sides, wanted_sides
from grimm.splitting.notes import on_thin_tests
from grimm.splitting.past import Past
from grimm.splitting.selection import Selected

# The commonest classes or quantiles are held level, and the others count as one.
STRATA = 12
BALANCE = 0.02
# A hub is in more rows than a test set should hold, and in this many times a usual cluster's.
HUB = 5


@dataclass(frozen=True)
class Mentions:
    """The members that bind their rows, then those of earlier versions' rows."""

    row: Ints
    column: Ints
    cluster: Ints
    must_be_new: Mask
    names: pa.Array
    """Of the clusters."""
    pool: Ints
    """Of each cluster."""
    engine: Engine

    @classmethod
    def of(cls, selected: Selected, past: Past | None, recipe: Recipe, search: Search) -> Self:
        cells = selected.table["sequence"].cast(TEXT).chunks
        cells += past.states["sequence"].cast(TEXT).chunks if past else []
        found, engine = [], members.ENGINE
        names: list[list[str]] = []
        for pool in Pool.all_of(pa.chunked_array(cells), kinds_in(selected.molecule)):
            if not (is_new := pool.must_be_new(selected.source.roles.members)).any():
                continue
            cluster: Ints = np.arange(len(pool.values))
            if threshold := pool.kind.threshold(recipe):
                linkage = single_linkage(pool.values, threshold, search, molecule=pool.kind.name)
                cluster = linkage.component
                engine = linkage.engine if engine.exhaustive else engine
            found.append(
                (pool.row, pool.column, cluster[pool.member] + sum(map(len, names)), is_new)
            )
            names.append([f"{pool.kind.name}:{n + 1}" for n in range(cluster.max() + 1)])
        if not found:
            raise GrimmError(f"{selected.source.place}: no row has a mutation")
        row, column, cluster, is_new = map(np.concatenate, zip(*found, strict=True))
        order = np.lexsort((column, row))
        pools = np.repeat(np.arange(len(names)), list(map(len, names)))
        named = pa.array([name for each in names for name in each])
        return cls(row[order], column[order], cluster[order], is_new[order], named, pools, engine)

    def first(self, rows: int) -> Self:
        """Those of the first so many rows."""
        own = self.row < rows
        parts = self.row[own], self.column[own], self.cluster[own], self.must_be_new[own]
        return type(self)(*parts, self.names, self.pool, self.engine)

    def clusters_in(self, rows: Mask, *, new_only: bool = False) -> Mask:
        chosen = rows[self.row] & (self.must_be_new | (not new_only))
        return flags(self.cluster[chosen], len(self.names))

    def dealt(
        self,
        selected: Selected,
        recipe: Recipe,
        partitions: Partitions,
        reasons: pa.Table,
        notes: Sequence[str] = (),
    ) -> Dealt:
        new = self.must_be_new
        return Dealt(
            cluster_cells(self.row[new], self.names.take(self.cluster[new]), len(selected.table)),
            ranks(selected.table["sequence"]),
            partitions,
            {"reasons": reasons},
            self.engine,
            lambda counts: [*notes, *on_thin_tests(counts, recipe)],
        )


def refuse_unused_settings(release: Release, recipe: Recipe, selected: Selected) -> None:
    """Refuse the settings that rows with these members have no use for."""
    roles = selected.source.roles
    kinds = {member.kind for member in roles.members if member.new}
    unused: dict[str, object] = {
        "tanimoto": recipe.tanimoto != Recipe().tanimoto and "smiles" not in kinds,
        "positions": recipe.positions and "position" not in kinds,
    }
    if roles.several_members:
        has_sequences = has_new_sequence(roles.members)
        unused |= {
            "identity": recipe.identity not in (None, DEFAULT_IDENTITY) and not has_sequences,
            "clusters": recipe.clusters.lower() not in ("auto", NONE) or roles.clusters,
            "links": release.links is not None,
        }
        keys = ("max_excluded", "validation2", "min_length", "max_length")
        unused |= {key: getattr(recipe, key) for key in keys}
    for key in (key for key in unused if unused[key]):
        members = ", ".join(f"{member.kind} '{member.column}'" for member in roles.members)
        advice = ". Give --clusters none, or --group COLUMN" if key == "clusters" else ""
        raise GrimmError(f"{release.place}: rows of {members} have no use for {key}{advice}")


def deal_members(
    selected: Selected, past: Past | None, recipe: Recipe, search: Search, *, needs_test: bool
) -> Dealt:
    size = len(selected.table)
    every = Mentions.of(selected, past, recipe, search)
    mentions, stratum = every.first(size), _strata(selected)
    wanted, notes = wanted_sides(selected, recipe) if recipe.scheme.has_conditions else (None, [])
    given = Members(mentions.row, mentions.cluster, mentions.must_be_new, stratum, wanted)
    if not recipe.scheme.keeps_clusters:  # each row stands alone
        alone = recipe.scheme.sides(given, np.full((recipe.folds, size), -1), recipe)
        no_reasons = SIDE_TABLES["reasons"].empty_table()
        return mentions.dealt(selected, recipe, alone.astype(np.int8), no_reasons)
    bound = np.full((recipe.folds, len(every.names)), -1)
    if past:
        bound = _earlier_sides(every, selected, past)
        notes += _on_changed_members(past)
    hubs, on_hubs = _hubs(mentions, selected, recipe)
    bound[(bound < 0) & hubs] = TRAIN
    sides = recipe.scheme.sides(given, bound, recipe)
    followed = [_follow(mentions, side, wanted, selected, recipe) for side in sides]
    partitions = np.array([fold for fold, _ in followed], np.int8)
    notes += [*on_hubs, *_on_balance(partitions, stratum)]
    tested = np.isin(partitions, (TEST1, TEST))
    if wanted is not None:  # by date, the rows with some new members may be all there is to test
        place, chosen = selected.source.place, np.where(partitions == MIXED, TEST, partitions)
        is_aligned = has_new_sequence(selected.source.roles.members)
        notes += on_empty_sides(
            place, wanted, chosen, recipe, notes, needs_test=needs_test, is_aligned=is_aligned
        )
    elif not ((partitions == TRAIN).any(axis=1) & tested.any(axis=1)).all():
        raise _too_few(mentions, selected, _on_changed_members(past) if past else [])
    reason, texts = codes(pa.chunked_array([why for _, why in followed]))
    reason = np.where(np.isin(partitions, (MIXED, EXCLUDED)), reason.reshape(partitions.shape), -1)
    return mentions.dealt(selected, recipe, partitions, reasons_table(reason, texts), notes)


def _earlier_sides(every: Mentions, selected: Selected, past: Past) -> Ints:
    """For each fold and cluster, the side that earlier versions bind it to, or -1."""
    sides = np.full((len(past.partitions), len(every.names)), -1)
    now = np.zeros(len(selected.table), bool)
    for side, fold in zip(sides, past.partitions, strict=True):
        side[every.clusters_in(np.append(now, held_out(fold)), new_only=True)] = TEST1
    secondaries = selected.side_tables["secondaries"]
    for part in (VALIDATION, TRAIN):
        before = past.partitions == part
        # Other members under a known id count as that row.
        same_id = TrainedOn(past.states, before, selected.proteins, secondaries).accession
        for side, rows in zip(sides, np.hstack([same_id, before]), strict=True):
            side[every.clusters_in(rows)] = part
    return sides


def _on_changed_members(past: Past) -> list[str]:
    changed = len(np.unique(past.current_row[(past.current_row >= 0) & ~past.same_sequence]))
    note = (
        f"Ids that had other members before: {changed:,}. Their new members count as trained on if "
        "the id was. If the ids only number the rows, give --id none."
    )
    return [note] if changed else []


def _too_few(mentions: Mentions, selected: Selected, notes: list[str]) -> GrimmError:
    members = selected.source.roles.members
    clusters = ", ".join(
        f"'{members[n].column}' {len(np.unique(mentions.cluster[mentions.column == n])):,}"
        for n in np.unique(mentions.column)
    )
    problem = (
        f"{selected.source.place}: the members have too few clusters ({clusters}) to give each "
        "fold a train and a test set. Relatives such as antibodies need a higher --identity, and "
        "--new leaves the other members free."
    )
    return GrimmError(" ".join([problem, *notes]).removesuffix("."))


def _strata(selected: Selected) -> Ints:
    """By each row's first label, or its quantile."""
    row, names = exploded(selected.kind.strata(selected.table["target"]))
    label, _ = codes(names)
    rank = np.argsort(np.argsort(-np.bincount(label), kind="stable"))
    stratum = np.zeros(len(selected.table), np.int64)
    stratum[row[::-1]] = np.minimum(rank[label[::-1]], STRATA)
    return stratum


def _hubs(mentions: Mentions, selected: Selected, recipe: Recipe) -> tuple[Mask, list[str]]:
    size = len(selected.table)
    rows = np.bincount(
        distinct_pairs(mentions.row, mentions.cluster)[1], minlength=len(mentions.names)
    )
    usual = (np.bincount(mentions.pool, rows) / np.bincount(mentions.pool))[mentions.pool]
    share = 1 / recipe.folds if "test" in recipe.partitions else recipe.test1
    hubs = (rows > share * size) & (rows > HUB * usual) & (recipe.positions is None)
    hubs &= not recipe.scheme.has_conditions  # the user has chosen the rows
    notes, roles = [], selected.source.roles
    for hub in np.flatnonzero(hubs):
        first = int((mentions.cluster == hub).argmax())
        column = roles.members[mentions.column[first]].column
        cell = str(selected.source.text(column).filter(selected.kept)[mentions.row[first]])
        notes.append(
            f"A hub stays in train: the cluster {mentions.names[hub]}, in {rows[hub] / size:.0%} "
            f"of the rows, with the '{column}' {cell[:60]}{'...' if cell[60:] else ''}."
        )
    return hubs, notes


def _follow(
    mentions: Mentions, side: Ints, wanted: Partitions | None, selected: Selected, recipe: Recipe
) -> tuple[Partitions, pa.Array]:
    """One fold: each row's partition, and its new members or why it is excluded."""
    size, own = len(selected.table), side[mentions.cluster]

    def having(marks: Mask) -> Mask:
        return flags(mentions.row[marks], size)

    trains, tunes, tests = (
        having(mentions.must_be_new & (own == part)) for part in (TRAIN, VALIDATION, TEST1)
    )
    tested = TEST if "test" in recipe.partitions else TEST1
    cases = {
        TRAIN: ~having(own != TRAIN),
        VALIDATION: tunes & ~trains & ~having(own == TEST1),
        tested: tests & ~trains & ~tunes,
        MIXED: tests & trains & ~tunes,
    }
    fold = np.select(list(cases.values()), list(cases), EXCLUDED).astype(np.int8)
    misplaced = np.zeros(size, bool)
    if wanted is not None:
        stands_for = np.where(fold == MIXED, TEST, fold)
        stands_for[(fold == VALIDATION) & (recipe.validation_where is None)] = TRAIN
        misplaced = (stands_for != wanted) & (fold != EXCLUDED)
        fold[misplaced] = EXCLUDED
    untrained = mentions.must_be_new & ~mentions.clusters_in(fold == TRAIN)[mentions.cluster]
    row, labels = exploded(selected.proteins["labels"])
    taught = selected.kind.with_ancestors(
        selected.proteins["labels"].filter(fold == TRAIN), selected.side_tables["parents"]
    )
    unseen = flags(row[positions(labels, pc.unique(taught.flatten())) < 0], size)
    faults = {
        "its members lie on another side than the conditions give it": misplaced,
        "a validation member stands beside another": (fold == EXCLUDED) & having(own == VALIDATION),
        "a test member stands in a column that need not be new": fold == EXCLUDED,
        "a member on train's side is in no train row": (fold == MIXED)
        & having(untrained & (own == TRAIN)),
        "one of its labels is missing from train": held_out(fold) & unseen & (tested == TEST1),
    }
    fault = np.select(list(faults.values()), range(len(faults)), -1)
    fold[fault >= 0] = EXCLUDED

    members = selected.source.roles.members
    new = np.zeros(size, np.int64)
    np.bitwise_or.at(new, mentions.row[untrained], 1 << mentions.column[untrained])
    sets, new = np.unique(new, return_inverse=True)
    names = [", ".join(m.column for n, m in enumerate(members) if each >> n & 1) for each in sets]
    return fold, pa.array([*faults, *names]).take(np.where(fault >= 0, fault, len(faults) + new))


def _on_balance(partitions: Partitions, stratum: Ints) -> list[str]:
    whole, worst = np.bincount(stratum) / len(stratum), 0.0
    for fold in partitions:
        for part in (TRAIN, VALIDATION, TEST1, TEST):
            if (rows := fold == part).any():
                shares = np.bincount(stratum[rows], minlength=len(whole)) / rows.sum()
                worst = max(worst, float(abs(shares - whole).max()))
    kept = np.isin(partitions, (TRAIN, VALIDATION, TEST1, TEST)).mean()
    notes = [f"{kept:.0%} of the rows have all their members on one side."]
    if worst > BALANCE:
        notes.append(
            f"Warning: the share of a class or quantile is up to {100 * worst:.0f} points from "
            "the input's."
        )
    return notes
