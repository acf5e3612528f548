"""The baselines' predictions for a version and its external test sets, and their scores."""

import hashlib
import io
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from grimm.base.arrays import Mask, flags, numpy, positions, whole
from grimm.base.errors import GrimmError
from grimm.core.imported import unlisted_train
from grimm.core.version import Version
from grimm.evaluation.answers import Asked
from grimm.evaluation.baselines.clean import CleanSettings, clean_predictions
from grimm.evaluation.baselines.members import has_member_means, member_means
from grimm.evaluation.metrics import metrics_of
from grimm.evaluation.nearest import nearest_in
from grimm.evaluation.predictions import Model, Predictions
from grimm.evaluation.results import Evaluation
from grimm.evaluation.scoring import Benchmark, Scoring
from grimm.evaluation.target import Target
from grimm.evaluation.truth import Truth
from grimm.protocols.partitions import TRAIN, held_out
from grimm.similarity import Search

_COLUMNS = ["accession", "labels", "sequence"]


def homology(benchmark: Benchmark) -> pa.Table:
    """The target of the nearest train protein, scored by identity.

    Without a relative it answers as `no_skill` does, or abstains where that scores better.
    """
    trained = benchmark.trained
    if len(unlisted_train(trained)):  # these rows have no target to copy, so search without them
        trained = replace(trained, history=trained.history[:0])
        nearest = nearest_in(
            trained, benchmark.version.proteins, _asked(benchmark), benchmark.search
        )
    else:
        nearest = benchmark.nearest()
    nearest = _with_sequences(nearest, benchmark.version.proteins)
    if benchmark.externals:
        external, also = _external_proteins(benchmark)
        outside = _with_sequences(nearest_in(trained, external, also, benchmark.search), external)
        nearest = pa.concat_tables([nearest, outside.cast(nearest.schema)]).sort_by("fold")
    nearest = nearest.filter(np.isin(numpy(nearest["fold"]), benchmark.folds))
    donor = positions(nearest["train_accession"], trained.proteins["accession"])
    fold, identity = numpy(nearest["fold"]) - 1, numpy(nearest["identity"]).round(4)
    answers = metrics_of(benchmark.target.kind).answers
    asked = Asked(fold, nearest["sequence"])
    prediction, score = answers.homology(trained, benchmark.target, asked, donor, identity)
    columns = {
        "accession": nearest["accession"],
        "prediction": prediction,
        "score": score,
        "fold": nearest["fold"],
    }
    return pa.table(columns)


def _with_sequences(nearest: pa.Table, proteins: pa.Table) -> pa.Table:
    row = positions(nearest["accession"], proteins["accession"])
    return nearest.append_column("sequence", proteins["sequence"].take(row))


def no_skill(benchmark: Benchmark) -> pa.Table:
    """The same prediction for every protein: train's commonest labels, or its mean."""
    version, trained = benchmark.version, benchmark.trained
    rows, asked = version.proteins.select(["accession", "sequence"]), _asked(benchmark)
    if benchmark.externals:
        outside, also = _external_proteins(benchmark)
        rows = pa.concat_tables([rows, outside.select(rows.column_names).cast(rows.schema)])
        asked = np.hstack([asked, also])
    fold, protein = np.nonzero(asked)
    rows, answers = rows.take(protein), metrics_of(benchmark.target.kind).answers
    columns = {
        "accession": rows["accession"],
        "prediction": answers.no_skill(trained, benchmark.target, Asked(fold, rows["sequence"])),
        "fold": (fold + 1).astype(np.int32),
    }
    return pa.table(columns)


def member_mean(benchmark: Benchmark) -> pa.Table:
    """The mean over a row's members of what each has in train, whatever its partners are."""
    version, target = benchmark.version, benchmark.target
    if not has_member_means(version, target):
        raise GrimmError(
            f"{version.name}: member_mean needs rows with several members, and labels or a number"
        )
    return member_means(version, benchmark.trained, target, _asked(benchmark))


