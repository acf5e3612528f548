"""Metrics over residues, and the labels that a model gives them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, Ints, Mask, whole
from grimm.base.column_names import AS_GIVEN
from grimm.base.errors import GrimmError
from grimm.core.table import Table
from grimm.core.targets.residues import RESIDUE_LABELS, UNKNOWN, residue_cells, residue_labels
from grimm.core.version import Version
from grimm.evaluation.answers import Answers, Asked
from grimm.evaluation.guesses import label_column
from grimm.evaluation.metrics import Metrics
from grimm.evaluation.predictions import Predictions
from grimm.evaluation.resampling import Floats, Scale, ratio
from grimm.evaluation.results import Evaluation
from grimm.evaluation.target import Target
from grimm.protocols.partitions import TRAIN


class ResidueAnswers(Answers):
    """A string or list with a label for each residue."""

    def from_rows(self, rows: Predictions, table: Table, target: Target) -> Predictions:
        column, letters = rows.column or table.find(RESIDUE_LABELS), table.roles.sequence
        if not column and letters and not table.usual("labels"):  # FASTA, with labels for letters
            column = table.find(letters + AS_GIVEN) or letters
        column = column or label_column(table, target)
        values = target.kind.read_predictions(table, column)
        called, known = _counts(values), _counts(target.values)
        if 2 * sum(called[name] for name in known) <= called.total():
            raise GrimmError(
                f"{table.place}: '{column}' does not hold labels of residues like those of "
                f"{target.place} ({', '.join(sorted(known)[:10])}); --column names another"
            )
        return replace(rows, values=values, column=column, read=(column,))

    def from_array(
        self, rows: Predictions, array: np.ndarray, classes: Sequence[Any] | None, target: Target
    ) -> Predictions:
        if classes is not None:
            raise GrimmError(
                f"{rows.source} must hold each residue's label, and takes no `classes`"
            )
        return self._from_cells(rows, array.tolist(), target)

    def from_baseline(self, rows: Predictions, table: pa.Table, target: Target) -> Predictions:
        return replace(rows, values=whole(table["prediction"]))

    def no_skill(self, trained: Version, target: Target, asked: Asked) -> Column:
        return residue_cells(_commonest_everywhere(trained, asked))

    def homology(
        self, trained: Version, target: Target, asked: Asked, donor: Ints, identity: Floats
    ) -> tuple[Column, Floats]:
        """A residue gets the label of the relative's that it aligns to, or else the commonest."""
        from grimm.similarity.kernels.traceback import aligned_positions  # loads Numba

        rows, related = _commonest_everywhere(trained, asked), np.flatnonzero(donor >= 0)
        donors = trained.table.take(donor[related])
        pairs = asked.sequence.take(related), donors["sequence"], donors["target"]
        for row, ours, theirs, cell in zip(related, *(c.to_pylist() for c in pairs), strict=True):
            labels = residue_labels(cell)
            for place, partner in aligned_positions(ours, theirs, trained.record.molecule):
                if labels and labels[partner] != UNKNOWN:
                    rows[row][place] = labels[partner]
        return residue_cells(rows), identity


def _code_points(text: str) -> Ints:
    return np.frombuffer(text.encode("utf-32-le"), np.int32)


def _counts(cells: Column) -> Counter[str]:
    rows = list(map(residue_labels, cells.to_pylist()))
    counts = Counter(chain.from_iterable(row for row in rows if not isinstance(row, str)))
    letters = pc.value_counts(_code_points("".join(row for row in rows if isinstance(row, str))))
    counts.update({chr(each["values"]): each["counts"] for each in letters.to_pylist()})
    del counts[UNKNOWN]
    return counts


def _commonest_everywhere(trained: Version, asked: Asked) -> list[list[str]]:
    by_fold = (_counts(trained.table["target"].filter(f == TRAIN)) for f in trained.partitions)
    commonest = [max(sorted(each), key=each.__getitem__, default=UNKNOWN) for each in by_fold]
    rows = zip(asked.fold, asked.sequence.to_pylist(), strict=True)
    return [[commonest[fold]] * len(sequence) for fold, sequence in rows]


