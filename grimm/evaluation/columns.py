"""What the columns of predictions and truth are called, and the numbers in them."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Ints, codes, numpy
from grimm.base.cells import BLANKS, LINE, Rows
from grimm.evaluation.calls import NO_FOLD
from grimm.evaluation.resampling import Floats
from grimm.schemas.columns import folded
from grimm.schemas.recipe import MAX_FOLDS

TRUE_COLUMNS = [
    folded(f"{kind} {noun}")
    for kind in ("true", "actual", "gold", "ground truth")
    for noun in ("EC number", "EC numbers", "EC", "ECs", "labels", "label", "")
] + ["truth", "ytrue", "ectrue", "labeltrue"]
FOLD_COLUMNS = ("fold", "folds", "foldid", "foldnumber", "cvfold", "split")
NEVER_PREDICTED = ("accession", "sequence", "rank", LINE, *FOLD_COLUMNS, *TRUE_COLUMNS)
_FOLD = re.compile(r"(?:(?:fold|split)[ _-]?)?(\d{1,9})(?:\.0+)?", re.IGNORECASE | re.ASCII)


def fold_numbers(rows: Rows) -> Ints:
    column = next((name for name in FOLD_COLUMNS if name in rows.table.column_names), None)
    if column is None:
        return np.full(len(rows.table), NO_FOLD)
    number, cells = codes(rows.text(column))
    matches = [_FOLD.fullmatch(cell) for cell in cells.to_pylist()]
    if column == "split" and not any(matches):  # it names partitions
        return np.full(len(rows.table), NO_FOLD)
    folds = np.array([int(match[1]) if match else 0 for match in matches])[number]
    rows.refuse(
        pa.array((folds < 1) | (folds > MAX_FOLDS)),
        lambda row: (
            f"the fold {cells[number[row]].as_py()[:60]!r} is not a number from 1 to {MAX_FOLDS}; "
            "folds count from 1, like split_1"
        ),
    )
    return folds


def numbers(rows: Rows, column: str, noun: str | None = None) -> Floats:
    """NaN where a cell is empty. Decimal commas and percentages are read too."""
    try:
        return numpy(rows.table[column].cast(pa.float64()))
    except pa.ArrowException:
        cells = pc.utf8_lower(rows.text(column))
    blank = pc.is_in(cells, pa.array(sorted(BLANKS), cells.type))
    written = pc.replace_substring_regex(pc.replace_substring(cells, ",", "."), r"^\+|\s*%$", "")
    valid = pc.match_substring_regex(written, r"^-?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf)$")
    rows.refuse(
        pc.invert(pc.or_(blank, valid)),
        lambda row: f"the {noun or column} {rows.text(column)[row].as_py()[:60]!r} is not a number",
    )
    values = numpy(pc.if_else(blank, None, written).cast(pa.float64()))
    return np.where(numpy(pc.ends_with(cells, "%")), values / 100, values)


def holds_numbers(rows: Rows, column: str) -> bool:
    """By its first rows."""
    cells = Rows(rows.path, rows.table.select([column]).slice(0, 1000)).text(column)
    return bool(pc.any(pc.match_substring_regex(cells, r"(?i)^-?\d*[.,]?\d+(e.?\d+)?%?$")).as_py())


def listed(rows: Rows, names: list[str]) -> str:
    return ", ".join(f"'{rows.written(name)[:30]}'" for name in names[:15] if name != LINE)
