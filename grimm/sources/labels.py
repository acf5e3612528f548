"""Labels from the cells of a column: EC numbers, or anything else."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.cells import BLANKS, Rows, items, parsed_lists

COMPLETE_EC = re.compile(r"\d+\.\d+\.\d+\.n?\d+", re.ASCII)
_PARTIAL_EC = re.compile(r"[1-9-](\.([1-9]\d?|n\d*|-)){0,3}\.?", re.ASCII)
_FOUR_FIELDS = re.compile(r"\d+(\.(n?\d+|-)){3}", re.ASCII)
_SPREADSHEET_VALUE = re.compile(r"[\d.:/ e+,-]+|\d+-[a-z]{3}(-\d+)?|[a-z]{3}-\d+")


def ec_numbers(cell: str) -> list[str]:
    """The complete and the partial EC numbers in a cell."""
    if cell.lower() in BLANKS:
        return []
    if re.fullmatch(r"\d{1,3}(,\d{3})+|\d,\d+", cell):
        raise _not_ec(cell)
    unprefixed = re.sub(r"\be\.?c\.?(?![a-z])[\s:_-]*", " ", cell.lower())
    numbers = [word for word in re.findall(r"[^\s;,|\[\]'\"]+", unprefixed) if word not in BLANKS]
    for number in numbers:
        if not (_FOUR_FIELDS.fullmatch(number) or _PARTIAL_EC.fullmatch(number)):
            raise _not_ec(cell)
    return numbers


def _not_ec(cell: str) -> ValueError:
    if _SPREADSHEET_VALUE.fullmatch(cell.lower()):
        return ValueError(
            f"{cell[:60]!r} is not an EC number. A spreadsheet may have turned one into a date "
            "or a number: import that column as text"
        )
    return ValueError(f"{cell[:60]!r} is not an EC number such as 1.1.1.1")


def complete_ec_numbers(cell: str) -> list[str]:
    return [number for number in ec_numbers(cell) if COMPLETE_EC.fullmatch(number)]


def other_labels(cell: str) -> list[str]:
    if cell.lower() in BLANKS:
        return []
    # A name can hold commas and spaces, so they separate only ids such as GO:0005737.
    if re.fullmatch(r"((GO[:_]|PF|IPR)\d++[\s;,|]*+)+", cell, re.IGNORECASE):
        return re.findall(r"[^\s;,|]+", cell.upper().replace("_", ":"))
    return items(cell.replace("\n", ";"))


def holds_ec_numbers(table: pa.Table, column: str) -> bool:
    """By its cells, but only where the column's name allows it: CATH's codes look the same."""
    if column in ("ec", "ec_experimental"):
        return True
    if not re.search("^ec|ec$|enzym|label|^true|^ytrue|truth|^actual|^gold", column):
        return False
    cells = pc.unique(table[column])
    filled = [cell for cell in cells[:1000].to_pylist() if cell.lower() not in BLANKS]
    ec_like = [cell for cell in filled if re.match(rf"(?i:ec\W*)?{_FOUR_FIELDS.pattern}", cell)]
    return 2 * len(ec_like) > len(filled)


def read_labels(rows: Rows, column: str) -> pa.Array:
    """Each row's sorted labels. Partial EC numbers are left out."""
    parse = complete_ec_numbers if holds_ec_numbers(rows.table, column) else other_labels
    return parsed_lists(rows, column, parse)


def default_label_column(columns: list[str]) -> str | None:
    return next((name for name in ("ec", "labels") if name in columns), None)
