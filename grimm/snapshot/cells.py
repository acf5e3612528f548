"""The text of a snapshot's cells, written and read back without loss."""

import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import TEXT, Column, concatenated, lines, whole
from grimm.base.cells import number_texts
from grimm.core.version import key_columns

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
