"""The baselines that every version is given, with their scores."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import distinct, numpy, whole
from grimm.baselines.predict import as_tsv, homology
from grimm.evaluation.predictions import Predictions
from grimm.evaluation.results import Evaluation
from grimm.evaluation.scoring import Model, Scoring, score_version
from grimm.evaluation.truth import Truth
from grimm.model.version import Version, held_out
from grimm.similarity import Search


class ScoredBaseline(NamedTuple):
    predictions: pa.Table
    evaluation: Evaluation


def scored_baselines(
    version: Version, nearest: pa.Table, externals: Mapping[str, Truth], search: Search
) -> dict[str, ScoredBaseline]:
    """By the baseline's name. A version with nothing to predict has none."""
    if version.record.label_kind == "none" or not held_out(version.partitions).any():
        return {}
    table = homology(version, nearest, externals, search)
    cells, score = whole(table["prediction"]), numpy(table["score"])
    labels = pc.split_pattern(pc.if_else(pc.equal(cells, ""), None, cells), ";").fill_null([])
    fold = numpy(table["fold"]).astype(np.int64)
    calls = Predictions(
        Path("homology"), "prediction", whole(table["accession"]), fold, labels, score, -score
    )
    model = Model("homology", calls, hashlib.sha256(as_tsv(table)).hexdigest())
    evaluation = score_version(
        [model], version, version, distinct(fold), nearest, externals, Scoring(), search
    )
    return {"homology": ScoredBaseline(table, evaluation)}
