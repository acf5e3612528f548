"""The files of a snapshot and their columns."""

from grimm.schemas.manifest import VersionRecord

MANIFEST = "manifest.json"
CARD = "README.md"
CROISSANT = "croissant.json"
# FASTA holds no labels or clusters, so a FASTA snapshot lists them here.
ANNOTATIONS = "annotations.tsv"

_TITLES = {"accession": "Entry", "coding_id": "Coding ID", "old": "Old", "current": "Current"}


def column_title(column: str, record: VersionRecord) -> str:
    if column == "labels":
        return "EC number" if record.label_kind == "ec" else "Labels"
    return _TITLES.get(column, column.capitalize())


def row_columns(record: VersionRecord) -> list[str]:
    if record.molecule == "nucleotide":
        return ["accession", "coding_id", "labels", "cluster", "status", "sequence"]
    return ["accession", "labels", "cluster", "sequence"]


def partition_file(fold: int, partition: str, format: str) -> str:
    return f"split_{fold}/{partition}.{format}"