class ResidueMetrics(Metrics):
    answers = ResidueAnswers()
    titles: ClassVar = {"mcc": "MCC", "accuracy": "accuracy", "macro_f1": "macro F1", "f1": "F1"}
    brief = ("mcc", "accuracy", "macro_f1")
    in_report, compared = ("accuracy", "macro_f1"), ("accuracy",)
    ranked = "mcc"

    def _compare(self, predictions: Predictions) -> None:
        assert predictions.values is not None
        # An external set may have classes that the version lacks.
        counts = _counts(self.cases.target.values) + _counts(self.cases.targets)
        self._classes = sorted(counts, key=lambda name: (-counts[name], name))
        number, width = {name: n for n, name in enumerate(self._classes)}, max(len(counts), 2)

        of_letter = np.array([number.get(chr(point), -1) for point in range(128)])

        def numbered(cell: str) -> Ints:
            if cell.isascii() and ";" not in cell:
                return of_letter.take(_code_points(cell))
            return np.array([number.get(name, -1) for name in residue_labels(cell)], np.int64)

        row, cells = predictions.row_of_case(self.case_of_row, len(self.cases)), predictions.values
        self.answered = np.zeros(len(self.cases), bool)
        self._tallies = np.zeros((3, len(self.cases), width))
        for case, cell in enumerate(self.cases.targets.to_pylist()):
            true, called = (
                numbered(cell),
                numbered(cells[row[case]].as_py() if row[case] >= 0 else ""),
            )
            self.answered[case] = len(called) > 0
            if not len(called):
                called = np.full(len(true), -1)
            if len(called) != len(true):
                raise GrimmError(
                    f"{predictions.source}: {predictions.ids[row[case]]} has {len(called)} labels "
                    f"for its {len(true)} residues. Give one for each, masked ones too"
                )
            true, called = true[true >= 0], called[true >= 0]
            # No call counts as a call of the commonest wrong class, so that silence gains nothing.
            called = np.where(called < 0, true == 0, called)
            for tally, each in zip(
                self._tallies, (true, called, true[true == called]), strict=True
            ):
                tally[case] = np.bincount(each, minlength=width)

    def figures(self, members: Mask) -> dict[str, Floats]:
        case = np.flatnonzero(members)
        true, called, hit = (
            np.array([self.jackknife.total(case, of_class) for of_class in tally[case].T])
            for tally in self._tallies
        )
        size, right, f1 = true.sum(axis=0), hit.sum(axis=0), ratio(2 * hit, true + called)
        spreads = (size**2 - (true**2).sum(axis=0)) * (size**2 - (called**2).sum(axis=0))
        covariance = size * right - (true * called).sum(axis=0)
        occurs = true > 0
        return {
            "mcc": np.where(size > 0, covariance / np.sqrt(np.maximum(spreads, 1)), np.nan),
            "accuracy": ratio(right, size),
            "macro_f1": ratio(np.where(occurs, f1, 0).sum(axis=0), occurs.sum(axis=0)),
            **{f"{name}.f1": f1[n] for n, name in enumerate(self._classes) if occurs[n, 0]},
        }

    def ranked_figure(self, members: Mask) -> Floats:
        case = np.flatnonzero(members)
        classes = sum(self.jackknife.total(case, each) > 0 for each in self._tallies[0][case].T)
        return np.where(classes > 1, self.figures(members)[self.ranked], np.nan)

    @classmethod
    def scale(cls, metric: str) -> Scale | None:
        return "correlation" if metric == "mcc" else "share"

    @classmethod
    def notes(cls, evaluation: Evaluation) -> list[str]:
        return ["The metrics count residues, without the masked ones."]


METRICS = ResidueMetrics
