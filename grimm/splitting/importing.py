"""A split that was made elsewhere, as a version, with what leaks in it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import (
    TEXT,
    Column,
    Ints,
    distinct_rows,
    first_true,
    numpy,
    positions,
    sorted_by,
    whole,
)
from grimm.base.cells import text_cells
from grimm.base.column_names import column_name, folded
from grimm.base.errors import GrimmError
from grimm.core.imported import RELATED_TO_DROPPED, renamed_in, with_import_leaks
from grimm.core.members.wild_type import refuse_other_letters, wild_letters
from grimm.core.table import Table
from grimm.core.targets import KINDS
from grimm.core.targets.kind import no_labels
from grimm.core.version import SIDE_TABLES, Version, reasons_table
from grimm.protocols.partitions import EXCLUDED, PARTITIONS, TRAIN, Partitions, held_out
from grimm.schemas.manifest import Leakage, Origin
from grimm.schemas.recipe import Recipe
from grimm.similarity import Search
from grimm.sources.records import MADE_IDS, joined_cells, proteins_of
from grimm.sources.release import Release
from grimm.sources.roles import read_target, say_roles
from grimm.sources.split_column import stated_partitions
from grimm.splitting.assign import inherit
from grimm.splitting.build import (
    as_dealt,
    check_recipe,
    finished,
    link,
    with_some_clusters,
)
from grimm.splitting.past import ABSENT, STATE, Past
from grimm.splitting.selection import select, with_roles
from grimm.splitting.several import Mentions, refuse_unused_settings

# A version has one row for each id. Of a fold's files that list an id, the first in this order
# keeps it, so that predictions for the test proteins still match by id.
PRECEDENCE = ("test2", "test1", "test", "validation2", "validation", "train")


@dataclass(frozen=True)
class PartitionFile:
    fold: int
    partition: str
    release: Release


class FileMerger:
    """Collects each id's row from the first file that has it."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.first: Release | None = None
        self.parts: list[Table] = []
        self.origins: dict[tuple[int, int], Origin] = {}
        """By fold and partition."""
        self.dropped: list[pa.Table] = []
        self.listed: list[pa.Table] = []
        """`fold`, `partition`, `accession`, and the id as `written` in the file."""
        self.more_labels: list[pa.Table] = []
        """`accession` and `cell`, where another fold gives an id other labels."""

    def add(self, file: PartitionFile) -> None:
        table = with_roles(file.release, self.recipe)
        read_target(table)  # an error can still name this file
        self.first = self.first or file.release
        table = _named_alike(table, self.parts[0] if self.parts else table)
        written = whole(file.release.proteins["accession"]).cast(pa.string())
        in_fold = [whole(t["written"]) for t in self.listed if t["fold"][0].as_py() == file.fold]
        repeated = pc.is_in(written, whole(pa.chunked_array(in_fold, pa.string())))
        accessions = pc.if_else(repeated, renamed_in(file.partition, written), written)
        table = table.with_cells(table.roles.id_column or MADE_IDS, accessions)

        is_new = np.ones(len(accessions), bool)
        letters = wild_letters(table.roles, proteins_of(table))
        for part in self.parts:
            theirs = wild_letters(part.roles, proteins_of(part))
            refuse_other_letters(table.place, letters, part.place, theirs)
            earlier = positions(accessions, proteins_of(part)["accession"])
            again = np.flatnonzero(earlier >= 0)
            self._compare(table.take(again), part.take(earlier[again]))
            is_new[again] = False
        self.parts.append(table.take(np.flatnonzero(is_new)))

        self.origins[file.fold, PARTITIONS.index(file.partition)] = file.release.origin
        self.dropped.append(file.release.dropped)
        place = {"fold": np.full(len(written), file.fold, np.int32)}
        partition = pa.repeat(file.partition, len(written))
        self.listed.append(
            pa.table(place | {"partition": partition, "accession": accessions, "written": written})
        )

    def _compare(self, table: Table, earlier: Table) -> None:
        """Of the same ids in two folds. Labels add up; a sequence or a number must not differ."""
        roles = table.roles
        can_join = len(roles.target) == 1 and KINDS[roles.kind].has_labels
        for column in (str(roles.sequence), *roles.target):
            differs = pc.not_equal(table.text(column), earlier.text(column))
            if (row := first_true(differs)) is None:
                continue
            accessions = proteins_of(table)["accession"]
            if column == roles.sequence or not can_join:
                raise table.error(
                    row,
                    f"{accessions[row]} has another {column} in {earlier.place}. "
                    "Give --id none to make each row a record",
                )
            cells = pa.table({"accession": accessions, "cell": table.text(column)})
            self.more_labels.append(cells.filter(differs))

    def release(self) -> Release:
        assert self.first is not None
        table = _stacked(self.parts)
        table = table.take(numpy(pc.sort_indices(proteins_of(table)["accession"])).astype(np.int64))
        if self.more_labels:
            more, (column,) = pa.concat_tables(self.more_labels), table.roles.target
            again = positions(more["accession"], proteins_of(table)["accession"])
            row: Ints = np.concatenate([np.arange(len(table)), again])
            cells = pa.concat_arrays([whole(table.text(column)), whole(more["cell"])])
            table = table.with_cells(column, joined_cells(row, cells, len(table)))
        dropped = distinct_rows(pa.concat_tables(self.dropped))
        return replace(self.first, origin=self._origin(), table=table, dropped=dropped)

    def _origin(self) -> Origin:
        origins = [self.origins[place] for place in sorted(self.origins)]
        licenses = {origin.license for origin in origins}
        return origins[0].model_copy(
            update={
                "sources": [source for origin in origins for source in origin.sources],
                "license": licenses.pop() if len(licenses) == 1 else "unknown",
                "credits": list(dict.fromkeys(c for each in origins for c in each.credits)),
            }
        )

    def notes(self) -> list[str]:
        if not self.parts[0].roles.target:
            return [_NO_TARGET]
        if not self.more_labels:
            return []
        ids = pc.unique(pa.concat_tables(self.more_labels)["accession"])
        return [
            f"Ids whose labels differ between folds: {len(ids):,}, such as {ids[0]}. "
            "Each now has all of its labels in every fold."
        ]


