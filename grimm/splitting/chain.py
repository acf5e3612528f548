"""What a version takes over from the one that it continues, and what it must not forget."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Ints, Mask, flags, numpy, positions, sorted_by, whole
from grimm.base.cells import is_blank
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.core.imported import seen_in_import
from grimm.core.table import Table
from grimm.core.version import SIDE_TABLES, Version
from grimm.protocols.partitions import EXCLUDED, PARTITIONS, TEST, TRAIN, Partitions
from grimm.schemas.recipe import Recipe
from grimm.schemas.roles import Roles
from grimm.sources.release import Release
from grimm.sources.roles import is_none

_NAMES = {"clusters": "cluster ids", "links": "links", "labels": "a label file"}
# A download leaves up to this many entries of a batch to identity.
_FEW_WITHOUT_IDS = 5


def inherited_settings(parent: Version, given: Collection[str]) -> dict[str, Any]:
    """The parent's recipe, but for what the `given` settings and files replace."""
    earlier, own = parent.record.recipe, {"fresh", "imported_partitions"}
    if earlier.scheme.is_imported:  # it has no protocol to pass on, and one fold stands for any
        own |= {"protocol"} if earlier.folds > 1 else {"protocol", "folds"}
    if "clusters" in given:
        own.add("clusters")
    if "mask" in given:
        own.add("mask")
    if "target" in given or "labels" in given:
        own |= {"target", "labels", "kind"}
    return earlier.model_dump(exclude=own)


def earlier_roles(parent: Version) -> Roles:
    """Formats 1 and 2 did not record roles, but their recipes name some."""
    record = parent.record
    return record.roles or Roles(target=record.recipe.target_columns, kind=record.label_kind)


def had(parent: Version) -> set[str]:
    """Which of clusters, links and a label file the parent was given."""
    found = {source.role for source in parent.record.release.sources} & {"links", "labels"}
    if roles := parent.record.roles:
        has_ids = roles.clusters is not None
    else:  # a cluster without a given id is named after its first member
        has_ids = not pc.all(pc.starts_with(parent.proteins["cluster"], "linked_")).as_py()
    return found | {"clusters"} if has_ids else found


def check_release(
    parent: Version, release: Release, table: Table, kept: Mask, recipe: Recipe
) -> None:
    """`table` is the release's, with the roles that `recipe` gives it. It `kept` some rows."""
    refuse_forgetting(parent.name, had(parent), has(release, table, recipe))
    if recipe.identity is not None and table.roles.clusters:
        _refuse_outdated_clusters(parent, release, table, kept, table.roles.clusters)
    if (roles := parent.record.roles) and roles.options and table.roles.options:
        before, now = ([member.new for member in each.members] for each in (roles, table.roles))
        if before != now:
            raise GrimmError(f"cannot continue {parent.name}: other members had to be new in it")
    if parent.record.molecule != release.molecule:
        raise GrimmError(
            f"cannot continue {parent.name}: it holds {parent.record.molecule} sequences, "
            f"and {release.place} holds {release.molecule} sequences"
        )
    if not pc.any(
        pc.is_in(release.proteins["accession"], whole(parent.table["accession"]))
    ).as_py():
        log.warning("%s has none of these ids, so only sequences tie the two.", parent.name)


def _refuse_outdated_clusters(
    parent: Version, release: Release, table: Table, kept: Mask, column: str
) -> None:
    """New members of old families would pass for families of their own, and be held out."""
    was_unnamed = numpy(pc.starts_with(parent.table["cluster"], "linked_"))
    lacks = is_blank(table.text(column))
    is_new = positions(release.proteins["accession"], parent.table["accession"]) < 0
    for rows, which in ((lacks[kept], "rows"), (lacks[kept & is_new], "new rows")):
        if was_unnamed.mean() < 0.5 and rows.sum() > max(len(rows) / 2, _FEW_WITHOUT_IDS):
            raise GrimmError(
                f"{table.place}: {rows.sum():,} of {len(rows):,} {which} have no id in '{column}', "
                f"though most of {parent.name} had one. Give each an id, a new one if it has no "
                "family, or give --clusters none to go on by identity alone"
            )


def refuse_forgetting(parent: str, before: Collection[str], now: Collection[str]) -> None:
    """`now` is what the next release has, or is said to be without."""
    for role in (role for role in _NAMES if role in before and role not in now):
        way = "the name of a column" if role == "labels" else "none to go on without"
        raise GrimmError(
            f"{parent} had {_NAMES[role]}, and the data that continue it have none. Give --{role} "
            f"with the file, or with {way}. In params.yaml, give the release `{role}: FILE` or "
            f"`{role}: none`"
        )


def has(release: Release, table: Table, recipe: Recipe) -> set[str]:
    """What `refuse_forgetting` counts for a release under a recipe."""
    found = {source.role for source in release.origin.sources} | {*release.without}
    return found | {"clusters"} if table.roles.clusters or is_none(recipe.clusters) else found


def refuse_other_keys(parent: Version, table: Table, id: str | None, sequence: object) -> None:
    """Without recorded roles, only the parent's rows tell that it was read by other columns."""
    if parent.record.roles:
        return
    had_ids = not pc.all(pc.starts_with(parent.proteins["accession"], "seq_")).as_py()
    roles, carried = table.roles, parent.columns.column_names
    for option, given, differs in (
        ("--id", id, roles.id in carried or (had_ids and roles.id is None)),
        ("--sequence", sequence, roles.sequence in carried),
    ):
        if differs and not given:
            raise GrimmError(
                f"{table.place}: {parent.name} was read with another {option} than this table "
                f"would be, and did not record which. Give {option}"
            )


ABSENT = -1
STATE = ["accession", "labels", "sequence"]
_COMPARED_AT_ONCE = 10_000


