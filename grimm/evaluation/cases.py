"""What is scored: one case for each fold and held-out protein."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from grimm.base.arrays import (
    Column,
    Ints,
    Mask,
    codes,
    exploded,
    flags,
    numpy,
    positions,
    whole,
)
from grimm.base.errors import GrimmError
from grimm.core.imported import seen_by
from grimm.core.renumbering import current_numbers
from grimm.core.trained import TrainedOn
from grimm.core.version import Version
from grimm.evaluation.audit import THRESHOLDS
from grimm.evaluation.calls import NO_FOLD, Calls, Predictions
from grimm.evaluation.resampling import Floats
from grimm.evaluation.results import Overlap
from grimm.evaluation.target import Target
from grimm.evaluation.truth import Truth, nearest_in
from grimm.protocols.partitions import PARTITIONS, TEST1, TEST2, TRAIN
from grimm.similarity import Search


@dataclass(frozen=True)
class Cases:
    target: Target
    folds: Ints
    """The numbers of the folds that are scored."""
    partitions: tuple[str, ...]
    accessions: Column
    case_of: Ints
    """For each of `folds` and each of `accessions`, its case or -1."""
    partition: Ints
    fold: Ints
    """From 0, among `folds`."""
    cluster: Ints
    labels: pa.Array
    values: Floats | None
    trained: Version | None = None
    identity: Floats | None = None
    """The highest to the fold's train, and 0 without a relative there."""
    cluster_size: Ints | None = None
    """In the whole version."""
    unseen: Mask | None = None
    """For each entry of `true`, whether the fold's train lacks that label."""

    def __len__(self) -> int:
        return len(self.fold)

    @cached_property
    def true(self) -> Calls:
        """The true labels, as if a model had called them."""
        return Calls.from_lists(self.labels, np.ones(len(self)))

    @cached_property
    def novel(self) -> Mask | None:
        """Whether the fold's train lacks one of the case's labels."""
        return None if self.unseen is None else flags(self.true.protein[self.unseen], len(self))

    @cached_property
    def support(self) -> tuple[pa.Array, Ints]:
        """The labels of `trained` under their current numbers, and their counts in each train."""
        assert self.trained is not None
        protein, names = exploded(self.trained.proteins["labels"])
        label, names = codes(current_numbers(names, self.target.transfers))
        in_train = self.trained.partitions[self.folds - 1] == TRAIN
        counts = [np.bincount(label[fold[protein]], minlength=len(names)) for fold in in_train]
        return names, np.array(counts)

    def members(self, partition: str) -> Mask:
        if partition not in self.partitions:
            return np.zeros(len(self), bool)
        return self.partition == self.partitions.index(partition)

    @property
    def open_set(self) -> Mask:
        """The cases that are held out for their labels' sake."""
        return self.members("test2") | self.members("validation2")

    def case_of_row(self, predictions: Predictions) -> Ints:
        protein = predictions.rows_in(self.accessions)
        fold = positions(pa.array(predictions.fold), pa.array(self.folds))
        fold[predictions.fold == NO_FOLD] = 0
        return np.where((protein >= 0) & (fold >= 0), self.case_of[fold, protein], -1)

    def has_row(self, predictions: Predictions) -> Mask:
        case = self.case_of_row(predictions)
        return flags(case[case >= 0], len(self))

    def calls(self, predictions: Predictions) -> Calls:
        """The calls by case. True labels keep the numbers that they have in `true`."""
        calls = predictions.calls
        assert calls is not None
        ours, theirs = (
            current_numbers(names.cast(pa.string()), self.target.transfers)
            for names in (self.true.names, calls.names)
        )
        same = positions(theirs, ours)  # a renumbered label counts under either number
        other, others = codes(theirs.filter(same < 0))
        same[same < 0] = len(ours) + other
        case = self.case_of_row(predictions)[calls.protein]
        names = pa.concat_arrays([self.true.names.cast(pa.string()), others])
        return replace(calls, protein=case, label=same[calls.label], names=names).where(case >= 0)


