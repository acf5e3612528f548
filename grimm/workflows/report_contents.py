"""What a report shows, gathered from a version and its project."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from grimm.analysis.audit import THRESHOLDS, audit_rows
from grimm.analysis.diff import Diff
from grimm.analysis.nearest import nearest_among
from grimm.base.arrays import numpy
from grimm.evaluation.resampling import Floats
from grimm.evaluation.results import Evaluation
from grimm.evaluation.table1 import shuffled, similarity_to_train
from grimm.model.version import TRAIN, Version, held_out
from grimm.project.layout import Slot
from grimm.project.load import NotBuilt, load_version, version_record
from grimm.project.scores import current_baseline
from grimm.reporting.contents import Material, Step, label_support
from grimm.schemas.manifest import VersionRecord
from grimm.similarity import single_linkage
from grimm.workflows.subject import Subject

# Up to this many proteins, a report aligns all pairs. Above it, Table 1 comes from a sample.
ALL_PAIRS_UP_TO = 3000
SAMPLE = 1000


def gather(subject: Subject, evaluations: list[Evaluation], previous: Version | None) -> Material:
    version, (nearest, engine) = subject.version, subject.nearest
    similarity = None
    if len(nearest):
        sample = SAMPLE if len(version.proteins) > ALL_PAIRS_UP_TO else None
        search = replace(subject.search, engine="builtin")
        similarity = similarity_to_train(version, subject.externals, sample, search)
    previous = previous or _previous(subject)
    return Material(
        version,
        numpy(nearest["identity"]),
        _random_identity(subject),
        audit_rows(version.proteins, version.partitions, nearest, engine, None),
        similarity,
        evaluations,
        sorted(_sweep(subject), key=lambda step: -step.identity),
        Diff(previous, version).summary() if previous else None,
    )


def _previous(subject: Subject) -> Version | None:
    if subject.located and (slot := subject.located[0].previous(subject.located[1])):
        return load_version(subject.located[0], slot)
    return None


def _siblings(subject: Subject) -> Iterator[tuple[Slot, VersionRecord]]:
    """The release's built versions that have the same proteins and labels."""
    if not subject.located:
        return
    (project, own), record = subject.located, subject.version.record
    selection = {"labels", "taxa", "min_length", "max_length", "fragments", "experimental_only"}
    for slot in (Slot(recipe, own.release) for recipe in project.params.recipes):
        try:
            other = version_record(project, slot).record
        except NotBuilt:
            continue
        if other.recipe.model_dump(include=selection) == record.recipe.model_dump(
            include=selection
        ):
            yield slot, other


def _random_identity(subject: Subject) -> Floats:
    """From the project's random split, which is aligned already, or else from one new fold."""
    for slot, record in _siblings(subject):
        assert subject.located
        project = subject.located[0]
        if record.recipe.protocol == "random" and slot.recipe in project.params.assessed:
            random = Subject(slot.name, search=subject.search, project=project.root)
            return numpy(random.nearest[0]["identity"])
    dealt = shuffled(subject.version)[:1]
    found, _ = nearest_among(
        subject.version.proteins, held_out(dealt), dealt == TRAIN, subject.search
    )
    return numpy(found["identity"])


def _sweep(subject: Subject) -> list[Step]:
    steps = {}
    for slot, record in _siblings(subject):
        assert subject.located
        if record.recipe.by_identity_alone and (identity := record.recipe.identity):
            counts, baseline = (
                record.counts,
                current_baseline(subject.located[0], slot, record.digest),
            )
            figures = counts.clusters, counts.largest_cluster_share, counts.testable_labels
            steps[identity] = Step(identity, *figures, baseline)
    proteins = subject.version.proteins
    if steps or len(proteins) > ALL_PAIRS_UP_TO:
        return list(steps.values())
    return [_step(subject, threshold) for threshold in THRESHOLDS]


def _step(subject: Subject, threshold: float) -> Step:
    proteins = subject.version.proteins
    cluster = single_linkage(proteins["sequence"], threshold, subject.search).component
    sizes, support = np.bincount(cluster), label_support(proteins["labels"], cluster)
    testable = int((numpy(support["clusters"]) >= 2).sum())
    return Step(threshold, len(sizes), sizes.max() / len(cluster), testable)
