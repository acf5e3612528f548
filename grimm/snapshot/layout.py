"""The files of a snapshot and their columns."""

from dataclasses import dataclass

import pyarrow as pa

from grimm.base.arrays import TEXT
from grimm.core.targets import kind_of
from grimm.core.version import SIDE_TABLES, free_names
from grimm.schemas.manifest import Manifest
from grimm.snapshot.cells import as_text

MANIFEST = "manifest.json"
CARD = "README.md"
CROISSANT = "croissant.json"
# FASTA holds only ids and sequences, so a FASTA snapshot lists the other columns here.
ANNOTATIONS = "annotations.tsv"
# Which links a heuristic search finds can vary, and a snapshot's bytes must not.
SIDE_FILES = {name: f"{name}.tsv" for name in SIDE_TABLES if name != "links"}

_TITLES = {"accession": "Entry", "coding_id": "Coding ID"}
_TYPES = {"fold": pa.int32(), "line": pa.int64(), "sequence": TEXT}


@dataclass(frozen=True)
class Field:
    """A column of a snapshot's table."""

    name: str
    """GRIMM's name for it: one of `Version.table` or of a side table, or "column 1"."""
    title: str
    type: pa.DataType
    carried: bool = False


def own_field(name: str, manifest: Manifest) -> Field:
    title = _TITLES.get(name, name.capitalize())
    if name == "labels":
        title = kind_of(manifest).title or title
    return Field(name, title, _TYPES.get(name, pa.string()))


def row_fields(manifest: Manifest) -> list[Field]:
    """The columns of a partition's file."""
    names = ["accession", "coding_id", "target", "cluster", "status", "sequence"]
    if not manifest.coding:
        names = ["accession", "target", "cluster", "sequence"]
    fields = [own_field(name, manifest) for name in names if name != "target"]
    kind, taken = kind_of(manifest), ["Reason", *(field.title for field in fields)]
    (title,) = free_names([kind.title or str(manifest.target)], taken)
    cells = kind.cells(pa.array([], kind.type))
    fields.insert(names.index("target"), Field("target", title, cells.type))
    titles = free_names([column.name for column in manifest.columns], [*taken, title])
    return fields + [
        Field(f"column {number}", title, pa.type_for_alias(column.type), carried=True)
        for number, (title, column) in enumerate(zip(titles, manifest.columns, strict=True), 1)
    ]


def annotation_fields(manifest: Manifest) -> list[Field]:
    return [field for field in row_fields(manifest) if field.name != "sequence"]


def file_titles(fields: list[Field], format: str) -> list[str]:
    """The header as a file of that format has it."""
    titles = [field.title for field in fields]
    return titles if format == "parquet" else as_text(pa.array(titles)).to_pylist()


def partition_file(fold: int, partition: str, format: str) -> str:
    return f"split_{fold}/{partition}.{format}"
