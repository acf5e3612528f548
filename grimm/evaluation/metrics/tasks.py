"""Metrics for several yes-or-no tasks, and the scores that a model gives for them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, Ints, Mask, distinct, numpy, taken_or_null
from grimm.base.errors import GrimmError
from grimm.core.table import Table
from grimm.core.targets.tasks import task_matrix, task_names
from grimm.core.version import Version
from grimm.evaluation.answers import Answers, Asked
from grimm.evaluation.guesses import listed, refuse_true_flags, task_column
from grimm.evaluation.metrics import Metrics
from grimm.evaluation.metrics.ranking import binary_figures, counts_by_score, worst_where_absent
from grimm.evaluation.predictions import Predictions
from grimm.evaluation.resampling import Floats, Scale, mean
from grimm.evaluation.results import Evaluation
from grimm.evaluation.target import Target
from grimm.protocols.partitions import TRAIN

_AREAS = ("auroc", "auprc")


class TaskAnswers(Answers):
    """A score for each task: in a column of its own, or in cells such as `toxic=0.9;sweet=0.2`."""

    def from_rows(self, rows: Predictions, table: Table, target: Target) -> Predictions:
        tasks = task_names(target.values)
        if column := rows.column:
            rows = replace(rows, read=(column,))
            cells = table.text(column).cast(pa.string())
            if len(tasks) == 1 and not pc.any(pc.match_substring(cells, "=")).as_py():
                return _with_scores(rows, table.numbers(column)[:, None])
            try:
                return _with_scores(rows, task_matrix(cells, tasks))
            except ValueError:
                raise GrimmError(
                    f"{table.place}: '{rows.column}' is not written like {tasks[0]}=0.9;... Give "
                    f"each of {listed(tasks)} a column of scores"
                ) from None
        columns = []
        for task in tasks:
            column = task_column(table, task)
            if column is None or (table.place == target.place and column == table.find(task)):
                raise GrimmError(
                    f"{table.place}: no scores for the task '{task}'; name them 'pred_{task}'"
                )
            columns.append(column)
        refuse_true_flags(table, columns)
        scores = np.array([table.numbers(name) for name in columns]).T
        return _with_scores(replace(rows, read=tuple(columns)), scores)

    def from_array(
        self, rows: Predictions, array: np.ndarray, classes: Sequence[Any] | None, target: Target
    ) -> Predictions:
        tasks, scores = task_names(target.values), array.reshape(len(array), -1)
        names = [str(name) for name in ([] if classes is None else classes)]
        if scores.shape[1] != len(names) or array.dtype.kind not in "fiub" or {*tasks} - {*names}:
            raise GrimmError(
                f"{rows.source} must hold a score for each id and task, and `classes` must name "
                f"its columns: {listed(tasks)}"
            )
        return _with_scores(rows, scores[:, [names.index(task) for task in tasks]].astype(float))

    def from_baseline(self, rows: Predictions, table: pa.Table, target: Target) -> Predictions:
        return _with_scores(rows, task_matrix(table["prediction"], task_names(target.values)))

    def no_skill(self, trained: Version, target: Target, asked: Asked) -> Column:
        tasks = task_names(target.values)
        return _cells(_positive_shares(trained, tasks), tasks).take(asked.fold)

    def homology(
        self, trained: Version, target: Target, asked: Asked, donor: Ints, identity: Floats
    ) -> tuple[Column, Floats]:
        """A task that the relative does not know gets train's share of positives."""
        tasks = task_names(target.values)
        copied = task_matrix(taken_or_null(trained.table["target"], donor).fill_null(""), tasks)
        guess = _positive_shares(trained, tasks)[asked.fold]
        return _cells(np.where(np.isnan(copied), guess, copied), tasks), identity


def _with_scores(rows: Predictions, scores: Floats) -> Predictions:
    if np.isnan(scores).all():
        raise GrimmError(f"{rows.source}: every score is missing")
    flat = pa.array(scores.ravel(), mask=np.isnan(scores.ravel()))
    return replace(rows, values=pa.FixedSizeListArray.from_arrays(flat, scores.shape[1]))


def _positive_shares(trained: Version, tasks: list[str]) -> Floats:
    """By fold and task."""
    flags = task_matrix(trained.table["target"], tasks)
    return np.nan_to_num([mean(flags[fold == TRAIN]) for fold in trained.partitions], nan=0.5)


def _cells(scores: Floats, tasks: list[str]) -> pa.Array:
    rows = (zip(tasks, row, strict=True) for row in scores.tolist())
    return pa.array((";".join(f"{t}={score:.4g}" for t, score in row) for row in rows), pa.string())


class TaskMetrics(Metrics):
    answers = TaskAnswers()
    titles: ClassVar = {
        "auroc": "AUROC",
        "auprc": "AUPRC",
        "mean_auroc": "mean AUROC",
        "mean_auprc": "mean AUPRC",
    }
    brief = ("mean_auroc", "mean_auprc")
    in_report = compared = ("mean_auprc",)
    ranked, by_chance = "mean_auroc", 0.5

    def _compare(self, predictions: Predictions) -> None:
        assert predictions.values is not None
        self._tasks = task_names(self.cases.target.values)
        self._true = task_matrix(self.cases.targets, self._tasks)
        row = predictions.row_of_case(self.case_of_row, len(self.cases))
        given = numpy(predictions.values.flatten().fill_null(np.nan)).reshape(-1, len(self._tasks))
        self._scores = np.where(row[:, None] >= 0, given[row], np.nan)
        self.answered = (np.isnan(self._scores) & ~np.isnan(self._true)).sum(axis=1) == 0

    def _by_task(self, members: Mask) -> dict[str, dict[str, Floats]]:
        """Of the tasks that have both a positive and a negative among these cases."""
        found = {}
        for task, true, scores in zip(self._tasks, self._true.T, self._scores.T, strict=True):
            case = np.flatnonzero(members & ~np.isnan(true))
            positive, score = true[case] == 1, scores[case]
            if positive.any() and not positive.all():
                place = worst_where_absent(score, positive, np.isnan(score))
                found[task] = binary_figures(
                    *counts_by_score(self.jackknife, case, place, positive)
                )
        return found

    def figures(self, members: Mask) -> dict[str, Floats]:
        by_task = self._by_task(members)
        nothing = [np.full(self.jackknife.groups + 1, np.nan)]
        return {
            f"mean_{area}": np.mean([each[area] for each in by_task.values()] or nothing, axis=0)
            for area in _AREAS
        } | {f"{task}.{area}": each[area] for task, each in by_task.items() for area in _AREAS}

    def ranked_figure(self, members: Mask) -> Floats:
        """Within each fold, since each fold has a model of its own."""
        folds = (members & (self.cases.fold == n) for n in distinct(self.cases.fold[members]))
        return mean(np.array([self.figures(fold)[self.ranked] for fold in folds]))

    def pooled_figure(self, members: Mask) -> Floats:
        return self.figures(members)[self.ranked]

    @classmethod
    def scale(cls, metric: str) -> Scale | None:
        return "share"

    @classmethod
    def notes(cls, evaluation: Evaluation) -> list[str]:
        return ["A task is scored on its known cells, in the folds where these hold both 0 and 1."]


METRICS = TaskMetrics
