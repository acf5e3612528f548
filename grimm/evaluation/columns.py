"""What the columns of predictions and truth are called."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Ints, codes
from grimm.base.column_names import column_name, folded
from grimm.core.table import Table
from grimm.evaluation.calls import NO_FOLD
from grimm.schemas.recipe import MAX_FOLDS

TRUE_COLUMNS = [
    folded(f"{kind} {noun}")
    for kind in ("true", "actual", "gold", "ground truth")
    for noun in ("EC number", "EC numbers", "EC", "ECs", "labels", "label", "")
] + ["truth", "ytrue", "ectrue", "labeltrue"]
FOLD_COLUMNS = ("fold", "folds", "foldid", "foldnumber", "cvfold", "split")
_NEVER_PREDICTED = ("sequence", "rank", *FOLD_COLUMNS, *TRUE_COLUMNS)
_FOLD = re.compile(r"(?:(?:fold|split)[ _-]?)?(\d{1,9})(?:\.0+)?", re.IGNORECASE | re.ASCII)


def first_named(table: Table, keys: Sequence[str]) -> str | None:
    """Of these folded names or usual columns, the first that the table has."""
    return next(filter(None, map(table.without([table.roles.id]).meant, keys)), None)


def candidates(table: Table) -> list[str]:
    """The columns that could hold a model's output."""
    return [name for name in table.others if column_name(name) not in _NEVER_PREDICTED]


def fold_numbers(table: Table) -> Ints:
    column = first_named(table, FOLD_COLUMNS)
    if column is None:
        return np.full(len(table), NO_FOLD)
    number, cells = codes(table.text(column))
    matches = [_FOLD.fullmatch(cell) for cell in cells.to_pylist()]
    if folded(column) == "split" and not any(matches):  # it names partitions
        return np.full(len(table), NO_FOLD)
    folds = np.array([int(match[1]) if match else 0 for match in matches])[number]
    table.refuse(
        pa.array((folds < 1) | (folds > MAX_FOLDS)),
        lambda row: (
            f"the fold {cells[number[row]].as_py()[:60]!r} is not a number from 1 to {MAX_FOLDS}; "
            "folds count from 1, like split_1"
        ),
    )
    return folds


def holds_numbers(table: Table, column: str) -> bool:
    """By its first rows."""
    cells = replace(table, cells=table.cells.select([column])[:1000]).text(column)
    return bool(pc.any(pc.match_substring_regex(cells, r"(?i)^-?\d*[.,]?\d+(e.?\d+)?%?$")).as_py())


def listed(names: Sequence[str]) -> str:
    return ", ".join(f"'{name[:30]}'" for name in names[:15])