def check_parent(parent: Version, recipe: Recipe) -> None:
    before = parent.record.recipe
    if not recipe.scheme.keeps_clusters:
        raise GrimmError(
            f"the {recipe.protocol} protocol ignores clusters, so it cannot continue a version"
        )
    parent.refuse_if_coding()
    settings = ["protocol", "folds", "validation_fold"]
    if before.scheme.is_imported:
        settings = ["folds"] if before.folds > 1 else []
        if (
            "test" in recipe.partitions
            and recipe.folds > 1
            and (
                before.partitions != recipe.partitions
                or before.folds == 1
                or ((parent.partitions == TEST).sum(axis=0) > 1).any()
            )
        ):
            raise GrimmError(
                f"cannot continue {parent.name} under {recipe.protocol}, which needs several folds "
                f"of {', '.join(recipe.partitions)} that test each record once. Use strict"
            )
    for setting in settings:
        if (was := getattr(before, setting)) != (now := getattr(recipe, setting)):
            option = f"--{setting.replace('_', '-')}"
            way = f"Give {option} {was}"
            if isinstance(was, bool):
                way = f"Give {option}" if was else f"Leave out {option}"
            raise GrimmError(
                f"cannot continue {parent.name}: it has {setting} {was}, not {now}. {way} "
                f"(in a project, set the recipe's `{setting}`), or split afresh"
            )


def changed_settings(parent: Version, recipe: Recipe, *, has_links: bool) -> list[str]:
    """A note, if the version is not made as its parent was."""
    before = parent.record.recipe
    changed = [key for key, value in recipe if value != getattr(before, key)]
    if has_links != any(source.role == "links" for source in parent.record.release.sources):
        changed.append("links")
    if before.scheme.is_imported or not changed:
        return []
    return [f"These settings differ from {parent.name}: {', '.join(changed)}."]


def with_folds(parent: Version, folds: int) -> Version:
    """An imported split of one fold stands for every fold. Other versions stay as they are."""
    if folds == 1 or parent.folds > 1 or not parent.record.recipe.scheme.is_imported:
        return parent

    def in_every_fold(table: pa.Table) -> pa.Table:
        fold = np.arange(1, folds + 1, dtype=np.int32).repeat(len(table))
        return pa.concat_tables([table] * folds).set_column(0, "fold", [fold])

    return replace(
        parent,
        partitions=parent.partitions.repeat(folds, axis=0),
        reasons=in_every_fold(parent.reasons),
        history=in_every_fold(parent.history),
    )


@dataclass(frozen=True)
class Past:
    """Earlier states of proteins, and where each fold had them."""

    states: pa.Table
    partitions: Partitions
    proteins: pa.Table
    """Those of the version that is being made."""

    @classmethod
    def of(cls, parent: Version, proteins: pa.Table) -> "Past":
        history = parent.history
        earlier = np.full((parent.folds, len(history)), ABSENT, np.int8)
        earlier[numpy(history["fold"]) - 1, np.arange(len(history))] = positions(
            history["partition"], pa.array(PARTITIONS)
        )
        partitions = parent.partitions
        if parent.record.recipe.scheme.is_imported:
            # A known leak stays one, even if the next release lacks the train row that it is to.
            partitions = np.where(seen_in_import(parent)[0], TRAIN, partitions).astype(np.int8)
        # What every fold excluded was never used, and binds nothing.
        placed = (parent.partitions != EXCLUDED).any(axis=0)
        rows = parent.proteins.select(STATE)
        states = [history.select(STATE), rows if placed.all() else rows.filter(placed)]
        return cls(
            pa.concat_tables([table.cast(states[0].schema) for table in states]),
            np.hstack([earlier, partitions[:, placed]]),
            proteins,
        )

    @cached_property
    def current_row(self) -> Ints:
        """The protein that now has each state's accession, or -1."""
        return positions(self.states["accession"], self.proteins["accession"])

    @cached_property
    def same_sequence(self) -> Mask:
        """The states whose entry still has the same letters."""
        same, sequences = self.current_row >= 0, whole(self.proteins["sequence"])
        for start in range(0, len(same), _COMPARED_AT_ONCE):
            part = slice(start, start + _COMPARED_AT_ONCE)
            current = sequences.take(self.current_row[part].clip(0))
            same[part] &= numpy(pc.equal(current, self.states["sequence"][part]))
        return same

    def was_elsewhere(self, partitions: Partitions) -> Mask:
        """Per fold, the proteins whose accession once had another partition."""
        now = self.current_row
        differs = (now >= 0) & (self.partitions != ABSENT) & (self.partitions != partitions[:, now])
        return np.array([flags(now[fold], len(self.proteins)) for fold in differs])

    def not_repeated(self, partitions: Partitions) -> pa.Table:
        """The history of a version with these partitions: what it would otherwise forget."""
        now = self.current_row
        labels, earlier = (pc.binary_join(t["labels"], ";") for t in (self.proteins, self.states))
        same = self.same_sequence & numpy(pc.equal(labels.take(now.clip(0)), earlier))
        placed = (self.partitions != ABSENT) & (self.partitions != EXCLUDED)
        fold, state = np.nonzero(placed & ~(same & (partitions[:, now] == self.partitions)))
        # Filtered first, because `take` would copy all states into one chunk.
        needed = flags(state, len(self.states))
        history = (
            self.states.filter(needed)
            .take(np.cumsum(needed)[state] - 1)
            .add_column(0, "partition", pa.array(PARTITIONS).take(self.partitions[fold, state]))
            .add_column(0, "fold", [fold + 1])
        )
        return sorted_by(history.cast(SIDE_TABLES["history"]), "fold", "accession")
