"""The forms in which a model answers, such as labels with scores, or one number for each row.

A form reads a table or an array, and says what the baselines answer. Each module of metrics names
the form that it scores.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import (
    Column,
    Ints,
    codes,
    exploded,
    flags,
    numpy,
    paired,
    positions,
    taken_or_null,
    whole,
)
from grimm.base.errors import GrimmError
from grimm.core.table import Table
from grimm.core.targets import with_ancestors
from grimm.core.targets.kind import label_lists
from grimm.core.targets.number import Number
from grimm.core.version import Version
from grimm.evaluation.guesses import (
    are_distances,
    binary_column,
    label_column,
    label_named,
    matrix_beside_calls,
    number_column,
    positive_class,
    score_column,
    table_matrix,
)
from grimm.evaluation.predictions import NO_FOLD, Calls, Predictions
from grimm.evaluation.resampling import Floats
from grimm.evaluation.target import Target
from grimm.protocols.partitions import TRAIN
from grimm.schemas.roles import Roles
from grimm.sources.accessions import accessions_of

_EC_CLASS = re.compile(r"[1-7](\.(\d+|n\d*|-)){0,3}")
# CAFA's lowest threshold, so that a guess comes after every copied term but still counts.
_GUESSED_TERM = 0.01


class Asked(NamedTuple):
    """The rows that a baseline predicts."""

    fold: Ints
    """From 0."""
    sequence: Column


class Answers(ABC):
    @abstractmethod
    def from_rows(self, rows: Predictions, table: Table, target: Target) -> Predictions:
        """`rows` with the table's answers. It has the ids, the folds and any named column."""

    @abstractmethod
    def from_array(
        self, rows: Predictions, array: np.ndarray, classes: Sequence[Any] | None, target: Target
    ) -> Predictions:
        """From what `predict`, `predict_proba` or `decision_function` of scikit-learn return."""

    @abstractmethod
    def from_baseline(self, rows: Predictions, table: pa.Table, target: Target) -> Predictions:
        """From a baseline's own table, which needs no guess and no check."""

    @abstractmethod
    def no_skill(self, trained: Version, target: Target, asked: Asked) -> Column:
        """Each row's cell, from nothing but its fold's train."""

    @abstractmethod
    def homology(
        self, trained: Version, target: Target, asked: Asked, donor: Ints, identity: Floats
    ) -> tuple[Column, Floats]:
        """Each row's cell and score. `donor` is its nearest row of train, or -1."""

    def _from_cells(
        self, rows: Predictions, cells: np.ndarray | list[Any], target: Target
    ) -> Predictions:
        """An array with one cell for each id is read as a table is."""
        try:
            columns = pa.table({"id": rows.ids, "prediction": pa.array(cells)})
        except pa.ArrowException:
            raise GrimmError(f"{rows.source} mixes values of different types") from None
        table = Table(rows.source, columns, np.arange(len(cells)) + 1, Roles(id="id"))
        rows = replace(rows, ids=accessions_of(table), column="prediction")
        return self.from_rows(rows, table, target)


class ValueAnswers(Answers):
    """One number for each row."""

    def from_rows(self, rows: Predictions, table: Table, target: Target) -> Predictions:
        column = rows.column or number_column(table)
        values = target.kind.read_predictions(table, column)
        if target.kind.missing(values).all():
            raise GrimmError(f"{table.place}: every prediction is missing")
        return replace(rows, values=values, column=column, read=(column,))

    def from_array(
        self, rows: Predictions, array: np.ndarray, classes: Sequence[Any] | None, target: Target
    ) -> Predictions:
        if array.size != len(rows.ids):
            raise GrimmError(f"{rows.source} must hold one number for each id")
        return self._from_cells(rows, array.ravel(), target)

    def from_baseline(self, rows: Predictions, table: pa.Table, target: Target) -> Predictions:
        return replace(rows, values=whole(target.kind.from_cells(table["prediction"])))

    def no_skill(self, trained: Version, target: Target, asked: Asked) -> Column:
        kind, values = target.kind, trained.table["target"]
        assert isinstance(kind, Number)
        typical = [kind.typical(values.filter(fold == TRAIN)) for fold in trained.partitions]
        return pa.array(typical, kind.type).take(asked.fold)

    def homology(
        self, trained: Version, target: Target, asked: Asked, donor: Ints, identity: Floats
    ) -> tuple[Column, Floats]:
        copied = taken_or_null(target.kind.cells(trained.table["target"]), donor)
        return pc.coalesce(copied, self.no_skill(trained, target, asked)), identity


