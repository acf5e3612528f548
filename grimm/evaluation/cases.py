"""What is scored: one case for each fold and held-out protein.

A model trained on one fold has seen much of the other folds' test sets, so no prediction ever
counts in a fold that it was not made for.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from grimm.base.arrays import (
    Column,
    Ints,
    Mask,
    codes,
    distinct,
    distinct_pairs,
    exploded,
    flags,
    numpy,
    positions,
    sorted_codes,
    whole,
)
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.core.imported import seen_by
from grimm.core.renumbering import current_numbers
from grimm.core.trained import TrainedOn
from grimm.core.version import Version
from grimm.evaluation.audit import THRESHOLDS, implied_by_train
from grimm.evaluation.combinations import listed_clusters, of_version, with_combinations
from grimm.evaluation.nearest import nearest_in
from grimm.evaluation.predictions import NO_FOLD, Calls, Predictions
from grimm.evaluation.resampling import Combinations, Floats, Size
from grimm.evaluation.results import Overlap
from grimm.evaluation.target import Target
from grimm.evaluation.truth import Truth
from grimm.protocols.partitions import MIXED, PARTITIONS, TEST1, TEST2, TRAIN, held_out
from grimm.similarity import Search


def stated_folds(predictions: Predictions, known: Mask, fold: int | None) -> Ints | None:
    """The folds that the user, or the file's rows with a `known` id, name."""
    stated = distinct(predictions.fold[known])
    if stated[0] == NO_FOLD:
        return None if fold is None else np.array([fold])
    if fold is not None and fold not in stated:
        raise GrimmError(f"{predictions.source}: no row is of fold {fold}")
    return stated if fold is None else np.array([fold])


def folds_of(predictions: Predictions, known: Mask, version: Version, fold: int | None) -> Ints:
    protein, held = predictions.rows_in(version.proteins["accession"]), held_out(version.partitions)
    nouns = f"{version.record.noun}s"

    def holding_out(rows: Ints) -> Ints:
        """The folds that hold out every one of the proteins."""
        return np.flatnonzero(held[:, rows[rows >= 0]].all(axis=1)) + 1

    folds = stated_folds(predictions, known, fold)
    if folds is None:
        folds = holding_out(protein) if version.folds > 1 else np.array([1])
        if len(folds) != 1:
            raise GrimmError(
                f"{predictions.source}: has no fold column, and its ids do not tell which of the "
                f"{version.folds} folds of {version.name} the model trained on. Add a `fold` "
                "column, or give --fold N"
            )
        if version.folds > 1:
            log.info("Scoring fold %s, the only one that holds out these %s.", folds[0], nouns)
    if not 1 <= folds[0] <= folds[-1] <= version.folds:
        wrong = folds[0] if folds[0] < 1 else folds[-1]
        raise GrimmError(
            f"{predictions.source}: {version.name} has folds 1 to {version.folds}, not {wrong}"
        )
    for number in folds:
        fitting = holding_out(protein[np.isin(predictions.fold, (NO_FOLD, number))])
        if len(fitting) and number not in fitting:
            raise GrimmError(
                f"{predictions.source}: the {nouns} given for fold {number} are those that fold "
                f"{fitting[0]} of {version.name} holds out; fold {number} trains on some of them"
            )
    return folds


def pooled(predictions: Predictions, accessions: Column) -> Predictions:
    """Out-of-fold predictions as one set, so that a tiny fold cannot weigh as much as a large."""
    if _own_folds(predictions, accessions) is None:
        return predictions
    return replace(predictions, fold=np.full_like(predictions.fold, NO_FOLD))


def truth_members(truth: Truth, predictions: Predictions, folds: Ints) -> Mask:
    """For each of the folds that the predictions or the user name, the proteins to score."""
    if truth.has_folds:
        return truth.members(folds)
    own_fold = _own_folds(predictions, truth.proteins["accession"])
    if own_fold is None:
        return np.ones((len(folds), len(truth.proteins)), bool)
    return own_fold == folds[:, None]


def _own_folds(predictions: Predictions, accessions: Column) -> Ints | None:
    """Each protein's fold, if there are several folds and no protein is predicted in two."""
    if (predictions.fold == predictions.fold[0]).all():
        return None
    protein = predictions.rows_in(accessions)
    protein, fold = distinct_pairs(protein[protein >= 0], predictions.fold[protein >= 0])
    stated = distinct(fold)
    if len(stated) < 2 or not np.diff(protein).all():
        return None
    own_fold = np.resize(stated, len(accessions))  # proteins without a row go to the folds in turn
    own_fold[protein] = fold
    return own_fold


def same_folds(models: Sequence[Predictions], folds: Sequence[Ints]) -> Ints:
    if not np.array_equal(folds[0], folds[-1]):
        raise GrimmError(
            f"{models[0].source} has the folds {folds[0].tolist()} and "
            f"{models[-1].source} {folds[-1].tolist()}; compare on one with --fold N"
        )
    return folds[0]


def unknown_rows(predictions: Predictions, known: Sequence[Column]) -> Mask:
    return np.logical_and.reduce([predictions.rows_in(ids) < 0 for ids in known])


