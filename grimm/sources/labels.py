"""Which column holds the labels, and whether its cells are EC numbers, classes or measurements."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.cells import BLANKS, NUMBER, Rows, is_blank, parsed_lists, text_cells
from grimm.base.class_names import class_lists
from grimm.base.ec_numbers import FOUR_FIELDS, complete_ec_numbers

# Classes may be numbers: bins such as 0.5, or codes. These many are believed, unless the codes
# count up from 0 or 1, or the column's name says that they are classes.
MAX_FRACTIONAL_CLASSES = 10
MAX_SCATTERED_CLASSES = 20
_NAMES_CLASSES = re.compile("class|family|categor|cluster|taxon|taxid|organismid|^fold$|^ec[1-3l]")


def holds_ec_numbers(table: pa.Table, column: str) -> bool:
    """By its cells, but only where the column's name allows it: CATH's codes look the same."""
    if column in ("ec", "ec_experimental"):
        return True
    if not re.search("^ec|ec$|enzym|label|^true|^ytrue|truth|^actual|^gold", column):
        return False
    cells = pc.unique(text_cells(table[column]))
    filled = [cell for cell in cells[:1000].to_pylist() if cell.lower() not in {*BLANKS, "[]"}]
    ec_number = rf"[\['\"]*(?i:ec\W*)?{FOUR_FIELDS.pattern}"
    return 2 * sum(bool(re.match(ec_number, cell)) for cell in filled) > len(filled)


def read_labels(rows: Rows, column: str) -> pa.Array:
    """Each row's sorted labels. Partial EC numbers are left out."""
    if holds_ec_numbers(rows.table, column):
        return parsed_lists(rows, column, complete_ec_numbers)
    return class_lists(rows, column)


def default_label_column(columns: list[str]) -> str | None:
    # A snapshot's file starts with these columns. An EC column after them only came along.
    if columns[:4] == ["accession", "labels", "cluster", "sequence"]:
        return "labels"
    return next((name for name in ("ec", "labels") if name in columns), None)


def holds_measurements(rows: Rows, column: str) -> bool:
    """Whether a column has so many different numbers that they cannot be meant as classes."""
    if _NAMES_CLASSES.search(column) or column in ("ec", "cath", "scop"):
        return False
    cells = pc.unique(rows.text(column))
    cells = cells.filter(~is_blank(cells))
    # Decimal commas and bounds such as ">128" are not values that GRIMM reads, but no classes.
    plain = pc.replace_substring(pc.utf8_ltrim(cells, "<>=~ "), ",", ".")
    numbers = plain.filter(pc.match_substring_regex(plain, NUMBER)).cast(pa.float64()).to_numpy()
    if 2 * len(numbers) <= len(cells):
        return False
    if (numbers != numbers.round()).any():
        return len(numbers) > MAX_FRACTIONAL_CLASSES
    numbered_in_order = numbers.min() >= 0 and len(numbers) >= 0.9 * numbers.max()
    return len(numbers) > MAX_SCATTERED_CLASSES and not numbered_in_order
