"""`grimm evaluate` and `grimm similarity` as functions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from grimm.api.arrays import out_of_fold, with_names
from grimm.api.benchmark import benchmark_of, externals_of, locate_scorable, trained_version
from grimm.api.locate import Located, PathLike, VersionLike
from grimm.base.arrays import Column, Ints, positions
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.core.records import parsed
from grimm.core.table import Table
from grimm.core.targets import KINDS
from grimm.core.targets.ontology import ontology_tables
from grimm.core.version import Version
from grimm.evaluation.baselines import baselines_on
from grimm.evaluation.cases import folds_of, known_rows, same_folds
from grimm.evaluation.group_columns import GroupTable, group_columns
from grimm.evaluation.guesses import Carried
from grimm.evaluation.metrics import metrics_of
from grimm.evaluation.prediction_files import Names, Output, is_array, read_model
from grimm.evaluation.predictions import Model
from grimm.evaluation.results import Evaluation
from grimm.evaluation.scoring import Benchmark, Scoring, score_truth
from grimm.evaluation.table1 import SimilarityTable, similarity_to_train
from grimm.evaluation.target import Ontology, Target
from grimm.evaluation.truth import Truth, read_truth, read_weights
from grimm.project import scores as stored
from grimm.similarity import Search
from grimm.sources.inputs import Readable
from grimm.sources.ontology import read_ontology
from grimm.sources.roles import refuse_unused


def evaluate(
    predictions: Output,
    *,
    version: VersionLike | None = None,
    truth: Readable | None = None,
    trained_on: VersionLike | None = None,
    fold: int | None = None,
    against: Output | None = None,
    by: str | Sequence[str] = (),
    column: str | None = None,
    ids: Sequence[Any] | None = None,
    classes: Sequence[Any] | None = None,
    id: str | None = None,
    sequence: str | None = None,
    labels: str | None = None,
    target: str | None = None,
    kind: str | None = None,
    mask: Readable | None = None,
    ontology: Readable | None = None,
    weights: Readable | None = None,
    external: Mapping[str, PathLike] | None = None,
    name: str | None = None,
    store: bool = True,
    search: Search | None = None,
    project: PathLike | None = None,
    **settings: Any,
) -> Evaluation:
    """Score predictions on a version or a truth file, optionally `against` another model's.

    Predictions are a file, a table, a data frame, or an array whose rows are `ids` and whose
    columns are `classes`. `labels` or `target` names the truth's column, and `kind` its kind.
    By default, an array has the rows of the truth or of the version's input, and sorted classes.
    `by` names columns of groups, each of which is also scored on its own.
    The result on a project's version is stored under `name`. `settings` are `threshold`,
    `zero_shot`, `resamples`, `curve`, `floor`, `seed` and `cafa`.
    """
    scoring = parsed(Scoring, settings)
    if (version is None) == (truth is None):
        raise GrimmError("give either --version or --truth")
    if "floor" in settings and (version is None or not scoring.curve):
        raise GrimmError("--floor is for the curve, so it has no use with --truth or --no-curve")
    if fold is not None and fold < 1:
        raise GrimmError(f"folds count from 1, so there is no fold {fold}")
    if not isinstance(labels, str | None):
        raise GrimmError("labels: name one column. For several columns of flags, give kind='tasks'")
    if target and (labels or ontology):
        raise GrimmError("--target is for numbers, and --labels and --ontology are for labels")
    by = [by] if isinstance(by, str) else list(by or ())
    names = Names(column, id, sequence, ids, classes, by)
    outputs = [predictions, *([] if against is None else [against])]
    request = _Request(outputs, name, names, fold, scoring, ontology, weights, search)

    if truth is not None:
        if trained_on or external or project:
            raise GrimmError("--trained-on, --external and --project need --version")
        kind = kind.lower() if kind else "number" if target else "terms" if ontology else None
        if kind == "terms" and not ontology:
            raise GrimmError("terms need their ontology; give it with --ontology")
        in_order = ids is None and all(map(is_array, outputs))
        known = read_truth(
            truth, target or labels, kind, id, sequence, by, in_order=in_order, mask=mask
        )
        return replace(request, names=replace(names, qualifiers=known.qualifiers)).on_truth(known)

    assert version is not None
    located = locate_scorable(version, project)
    scored = located.version
    trained = trained_version(scored, trained_on, project)
    if mask is not None:
        raise GrimmError(f"--mask needs --truth; {scored.name} was masked when it was split")
    if labels or kind or (target and target.casefold() != str(scored.record.target).casefold()):
        raise GrimmError(
            f"{scored.name} has its own target; --labels, --target and --kind need --truth"
        )
    return request.on_version(located, trained, external, store=store)


@dataclass(frozen=True)
class _Request:
    """What `evaluate` is asked, whichever holds the true values."""

    outputs: list[Output]
    name: str | None
    names: Names
    fold: int | None
    scoring: Scoring
    ontology: Readable | None
    weights: Readable | None
    search: Search | None

    def on_truth(self, truth: Truth) -> Evaluation:
        name_of_value = None if truth.kind.title else truth.table.roles.target[0]
        target = Target(truth.kind, truth.table.place, truth.proteins["labels"], name_of_value)
        target = self._with_ontology(replace(target, values=truth.targets))
        models, table = self._models(target, [truth], truth.carried, truth)
        accessions, search = truth.proteins["accession"], self.search or Search()
        source = GroupTable(truth.table, positions(truth.carried.accessions, accessions))
        groups = self._groups(source, accessions, models[0], table)
        return score_truth(models, target, truth, self.fold, self.scoring, search, groups)

    def on_version(
        self,
        located: Located,
        trained: Version,
        external: Mapping[str, PathLike] | None,
        *,
        store: bool,
    ) -> Evaluation:
        version = located.version
        target = self._with_ontology(Target.of(version, trained))
        externals = externals_of(located, external)
        carried = Carried.of(version)
        models, table = self._models(target, list(externals.values()), carried, version)
        rows = np.arange(len(version.table))
        source = GroupTable(Table(version.name, _columns_and_clusters(version), rows + 1), rows)
        groups = self._groups(source, carried.accessions, models[0], table)
        folds = self._folds(models, version, list(externals.values()))
        benchmark = benchmark_of(located, target, trained, folds, externals, self.search)
        has_aligned = version.record.engine or trained is not version
        if self.scoring.curve and not (has_aligned or located.stored_nearest()):
            log.info(
                "%s was split without alignment, but the curve needs each identity to train. "
                "`evaluate --no-curve` skips that search.",
                version.name,
            )
        evaluation = benchmark.score(models, self.scoring, groups)
        if not (store and located.project and self._can_be_stored()):
            return evaluation
        _store_baselines(located, benchmark)
        return stored.store(located.project, evaluation, named=self.name is not None)

    def _with_ontology(self, target: Target) -> Target:
        if self.ontology is not None:
            if not target.kind.may_be_terms:
                raise GrimmError(
                    f"{target.place}: its target is not terms, so it takes no --ontology"
                )
            tables = ontology_tables(read_ontology(self.ontology))
            found = Ontology.of(tables["terms"], tables["parents"])
            target = replace(
                target, kind=KINDS["ontology"], transfers=tables["transfers"], ontology=found
            )
        if self.weights is None:
            return target
        if not target.ontology:
            raise GrimmError("--weights are for the terms of an ontology; give --ontology too")
        weights = read_weights(self.weights)
        return replace(target, ontology=target.ontology._replace(weights=weights))

    def _models(
        self, target: Target, truths: Sequence[Truth], carried: Carried, scored: Version | Truth
    ) -> tuple[list[Model], Table | None]:
        """The models, and the first one's table."""
        if self.scoring.threshold is not None and not metrics_of(target.kind).takes_threshold:
            raise GrimmError("--threshold is for classes, not for numbers or an ontology's terms")
        names, read = self.names, []
        for output, called in zip(self.outputs, (self.name, None), strict=False):
            given, named = (
                with_names(output, names, scored) if is_array(output) else (output, names)
            )
            read.append(read_model(given, called, target, named, carried))
        models = [
            out_of_fold(model, scored) if table is None and self.fold is None else model
            for model, table in read
        ]
        tables = [table for _, table in read if table] + [each.table for each in truths]
        refuse_unused(tables, names.id, names.sequence)
        if (names.ids is not None or names.classes is not None) and all(t for _, t in read):
            raise GrimmError("`ids` and `classes` are for an array; a table has its own")
        if models[1:] and models[1].name == models[0].name:
            models[1] = replace(models[1], name=f"other {models[1].name}")
        _refuse_truth_as_predictions(models, truths)
        return models, read[0][1]

    def _groups(
        self, truth: GroupTable, accessions: Column, model: Model, table: Table | None
    ) -> pa.Table | None:
        if not self.names.by:
            return None
        also = [GroupTable(table, model.predictions.rows_in(accessions))] if table else []
        return group_columns(self.names.by, [truth, *also], len(accessions))

    def _folds(self, models: list[Model], version: Version, externals: list[Truth]) -> Ints:
        ids = [version.proteins["accession"], *(each.proteins["accession"] for each in externals)]
        given = [model.predictions for model in models]
        stated = [folds_of(p, known_rows(p, ids, version.name), version, self.fold) for p in given]
        return same_folds(given, stated)

    def _can_be_stored(self) -> bool:
        if self.ontology is not None:
            log.info(
                "The result is not stored, since the version was not built with this ontology."
            )
            return False
        if not self.scoring.curve:  # the baselines that are stored with it need the same search
            log.info("The result is not stored, since it lacks the curve.")
            return False
        return True