def known_rows(predictions: Predictions, known: Sequence[Column], place: str) -> Mask:
    unknown = unknown_rows(predictions, known)
    if unknown.all():
        raise GrimmError(
            f"{predictions.source}: none of its ids, such as {predictions.ids[0]}, is in {place}, "
            f"whose ids are like {known[0][0]}"
        )
    return ~unknown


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
    targets: pa.Array
    """As their kind holds them."""
    trained: Version | None = None
    identity: Callable[[], Floats] | None = None
    """The highest to the fold's train, and 0 without a relative there. It may take a search."""
    cluster_size: Ints | None = None
    """In the whole version."""
    unseen: Mask | None = None
    """For each entry of `true`, whether the fold's train lacks that label."""
    combinations: Combinations | None = None
    """Where rows have several members, each `cluster` is a combination of theirs."""

    def __len__(self) -> int:
        return len(self.fold)

    def size(self, members: Mask, part: Ints | None = None) -> Size:
        """With each case's `part`, such as its fold, all parts weigh the same."""
        parts = None if part is None else part[members]
        return Size.of(self.cluster[members], parts, self.combinations)

    @cached_property
    def true(self) -> Calls:
        """The true labels, as if a model had called them."""
        return Calls.from_lists(self.target.kind.labels(self.targets), np.ones(len(self)))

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
        """The case that each row of the predictions is for, or -1."""
        protein = predictions.rows_in(self.accessions)
        fold = positions(pa.array(predictions.fold), pa.array(self.folds))
        fold[predictions.fold == NO_FOLD] = 0
        return np.where((protein >= 0) & (fold >= 0), self.case_of[fold, protein], -1)

    def calls(self, predictions: Predictions, case_of_row: Ints) -> Calls:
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
        case = case_of_row[calls.protein]
        names = pa.concat_arrays([self.true.names.cast(pa.string()), others])
        return replace(calls, protein=case, label=same[calls.label], names=names).where(case >= 0)


def _cases(
    target: Target,
    proteins: pa.Table,
    targets: Column,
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
        targets=whole(targets.take(protein)),
    )


def truth_cases(target: Target, truth: Truth, cluster: Ints, folds: Ints, members: Mask) -> Cases:
    cases = _cases(target, truth.proteins, truth.targets, cluster, {"test": members}, folds)
    return _with_members(cases, listed_clusters(truth.proteins))


def _with_members(cases: Cases, clusters: tuple[Ints, Ints] | None) -> Cases:
    """`clusters` are pairs of a row and a cluster, if rows have several."""
    if clusters is None:
        return cases
    cluster, combinations = with_combinations(np.nonzero(cases.case_of >= 0)[1], *clusters)
    return replace(cases, cluster=cluster, combinations=combinations)


def _mixed_by_new(version: Version, folds: Ints, mixed: Mask) -> dict[str, Mask]:
    """A new drug is another task than a new target, so each is a partition: `mixed:drug`."""
    reason, names = sorted_codes(version.reasons["reason"])
    new = np.append(reason, -1)[version.reason_numbers[folds - 1]]
    return {
        f"mixed:{names[each]}" if each >= 0 else "mixed": mixed & (new == each)
        for each in np.unique(new[mixed]).tolist()
    }


def version_cases(
    target: Target, version: Version, trained: Version, folds: Ints, nearest: Callable[[], pa.Table]
) -> Cases:
    """`trained` is the version that the model trained on, and `nearest` refers to its train."""
    proteins, partitions = version.proteins, version.partitions[folds - 1].copy()
    seen = _labels_in_train(target, proteins, trained, folds)
    protein, _ = exploded(target.labels)
    names = version.record.partitions
    if trained is not version and "test2" in names:
        tested = (partitions == TEST1) | (partitions == TEST2)
        partitions[tested] = np.where(seen.unseen_label[tested], TEST2, TEST1)
    has_target = ~target.kind.missing(version.table["target"])
    masks = {name: (partitions == PARTITIONS.index(name)) & has_target for name in names[1:]}
    if PARTITIONS[MIXED] in masks:
        masks |= _mixed_by_new(version, folds, masks.pop(PARTITIONS[MIXED]))
    if not any(members.any() for members in masks.values()):
        raise GrimmError(f"{version.name} holds out no {version.record.noun} in these folds")
    cluster, _ = codes(proteins["cluster"])
    cases = _cases(target, proteins, version.table["target"], cluster, masks, folds)
    asked = cases.case_of >= 0
    return replace(
        _with_members(cases, of_version(version)),
        trained=trained,
        identity=lambda: identities(nearest(), proteins, version.folds)[folds - 1][asked],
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
    cases = _cases(target, proteins, truth.targets, cluster, {name: fresh}, folds)
    return replace(cases, trained=trained), overlap


def _labels_in_train(
    target: Target, proteins: pa.Table, trained: Version, folds: Ints
) -> TrainedOn:
    in_train = trained.partitions[folds - 1] == TRAIN
    return implied_by_train(trained, in_train, proteins, target.transfers)


def identities(nearest: pa.Table, proteins: pa.Table, folds: int) -> Floats:
    """A nearest-train table as a matrix of folds and proteins."""
    identity = np.zeros((folds, len(proteins)))
    where = numpy(nearest["fold"]) - 1, positions(nearest["accession"], proteins["accession"])
    identity[where] = numpy(nearest["identity"])
    return identity
