"""The baselines that every version is given, with their scores."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import codes, numpy, whole
from grimm.base.memo import Memo
from grimm.core.targets import kind_of
from grimm.core.version import Version
from grimm.evaluation.baselines.predict import as_delimited, homology, no_skill
from grimm.evaluation.calls import Calls, Predictions
from grimm.evaluation.results import Evaluation
from grimm.evaluation.scoring import Benchmark, Model, Scoring
from grimm.evaluation.target import Target
from grimm.evaluation.truth import Truth
from grimm.protocols.partitions import held_out
from grimm.similarity import Search

BASELINES = {"homology": homology, "no_skill": no_skill}


class ScoredBaseline(NamedTuple):
    tsv: bytes
    """Its predictions."""
    evaluation: Evaluation


def scored_baselines(
    version: Version, nearest: pa.Table, externals: Mapping[str, Truth], search: Search
) -> dict[str, ScoredBaseline]:
    """By the baseline's name. A version with nothing to predict has none."""
    kind, folds = kind_of(version.record), np.flatnonzero(held_out(version.partitions).any(axis=1))
    if not (len(folds) and (kind.has_labels or kind.has_values)):
        return {}
    target = Target.of(version, version)
    return baselines_on(Benchmark(target, version, version, folds + 1, nearest, externals, search))


def baselines_on(benchmark: Benchmark) -> dict[str, ScoredBaseline]:
    found, memo = {}, Memo()
    for name, predict in BASELINES.items():
        table = predict(benchmark)
        predictions, tsv = replace(_predictions(name, table), memo=memo), as_delimited(table)
        model = Model(name, predictions, hashlib.sha256(tsv).hexdigest())
        found[name] = ScoredBaseline(tsv, benchmark.score([model], Scoring()))
    return found


def _predictions(name: str, table: pa.Table) -> Predictions:
    ids, fold = whole(table["accession"]), numpy(table["fold"]).astype(np.int64)
    if pa.types.is_floating(table["prediction"].type):
        return Predictions(name, ids, fold, values=numpy(table["prediction"]))
    cell, cells = codes(table["prediction"])
    labels = pc.split_pattern(pc.if_else(pc.equal(cells, ""), None, cells), ";").fill_null([])
    score = numpy(table["score"]) if "score" in table.column_names else np.full(len(ids), np.nan)
    return Predictions(name, ids, fold, Calls.from_lists(labels.take(cell), score))
