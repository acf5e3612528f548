"""What a report shows, worked out from a version and the results that exist for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, Ints, codes, distinct_pairs, exploded, numpy
from grimm.core.members import member_kind
from grimm.core.targets import Kind
from grimm.core.version import Version
from grimm.evaluation.nearest import nearest_among
from grimm.evaluation.resampling import Floats
from grimm.evaluation.results import Evaluation
from grimm.evaluation.table1 import SimilarityTable, shuffled, similarity_to_train
from grimm.evaluation.truth import Truth
from grimm.protocols.partitions import PARTITIONS, TRAIN, held_out, present
from grimm.schemas.engine import Engine
from grimm.schemas.manifest import VersionRecord
from grimm.schemas.recipe import Selection
from grimm.similarity import Search

RANDOM_SPLIT = "random split"
# Table 1 compares all pairs in a sample. Long sequences or huge families make it smaller.
SAMPLE, SMALLEST_SAMPLE = 800, 100
_SAMPLE_RESIDUES, _SAMPLE_RELATED_PAIRS = 400_000, 20_000


@dataclass(frozen=True)
class Sibling:
    """A version of the same release. Only a random split comes with its nearest-train table."""

    record: VersionRecord
    baseline: Evaluation | None = None
    nearest: pa.Table | None = None


@dataclass(frozen=True)
class Step:
    """The proteins clustered at one threshold."""

    identity: float
    clusters: int
    largest_cluster_share: float
    testable_labels: int
    baseline: Evaluation | None = None


@dataclass(frozen=True)
class Report:
    version: Version
    identity: Floats
    """The highest to train, for each held-out (fold, protein) pair."""
    random_identity: Floats
    engine: Engine
    similarity: SimilarityTable | None
    evaluations: list[Evaluation]
    sweep: list[Step]
    changes: dict[str, Any] | None

    @property
    def kind(self) -> Kind:
        return self.version.kind

    @property
    def noun(self) -> str:
        return self.version.record.noun

    @cached_property
    def identities(self) -> dict[str, Floats]:
        """The highest identities to train in each held-out partition, and in a random split."""
        partitions = self.version.partitions
        part = partitions[held_out(partitions)]
        found = {PARTITIONS[each]: self.identity[part == each] for each in present(part)}
        return found | ({RANDOM_SPLIT: self.random_identity} if len(self.random_identity) else {})

    @cached_property
    def model_names(self) -> list[str]:
        names = []
        for evaluation in self.evaluations:
            name, trained = evaluation.model, evaluation.trained_on
            if trained and trained.digest != self.version.digest:
                name += f", trained on {trained.name}"
            if len(evaluation.folds) != self.version.folds:
                name += f" (fold {', '.join(map(str, evaluation.folds))})"
            names.append(name)
        return names


def gather(
    version: Version,
    nearest: pa.Table,
    engine: Engine,
    *,
    evaluations: Sequence[Evaluation],
    changes: dict[str, Any] | None,
    siblings: Sequence[Sibling],
    externals: Mapping[str, Truth],
    search: Search,
) -> Report:
    """From the version, its nearest-train table and the engine that found it.

    `changes` is the summary of the diff from the previous version.
    `siblings` are the versions of the same release, this one included. Those with the same
    proteins give the threshold sweep and the random split to compare with.
    """
    siblings = [each for each in siblings if _selection(each.record) == _selection(version.record)]
    similarity = None
    if member_kind(version.record.molecule).is_aligned:
        exact, among = replace(search, engine="builtin"), _sample_size(version.proteins)
        similarity = similarity_to_train(version, externals, exact, among=among)
    return Report(
        version=version,
        identity=numpy(nearest["identity"]),
        random_identity=_random_identity(version, siblings, search),
        engine=engine,
        similarity=similarity,
        evaluations=list(evaluations),
        sweep=_sweep(siblings),
        changes=changes,
    )


def _selection(record: VersionRecord) -> dict[str, Any]:
    """The settings that decide which proteins and labels a version of a release has."""
    return record.recipe.model_dump(include=set(Selection.model_fields) - {"clusters", "columns"})


def _sample_size(proteins: pa.Table) -> int:
    """In whole hundreds, so that a release's recipes nearly always agree on it."""
    by_length = _SAMPLE_RESIDUES / pc.mean(pc.binary_length(proteins["sequence"])).as_py()
    shares = np.bincount(codes(proteins["cluster"])[0]) / len(proteins)
    share_of_pairs_in_clusters = (shares**2).sum()
    by_families = np.sqrt(2 * _SAMPLE_RELATED_PAIRS / share_of_pairs_in_clusters)
    return int(np.clip(round(min(by_length, by_families), -2), SMALLEST_SAMPLE, SAMPLE))


def _random_identity(version: Version, siblings: list[Sibling], search: Search) -> Floats:
    """From the release's random split, which is aligned already, or else from one new fold."""
    for sibling in siblings:
        if sibling.nearest is not None:
            return numpy(sibling.nearest["identity"])
    dealt = shuffled(version.partitions[:1], version.record.recipe.seed)
    found, _ = nearest_among(
        version.proteins, held_out(dealt), dealt == TRAIN, search, molecule=version.record.molecule
    )
    return numpy(found["identity"])


def _sweep(siblings: list[Sibling]) -> list[Step]:
    steps = {}
    for sibling in siblings:
        recipe, counts = sibling.record.recipe, sibling.record.counts
        if recipe.by_identity_alone and recipe.identity:
            steps[recipe.identity] = Step(
                recipe.identity,
                counts.clusters,
                counts.largest_cluster_share,
                counts.testable_labels,
                sibling.baseline,
            )
    return sorted(steps.values(), key=lambda step: -step.identity)


def label_support(labels: Column, cluster: Ints) -> pa.Table:
    """Each label's proteins and clusters, the best supported first."""
    protein, names = exploded(labels)
    label, names = codes(names)
    clusters = np.bincount(distinct_pairs(label, cluster[protein])[0], minlength=len(names))
    table = pa.table({"label": names, "proteins": np.bincount(label), "clusters": clusters})
    return table.sort_by(
        [("clusters", "descending"), ("proteins", "descending"), ("label", "ascending")]
    )