def similarity_table(
    version: VersionLike,
    *,
    external: Mapping[str, PathLike] | None = None,
    sample: int | None = None,
    search: Search | None = None,
    project: PathLike | None = None,
) -> SimilarityTable:
    """The paper's Table 1. With `sample`, it is estimated from that many train proteins."""
    located = locate_scorable(version, project)
    if located.version.record.several_members:
        raise GrimmError(
            f"{located.version.name}: this table is for one sequence to a row; "
            "`grimm audit` compares members with train"
        )
    externals = externals_of(located, external)
    table = similarity_to_train(located.version, externals, search or Search(), sample=sample)
    if table is None:
        raise GrimmError(f"{located.version.name} holds out no {located.version.record.noun}")
    return table


def _columns_and_clusters(version: Version) -> pa.Table:
    """The user's columns, and the version's clusters unless one of them has that name."""
    names = version.columns.column_names
    own = {} if "cluster" in names else {"cluster": version.table["cluster"]}
    return pa.table([*version.columns.columns, *own.values()], [*names, *own])


def _store_baselines(located: Located, benchmark: Benchmark) -> None:
    """A result is ranked among those on its folds and training version, so they need baselines."""
    project, version = located.project, benchmark.version
    assert project and located.slot
    by_pipeline = located.slot.recipe in project.params.assessed and benchmark.trained is version
    if not (by_pipeline and len(benchmark.folds) == version.folds):
        for _, evaluation in baselines_on(benchmark).values():
            stored.store_baseline(project, evaluation)


def _refuse_truth_as_predictions(models: Sequence[Model], truths: Sequence[Truth]) -> None:
    for predictions in (model.predictions for model in models):
        for truth in truths:
            paths = Path(predictions.source), Path(truth.table.place)
            same_file = all(path.is_file() for path in paths) and paths[0].samefile(paths[1])
            if same_file and predictions.column in truth.table.roles.target:
                raise GrimmError(
                    f"{truth.table.place}: holds the true labels, and no column of predictions"
                )
