"""Read a snapshot. File names come from the layout, never from the manifest."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from grimm.base.arrays import TEXT, Column, Ints, first_true, lines, numpy, positions, sorted_by
from grimm.base.cells import VECTOR, json_vectors
from grimm.base.errors import CheckFailed, GrimmError
from grimm.base.files import read_parquet, sha256
from grimm.core import old_formats
from grimm.core.records import parsed, read_content
from grimm.core.targets import kind_of
from grimm.core.targets.kind import label_lists
from grimm.core.version import SIDE_TABLES, Version, row_keys
from grimm.protocols.partitions import PARTITIONS, TRAIN
from grimm.schemas.manifest import Manifest
from grimm.snapshot.layout import (
    ANNOTATIONS,
    MANIFEST,
    SIDE_FILES,
    Field,
    annotation_fields,
    as_written,
    fasta_headers,
    file_titles,
    own_field,
    partition_file,
    row_fields,
    tsv_cells,
)


def read_snapshot(folder: Path) -> Version:
    """The version in `folder`, checked against its checksums and its digest."""
    snapshot = Snapshot(folder)
    version = snapshot.version()
    if fault := next(filter(None, map(snapshot.checksum_fault, snapshot.data_files())), None):
        raise CheckFailed(f"{folder}: {fault}; run `grimm verify` on it")
    if version.rows_digest() != version.digest:
        raise CheckFailed(f"{folder}: its rows do not match its digest; run `grimm verify` on it")
    return version


def read_manifest(path: Path) -> Manifest:
    return parsed(Manifest, old_formats.manifest(read_content(path)), str(path))


def is_unedited(path: Path, checksum: str | None) -> bool:
    return sha256(path) == checksum or _before_crlf(path, checksum) is not None


def _before_crlf(path: Path, checksum: str | None) -> bytes | None:
    """The file as it was written, if git's `core.autocrlf` has changed its line ends since."""
    with path.open("rb") as file:
        if not file.readline().endswith(b"\r\n"):
            return None
    content = path.read_bytes().replace(b"\r\n", b"\n")
    return content if hashlib.sha256(content).hexdigest() == checksum else None


