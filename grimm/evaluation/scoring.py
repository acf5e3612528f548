"""From predictions to an evaluation."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from grimm.base.arrays import Column, Ints, Mask, codes, distinct, paired
from grimm.base.errors import GrimmError
from grimm.core.version import Version
from grimm.evaluation.cases import (
    Cases,
    external_cases,
    known_rows,
    pooled,
    same_folds,
    stated_folds,
    truth_cases,
    truth_members,
    unknown_rows,
    version_cases,
)
from grimm.evaluation.curve import curve
from grimm.evaluation.groups import Groups, by_group
from grimm.evaluation.metrics import Metrics, Options, metrics_of
from grimm.evaluation.open_set import (
    TUNED_ON,
    novelty_auroc,
    refuse_unseen_labels,
    rejected,
    rejection_thresholds,
)
from grimm.evaluation.predictions import NO_FOLD, Model, Predictions
from grimm.evaluation.resampling import Floats, Jackknife, Size, difference, estimate
from grimm.evaluation.results import ByGroup, Comparison, Evaluation, Overlap, PartitionScores
from grimm.evaluation.target import Target
from grimm.evaluation.truth import Truth
from grimm.schemas.manifest import Parent
from grimm.schemas.settings import Settings
from grimm.similarity import Search

_MAIN_FIRST = ("test1", "test", "test2", "validation")
_EXAMPLES = 5
MEMBERS = "the clusters of each member"


class Scoring(Settings):
    resamples: int = Field(200, ge=0, le=100_000)
    curve: bool = True
    floor: float = Field(0.5, gt=0, le=1)
    seed: int = Field(0, ge=0)
    threshold: float | None = Field(None, allow_inf_nan=False)
    zero_shot: bool = False
    cafa: Literal[5] | None = None


def score_truth(
    models: Sequence[Model],
    target: Target,
    truth: Truth,
    fold: int | None,
    settings: Scoring,
    search: Search,
    by: pa.Table | None = None,
) -> Evaluation:
    """`models` are the one to score, and optionally one to compare it with.

    `by` has the groups of each of the truth's proteins.
    """
    accessions = truth.proteins["accession"]
    if fold is None and not truth.has_folds:
        models = [
            replace(each, predictions=pooled(each.predictions, accessions)) for each in models
        ]
    given = [model.predictions for model in models]
    stated = [stated_folds(p, known_rows(p, [accessions], target.place), fold) for p in given]
    folds = same_folds(given, [np.array([1]) if each is None else each for each in stated])
    if (stated[0] is None) != (stated[-1] is None) and truth.has_folds:
        raise GrimmError(
            f"only one of {given[0].source} and {given[-1].source} has a fold column; compare "
            "them on one fold with --fold N"
        )
    if stated[0] is None:
        members = np.ones((1, len(accessions)), bool)
    else:
        members = truth_members(truth, given[0], folds)
    cluster, units = truth.clusters(search)
    cases = truth_cases(target, truth, cluster, folds, members)
    about: dict[str, Any] = {"resampled": MEMBERS if cases.combinations else units}
    about |= {"version": None, "trained_on": None}
    return _evaluation(models, [cases], [accessions, truth.unlabelled], settings, about, by)


@dataclass(frozen=True)
class Benchmark:
    """Some folds of a version and its external test sets, ready to score any number of models."""

    target: Target
    version: Version
    trained: Version
    """The version that the models trained on."""
    folds: Ints
    nearest: Callable[[], pa.Table]
    """To the train of `trained`. Most baselines do not need it."""
    externals: Mapping[str, Truth]
    search: Search
    _external_cases: dict[str, tuple[Cases | None, Overlap]] = field(
        default_factory=dict, init=False
    )

    @cached_property
    def _cases(self) -> Cases:
        return version_cases(self.target, self.version, self.trained, self.folds, self.nearest)

    def score(
        self, models: Sequence[Model], settings: Scoring, by: pa.Table | None = None
    ) -> Evaluation:
        """An external set is scored if the first model predicts any of its proteins."""
        sets, overlaps, known = [self._cases], {}, [self.version.proteins["accession"]]
        for name, truth in self.externals.items():
            known += [truth.proteins["accession"], truth.unlabelled]
            if (models[0].predictions.rows_in(truth.proteins["accession"]) < 0).all():
                continue
            if name not in self._external_cases:
                self._external_cases[name] = external_cases(
                    self.target, name, truth, self.trained, self.folds, self.search
                )
            cases, overlaps[name] = self._external_cases[name]
            sets += [cases] if cases else []
        about = {
            "resampled": MEMBERS if self._cases.combinations else "the version's clusters",
            "version": Parent(name=self.version.name, digest=self.version.digest),
            "trained_on": Parent(name=self.trained.name, digest=self.trained.digest),
            "external": overlaps,
        }
        return _evaluation(models, sets, known, settings, about, by)


class _Scores:
    """One model on one set of cases: the samples of every metric, by partition and fold."""

    def __init__(
        self,
        cases: Cases,
        predictions: Predictions,
        case_of_row: Ints,
        settings: Scoring,
        tuned: "_Scores | None",
    ) -> None:
        self.cases = cases
        # Every model gets the same resamples of a set of cases.
        seed = zlib.crc32(f"{settings.seed} {cases.partitions[0]}".encode())
        jackknife = Jackknife.dealt(cases.cluster, settings.resamples, seed, cases.combinations)
        options = Options(settings.zero_shot, settings.threshold, settings.cafa)
        metrics = metrics_of(cases.target.kind)(
            cases, predictions, case_of_row, jackknife, options, tuned.metrics if tuned else None
        )
        self.metrics: Metrics = metrics
        if metrics.calls is not None and not settings.zero_shot:
            refuse_unseen_labels(predictions.source, cases, metrics.calls)
        self.rejection = {each.fold: each for each in rejection_thresholds(metrics)}
        predicted = [n for n in cases.partitions if metrics.has_row[cases.members(n)].any()]
        self.samples = {name: self._by_fold(cases.members(name)) for name in predicted}

    def _by_fold(self, members: Mask) -> dict[str, Floats]:
        shape = len(self.cases.folds), self.metrics.jackknife.groups + 1
        found: dict[str, Floats] = {}
        for fold in distinct(self.cases.fold[members]):
            in_fold = members & (self.cases.fold == fold)
            figures = self.metrics.figures(in_fold)
            correlations = [name for name in figures if self.metrics.scale(name) == "correlation"]
            is_zero = any(figures[name][0] == 0 for name in correlations)
            if is_zero and np.isnan(self.metrics.ranked_figure(in_fold)[0]):
                # The truth is constant, so even a perfect model would get 0.
                figures |= dict.fromkeys(correlations, np.full(shape[1], np.nan))
            if threshold := self.rejection.get(self.cases.folds[fold]):
                figures["rejected"] = rejected(self.metrics, in_fold, threshold)
            for name, samples in figures.items():
                found.setdefault(name, np.full(shape, np.nan))[fold] = samples
        return found

    def size(self, members: Mask) -> Size:
        return self.cases.size(members, self.cases.fold)

    def of_partition(self, partition: str, version: "_Scores") -> PartitionScores:
        """`version` is the same model on the version's own partitions."""
        members, samples = self.cases.members(partition), self.samples[partition]
        size, drop = self.size(members), None
        validation = version.samples.get("validation", {}).get("weighted_f1")
        if validation is not None and partition != "validation":
            f1 = samples["weighted_f1"]
            if version is self:
                change = f1 - validation
            else:  # an external set has resamples of its own, so each side varies in turn
                change = np.hstack([f1 - validation[:, :1], f1[:, :1] - validation[:, 1:]])
            sizes = size, version.size(version.cases.members("validation"))
            smaller = min(sizes, key=lambda each: each.effective)
            # The last resamples are validation's.
            drop = difference(change, smaller._replace(members=sizes[1].members))
        estimates = {
            name: found
            for name, by_fold in samples.items()
            if (found := estimate(by_fold, size, self.metrics.scale(name)))
        }
        return PartitionScores(
            pairs=int(members.sum()),
            missing=int((members & ~self.metrics.answered).sum()),
            clusters=size.clusters,
            effective_samples=size.effective,
            metrics=estimates,
            by_fold={
                name: [None if np.isnan(value) else value for value in samples[name][:, 0]]
                for name in estimates
            },
            f1_from_validation=drop,
        )

    def in_predicted(self, but: Sequence[str] = ()) -> Mask:
        """The cases of the partitions for which the model gives any row."""
        places = [self.cases.partitions.index(name) for name in self.samples if name not in but]
        return np.isin(self.cases.partition, places)