def _named_alike(table: Table, first: Table) -> Table:
    """Under the names and roles of the first file, which may spell them another way."""
    ours, theirs = table.roles, first.roles
    if ours.kind_of_rows != theirs.kind_of_rows:
        raise GrimmError(
            f"{table.place} holds {ours.kind_of_rows} sequences, "
            f"but {first.place} holds {theirs.kind_of_rows} sequences"
        )
    if list(map(column_name, ours.target)) != list(map(column_name, theirs.target)):
        here, there = (
            " and ".join(f"'{name}'" for name in each.target) or "no column"
            for each in (ours, theirs)
        )
        raise GrimmError(
            f"{table.place} has its labels in {here}, but {first.place} in {there}; "
            "give all files the same column"
        )
    by_role = [
        (ours.id_column or MADE_IDS, theirs.id_column or MADE_IDS),
        (ours.sequence, theirs.sequence),
        *zip(ours.target, theirs.target, strict=True),
        (ours.clusters, theirs.clusters or ours.clusters),
    ]
    spelt = {folded(name): name for name in first.others}
    names: dict[str | None, str | None] = dict(by_role)
    for name in (name for name in table.names if name not in names):
        alike = name if name in first.names else spelt.get(folded(name), name)
        names[name] = f"{name} (other)" if alike in names.values() else alike
    fields = [field.with_name(names[field.name]) for field in table.cells.schema]
    return replace(
        table, cells=pa.table(table.cells.columns, schema=pa.schema(fields)), roles=theirs
    )


def _stacked(tables: list[Table]) -> Table:
    """All rows under all columns. A column is text unless it has one type in every table."""
    fields = {field.name: field for table in reversed(tables) for field in table.cells.schema}
    stacked: dict[str, Column] = {}
    for name in dict.fromkeys(name for table in tables for name in table.names):
        parts = [
            each.cells[name]
            if name in each.names
            else pa.chunked_array([pa.repeat(pa.scalar("", TEXT), len(each))])
            for each in tables
        ]
        if len({part.type for part in parts}) > 1:
            parts = [text_cells(part) for part in parts]
        stacked[name] = pa.chunked_array([c for part in parts for c in part.chunks], parts[0].type)
    schema = pa.schema(fields[name].with_type(cells.type) for name, cells in stacked.items())
    lines = np.concatenate([table.lines for table in tables])
    return replace(tables[0], cells=pa.table(stacked, schema=schema), lines=lines, positions=None)