class Snapshot:
    def __init__(self, folder: Path) -> None:
        if not folder.exists():
            raise GrimmError(
                f"{folder}: there is no such snapshot folder. For a project's version, "
                "`grimm export` writes one"
            )
        if not (folder / MANIFEST).is_file():
            raise GrimmError(f"{folder}: not a snapshot, for it has no {MANIFEST}")
        self.folder = folder
        self.manifest = read_manifest(self.path(MANIFEST))
        self.fields = row_fields(self.manifest)
        self.key = [f.name for f in self.fields if f.name in ("accession", "coding_id")]
        self._later_folds = range(2, self.manifest.recipe.folds + 1)

    def path(self, name: str) -> Path:
        path = self.folder / name
        if not path.resolve().is_relative_to(self.folder.resolve()):
            raise CheckFailed(f"{path}: is a link out of the snapshot; copy the file itself")
        if not path.is_file():
            raise CheckFailed(f"{path}: is missing")
        return path

    def checksum_fault(self, name: str) -> str | None:
        listed, present = name in self.manifest.files, (self.folder / name).exists()
        if listed != present:
            return f"{name} is missing" if listed else f"{name} is not in the manifest"
        if listed and not is_unedited(self.path(name), self.manifest.files[name]):
            return f"{name} does not match its checksum"
        return None

    def data_files(self) -> list[str]:
        """The names that such a snapshot may hold its tables under."""
        folds = range(1, self.manifest.recipe.folds + 1)
        partitions = [name for fold in folds for name in self.partition_files(fold).values()]
        return [*partitions, ANNOTATIONS, *SIDE_FILES.values()]

    def partition_files(self, fold: int) -> dict[int, str]:
        names = {
            PARTITIONS.index(partition): partition_file(fold, partition, self.manifest.format)
            for partition in (*self.manifest.partitions, "excluded")
        }
        return {
            part: name
            for part, name in names.items()
            if PARTITIONS[part] != "excluded" or name in self.manifest.files
        }

    def version(self) -> Version:
        """Reads the rows from the first fold, and only the keys outside train from the others."""
        first = self._first_fold
        proteins = first.select([f.name for f in self.fields if not f.carried])
        kind, place = kind_of(self.manifest), proteins.column_names.index("target")
        proteins = proteins.set_column(place, "target", kind.from_cells(proteins["target"]))
        columns = pa.table(
            [first[field.name] for field in self.fields if field.carried],
            [column.name for column in self.manifest.columns],
        )
        keys = row_keys(proteins)
        partitions = np.full((self.manifest.recipe.folds, len(proteins)), TRAIN, np.int8)
        partitions[0] = numpy(first["partition"])
        later = [self._fold(number, self.key, skip=TRAIN) for number in self._later_folds]
        # One lookup for all folds, since each builds a hash table of the keys.
        found = positions(pa.chunked_array(map(row_keys, later), keys.type), keys)
        for number, fold in zip(self._later_folds, later, strict=True):
            rows, found = np.split(found, [len(fold)])
            self._refuse_unknown(fold, rows, f"split_{number}")
            self._refuse_repeats(fold, rows, number)
            partitions[number - 1, rows] = numpy(fold["partition"])
        sides = {name: self._side_table(name, keys) for name in SIDE_FILES}
        return Version(self.manifest, proteins, partitions, **sides, columns=columns)

    def fold_faults(self) -> Iterator[str]:
        """Where a later fold does not hold the first one's rows, letter for letter."""
        first = self._first_fold
        keys = row_keys(first)
        for number in self._later_folds:
            fold = self._fold(number, first.column_names)
            rows = positions(row_keys(fold), keys)
            self._refuse_repeats(fold, rows, number)
            if len(fold) != len(first) or (rows < 0).any():
                yield f"split_{number} does not hold the same {self.manifest.noun}s as split_1"
                continue
            for field in self.fields:
                expected = first[field.name].take(rows)
                if not fold[field.name].equals(expected):
                    differs = pc.not_equal(tsv_cells(fold[field.name]), tsv_cells(expected))
                    accession = fold["accession"][first_true(differs) or 0]
                    what = field.title if field.carried else field.name
                    yield f"split_{number}: the {what} of {accession} differs from split_1"

    def _fold(self, fold: int, columns: list[str], skip: int | None = None) -> pa.Table:
        """A fold's rows, file by file, with their `partition`."""
        tables = []
        for part, name in self.partition_files(fold).items():
            if part != skip:
                table = self._rows(name, [f for f in self.fields if f.name in columns])
                tables.append(
                    table.append_column("partition", [np.full(len(table), part, np.int8)])
                )
        return pa.concat_tables(tables)

    @cached_property
    def _first_fold(self) -> pa.Table:
        """Sorted by key."""
        fold = self._fold(1, [field.name for field in self.fields])
        if not len(fold):
            raise CheckFailed(f"{self.folder}: split_1 holds no rows")
        fold = fold.combine_chunks()  # frees the chunks before sorting makes another copy
        fold = sorted_by(fold, *self.key)
        keys = row_keys(fold)
        is_new = np.append(True, numpy(pc.not_equal(keys[1:], keys[:-1])))
        self._refuse_repeats(fold, is_new.cumsum(), 1)
        return fold

    def _refuse_repeats(self, fold: pa.Table, rows: Ints, number: int) -> None:
        """`rows` numbers the fold's keys, and is negative for an unknown one."""
        repeats = (rows >= 0) & (np.bincount(rows + 1)[rows + 1] > 1)
        if repeats.any():
            key = row_keys(fold)[int(repeats.argmax())]
            raise CheckFailed(f"{self.folder}: split_{number} holds {key} twice")

    def _refuse_unknown(self, table: pa.Table, rows: Ints, place: str) -> None:
        if (rows < 0).any():
            key = row_keys(table)[int(rows.argmin())]
            raise CheckFailed(f"{self.folder}: {place} holds {key}, which split_1 lacks")

    def _side_table(self, name: str, keys: pa.Array) -> pa.Table:
        schema, file = SIDE_TABLES[name], SIDE_FILES[name]
        if file not in self.manifest.files:
            return schema.empty_table()
        names = ["fold", *self.key, "reason"] if name == "reasons" else schema.names
        fields = [own_field(column, self.manifest) for column in names]
        table = self._table(file, [replace(f, carried=name == "terms") for f in fields])
        if name == "reasons":
            rows = positions(row_keys(table), keys)
            self._refuse_unknown(table, rows, file)
            table = table.append_column("row", [rows])
        allowed = {"fold": range(1, self.manifest.recipe.folds + 1), "partition": PARTITIONS}
        for column in allowed.keys() & schema.names:
            if unknown := set(pc.unique(table[column]).to_pylist()) - set(allowed[column]):
                raise CheckFailed(f"{self.folder / file}: there is no {column} {unknown.pop()}")
        return table.select(schema.names).cast(schema)

    def _rows(self, name: str, fields: list[Field]) -> pa.Table:
        if self.manifest.format != "fasta":
            return self._table(name, fields)
        path = self.path(name)
        annotations, known = self._annotations
        # GRIMM writes each record on two lines.
        content = _before_crlf(path, self.manifest.files.get(name)) or path.read_bytes()
        text = pa.array([content], pa.large_binary())
        try:
            parts = pc.split_pattern(text.cast(TEXT), "\n").flatten()
        except pa.ArrowInvalid:
            raise CheckFailed(f"{path}: not a snapshot's FASTA file: it is not UTF-8") from None
        headers, sequences = parts[:-1:2], parts[1::2]
        if len(parts) % 2 == 0 or parts[-1].as_py():
            raise CheckFailed(f"{path}: not a snapshot's FASTA file, with two lines per record")
        rows = positions(headers, known)
        if (rows < 0).any():
            unknown = headers[int(rows.argmin())].as_py()
            raise CheckFailed(f"{path}: {unknown[:60]!r} is no header of a row in {ANNOTATIONS}")
        table = annotations.take(rows).append_column("sequence", sequences)
        return table.select([field.name for field in fields])

    @cached_property
    def _annotations(self) -> tuple[pa.Table, pa.Array]:
        """The rows of a FASTA snapshot without their sequences, and their header lines."""
        table = self._table(ANNOTATIONS, annotation_fields(self.manifest))
        # Format 1 wrote ids as they are.
        ids = row_keys(table) if self.manifest.format_version == 1 else fasta_headers(table)
        return table, lines(">", ids, separator="", end="")

    def _table(self, name: str, fields: list[Field]) -> pa.Table:
        path = self.path(name)
        try:
            table = _parquet(path, fields) if path.suffix == ".parquet" else self._tsv(name, fields)
        except (pa.ArrowException, OSError, ValueError) as error:
            raise CheckFailed(f"{path}: not a snapshot's table: {str(error)[:200]}") from None
        columns = {}
        for field, column in zip(fields, table.columns, strict=True):
            if column.null_count and not field.carried:
                raise CheckFailed(f"{path}: a cell is null")
            columns[field.name] = label_lists(column) if field.name == "labels" else column
        return pa.table(columns)

    def _tsv(self, name: str, fields: list[Field]) -> pa.Table:
        path, titles = self.path(name), file_titles(fields, "tsv")
        types = {
            t: TEXT if f.type == VECTOR else f.type for t, f in zip(titles, fields, strict=True)
        }
        multiline = bool(self.manifest.columns) or path.name == SIDE_FILES["terms"]
        content = _before_crlf(path, self.manifest.files.get(name))
        with pa.BufferReader(content) if content else pa.OSFile(str(path)) as file:
            table = arrow_csv.read_csv(
                file,
                arrow_csv.ReadOptions(block_size=8 << 20),
                arrow_csv.ParseOptions(delimiter="\t", newlines_in_values=multiline),
                arrow_csv.ConvertOptions(
                    column_types=types, include_columns=titles, null_values=[""]
                ),
            )
        return pa.table(list(map(_values, fields, table.columns)), titles)


def _values(field: Field, cells: Column) -> Column:
    """From the cells of a TSV file."""
    if field.type == VECTOR:
        return json_vectors(cells)
    return as_written(cells) if field.carried and field.type == pa.string() else cells


def _parquet(path: Path, fields: list[Field]) -> pa.Table:
    types = {field.title: field.type for field in fields}
    return read_parquet(path, list(types)).select(list(types)).cast(pa.schema(types))
