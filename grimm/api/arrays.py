"""What an array from `cross_val_predict` leaves unsaid: its ids, its classes and its folds."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from grimm.base.arrays import Column, Ints, flags
from grimm.base.cells import BLANKS, NUMBER
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.core.version import Version
from grimm.evaluation.prediction_files import Names
from grimm.evaluation.predictions import Model
from grimm.evaluation.truth import Truth
from grimm.protocols.partitions import TEST
from grimm.sources.accessions import accessions_of


def with_names(array: Any, names: Names, scored: Version | Truth) -> tuple[Any, Names]:
    """The array's rows that count, with the `ids` and `classes` that the user left out."""
    ids, classes = names.ids, names.classes
    if ids is None and isinstance(scored, Truth):
        table = scored.table
        ids = accessions_of(table)
        rows: Ints = np.arange(len(table))
        if _length(array) > len(rows) and table.positions is not None:  # it counts empty rows
            rows = table.positions
        array = _input_rows(array, rows, len(rows), table.place)
    elif ids is None and isinstance(scored, Version):
        ids, rows = scored.table["accession"], scored.input_rows()
        place = f"the input of {scored.name}"
        array = _input_rows(array, rows, len(rows) + len(scored.dropped), place)
        log.warning("Taking the array's rows to be in the order of %s.", place)
    if classes is None:
        classes = _sorted_classes(array, scored.proteins["labels"])
    return array, replace(names, ids=ids, classes=classes)


def _length(array: Any) -> int:
    return len(array) if getattr(array, "ndim", 1) else 1


def _input_rows(array: Any, rows: Ints, filled: int, place: str) -> Any:
    """These `rows` of an array with one for each row of an input, in which so many are `filled`.

    The empty rows at the end of a file are not recorded, so the array must have nothing for them.
    """
    found, expected = _length(array), max(filled, int(rows.max()) + 1)
    if found < expected or (found > expected and not _is_empty(array[expected:])):
        raise GrimmError(
            f"the array has {found:,} rows, and {place} has {expected:,}, not counting empty rows "
            "at its end. An array of other rows needs `ids`, with one for each of its rows"
        )
    return [array[row] for row in rows] if isinstance(array, list) else np.asarray(array)[rows]


def _is_empty(array: Any) -> bool:
    return all(str(cell).lower() in BLANKS for cell in np.asarray(array, object).ravel())


def _sorted_classes(array: Any, labels: Column) -> list[str] | None:
    """The classes in scikit-learn's order, if the array has a column for each."""
    names = sorted(pc.unique(pc.list_flatten(labels)).to_pylist())
    if len(names) < 2 or getattr(array, "shape", ())[1:] != (len(names),):
        return None
    if all(re.match(NUMBER, name) for name in names) and names != sorted(names, key=float):
        raise GrimmError(
            "the classes sort one way as numbers and another as text, so the array's columns "
            "need `classes`, such as numpy.unique(y)"
        )
    log.info("Taking the array's columns for the classes in sorted order, from '%s'.", names[0])
    return names


def out_of_fold(model: Model, version: Version | Truth) -> Model:
    """With each row in the fold that tests it, if there is one for all that the folds test."""
    if isinstance(version, Truth):  # its rows are scored as one set
        return model
    tested, predictions = version.partitions == TEST, model.predictions
    if version.folds == 1 or tested.sum(axis=0).max() != 1:
        return model
    row = predictions.rows_in(version.table["accession"])
    if not flags(row[row >= 0], tested.shape[1])[tested.any(axis=0)].all():
        return model
    log.warning(
        "Taking each prediction to be from the model of the fold of %s that tests its row.",
        version.name,
    )
    # No fold tests a mixed row, so nothing tells which model predicted it.
    is_untested = (row >= 0) & ~tested.any(axis=0)[row]
    predictions = replace(predictions, fold=tested.argmax(axis=0)[row] + 1)
    return replace(model, predictions=predictions.where(~is_untested))