RECIPE_NAME = "imported"
_UNLISTED = "no file of this fold lists it"
_UNPLACED = "the file puts it in no partition"
_NO_TARGET = "No column was taken as the target; --labels or --target names one."


def imported_version(
    files: Iterable[PartitionFile], recipe: Recipe, search: Search | None
) -> Version:
    """`files` come fold by fold, in the order of PRECEDENCE. Only one is needed at a time."""
    merger = FileMerger(recipe)
    for file in files:
        merger.add(file)
    release, listed = merger.release(), pa.concat_tables(merger.listed)
    return _version(release, listed, recipe, search, _UNLISTED, merger.notes())


def version_of_column(
    release: Release, column: str, recipe: Recipe, search: Search | None
) -> Version:
    """The version that a column of partitions or of fold numbers states."""
    table = with_roles(release, recipe)
    column = table.named(column, "for the partitions")
    if column in (table.roles.id_column, table.roles.sequence, *table.roles.target):
        raise GrimmError(f"{table.place}: '{column}' cannot hold the partitions and something else")
    partitions, notes = stated_partitions(table, column)
    fold, row = np.nonzero(partitions != EXCLUDED)
    accessions = whole(release.proteins["accession"]).cast(pa.string()).take(row)
    listed = {
        "fold": (fold + 1).astype(np.int32),
        "partition": pa.array(PARTITIONS).take(partitions[fold, row]),
        "accession": accessions,
        "written": accessions,
    }
    names = tuple(PARTITIONS[part] for part in np.unique(partitions[fold, row]))
    recipe = recipe.model_copy(update={"folds": len(partitions), "imported_partitions": names})
    notes += [] if table.roles.target else [_NO_TARGET]
    return _version(release, pa.table(listed), recipe, search, _UNPLACED, notes)


def _version(
    release: Release,
    listed: pa.Table,
    recipe: Recipe,
    search: Search | None,
    why_excluded: str,
    on_reading: list[str],
) -> Version:
    """`listed` is as in `FileMerger`."""
    check_recipe(recipe, None)
    selected = select(release, recipe)
    say_roles(selected.source, keeps=True)
    refuse_unused_settings(release, recipe, selected)
    search = replace(search or Search(), engine=recipe.engine)
    partitions = _stated(listed, selected.table, recipe.folds)
    history = _not_under_their_ids(listed, release, selected.proteins)
    about: dict[str, Any] = {"recipe_name": RECIPE_NAME, "method": 0, "notes": on_reading}
    if selected.source.roles.several_members:
        mentions = Mentions.of(selected, None, recipe, search)
        reasons = reasons_table(np.where(partitions == EXCLUDED, 0, -1), pa.array([why_excluded]))
        dealt = mentions.dealt(selected, recipe, partitions, reasons)
        version = finished(release, recipe, selected, dealt, history, about)
        notes = [_shared_members(version), *version.record.notes]
        return replace(version, record=version.record.model_copy(update={"notes": notes}))

    recipe, remarks = with_some_clusters(release, recipe, selected)
    past = _dropped_train(listed, release.proteins, selected.proteins, recipe.folds)
    linked = link(release, selected, recipe, search, past)
    trained = inherit(linked, recipe.folds).trained
    reason = np.select([partitions == EXCLUDED, trained & held_out(partitions)], [0, 1], -1)
    reasons = reasons_table(reason, pa.array([why_excluded, RELATED_TO_DROPPED]))
    dealt = as_dealt(release, recipe, linked, partitions, reasons)
    version = finished(release, recipe, selected, dealt, history, about | {"notes": remarks})
    counts = with_import_leaks(version.record.counts, version)
    notes = [*_leaks(version, counts.leakage, listed), *on_reading, *version.record.notes]
    record = version.record.model_copy(update={"counts": counts, "notes": notes})
    return replace(version, record=record)


