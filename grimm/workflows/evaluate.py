"""`grimm evaluate` and `grimm similarity` as functions."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from grimm.base.cells import unsafe_name
from grimm.base.errors import GrimmError
from grimm.evaluation.folds import folds_of, refuse_contamination
from grimm.evaluation.predictions import parse_predictions
from grimm.evaluation.results import Evaluation
from grimm.evaluation.scoring import (
    Model,
    Scoring,
    known_rows,
    same_folds,
    score_truth,
    score_version,
)
from grimm.evaluation.table1 import SimilarityTable, similarity_to_train
from grimm.evaluation.truth import nearest_in
from grimm.model.records import parsed
from grimm.model.version import Version, held_out
from grimm.project import scores as stored
from grimm.similarity import Search
from grimm.sources.text import read_bytes
from grimm.workflows.locate import PathLike, VersionLike, load
from grimm.workflows.subject import Subject
from grimm.workflows.truth import read_truth


def evaluate(
    predictions: PathLike | pa.Table,
    *,
    version: VersionLike | None = None,
    truth: PathLike | None = None,
    trained_on: VersionLike | None = None,
    fold: int | None = None,
    against: PathLike | pa.Table | None = None,
    column: str | None = None,
    external: Mapping[str, PathLike] | None = None,
    name: str | None = None,
    store: bool = True,
    search: Search | None = None,
    project: PathLike | None = None,
    **settings: Any,
) -> Evaluation:
    """Score predictions on a version or a truth file, optionally `against` another model's.

    The result on a project's version is stored under `name`. `settings` are `resamples`, `floor`
    and `seed`.
    """
    scoring = parsed(Scoring, settings)
    if (version is None) == (truth is None):
        raise GrimmError("give either --version or --truth")
    if fold is not None and fold < 1:
        raise GrimmError(f"folds count from 1, so there is no fold {fold}")

    def models(ec: bool) -> list[Model]:
        rival = [] if against is None else [read_model(against, None, ec, column)]
        return [read_model(predictions, name, ec, column), *rival]

    if version is None:
        if trained_on or external:
            raise GrimmError("--trained-on and --external need --version")
        labels = read_truth(Path(str(truth)))
        given = models(labels.ec)
        _refuse_truth_as_predictions(given, labels.path, labels.column)
        return score_truth(given, labels, fold, scoring, search or Search())

    subject = Subject(version, external, search, project)
    subject.require_labels()
    trained = load(trained_on, project=project) if trained_on else subject.version
    given = models(subject.version.record.label_kind == "ec")
    for outside in subject.externals.values():
        _refuse_truth_as_predictions(given, outside.path, outside.column)
    evaluation = score_subject(subject, given, trained, fold, scoring)
    if store and subject.located:
        return stored.store(subject.located[0], evaluation, named=name is not None)
    return evaluation


def similarity_table(
    version: VersionLike,
    *,
    external: Mapping[str, PathLike] | None = None,
    sample: int | None = None,
    search: Search | None = None,
    project: PathLike | None = None,
) -> SimilarityTable:
    """The paper's Table 1. With `sample`, it is estimated from that many train proteins."""
    subject = Subject(version, external, search, project)
    return similarity_to_train(subject.version, subject.externals, sample, subject.search)


def read_model(
    predictions: PathLike | pa.Table, name: str | None, ec: bool, column: str | None = None
) -> Model:
    if isinstance(predictions, pa.Table):
        buffer = pa.BufferOutputStream()
        pq.write_table(predictions, buffer)
        path, data = Path("predictions"), buffer.getvalue().to_pybytes()
    else:
        path, data = Path(predictions), read_bytes(Path(predictions))
    if name is None:
        name = Path(path.name.removesuffix(".gz")).stem + (f"-{column}" if column else "")
    if not name.strip():
        raise GrimmError("the model's name is empty")
    name = name.encode(errors="replace").decode()
    if unsafe := unsafe_name(pa.array([name])):
        raise GrimmError(f"the model's name {unsafe[1]}")
    return Model(name, parse_predictions(path, data, ec, column), hashlib.sha256(data).hexdigest())


def score_subject(
    subject: Subject, models: Sequence[Model], trained: Version, fold: int | None, scoring: Scoring
) -> Evaluation:
    version, externals = subject.version, subject.externals
    known = [
        table["accession"]
        for table in (version.proteins, *(t.proteins for t in externals.values()))
    ]
    stated = [
        folds_of(each, known_rows(each, known, version.name), version, fold)
        for each in (model.predictions for model in models)
    ]
    folds = same_folds(models, stated)
    if trained.digest == version.digest:
        trained, nearest = version, subject.nearest[0]
    else:
        refuse_contamination(trained, version, folds)
        scored = np.isin(np.arange(folds[-1]), folds - 1)[:, None]
        queries = held_out(version.partitions[: folds[-1]]) & scored
        nearest = nearest_in(trained, version.proteins, queries, subject.search)
    return score_version(
        models, version, trained, folds, nearest, externals, scoring, subject.search
    )


def _refuse_truth_as_predictions(models: Sequence[Model], truth: Path, column: str) -> None:
    for predictions in (model.predictions for model in models):
        same_file = predictions.path.exists() and predictions.path.samefile(truth)
        if same_file and predictions.column == column:
            raise GrimmError(f"{truth}: holds the true labels, and no other column of predictions")