def clean(benchmark: Benchmark, settings: CleanSettings) -> pa.Table:
    version, trained = benchmark.version, benchmark.trained
    proteins, queries = version.proteins.select(_COLUMNS), _asked(benchmark)
    train = trained.partitions[: len(queries)] == TRAIN
    if trained is not version:
        proteins = pa.concat_tables([trained.proteins.select(_COLUMNS), proteins])
        queries, train = (
            np.hstack([np.zeros_like(train), queries]),
            np.hstack([train, np.zeros_like(queries)]),
        )
    if benchmark.externals:
        outside, asked = _external_proteins(benchmark)
        proteins = pa.concat_tables([proteins, outside.cast(proteins.schema)])
        queries, train = np.hstack([queries, asked]), np.hstack([train, np.zeros_like(asked)])
    return clean_predictions(proteins, queries, train, settings)


def _scored_folds(benchmark: Benchmark) -> Mask:
    return flags(benchmark.folds - 1, benchmark.folds[-1])[:, None]


def _asked(benchmark: Benchmark) -> Mask:
    """The held-out proteins, with a row for each fold up to the last that is scored."""
    return held_out(benchmark.version.partitions[: benchmark.folds[-1]]) & _scored_folds(benchmark)


def _external_proteins(benchmark: Benchmark) -> tuple[pa.Table, Mask]:
    """The external proteins, and the folds in which no held-out protein has the same id."""
    sets = benchmark.externals.values()
    proteins = pa.concat_tables([truth.proteins.select(_COLUMNS) for truth in sets])
    ids = proteins["accession"]
    proteins = proteins.filter(positions(ids, ids) == np.arange(len(ids)))
    inside = positions(proteins["accession"], benchmark.version.proteins["accession"])
    return proteins, ((inside < 0) | ~_asked(benchmark)[:, inside]) & _scored_folds(benchmark)


def as_delimited(predictions: pa.Table, delimiter: str = "\t") -> bytes:
    texts = (each for each in predictions.columns if each.type in (pa.string(), pa.large_string()))
    quoted = any(pc.any(pc.match_substring_regex(t, f'["{delimiter}]')).as_py() for t in texts)
    options = arrow_csv.WriteOptions(
        include_header=False, delimiter=delimiter, quoting_style="needed" if quoted else "none"
    )
    text = io.BytesIO()
    text.write((delimiter.join(predictions.column_names) + "\n").encode())
    arrow_csv.write_csv(predictions, text, options)
    return text.getvalue()


BASELINES = {"homology": homology, "no_skill": no_skill, "member_mean": member_mean}


class ScoredBaseline(NamedTuple):
    tsv: bytes
    """Its predictions."""
    evaluation: Evaluation


def scored_baselines(
    version: Version, nearest: pa.Table, externals: Mapping[str, Truth], search: Search
) -> dict[str, ScoredBaseline]:
    """By the baseline's name. A version with nothing to predict has none."""
    kind, folds = version.kind, np.flatnonzero(held_out(version.partitions).any(axis=1))
    if not (len(folds) and kind.metrics):
        return {}
    target = Target.of(version, version)
    return baselines_on(
        Benchmark(target, version, version, folds + 1, lambda: nearest, externals, search)
    )


def baselines_on(benchmark: Benchmark) -> dict[str, ScoredBaseline]:
    found, target = {}, benchmark.target
    for name, predict in BASELINES.items():
        if predict is member_mean and not has_member_means(benchmark.version, target):
            continue
        table = predict(benchmark)
        rows = Predictions(name, whole(table["accession"]), numpy(table["fold"]).astype(np.int64))
        predictions = metrics_of(target.kind).answers.from_baseline(rows, table, target)
        tsv = as_delimited(table)
        model = Model(name, predictions, hashlib.sha256(tsv).hexdigest())
        found[name] = ScoredBaseline(tsv, benchmark.score([model], Scoring()))
    return found
