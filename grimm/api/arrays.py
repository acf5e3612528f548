"""What an array from `cross_val_predict` leaves unsaid: its ids, its classes and its folds."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from grimm.base.arrays import Column, flags
from grimm.base.cells import NUMBER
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
        ids = accessions_of(scored.table)
        _refuse_length(array, len(ids), scored.table.place)
    elif ids is None and isinstance(scored, Version):
        array, ids = _in_version_order(array, scored), scored.table["accession"]
    if classes is None:
        classes = _sorted_classes(array, scored.proteins["labels"])
    return array, replace(names, ids=ids, classes=classes)


def _in_version_order(array: Any, version: Version) -> Any:
    """Of an array with a row for each row of the input, those of the version's `rows`."""
    rows = version.input_rows()
    expected = max(len(rows) + len(version.dropped), int(rows.max()) + 1)
    _refuse_length(array, expected, f"the input of {version.name}")
    log.warning("Taking the array's rows to be in the order of the input of %s.", version.name)
    return [array[row] for row in rows] if isinstance(array, list) else np.asarray(array)[rows]


def _refuse_length(array: Any, expected: int, place: str) -> None:
    if (found := len(array) if getattr(array, "ndim", 1) else 1) != expected:
        raise GrimmError(
            f"the array has {found:,} rows, and {place} has {expected:,}. "
            "An array of other rows needs `ids`, with one for each of its rows"
        )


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
    return replace(model, predictions=replace(predictions, fold=tested.argmax(axis=0)[row] + 1))
