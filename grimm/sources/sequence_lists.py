"""Sequences as a notebook holds them: a list, an array, a Series or a frame, in their order."""

from collections.abc import Iterable, Mapping, Set
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import TEXT
from grimm.base.errors import GrimmError
from grimm.core.members import molecule_of, with_clean_sequences
from grimm.core.table import Table
from grimm.schemas.roles import Member
from grimm.sources.inputs import Frame, Input

Sequences: TypeAlias = Iterable[Any] | Frame


def is_frame(given: object) -> bool:
    return hasattr(type(given), "columns") or hasattr(type(given), "column_names")


def as_list(given: Any) -> list[Any] | None:
    """The items of a list, a Series, an array or a one-column matrix. None for anything else."""
    if isinstance(given, pa.Array | pa.ChunkedArray):
        return given.to_pylist()
    if isinstance(given, str | bytes | Mapping | Set) or not isinstance(given, Iterable):
        return None
    if len(shape := getattr(given, "shape", ())) > 1:
        return np.asarray(given).ravel().tolist() if shape[1:] == (1,) else None
    return list(given)


def sequence_input(given: Any, name: str) -> Input:
    """A frame as it is, and anything else as a table of one column. Messages call it `name`."""
    if not is_frame(given):
        if not (items := as_list(given)):
            raise GrimmError(f"{name}: give a list, an array or a Series with a sequence or more")
        for position, item in enumerate(items):
            if not (isinstance(item, str) and item.strip()):
                raise GrimmError(f"{name}[{position}] is {item!r:.40}, which is no sequence")
        given = pa.table({"sequence": pa.array(items, TEXT)})
    source = Input(given)
    source.name = name
    return source


def in_order(table: Table, source: Input) -> Table:
    """With clean sequences. An answer has a row for each of the input's, so none may lack one."""
    table, column = with_clean_sequences(table), str(table.roles.sequence)
    table.refuse(pc.equal(table.cells[column], ""), lambda _: "there is no sequence")
    assert table.positions is not None
    rows = table.positions[-1] + 1 if source.table is None else len(source.table)
    if len(gaps := np.setdiff1d(np.arange(rows), table.positions)):
        raise GrimmError(f"{table.place}: the row at position {gaps[0]} has no sequence")
    return table.with_roles(members=[Member(column=column, kind=molecule_of(table))])