def _scores(sets: Sequence[Cases], predictions: Predictions, settings: Scoring) -> list[_Scores]:
    joined = [(cases, predictions, cases.case_of_row(predictions)) for cases in sets]
    if all((case < 0).all() for *_, case in joined):
        raise GrimmError(
            f"{predictions.source}: none of its {sets[0].target.noun}s is held out in the folds "
            "scored"
        )
    first = _Scores(*joined[0], settings, None)
    return [first, *(_Scores(*each, settings, first) for each in joined[1:])]


def _evaluation(
    models: Sequence[Model],
    sets: Sequence[Cases],
    known: Sequence[Column],
    settings: Scoring,
    about: dict[str, Any],
    by: pa.Table | None,
) -> Evaluation:
    predictions = models[0].predictions
    if settings.cafa and not sets[0].target.ontology:
        raise GrimmError("--cafa is for the terms of an ontology; give --ontology too")
    scores = _scores(sets, predictions, settings)
    rival = _scores(sets, models[1].predictions, settings) if models[1:] else None
    own = scores[0]
    scored = {name: each for each in scores for name in each.samples}
    main = next((n for n in (*_MAIN_FIRST, *scored) if n in scored and n != "validation2"), None)
    if main is None:
        raise GrimmError(
            f"{predictions.source}: predicts only validation2, which is for tuning; predict the "
            "other partitions too"
        )
    metrics, tested = scored[main].metrics, scored[main].cases.members(main)
    ranked = scored[main].samples[main][metrics.ranked]
    if np.isnan(ranked[:, 0]).all():  # no fold's truth varies, but every result has a score
        ranked[:, 0] = metrics.by_chance
    details = metrics.details(tested)
    details["skipped_labels"] = details.get("skipped_labels", 0) + predictions.skipped_labels
    unknown = unknown_rows(predictions, known)
    unknown_ids = pc.unique(predictions.ids.filter(unknown)).sort()
    return Evaluation(
        model=models[0].name,
        predictions_sha256=models[0].sha256,
        zero_shot=settings.zero_shot,
        kind=str(own.cases.target.kind.metrics),
        metric=metrics.ranked,
        cafa_edition=settings.cafa,
        folds=own.cases.folds.tolist(),
        resamples=own.metrics.jackknife.groups,
        partition=main,
        partitions={name: each.of_partition(name, own) for name, each in scored.items()},
        not_predicted=[name for name in own.cases.partitions if name not in scored],
        novelty_auroc=novelty_auroc(own.metrics, own.in_predicted(but=TUNED_ON)),
        rejection_thresholds=list(own.rejection.values()),
        curve=curve(metrics, tested, settings.floor) if settings.curve else None,
        comparison=_comparison(scores, rival, models[1], known) if rival else None,
        by=None if by is None else _by_group(by, own, rival, main, predictions.source),
        thresholds=metrics.thresholds,
        without_row=sum(int((e.in_predicted() & ~e.metrics.has_row).sum()) for e in scores),
        unknown_ids=len(unknown_ids),
        unknown_examples=unknown_ids[:_EXAMPLES].to_pylist(),
        not_held_out=_not_held_out(predictions, scores, unknown),
        **details,
        **about,
    )


