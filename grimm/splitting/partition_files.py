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
    with_column,
)
from grimm.base.cells import Rows, known_as, text_cells
from grimm.base.errors import GrimmError
from grimm.model.imported import renamed_in
from grimm.model.version import PARTITIONS
from grimm.schemas.manifest import Origin
from grimm.schemas.recipe import Recipe
from grimm.sources.release import Release
from grimm.sources.repeated_ids import joined_cells
from grimm.splitting.target import read_target

# A version has one row for each id. Of a fold's files that list an id, the first in this order
# keeps it, so that predictions for the test proteins still match by id.
PRECEDENCE = ("test2", "test1", "test", "validation", "train")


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
        self.target_columns: list[str] = []
        self.parts: list[Rows] = []
        self.origins: dict[tuple[int, int], Origin] = {}
        """By fold and partition."""
        self.dropped: list[pa.Table] = []
        self.listed: list[pa.Table] = []
        """`fold`, `partition`, `accession`, and the id as `written` in the file."""
        self.more_labels: list[pa.Table] = []
        """`accession` and `cell`, where another fold gives an id other labels."""

    def add(self, file: PartitionFile) -> None:
        self._check_like_the_first(file.release)
        rows = file.release.rows
        written = whole(rows.table["accession"]).cast(pa.string())
        in_fold = [whole(t["written"]) for t in self.listed if t["fold"][0].as_py() == file.fold]
        repeated = pc.is_in(written, whole(pa.chunked_array(in_fold, pa.string())))
        accessions = pc.if_else(repeated, renamed_in(file.partition, written), written)
        rows = replace(rows, table=with_column(rows.table, "accession", accessions))

        is_new = np.ones(len(accessions), bool)
        for part in self.parts:
            earlier = positions(accessions, part.table["accession"])
            again = np.flatnonzero(earlier >= 0)
            self._compare(rows.take(again), part.take(earlier[again]))
            is_new[again] = False
        self.parts.append(rows.take(np.flatnonzero(is_new)))
        self.origins[file.fold, PARTITIONS.index(file.partition)] = file.release.origin
        self.dropped.append(file.release.dropped)
        place = {"fold": np.full(len(written), file.fold, np.int32)}
        partition = pa.repeat(file.partition, len(written))
        self.listed.append(
            pa.table(place | {"partition": partition, "accession": accessions, "written": written})
        )

    def _check_like_the_first(self, release: Release) -> None:
        # Reading the target here makes an error in a cell name the file that holds it.
        columns = read_target(release.rows, release, self.recipe, None).columns
        if self.first is None:
            self.first, self.target_columns = release, columns
        if release.molecule != self.first.molecule:
            raise GrimmError(
                f"{release.place} holds {release.molecule} sequences, "
                f"but {self.first.place} holds {self.first.molecule} sequences"
            )
        if columns != self.target_columns:
            ours, theirs = (
                " and ".join(f"'{each.rows.written(name)}'" for name in names) or "no column"
                for each, names in ((release, columns), (self.first, self.target_columns))
            )
            raise GrimmError(
                f"{release.place} has its labels in {ours}, but {self.first.place} in {theirs}; "
                "give all files the same column"
            )

    def _compare(self, rows: Rows, earlier: Rows) -> None:
        """Of the same ids in two folds. Labels add up; a sequence or a number must not differ."""
        can_join = len(self.target_columns) == 1 and self.recipe.target is None
        for column in ("sequence", *self.target_columns):
            differs = pc.not_equal(rows.text(column), earlier.text(column))
            if (row := first_true(differs)) is None:
                continue
            accessions = rows.table["accession"]
            if column == "sequence" or not can_join:
                raise rows.error(
                    row,
                    f"{accessions[row]} has another {rows.written(column)} in {earlier.path}. "
                    "Give --id none to make each row a record",
                )
            cells = pa.table({"accession": accessions, "cell": rows.text(column)})
            self.more_labels.append(cells.filter(differs))

    def release(self) -> Release:
        assert self.first is not None
        carried = [part.columns for part in self.parts]
        lengths = [len(part.table) for part in self.parts]
        table = _stacked([part.table for part in self.parts], lengths)
        assert table is not None
        rows = Rows(self.first.place, table, _stacked(carried, lengths))
        rows = rows.take(numpy(pc.sort_indices(table["accession"])).astype(np.int64))
        if self.more_labels:
            more, (column,) = pa.concat_tables(self.more_labels), self.target_columns
            size = len(table)
            row: Ints = np.concatenate(
                [np.arange(size), positions(more["accession"], rows.table["accession"])]
            )
            cells = pa.concat_arrays([whole(rows.text(column)), whole(more["cell"])])
            rows = rows.with_cells(column, joined_cells(row, cells, size))
        return replace(
            self.first,
            origin=self._origin(),
            proteins=rows.table,
            columns=rows.columns,
            dropped=distinct_rows(pa.concat_tables(self.dropped)),
        )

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
        if not self.target_columns:
            return ["No column was taken as the target; --labels or --target names one."]
        if not self.more_labels:
            return []
        ids = pc.unique(pa.concat_tables(self.more_labels)["accession"])
        return [
            f"Ids whose labels differ between folds: {len(ids):,}, such as {ids[0]}. "
            "Each now has all of its labels in every fold."
        ]


def _stacked(tables: list[pa.Table | None], lengths: list[int]) -> pa.Table | None:
    """All rows under all columns. A column is text unless it has one type in every table."""
    fields: dict[str, pa.Field] = {}
    by_key: list[dict[str, pa.ChunkedArray]] = []
    for table in tables:
        by_key.append({})
        if table is None:
            continue
        for field, column in zip(table.schema, table.columns, strict=True):
            key = known_as(field) or field.name
            fields.setdefault(key, field)
            by_key[-1][key] = column
    stacked: list[Column] = []
    for key in fields:
        parts = [
            each[key] if key in each else pa.chunked_array([pa.repeat(pa.scalar("", TEXT), length)])
            for each, length in zip(by_key, lengths, strict=True)
        ]
        if len({part.type for part in parts}) > 1:
            parts = [text_cells(part) for part in parts]
        stacked.append(pa.chunked_array([c for part in parts for c in part.chunks], parts[0].type))
    typed = [field.with_type(c.type) for field, c in zip(fields.values(), stacked, strict=True)]
    return pa.table(stacked, schema=pa.schema(typed)) if fields else None
