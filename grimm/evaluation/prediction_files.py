"""Read a model's output: a file, a table or an array."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from grimm.base.cells import unsafe_name
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.core.table import Table
from grimm.evaluation.answers import from_call_lists
from grimm.evaluation.group_columns import with_qualified_ids, without_group_roles
from grimm.evaluation.guesses import (
    FOLD_COLUMNS,
    Carried,
    first_named,
    fold_numbers,
    listed,
    named_column,
    refuse_unordered,
    without_carried,
)
from grimm.evaluation.metrics import metrics_of
from grimm.evaluation.predictions import NO_FOLD, Model, Predictions
from grimm.evaluation.repeats import refuse_stacked_runs
from grimm.evaluation.target import Target
from grimm.sources.accessions import accessions_of, bare_accessions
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
    by: Sequence[str] = ()
    qualifiers: Sequence[str] = ()
    """Those of `by` that are part of the truth's ids."""


def read_model(
    output: Output, name: str | None, target: Target, names: Names, carried: Carried
) -> tuple[Model, Table | None]:
    """The model, and the table that it was read from."""
    if is_array(output):
        assert names.ids is not None
        found = _from_array(output, names.ids, names.classes, target)
        digest = hashlib.sha256(repr([found.ids.to_pylist(), str(names.classes)]).encode())
        array = np.asarray(output)
        plain = np.ascontiguousarray([*map(str, array.ravel())] if array.dtype.hasobject else array)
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
        found = from_call_lists(table, target)
        refuse_stacked_runs(found, table, target)
        return Model(name, found, source.sha256), table
    needs = [Need.named(names.column)] if names.column else []
    headerless = ("Entry", "Prediction", "Score")
    table = read_by_id(source, names.id, names.sequence, needs=needs, headerless=headerless)
    table = without_group_roles(with_qualified_ids(table, names.qualifiers), names.by)
    table = without_carried(table, carried, names.column)
    found = _from_rows(table, target, names.column)
    refuse_stacked_runs(found, table, target)
    refuse_unordered(found, table)
    _say_columns(found, table)
    return Model(name, found, source.sha256), table


def _say_columns(found: Predictions, table: Table) -> None:
    folds = first_named(table, FOLD_COLUMNS) if found.fold[0] != NO_FOLD else None
    ranks = table.find("rank")
    unread = [name for name in table.others if name not in (*found.read, folds)]
    parts = [
        f"id '{table.roles.id}'" if table.roles.id_column else "ids made from the sequences",
        "predictions in " + (f"'{found.column}'" if found.column else "a column for each label"),
        found.scores and f"scores in {found.scores}",
        "each label's scores for AUROC, AUPRC and Fmax" if found.label_scores else None,
        f"order in '{ranks}'" if ranks in found.read else None,
        folds and f"folds in '{folds}'",
        f"not read: {listed(unread)}" if unread else None,
    ]
    log.info("%s: %s.", found.source, "; ".join(filter(None, parts)))


def _from_rows(table: Table, target: Target, column: str | None) -> Predictions:
    chosen = table.meant(column) if column else named_column(table, target)
    if column and chosen is None:
        header = listed(table.names)
        raise GrimmError(f"{table.place}: no '{column}' column; the header has: {header}")
    rows = Predictions(str(table.place), accessions_of(table), fold_numbers(table), column=chosen)
    return metrics_of(target.kind).answers.from_rows(rows, table, target)


def _from_array(
    array: Any, ids: Sequence[Any], classes: Sequence[Any] | None, target: Target
) -> Predictions:
    source = "the array"
    try:
        array = np.asarray(array)
    except ValueError:
        raise GrimmError(f"{source} has rows of different lengths; join labels by ';'") from None
    names = ids if isinstance(ids, pa.Array | pa.ChunkedArray) else pa.array(map(str, ids))
    if array.ndim not in (1, 2) or len(array) != len(names) or not len(names):
        raise GrimmError(f"{source} has the shape {array.shape}, but there are {len(names)} ids")
    names = bare_accessions(names.cast(pa.string()).fill_null(""))
    rows = Predictions(source, names, np.full(len(names), NO_FOLD))
    return metrics_of(target.kind).answers.from_array(rows, array, classes, target)


def is_array(output: object) -> bool:
    is_table = isinstance(output, Input) or hasattr(output, "columns")
    return isinstance(output, list) or (hasattr(output, "__array__") and not is_table)


def _checked(name: str) -> str:
    if not name.strip():
        raise GrimmError("the model's name is empty")
    name = name.encode(errors="replace").decode()
    if unsafe := unsafe_name(pa.array([name])):
        raise GrimmError(f"the model's name {unsafe[1]}")
    return name