def _by_group(
    by: pa.Table, own: _Scores, rival: Sequence[_Scores] | None, main: str, source: str
) -> ByGroup:
    if main not in own.samples:
        raise GrimmError(f"{source}: predicts only external sets; for --by, give one as --truth")
    groups = Groups.of(by, own.cases, own.in_predicted(), source)
    other = rival[0].metrics if rival and main in rival[0].samples else None
    return by_group(groups, own.metrics, list(own.samples), main, other)


def _not_held_out(predictions: Predictions, scores: Sequence[_Scores], unknown: Mask) -> int:
    ignored = np.isin(predictions.fold, [NO_FOLD, *scores[0].cases.folds]) & ~unknown
    for each in scores:
        ignored &= each.metrics.case_of_row < 0
    protein, _ = codes(predictions.ids.filter(ignored))
    return len(distinct(paired(protein, predictions.fold[ignored])))


def _comparison(
    scores: Sequence[_Scores],
    second_scores: Sequence[_Scores],
    second: Model,
    known: Sequence[Column],
) -> Comparison:
    """Only the partitions that both models predicted are compared."""
    partitions, missing = {}, 0
    for ours, theirs in zip(scores, second_scores, strict=True):
        for name in (name for name in ours.samples if name in theirs.samples):
            members, other = ours.cases.members(name), theirs.samples[name]
            missing += int((members & ~theirs.metrics.answered).sum())
            size = ours.size(members)
            partitions[name] = {
                metric: found
                for metric, samples in ours.samples[name].items()
                if metric in other and (found := difference(samples - other[metric], size))
            }
    unknown_ids = pc.unique(second.predictions.ids.filter(unknown_rows(second.predictions, known)))
    return Comparison(
        against=second.name, partitions=partitions, missing=missing, unknown_ids=len(unknown_ids)
    )
