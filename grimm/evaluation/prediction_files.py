"""Read a model's output: a file, a table or an array."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from grimm.base.arrays import positions
from grimm.base.cells import text_cells, trimmed, unsafe_name
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.core.table import Table
from grimm.core.version import Version
from grimm.evaluation.calls import NO_FOLD
from grimm.evaluation.columns import FOLD_COLUMNS, first_named, listed
from grimm.evaluation.predictions import from_array, from_call_lists, from_rows
from grimm.evaluation.scoring import Model
from grimm.evaluation.target import Target
from grimm.sources.accessions import accessions_of, normalised
from grimm.sources.call_lists import read_call_lists
from grimm.sources.header import Need
from grimm.sources.inputs import Input, Readable, as_input
from grimm.sources.roles import read_by_id

Output: TypeAlias = Readable | np.ndarray
_UNNAMED = "predictions"


@dataclass(frozen=True)
class Names:
    """What the user says of the predictions' rows and columns."""

    column: str | None = None
    id: str | None = None
    sequence: str | None = None
    ids: Sequence[Any] | None = None
    classes: Sequence[Any] | None = None


def read_model(
    output: Output, name: str | None, target: Target, names: Names, version: Version | None
) -> tuple[Model, Table | None]:
    """The model, and the table that it was read from."""
    if _is_array(output):
        if names.ids is None:
            raise GrimmError("an array of predictions needs `ids`, with one for each of its rows")
        found = from_array(output, names.ids, names.classes, target)
        digest = hashlib.sha256(repr([found.ids.to_pylist(), str(names.classes)]).encode())
        array = np.asarray(output)
        plain = np.ascontiguousarray(array.astype(str) if array.dtype.hasobject else array)
        digest.update(plain.reshape(-1).view(np.uint8).data)
        return Model(_checked(_UNNAMED if name is None else name), found, digest.hexdigest()), None
    source = as_input(output)  # type: ignore[arg-type]
    if name is None:
        name = Path(source.name.removesuffix(".gz")).stem if source.path else _UNNAMED
        name += f"-{names.column}" if names.column else ""
    name = _checked(name)
    text = source.text if target.is_ec or target.prefix else None
    if text and not names.column and (table := read_call_lists(str(source), text)):
        log.info("%s: each line is an id and its calls.", source)
        return Model(name, from_call_lists(table, target), source.sha256), table
    needs = [Need.named(names.column)] if names.column else []
    headerless = ("Entry", "Prediction", "Score")
    table = read_by_id(source, names.id, names.sequence, needs=needs, headerless=headerless)
    if version:
        table = _without_carried(table, version, names.column)
    found = from_rows(table, target, names.column)
    folds = first_named(table, FOLD_COLUMNS) if found.fold[0] != NO_FOLD else None
    log.info(
        "%s: %s; predictions in %s%s.",
        source,
        f"id '{table.roles.id}'" if table.roles.id_column else "ids made from the sequences",
        f"'{found.column}'" if found.column else "a column for each label",
        f"; folds in '{folds}'" if folds else "",
    )
    return Model(name, found, source.sha256), table


def _without_carried(table: Table, version: Version, named: str | None) -> Table:
    """A user's own `fold` or `score`, which came along with the split, is not the model's."""
    shared = [n for n in version.columns.column_names if n in table.others and n != named]
    row = positions(accessions_of(table), version.proteins["accession"]) if shared else np.arange(0)
    if not (row >= 0).any():
        return table
    given, carried = table.take(np.flatnonzero(row >= 0)), version.columns.take(row[row >= 0])
    same = [
        name
        for name in shared
        if normalised(given.text(name)).equals(normalised(trimmed(text_cells(carried[name]))))
    ]
    if same:
        log.info("%s: not read, as %s has the same: %s.", table.place, version.name, listed(same))
    return table.without(same)


def _is_array(output: object) -> bool:
    is_table = isinstance(output, Input) or hasattr(output, "columns")
    return isinstance(output, list) or (hasattr(output, "__array__") and not is_table)


def _checked(name: str) -> str:
    if not name.strip():
        raise GrimmError("the model's name is empty")
    name = name.encode(errors="replace").decode()
    if unsafe := unsafe_name(pa.array([name])):
        raise GrimmError(f"the model's name {unsafe[1]}")
    return name
