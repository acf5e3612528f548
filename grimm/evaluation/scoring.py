"""From predictions to an evaluation. Nothing here reads a file."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from grimm.base.arrays import Column, Ints, Mask, distinct
from grimm.base.errors import GrimmError
from grimm.evaluation.curve import Profile
from grimm.evaluation.exam import Exam, external_exam, truth_exam, version_exam
from grimm.evaluation.folds import stated_folds
from grimm.evaluation.metrics import Outcomes
from grimm.evaluation.predictions import Predictions
from grimm.evaluation.resampling import Floats, difference, estimate, resampled
from grimm.evaluation.results import Comparison, Evaluation, PartitionScores
from grimm.evaluation.truth import NO_FOLD, Truth
from grimm.model.version import Version
from grimm.schemas.manifest import Parent
from grimm.schemas.settings import Settings
from grimm.similarity import Search

_MAIN_FIRST = ("test1", "test", "test2", "validation")
_EXAMPLES = 5


class Scoring(Settings):
    resamples: int = Field(1000, ge=0, le=100_000)
    floor: float = Field(0.5, gt=0, le=1)
    seed: int = Field(0, ge=0)


@dataclass(frozen=True)
class Model:
    name: str
    predictions: Predictions
    sha256: str


def score_truth(
    models: Sequence[Model], truth: Truth, fold: int | None, settings: Scoring, search: Search
) -> Evaluation:
    """`models` are the one to score, and optionally one to compare it with."""
    known = [truth.proteins["accession"], truth.unlabelled]
    stated = [
        stated_folds(each, known_rows(each, known[:1], str(truth.path)), fold)
        for each in (model.predictions for model in models)
    ]
    folds = same_folds(models, [np.array([1]) if each is None else each for each in stated])
    cluster, units = truth.clusters(search)
    exams = [truth_exam(truth, cluster, folds, models[0].predictions)]
    if not truth.ec:
        _refuse_foreign_labels(models, truth.proteins["labels"], str(truth.path))
    return _evaluation(
        models, exams, known, settings, resampled=units, version=None, trained_on=None
    )


def score_version(
    models: Sequence[Model],
    version: Version,
    trained: Version,
    folds: Ints,
    nearest: pa.Table,
    externals: Mapping[str, Truth],
    settings: Scoring,
    search: Search,
) -> Evaluation:
    """An external set is scored if the first model predicts any of its proteins."""
    exams, overlaps = [version_exam(version, trained, folds, nearest)], {}
    known = [version.proteins["accession"]]
    if version.record.label_kind != "ec":
        labels = [v.proteins["labels"].cast(pa.list_(pa.string())) for v in (version, trained)]
        _refuse_foreign_labels(
            models, pa.chunked_array(labels[0].chunks + labels[1].chunks), version.name
        )
    for name, truth in externals.items():
        known += [truth.proteins["accession"], truth.unlabelled]
        if (models[0].predictions.rows_in(truth.proteins["accession"]) >= 0).any():
            exam, overlaps[name] = external_exam(
                name, truth, trained, folds, exams[0].transfers, search
            )
            exams += [exam] if exam else []
    scored, origin = (Parent(name=v.name, digest=v.digest) for v in (version, trained))
    return _evaluation(
        models,
        exams,
        known,
        settings,
        resampled="the version's clusters",
        version=scored,
        trained_on=origin,
        external=overlaps,
    )


def _refuse_foreign_labels(models: Sequence[Model], labels: Column, place: str) -> None:
    """Labels that are spelt another way would score 0 and look like a poor model."""
    true = pc.unique(pc.list_flatten(labels))
    for predictions in (model.predictions for model in models):
        called = predictions.labels.flatten()
        if len(called) and not pc.any(pc.is_in(called, true)).as_py():
            raise GrimmError(
                f"{predictions.path}: none of its labels, such as '{called[0]}', is in {place}, "
                f"whose labels are like '{true[0]}'"
            )


def same_folds(models: Sequence[Model], folds: Sequence[Ints]) -> Ints:
    if not np.array_equal(folds[0], folds[-1]):
        raise GrimmError(
            f"{models[0].predictions.path} has the folds {folds[0].tolist()} and "
            f"{models[-1].predictions.path} {folds[-1].tolist()}; compare on one with --fold N"
        )
    return folds[0]


def known_rows(predictions: Predictions, known: Sequence[Column], place: str) -> Mask:
    unknown = _unknown(predictions, known)
    if unknown.all():
        raise GrimmError(
            f"{predictions.path}: none of its ids, such as {predictions.ids[0]}, is in {place}, "
            f"whose ids are like {known[0][0]}"
        )
    return ~unknown


def _unknown(predictions: Predictions, known: Sequence[Column]) -> Mask:
    return np.logical_and.reduce([predictions.rows_in(ids) < 0 for ids in known])


def _unscored_rows(predictions: Predictions, exams: Sequence[Exam]) -> tuple[Mask, Mask]:
    """The rows of the scored folds, and the rows that no case takes."""
    in_folds = np.isin(predictions.fold, [NO_FOLD, *exams[0].folds])
    return in_folds, np.logical_and.reduce([exam.case_of_row(predictions) < 0 for exam in exams])


class _Marks:
    """One model on one exam: every figure, on the data and on each resample."""

    def __init__(self, exam: Exam, predictions: Predictions, settings: Scoring) -> None:
        cases = self.cases = exam.cases
        outcomes = self.outcomes = Outcomes(cases, exam.calls(predictions))
        self.main = next((n for n in _MAIN_FIRST if n in cases.partitions), cases.partitions[0])
        measures = [outcomes.by_partition()]
        self.profile = None
        if cases.identity is not None:
            self.profile = Profile(outcomes, cases.identity, self.members(self.main))
            measures.append(self.profile.measure)
        # A partition that the model was never run on would pass for perfect abstention.
        case = exam.case_of_row(predictions)
        self.tested = np.isin(cases.partition, cases.partition[case[case >= 0]])
        if "validation" in cases.partitions:
            self.tested &= ~self.members("validation")
        if cases.novel is not None and np.isfinite(outcomes.confidence).any():
            measures.append(outcomes.novelty(self.tested, cases.novel))
        # Every model gets the same draws on an exam, and each exam its own.
        seed = zlib.crc32(f"{settings.seed} {self.main}".encode())
        self.samples = resampled(measures, cases.clusters, settings.resamples, seed)

    def members(self, partition: str) -> Mask:
        return self.cases.partition == self.cases.partitions.index(partition)

    def clusters(self, members: Mask) -> int:
        return len(distinct(self.cases.cluster[members]))

    def clusters_of_rarer_class(self) -> int:
        """An AUROC is only as sure as the fewer of the novel and the known cases."""
        novel = np.asarray(self.cases.novel)
        return min(self.clusters(self.tested & side) for side in (novel, ~novel))

    def metrics(self, partition: str) -> dict[str, Floats]:
        """Each metric by fold and sample."""
        place = self.cases.partitions.index(partition)
        return {name: values[place] for name, values in self.samples.items() if values.ndim == 3}

    def scores(self, partition: str, validation: Floats | None) -> PartitionScores:
        members, metrics = self.members(partition), self.metrics(partition)
        clusters, fold = self.clusters(members), self.cases.fold[members]
        shares = np.bincount(self.cases.cluster[members], 1 / np.bincount(fold)[fold])
        drop = None
        if validation is not None and partition != "validation":
            drop = difference(metrics["weighted_f1"] - validation, clusters)
        return PartitionScores(
            pairs=len(fold),
            missing=int((members & ~self.outcomes.answered).sum()),
            clusters=clusters,
            effective_samples=shares.sum() ** 2 / (shares**2).sum(),
            metrics={name: estimate(values, clusters) for name, values in metrics.items()},
            by_fold={
                name: [None if np.isnan(value) else value for value in values[:, 0]]
                for name, values in metrics.items()
            },
            f1_from_validation=drop,
        )


def _evaluation(
    models: Sequence[Model],
    exams: Sequence[Exam],
    known: Sequence[Column],
    settings: Scoring,
    **about: Any,
) -> Evaluation:
    for model in models:
        if _unscored_rows(model.predictions, exams)[1].all():
            raise GrimmError(
                f"{model.predictions.path}: none of its proteins is held out in the folds scored"
            )
    predictions = models[0].predictions
    marks = [_Marks(exam, predictions, settings) for exam in exams]
    own, validation = marks[0], None
    if (
        "validation" in own.cases.partitions
        and own.outcomes.answered[own.members("validation")].any()
    ):
        validation = own.metrics("validation")["weighted_f1"]
    auroc = own.samples.get("novelty_auroc")
    unknown, (in_folds, unscored) = _unknown(predictions, known), _unscored_rows(predictions, exams)
    strangers = pc.unique(predictions.ids.filter(unknown)).sort()
    ignored = pa.table({"id": predictions.ids, "fold": predictions.fold})
    return Evaluation(
        model=models[0].name,
        predictions_sha256=models[0].sha256,
        folds=exams[0].folds.tolist(),
        resamples=settings.resamples,
        partition=own.main,
        partitions={name: m.scores(name, validation) for m in marks for name in m.cases.partitions},
        novelty_auroc=None
        if auroc is None or np.isnan(auroc[:, 0]).all()
        else estimate(auroc, own.clusters_of_rarer_class()),
        curve=own.profile.curve(own.samples, settings.floor) if own.profile else None,
        comparison=_comparison(marks, exams, models[1], known, settings) if models[1:] else None,
        tied=sum(each.outcomes.tied for each in marks),
        unknown_ids=len(strangers),
        unknown_examples=strangers[:_EXAMPLES].to_pylist(),
        not_held_out=len(
            ignored.filter(in_folds & unscored & ~unknown).group_by(["id", "fold"]).aggregate([])
        ),
        **about,
    )


def _comparison(
    marks: Sequence[_Marks],
    exams: Sequence[Exam],
    rival: Model,
    known: Sequence[Column],
    settings: Scoring,
) -> Comparison:
    """A partition that the rival was never run on is not compared."""
    partitions, missing = {}, 0
    for ours, exam in zip(marks, exams, strict=True):
        theirs, case = (
            _Marks(exam, rival.predictions, settings),
            exam.case_of_row(rival.predictions),
        )
        for name in exam.cases.partitions:
            if not theirs.members(name)[case[case >= 0]].any():
                continue
            missing += int((theirs.members(name) & ~theirs.outcomes.answered).sum())
            clusters, other = ours.clusters(ours.members(name)), theirs.metrics(name)
            partitions[name] = {
                metric: found
                for metric, values in ours.metrics(name).items()
                if (found := difference(values - other[metric], clusters))
            }
    strangers = pc.unique(rival.predictions.ids.filter(_unknown(rival.predictions, known)))
    return Comparison(
        against=rival.name, partitions=partitions, missing=missing, unknown_ids=len(strangers)
    )