def _shared_members(version: Version) -> str:
    shared, held = (
        version.record.counts.leakage.cluster_in_train,
        held_out(version.partitions).sum(),
    )
    return (
        f"Of {held:,} held-out rows in all folds, {shared:,} have a member in the cluster of a "
        "labelled train row's. `grimm audit` counts those with direct links, also to dropped rows."
    )


def _stated(listed: pa.Table, table: pa.Table, folds: int) -> Partitions:
    row = positions(listed["accession"], table["accession"])
    part = positions(listed["partition"], pa.array(PARTITIONS))
    partitions = np.full((folds, len(table)), EXCLUDED, np.int8)
    partitions[numpy(listed["fold"])[row >= 0] - 1, row[row >= 0]] = part[row >= 0]
    return partitions


def _dropped_train(listed: pa.Table, source: pa.Table, kept: pa.Table, folds: int) -> Past | None:
    """The train rows that are not among the `kept`. Their relatives leak all the same."""
    lost = listed.filter(positions(listed["accession"], kept["accession"]) < 0)
    lost = lost.filter(pc.equal(lost["partition"], "train"))
    if not len(lost):
        return None
    row, state = np.unique(positions(lost["accession"], source["accession"]), return_inverse=True)
    partitions = np.full((folds, len(row)), ABSENT, np.int8)
    partitions[numpy(lost["fold"]) - 1, state] = TRAIN
    states = (
        source.select(["accession", "sequence"])
        .take(row)
        .add_column(1, "labels", no_labels(len(row)))
    )
    schema = SIDE_TABLES["history"].empty_table().select(STATE).schema
    return Past(states.cast(schema), partitions, kept)


def _not_under_their_ids(listed: pa.Table, release: Release, kept: pa.Table) -> pa.Table:
    """The rows that were renamed, or dropped for want of a label, as history.

    Models have trained on them all the same, and a version that continues this one must know.
    """
    row = pc.index_in(listed["accession"], whole(kept["accession"]))
    hidden = pc.or_(row.is_null(), pc.not_equal(listed["accession"], listed["written"]))
    listed, row = listed.filter(hidden), row.filter(hidden)
    source = positions(listed["accession"], release.proteins["accession"])
    history = {
        "fold": listed["fold"],
        "partition": listed["partition"],
        "accession": listed["written"],
        "labels": kept["labels"].take(row).fill_null([]),
        "sequence": release.proteins["sequence"].take(source),
    }
    return sorted_by(
        pa.table(history).cast(SIDE_TABLES["history"]), "fold", "accession", "partition"
    )


def _leaks(version: Version, leakage: Leakage, listed: pa.Table) -> list[str]:
    """What the held-out rows share with train, in words."""
    identity = version.record.recipe.identity
    held = f"{int(held_out(version.partitions).sum()):,} held-out {version.record.noun}s"
    if version.folds > 1:
        held += " (summed over the folds)"
    level = f" at identity {identity:g}" if identity else ""
    if leakage.cluster_in_train or leakage.sequence_in_train:
        notes = [
            f"This split leaks. Of its {held}, {leakage.sequence_in_train:,} had an identical "
            f"sequence in train, and {leakage.cluster_in_train:,} shared a cluster{level} with it."
        ]
    else:
        notes = [f"None of its {held} shares a sequence or a cluster{level} with train."]
    if (engine := version.record.engine) is None:
        notes[0] += " The sequences were not aligned, so relatives may have been missed."
    elif not engine.exhaustive:
        notes[0] += f" The search was heuristic ({engine.name}), and may have missed relatives."
    if leakage.test2_label_in_train:
        notes.append(f"In test2, with a label that train has: {leakage.test2_label_in_train:,}.")
    renamed = listed.filter(pc.field("accession") != pc.field("written"))
    if len(renamed):
        notes.append(
            f"Ids in several partitions of a fold: {len(pc.unique(renamed['written'])):,}. "
            "The test row keeps the id, and the others are named after their partition, such as "
            f"{renamed['accession'][0]}."
        )
    return notes
