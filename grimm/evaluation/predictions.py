"""A model's output as predictions: labels, scores of labels, or numbers."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import codes, paired, whole
from grimm.base.column_names import folded
from grimm.base.ec_numbers import ec_numbers
from grimm.base.errors import GrimmError
from grimm.core.table import Table
from grimm.evaluation.calls import NO_FOLD, Calls, Predictions
from grimm.evaluation.columns import fold_numbers, listed
from grimm.evaluation.matrix import label_named, matrix_calls, table_matrix
from grimm.evaluation.predicted_column import (
    ABSTENTIONS,
    binary_column,
    call_scores,
    label_column,
    named_column,
    number_column,
)
from grimm.evaluation.resampling import Floats
from grimm.evaluation.target import Target
from grimm.schemas.roles import Roles
from grimm.sources.accessions import accessions_of, bare_accessions

MAX_VALUE = 1e50
_EC_CLASS = re.compile(r"[1-7](\.(\d+|n\d*|-)){0,3}")


def from_rows(table: Table, target: Target, column: str | None) -> Predictions:
    """`column` names the one that holds the predictions."""
    names = table.names
    chosen = table.meant(column) if column else named_column(table, target)
    if column and chosen is None:
        raise GrimmError(f"{table.place}: no '{column}' column; the header has: {listed(names)}")
    found = Predictions(str(table.place), accessions_of(table), fold_numbers(table), column=chosen)
    if target.kind.has_values:
        chosen = chosen or number_column(table)
        values = table.numbers(chosen)
        too_large = pa.array(np.abs(values) > MAX_VALUE)
        table.refuse(too_large, lambda _: f"the prediction is infinite, or past {MAX_VALUE:g}")
        if np.isnan(values).all():
            raise GrimmError(f"{table.place}: every prediction is missing")
        return replace(found, values=values, column=chosen)
    if chosen is None and (matrix := table_matrix(table, target)) is not None:
        return _checked(replace(found, calls=matrix, is_matrix=True), target)
    repeated = paired(codes(found.ids)[0], found.fold).max() + 1 < len(found.ids)
    if target.is_binary and (scores := binary_column(table, target, chosen, repeated)):
        label = label_named(scores, target) or _positive(found.source, target)
        calls = matrix_calls(found.source, table.numbers(scores)[:, None], [label])
        return replace(found, calls=calls, is_matrix=True, column=scores)
    chosen = chosen or label_column(table, target)
    ranks = table.find("rank")
    score = call_scores(table, chosen, needed=repeated and not ranks)
    rank = table.numbers(ranks) if ranks else None
    return _with_labels(replace(found, column=chosen), table, target, score, rank)


def from_call_lists(table: Table, target: Target) -> Predictions:
    """From `sources.call_lists`, in which the best call of a line comes first."""
    values, line = table.numbers("value"), table.lines
    # CLEAN writes distances, or on request confidences: at most 1, and falling along a line.
    rising = (np.diff(values) > 0) & (np.diff(line) == 0)
    is_distance = target.is_ec and ((values > 1).any() or rising.any())
    found = Predictions(
        str(table.place),
        accessions_of(table),
        np.full(len(line), NO_FOLD),
        column="prediction",
        is_final=target.is_ec,
    )
    rank = np.arange(len(line), dtype=np.float64) if target.is_ec else None
    return _with_labels(found, table, target, -values if is_distance else values, rank)


def from_array(
    array: Any, ids: Sequence[Any], classes: Sequence[Any] | None, target: Target
) -> Predictions:
    """What `predict`, `predict_proba` or `decision_function` of scikit-learn return."""
    source = "the array"
    try:
        array = np.asarray(array)
    except ValueError:
        raise GrimmError(f"{source} has rows of different lengths; join labels by ';'") from None
    names = ids if isinstance(ids, pa.Array | pa.ChunkedArray) else pa.array(map(str, ids))
    if array.ndim not in (1, 2) or len(array) != len(names) or not len(names):
        raise GrimmError(f"{source} has the shape {array.shape}, but there are {len(names)} ids")
    is_score = array.dtype.kind == "f" and not target.kind.has_values
    if (array.ndim == 1 and not (is_score and classes is not None)) or target.kind.has_values:
        if array.size != len(names):
            raise GrimmError(f"{source} must hold one number for each id")
        try:
            cells = pa.array(array.ravel())
        except pa.ArrowException:
            raise GrimmError(f"{source} mixes values of different types") from None
        columns, lines = pa.table({"id": names, "prediction": cells}), np.arange(len(names)) + 1
        return from_rows(Table(source, columns, lines, Roles(id="id")), target, None)

    written = [str(label) for label in ([] if classes is None else classes)]
    scores = array.reshape(len(array), -1)
    if scores.shape[1] == 1 and len(written) == 2:  # scikit-learn scores the second of two classes
        written = written[1:]
    if scores.shape[1] != len(written) or array.dtype.kind not in "fiub":
        raise GrimmError(
            f"{source} must hold a score for each id and class, but has {scores.shape[1]} columns "
            f"of {array.dtype} for {len(written)} `classes`"
        )
    labels = [label_named(name, target) or name for name in written]
    if target.is_ec and (odd := [name for name in labels if not _EC_CLASS.fullmatch(name)]):
        raise GrimmError(f"{source}: the class '{odd[0]}' is not one EC number, like 1.1.1.1")
    calls = matrix_calls(source, scores if is_score else scores.astype(np.float32), labels)
    accessions = bare_accessions(names.cast(pa.string()).fill_null(""))
    found = Predictions(source, accessions, np.full(len(names), NO_FOLD), calls, is_matrix=True)
    return _checked(found, target)


def _with_labels(
    found: Predictions, table: Table, target: Target, score: Floats, rank: Floats | None
) -> Predictions:
    column, skipped = str(found.column), 0
    if own := "EC" if target.is_ec else target.prefix:
        # Some tools list Pfam families, GO terms and EC numbers in one column.
        number, cells = codes(table.text(column))
        other = [bool(re.fullmatch(rf"(?i)(?!{own}:)[a-z]+:[\w.-]+", c)) for c in cells.to_pylist()]
        if skipped := int(np.array(other)[number].sum()):
            kept = pc.if_else(other, pa.scalar("", cells.type), cells).take(number)
            table = table.with_cells(column, kept)
    labels = table.lists(column, _ec_calls) if target.is_ec else target.kind.read(table, column)
    calls = Calls.from_lists(labels, score, rank)
    spelt = [target.spelt(name) or name for name in calls.names.to_pylist()]
    calls = replace(calls, names=pa.array(spelt, pa.string()))
    if skipped and not len(calls):
        raise GrimmError(f"{table.place}: all its labels are of another kind than {target.place}'s")
    return _checked(replace(found, calls=calls, skipped_labels=skipped), target)


def _checked(predictions: Predictions, target: Target) -> Predictions:
    """Labels that are spelt another way would score 0 and look like a poor model."""
    called = predictions.calls.names if predictions.calls is not None else []
    known = target.ontology.terms["term"] if target.ontology else target.names
    known = pa.chunked_array(map(whole, (known, target.transfers["old"], target.trained_names)))
    if len(called) and not target.is_ec and not pc.any(pc.is_in(called, known)).as_py():
        raise GrimmError(
            f"{predictions.source}: none of its labels, such as '{called[0]}', is in "
            f"{target.place}, whose labels are like '{target.names[0]}'"
        )
    return predictions


def _ec_calls(cell: str) -> list[str]:
    if folded(cell) in ABSTENTIONS:
        return []
    return ec_numbers(re.sub(r"(?<=[\d-]):\d+\b", "", cell))  # dbCAN adds a count: 5.2.1.8:12


def _positive(source: str, target: Target) -> str:
    if target.usual_positive is None:
        first, second = target.names.to_pylist()
        raise GrimmError(
            f"{source}: is the score for '{first}' or for '{second}'? Name its column after the "
            "class, or in Python give `classes`"
        )
    return target.usual_positive
