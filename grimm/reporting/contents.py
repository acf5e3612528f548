"""What a report shows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from grimm.analysis.audit import Audit
from grimm.base.arrays import Column, Ints, codes, distinct_pairs, exploded
from grimm.evaluation.resampling import Floats
from grimm.evaluation.results import Evaluation
from grimm.evaluation.table1 import SimilarityTable
from grimm.model.version import Version


@dataclass(frozen=True)
class Step:
    """The proteins clustered at one threshold."""

    identity: float
    clusters: int
    largest_cluster_share: float
    testable_labels: int
    baseline: Evaluation | None = None


@dataclass(frozen=True)
class Material:
    version: Version
    identity: Floats
    """The highest to train, for each held-out (fold, protein) pair."""
    random_identity: Floats
    audit: Audit
    similarity: SimilarityTable | None
    evaluations: list[Evaluation]
    sweep: list[Step]
    changes: dict[str, Any] | None


def label_support(labels: Column, cluster: Ints) -> pa.Table:
    """Each label's proteins and clusters, the best supported first."""
    protein, names = exploded(labels)
    label, names = codes(names)
    clusters = np.bincount(distinct_pairs(label, cluster[protein])[0], minlength=len(names))
    table = pa.table({"label": names, "proteins": np.bincount(label), "clusters": clusters})
    return table.sort_by(
        [("clusters", "descending"), ("proteins", "descending"), ("label", "ascending")]
    )
