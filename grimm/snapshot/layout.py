"""The files of a snapshot and their columns."""

from dataclasses import dataclass

import pyarrow as pa

from grimm.base.arrays import TEXT
from grimm.model.targets import kind_of
from grimm.model.version import SIDE_TABLES, free_names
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
    """GRIMM's name for it: one of `Version.proteins` or a side table, "value" or "column 1"."""
    title: str
    type: pa.DataType
    carried: bool = False


def own_field(name: str, manifest: Manifest) -> Field:
    title = kind_of(manifest).title if name == "labels" else _TITLES.get(name, name.capitalize())
    return Field(name, title, _TYPES.get(name, pa.string()))


def row_fields(manifest: Manifest) -> list[Field]:
    """The columns of a partition's file."""
    names = ["accession", "coding_id", "labels", "cluster", "status", "sequence"]
    if not manifest.coding:
        names = ["accession", "labels", "cluster", "sequence"]
    fields = [own_field(name, manifest) for name in names]
    taken = ["Reason", *(field.title for field in fields if field.name != "labels")]
    target = names.index("labels")
    if manifest.target is not None:
        (title,) = free_names([manifest.target], taken)
        fields[target] = Field("value", title, pa.float64())
    titles = free_names([c.name for c in manifest.columns], [*taken, fields[target].title])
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
