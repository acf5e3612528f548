"""Several yes-or-no tasks as the target. A record may be unknown for some of them.

A target is text such as `hemolytic=0;toxic=1`, which lists the known tasks by name.
"""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, codes, collected, exploded, whole
from grimm.base.cells import is_blank
from grimm.base.errors import GrimmError
from grimm.core.table import Table
from grimm.core.targets.classes import flag_names, flags_of, holds_flags
from grimm.core.targets.kind import TextKind, label_lists

_WRITTEN = r"^[^;=]+=[01](;[^;=]+=[01])*$"


class Tasks(TextKind):
    name = option = metrics = "tasks"
    title = "Labels"
    takes_several = True
    nouns = "labels"
    when_missing = "no known task"
    when_changed = "relabelled"

    def fits(self, table: Table, column: str) -> bool:
        """If it is written as a snapshot writes it."""
        cells = table.text(column)
        return _is_written(cells) and bool(pc.any(pc.match_substring(cells, ";")).as_py())

    def usual_columns(self, table: Table) -> list[str]:
        written = [name for name in table.others if _is_written(table.text(name))]
        return written[:1] or [name for name in table.others if holds_flags(table, name)]

    def read(self, table: Table, column: str) -> pa.Array:
        if not _is_written(table.text(column)):
            return self.read_several(table, [column])
        return pc.binary_join(table.lists(column, _entries), ";")

    def read_several(self, table: Table, columns: Sequence[str]) -> pa.Array:
        flag_names(table, columns)
        if joined := [name for name in columns if "=" in name]:
            raise GrimmError(f"{table.place}: the column name '{joined[0]}' holds a '='; rename it")
        yes, no = flags_of(table, columns)
        row, column = np.nonzero(yes | no)
        entries = pa.array([f"{name}={flag}" for name in columns for flag in (0, 1)])
        return pc.binary_join(
            collected(row, entries.take(2 * column + yes[row, column]), len(table)), ";"
        )

    def strata(self, target: Column) -> pa.Array:
        return label_lists(target)

    def described(self, labels: int, target: str | None) -> str:
        return "with labels for separate tasks"


def _is_written(cells: Column) -> bool:
    filled = cells.filter(~is_blank(cells))
    return bool(pc.all(pc.match_substring_regex(filled, _WRITTEN)).as_py())


def _entries(cell: str) -> list[str]:
    entries = set(cell.split(";")) if "=" in cell else set()
    if len({entry[:-1] for entry in entries}) < len(entries):
        raise ValueError(f"{cell[:60]!r} gives a task both 0 and 1")
    return list(entries)


def task_names(target: Column) -> list[str]:
    entries = pc.unique(label_lists(pc.unique(whole(target))).flatten())
    return sorted({entry.partition("=")[0] for entry in entries.to_pylist()})


def task_matrix(cells: Column, tasks: Sequence[str]) -> npt.NDArray[np.float64]:
    """The number that each cell gives each of the tasks, or NaN. Raises ValueError."""
    row, written = exploded(label_lists(cells))
    entry, entries = codes(written)
    parts = [each.partition("=") for each in entries.to_pylist()]
    place = {task: number for number, task in enumerate(tasks)}
    column = np.array([place.get(task.strip(), -1) for task, _, _ in parts], int)[entry]
    value = np.array([float(number) for _, _, number in parts])[entry]
    matrix = np.full((len(cells), len(tasks)), np.nan)
    matrix[row[column >= 0], column[column >= 0]] = value[column >= 0]
    return matrix
