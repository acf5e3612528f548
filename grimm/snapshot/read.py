"""Read a snapshot. File names come from the layout, never from the manifest."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from grimm.base.arrays import TEXT, first_true, numpy, positions, whole
from grimm.base.errors import CheckFailed, GrimmError
from grimm.base.files import read_parquet, sha256
from grimm.model.records import read_record
from grimm.model.version import PARTITIONS, SIDE_TABLES, TRAIN, Version, row_digest, row_keys
from grimm.schemas.manifest import Manifest
from grimm.snapshot.layout import ANNOTATIONS, MANIFEST, column_title, partition_file, row_columns
from grimm.sources.fasta import read_fasta

_TYPES = {"fold": pa.int32(), "line": pa.int64(), "sequence": TEXT}


def read_snapshot(folder: Path) -> Version:
    """The version in `folder`, checked against its checksums and its digest."""
    snapshot = Snapshot(folder)
    with ThreadPoolExecutor(1) as meanwhile:
        faults = meanwhile.map(snapshot.checksum_fault, snapshot.data_files())
        version = snapshot.version()
        if fault := next(filter(None, faults), None):
            raise CheckFailed(f"{folder}: {fault}; run `grimm verify` on it")
    if row_digest(version.proteins, version.partitions, version.history) != version.digest:
        raise CheckFailed(f"{folder}: its rows do not match its digest; run `grimm verify` on it")
    return version


class Snapshot:
    def __init__(self, folder: Path) -> None:
        if not (folder / MANIFEST).is_file():
            raise GrimmError(f"{folder}: not a snapshot, for it has no {MANIFEST}")
        self.folder = folder
        self.manifest = read_record(Manifest, self.path(MANIFEST))
        self.columns = row_columns(self.manifest)
        self.key = [name for name in self.columns if name in ("accession", "coding_id")]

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
        if listed and sha256(self.path(name)) != self.manifest.files[name]:
            return f"{name} does not match its checksum"
        return None

    def data_files(self) -> list[str]:
        """The names that such a snapshot may hold its tables under."""
        folds = range(1, self.manifest.recipe.folds + 1)
        partitions = [name for fold in folds for name in self.partition_files(fold).values()]
        return [*partitions, ANNOTATIONS, *(f"{name}.tsv" for name in SIDE_TABLES)]

    def partition_files(self, fold: int) -> dict[int, str]:
        names = {
            PARTITIONS.index(partition): partition_file(fold, partition, self.manifest.format)
            for partition in (*self.manifest.recipe.partitions, "excluded")
        }
        return {
            part: name
            for part, name in names.items()
            if PARTITIONS[part] != "excluded" or name in self.manifest.files
        }

    def fold(self, fold: int, columns: list[str], skip: int | None = None) -> pa.Table:
        """A fold's rows, sorted by key, with their `partition`."""
        tables = []
        for part, name in self.partition_files(fold).items():
            if part != skip:
                table = self._rows(name, columns)
                tables.append(
                    table.append_column("partition", [np.full(len(table), part, np.int8)])
                )
        rows = pa.concat_tables(tables).sort_by([(name, "ascending") for name in self.key])
        keys = row_keys(rows)
        if (twice := first_true(pc.equal(keys[1:], keys[:-1])) if len(keys) else None) is not None:
            raise CheckFailed(f"{self.folder}: split_{fold} holds {keys[twice]} twice")
        return rows

    def version(self) -> Version:
        """Reads the rows from the first fold, and only the keys outside train from the others."""
        first = self.fold(1, self.columns)
        if not len(first):
            raise CheckFailed(f"{self.folder}: split_1 holds no rows")
        proteins = first.drop_columns("partition").combine_chunks()
        keys = row_keys(proteins)
        partitions = np.full((self.manifest.recipe.folds, len(proteins)), TRAIN, np.int8)
        partitions[0] = numpy(first["partition"])
        for number, fold in enumerate(partitions[1:], 2):
            rest = self.fold(number, self.key, skip=TRAIN)
            fold[self._row_numbers(rest, keys, f"split_{number}")] = numpy(rest["partition"])
        sides = {name: self._side_table(name, keys) for name in SIDE_TABLES}
        return Version(self.manifest, proteins, partitions, **sides)

    def _row_numbers(self, table: pa.Table, keys: pa.Array, place: str) -> np.ndarray:
        rows = positions(wanted := row_keys(table), keys)
        if (rows < 0).any():
            stranger = wanted[int(rows.argmin())]
            raise CheckFailed(f"{self.folder}: {place} holds {stranger}, which split_1 lacks")
        return rows

    def _side_table(self, name: str, keys: pa.Array) -> pa.Table:
        schema, file = SIDE_TABLES[name], f"{name}.tsv"
        if file not in self.manifest.files:
            return schema.empty_table()
        if name == "reasons":
            table = self._table(file, ["fold", *self.key, "reason"])
            table = table.append_column("row", [self._row_numbers(table, keys, file)])
        else:
            table = self._table(file, schema.names)
        allowed = {"fold": range(1, self.manifest.recipe.folds + 1), "partition": PARTITIONS}
        for column in allowed.keys() & schema.names:
            if strange := set(pc.unique(table[column]).to_pylist()) - set(allowed[column]):
                raise CheckFailed(f"{self.folder / file}: there is no {column} {strange.pop()}")
        return table.select(schema.names).cast(schema)

    def _rows(self, name: str, columns: list[str]) -> pa.Table:
        if self.manifest.format != "fasta":
            return self._table(name, columns)
        path = self.path(name)
        annotations = self._table(ANNOTATIONS, [c for c in columns if c != "sequence"])
        if not path.stat().st_size:
            return annotations[:0].append_column("sequence", pa.array([], TEXT)).select(columns)
        records = read_fasta(path)
        rows = positions(records["header"].cast(TEXT), row_keys(annotations))
        if (rows < 0).any():
            raise CheckFailed(
                f"{path}: {records['header'][int(rows.argmin())]} is not in {ANNOTATIONS}"
            )
        return annotations.take(rows).append_column("sequence", records["sequence"]).select(columns)

    def _table(self, name: str, columns: list[str]) -> pa.Table:
        path = self.path(name)
        types = {column_title(c, self.manifest): _TYPES.get(c, pa.string()) for c in columns}
        try:
            if path.suffix == ".parquet":
                table = read_parquet(path, list(types)).cast(pa.schema(types))
            else:
                with pa.OSFile(str(path)) as file:
                    table = arrow_csv.read_csv(
                        file,
                        arrow_csv.ReadOptions(block_size=8 << 20),
                        arrow_csv.ParseOptions(delimiter="\t"),
                        arrow_csv.ConvertOptions(column_types=types, include_columns=list(types)),
                    )
        except (pa.ArrowException, OSError, ValueError) as error:
            raise CheckFailed(f"{path}: not a snapshot's table: {str(error)[:200]}") from None
        if any(column.null_count for column in table.columns):
            raise CheckFailed(f"{path}: a cell is null")
        table = table.rename_columns(columns)
        if "labels" not in columns:
            return table
        cells = whole(table["labels"])
        labels = pc.if_else(
            pc.equal(cells, ""), pa.scalar([], pa.list_(pa.string())), pc.split_pattern(cells, ";")
        )
        return table.set_column(columns.index("labels"), "labels", labels)
