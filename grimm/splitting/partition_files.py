"""The files of a split that was made elsewhere, merged into one release."""

from dataclasses import dataclass, replace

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
    whole,
)
from grimm.base.cells import text_cells
from grimm.base.column_names import column_name, folded
from grimm.base.errors import GrimmError
from grimm.model.imported import renamed_in
from grimm.model.table import Table
from grimm.model.targets import KINDS
from grimm.model.version import PARTITIONS
from grimm.schemas.manifest import Origin
from grimm.schemas.recipe import Recipe
from grimm.sources.records import MADE_IDS, joined_cells, proteins_of
from grimm.sources.release import Release
from grimm.splitting.selection import with_roles
from grimm.splitting.target import read_target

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
        read_target(table, file.release, self.recipe, None)  # an error can still name this file
        self.first = self.first or file.release
        table = _named_alike(table, self.parts[0] if self.parts else table)
        written = whole(file.release.proteins["accession"]).cast(pa.string())
        in_fold = [whole(t["written"]) for t in self.listed if t["fold"][0].as_py() == file.fold]
        repeated = pc.is_in(written, whole(pa.chunked_array(in_fold, pa.string())))
        accessions = pc.if_else(repeated, renamed_in(file.partition, written), written)
        table = table.with_cells(table.roles.id_column or MADE_IDS, accessions)

        is_new = np.ones(len(accessions), bool)
        for part in self.parts:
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
            return ["No column was taken as the target; --labels or --target names one."]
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
    if ours.members[0].kind != theirs.members[0].kind:
        raise GrimmError(
            f"{table.place} holds {ours.members[0].kind} sequences, "
            f"but {first.place} holds {theirs.members[0].kind} sequences"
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
    return replace(tables[0], cells=pa.table(stacked, schema=schema), lines=lines)
