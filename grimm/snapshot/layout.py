"""The files of a snapshot, their columns, and the text of their cells."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import TEXT, Column, concatenated, lines, whole
from grimm.base.cells import VECTOR, json_texts, named_type, number_texts
from grimm.core.targets import kind_of
from grimm.core.version import SIDE_TABLES, free_names, key_columns
from grimm.schemas.manifest import Manifest

MANIFEST = "manifest.json"
CARD = "README.md"
CROISSANT = "croissant.json"
# FASTA holds only ids and sequences, so a FASTA snapshot lists the other columns here.
ANNOTATIONS = "annotations.tsv"
# Which links a heuristic search finds can vary, and a snapshot's bytes must not.
SIDE_FILES = {name: f"{name}.tsv" for name in SIDE_TABLES if name != "links"}

_TITLES = {"accession": "Entry", "coding_id": "Coding ID"}
_TYPES = {"fold": pa.int32(), "line": pa.int64(), "position": pa.int64(), "sequence": TEXT}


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
    taken += ["New"] if manifest.several_members else []
    (title,) = free_names([kind.title or str(manifest.target)], taken)
    cells = kind.cells(pa.array([], kind.type))
    fields.insert(names.index("target"), Field("target", title, cells.type))
    titles = free_names([column.name for column in manifest.columns], [*taken, title])
    return fields + [
        Field(f"column {number}", title, named_type(column.type), carried=True)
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


# What a spreadsheet would run as a call. Such a cell gains a leading apostrophe, and so does one
# that would then look the same.
_FORMULA = r"'*\s*(?:[=@]|[+-](?s:.*)[(|!])"
ESCAPED_FORMULA = f"^'({_FORMULA})"


def as_text(cells: Column) -> Column:
    """Keep a user's text from running as a formula."""
    return pc.replace_substring_regex(cells, f"^({_FORMULA})", r"'\1", max_replacements=1)


def as_written(cells: Column) -> Column:
    """Undo `as_text`."""
    return pc.replace_substring_regex(cells, ESCAPED_FORMULA, r"\1", max_replacements=1)


def joined(column: Column) -> Column:
    return pc.binary_join(column, ";") if pa.types.is_list(column.type) else column


def tsv_header(titles: list[str]) -> bytes:
    return ("\t".join(tsv_cells(as_text(pa.array(titles))).to_pylist()) + "\n").encode()


def tsv_lines(table: pa.Table) -> pa.Array:
    """Arrow's own writer quotes every text cell or none; `cut` and `awk` users want few."""
    named = zip(table.column_names, table.columns, strict=True)
    return lines(*(cells if name == "sequence" else tsv_cells(cells) for name, cells in named))


def tsv_cells(column: Column) -> Column:
    if pa.types.is_floating(column.type):
        column = number_texts(column)
    if column.type == VECTOR:
        column = json_texts(column)
    cells = whole(joined(column).cast(TEXT).fill_null(""))
    text = concatenated(cells).to_pybytes()
    if not any(special in text for special in (b'"', b"\t", b"\n", b"\r")):
        return cells
    quoted = lines('"', pc.replace_substring(cells, '"', '""'), '"', separator="", end="")
    return pc.if_else(pc.match_substring_regex(cells, r'["\t\n\r]'), quoted, cells)


def fasta_headers(rows: pa.Table) -> pa.Array:
    """Each row's id, then its coding id if it has one.

    Programs read a FASTA id up to the first space. So spaces are written as in a URL, and the
    id follows as it is in a field that GRIMM reads.
    """
    ids, *coding_ids = rows.select(key_columns(rows)).columns
    headers = lines(pc.replace_substring(ids, " ", "%20"), *coding_ids, end="")
    with_field = lines(headers, ids, separator=" Entry=", end="")
    return pc.if_else(whole(pc.match_substring(ids, " ")), with_field, headers)