class LabelAnswers(Answers):
    """Labels, with or without scores, or a score for every label."""

    def from_rows(self, rows: Predictions, table: Table, target: Target) -> Predictions:
        chosen = rows.column
        if chosen is None and (matrix := table_matrix(table, target)) is not None:
            numbers, labels = matrix
            calls = Calls.from_matrix(rows.source, numbers, list(labels.values()))
            return _checked(replace(rows, calls=calls, is_matrix=True, read=(*labels,)), target)
        repeated = paired(codes(rows.ids)[0], rows.fold).max() + 1 < len(rows.ids)
        if target.is_binary and (scores := binary_column(table, target, chosen, repeated)):
            label = label_named(scores, target) or positive_class(rows.source, target)
            calls = Calls.from_matrix(rows.source, table.numbers(scores)[:, None], [label])
            return replace(rows, calls=calls, is_matrix=True, column=scores, read=(scores,))
        chosen = chosen or label_column(table, target)
        ranks, (scores, sign) = table.find("rank"), score_column(table, chosen, target)
        score = sign * table.numbers(scores) if scores else np.full(len(table), np.nan)
        rank = table.numbers(ranks) if ranks else None
        described = scores and f"'{scores}'{', where lower is surer' * (sign < 0)}"
        read = tuple(filter(None, [chosen, scores, ranks]))
        rows = replace(rows, column=chosen, scores=described, read=read)
        if not repeated and (matrix := matrix_beside_calls(table.without(read), target)):
            numbers, labels = matrix
            scored = Calls.from_matrix(rows.source, numbers, list(labels.values()))
            rows = replace(rows, label_scores=scored, read=(*read, *labels))
        return _with_labels(rows, table, target, score, rank)

    def from_array(
        self, rows: Predictions, array: np.ndarray, classes: Sequence[Any] | None, target: Target
    ) -> Predictions:
        source, is_score = rows.source, array.dtype.kind == "f"
        if array.ndim == 1 and not (is_score and classes is not None):
            return self._from_cells(rows, array, target)
        written = [str(label) for label in ([] if classes is None else classes)]
        scores = array.reshape(len(array), -1)
        if scores.shape[1] == 1 and len(written) == 2:  # scikit-learn scores the second class
            written = written[1:]
        if scores.shape[1] != len(written) or array.dtype.kind not in "fiub":
            raise GrimmError(
                f"{source} must hold a score for each id and class, but has {scores.shape[1]} "
                f"columns of {array.dtype} for {len(written)} `classes`"
            )
        labels = [label_named(name, target) or name for name in written]
        if target.is_ec and (odd := [name for name in labels if not _EC_CLASS.fullmatch(name)]):
            raise GrimmError(f"{source}: the class '{odd[0]}' is not one EC number, like 1.1.1.1")
        calls = Calls.from_matrix(source, scores if is_score else scores.astype(np.float32), labels)
        return _checked(replace(rows, calls=calls, is_matrix=True), target)

    def from_baseline(self, rows: Predictions, table: pa.Table, target: Target) -> Predictions:
        cell, cells = codes(table["prediction"])
        has_score = "score" in table.column_names
        score = numpy(table["score"]) if has_score else np.full(len(table), np.nan)
        return replace(rows, calls=Calls.from_lists(label_lists(cells).take(cell), score))

    def no_skill(self, trained: Version, target: Target, asked: Asked) -> Column:
        return _commonest_labels(trained, target)[0].take(asked.fold)

    def homology(
        self, trained: Version, target: Target, asked: Asked, donor: Ints, identity: Floats
    ) -> tuple[Column, Floats]:
        """A row without a relative gets the commonest labels, unless they would lower the score.

        A guess cannot lower MCC or Fmax. It raises micro F1 if its precision is over half of that
        F1, which is at most what the rows with a relative would give if they were all right.
        """
        (guesses, precision), fold = _commonest_labels(trained, target), asked.fold
        if not (target.one_class_each or target.ontology):
            related, rows = (
                np.bincount(each, minlength=len(guesses)) for each in (fold[donor >= 0], fold)
            )
            guesses = pc.if_else(precision * (related + rows) > related, guesses, "")
        copied = pc.binary_join(taken_or_null(trained.table["target"], donor), ";")
        score = np.where(donor < 0, _GUESSED_TERM, identity) if target.ontology else identity
        return pc.coalesce(copied, guesses.take(fold)), score


def from_call_lists(table: Table, target: Target) -> Predictions:
    """From `sources.call_lists`, in which the best call of a line comes first."""
    values, line = table.numbers("value"), table.lines
    is_distance = target.is_ec and are_distances(values, line)
    found = Predictions(
        str(table.place),
        accessions_of(table),
        np.full(len(line), NO_FOLD),
        column="prediction",
        is_final=target.is_ec,
    )
    rank = np.arange(len(line), dtype=np.float64) if target.is_ec else None
    return _with_labels(found, table, target, -values if is_distance else values, rank)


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
    labels = target.kind.read_predictions(table, column)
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


def _commonest_labels(trained: Version, target: Target) -> tuple[pa.Array, np.ndarray]:
    """For each fold, the set of labels with the best micro F1 if all of train is given it.

    An ontology gets such a set in each namespace, and a target of one class each gets one class.
    The second result is each set's precision on train.
    """
    labels, ontology = trained.proteins["labels"], target.ontology
    protein, names = exploded(with_ancestors(labels, ontology.parents) if ontology else labels)
    label, names = codes(names)
    namespace: Ints = np.zeros(len(names), int)
    if ontology:
        row = positions(names, ontology.terms["term"])
        namespace = codes(ontology.terms["namespace"])[0][row]
        scored = (row >= 0) & (positions(names, ontology.parents["term"]) >= 0)  # a root is not
        protein, label = protein[scored[label]], label[scored[label]]
    cells, precision = [], []
    for partitions in trained.partitions:
        in_train, chosen = partitions[protein] == TRAIN, np.zeros(0, int)
        for each in np.unique(namespace[label[in_train]]):
            entries = in_train & (namespace[label] == each)
            counts = np.bincount(label[entries])
            order = np.argsort(-counts, kind="stable")
            calls = flags(protein[entries], len(partitions)).sum() * np.arange(1, len(order) + 1)
            f1 = counts[order].cumsum() / (counts.sum() + calls)
            chosen = np.append(chosen, order[: 1 if target.one_class_each else f1.argmax() + 1])
        cells.append(";".join(sorted(names.take(chosen).to_pylist())))
        calls = len(chosen) * flags(protein[in_train], len(partitions)).sum()
        precision.append(np.isin(label[in_train], chosen).sum() / max(calls, 1))
    return pa.array(cells, pa.string()), np.array(precision)