def _cases(
    target: Target,
    proteins: pa.Table,
    values: Floats | None,
    cluster: Ints,
    partitions: dict[str, Mask],
    folds: Ints,
) -> Cases:
    """The masks of `partitions` have a row for each of `folds`."""
    partitions = {name: members for name, members in partitions.items() if members.any()}
    masks = np.array(list(partitions.values()))
    asked = masks.any(axis=0)
    fold, protein = np.nonzero(asked)
    case_of = np.full(asked.shape, -1)
    case_of[asked] = np.arange(len(fold))
    return Cases(
        target=target,
        folds=folds,
        partitions=tuple(partitions),
        accessions=proteins["accession"],
        case_of=case_of,
        partition=masks[:, asked].argmax(axis=0),
        fold=fold,
        cluster=codes(pa.array(cluster[protein]))[0],
        labels=whole(proteins["labels"].take(protein)),
        values=None if values is None else values[protein],
    )


def truth_cases(target: Target, truth: Truth, cluster: Ints, folds: Ints, members: Mask) -> Cases:
    return _cases(target, truth.proteins, truth.values, cluster, {"test": members}, folds)


def version_cases(
    target: Target, version: Version, trained: Version, folds: Ints, nearest: pa.Table
) -> Cases:
    """`trained` is the version that the model trained on, and `nearest` refers to its train."""
    proteins, partitions = version.proteins, version.partitions[folds - 1].copy()
    seen = _labels_in_train(target, proteins, trained, folds)
    protein, _ = exploded(target.labels)
    recipe = version.record.recipe
    if trained is not version and "test2" in recipe.partitions:
        tested = (partitions == TEST1) | (partitions == TEST2)
        partitions[tested] = np.where(seen.unseen_label[tested], TEST2, TEST1)
    has_target = flags(protein, len(proteins)) | target.kind.has_values
    masks = {
        name: (partitions == PARTITIONS.index(name)) & has_target for name in recipe.partitions[1:]
    }
    if not any(members.any() for members in masks.values()):
        raise GrimmError(f"{version.name} holds out no {version.record.noun} in these folds")
    cluster, _ = codes(proteins["cluster"])
    cases = _cases(target, proteins, version.values, cluster, masks, folds)
    asked = cases.case_of >= 0
    return replace(
        cases,
        trained=trained,
        identity=identities(nearest, proteins, version.folds)[folds - 1][asked],
        cluster_size=np.bincount(cluster)[cluster[np.nonzero(asked)[1]]],
        unseen=~seen.labels[asked[:, protein]],
    )


def external_cases(
    target: Target, name: str, truth: Truth, trained: Version, folds: Ints, search: Search
) -> tuple[Cases | None, Overlap]:
    """A protein whose accession or sequence is in a fold's train is left out of that fold."""
    proteins = truth.proteins
    nearest = nearest_in(trained, proteins, np.ones((trained.folds, len(proteins)), bool), search)
    identity = identities(nearest, proteins, trained.folds)[folds - 1]
    seen = seen_by(trained, proteins)
    fresh = ~(seen.accession | seen.sequence)[folds - 1]
    novel = _labels_in_train(target, proteins, trained, folds).unseen_label
    overlap = Overlap(
        pairs=fresh.size,
        left_out=int((~fresh).sum()),
        above={str(limit): int((identity[fresh] > limit).sum()) for limit in THRESHOLDS},
        with_unseen_label=int(novel[fresh].sum()),
    )
    if not fresh.any():
        return None, overlap
    cluster, _ = truth.clusters(search)
    cases = _cases(target, proteins, truth.values, cluster, {name: fresh}, folds)
    return replace(cases, trained=trained), overlap


def _labels_in_train(
    target: Target, proteins: pa.Table, trained: Version, folds: Ints
) -> TrainedOn:
    implied = target.kind.with_ancestors(trained.proteins["labels"], trained.parents)
    in_train = trained.partitions[folds - 1] == TRAIN
    return TrainedOn(pa.table({"labels": implied}), in_train, proteins, transfers=target.transfers)


def identities(nearest: pa.Table, proteins: pa.Table, folds: int) -> Floats:
    """A nearest-train table as a matrix of folds and proteins."""
    identity = np.zeros((folds, len(proteins)))
    where = numpy(nearest["fold"]) - 1, positions(nearest["accession"], proteins["accession"])
    identity[where] = numpy(nearest["identity"])
    return identity
