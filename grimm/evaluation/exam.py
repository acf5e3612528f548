"""An exam: the cases that a model is asked about, and its predictions joined to them by id."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from grimm.analysis.audit import THRESHOLDS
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
    whole,
)
from grimm.base.errors import GrimmError
from grimm.evaluation.metrics import Calls, Cases
from grimm.evaluation.predictions import Predictions
from grimm.evaluation.resampling import Floats
from grimm.evaluation.results import Overlap
from grimm.evaluation.truth import NO_FOLD, Truth, nearest_in
from grimm.model.renumbering import current_numbers
from grimm.model.version import PARTITIONS, SIDE_TABLES, TEST1, TEST2, TRAIN, Version, held_out
from grimm.similarity import Search

_NO_TRANSFERS = SIDE_TABLES["transfers"].empty_table()


@dataclass(frozen=True)
class Exam:
    cases: Cases
    folds: Ints
    """The numbers of the folds that are scored."""
    accessions: Column
    case_of: Ints
    """For each of `folds` and each of `accessions`, its case or -1."""
    transfers: pa.Table

    def case_of_row(self, predictions: Predictions) -> Ints:
        protein = predictions.rows_in(self.accessions)
        fold = positions(pa.array(predictions.fold), pa.array(self.folds))
        fold[predictions.fold == NO_FOLD] = 0
        return np.where((protein >= 0) & (fold >= 0), self.case_of[fold, protein], -1)

    def calls(self, predictions: Predictions) -> Calls:
        case = self.case_of_row(predictions)
        row, labels = exploded(predictions.labels)
        scored = case[row] >= 0
        row, labels = row[scored], labels.filter(scored)
        if len(self.transfers):  # a renumbered EC is written as the truth has it
            true = self.cases.labels.flatten()
            same = positions(*(current_numbers(each, self.transfers) for each in (labels, true)))
            both = pa.concat_arrays([true, labels])
            labels = both.take(np.where(same >= 0, same, len(true) + np.arange(len(labels))))
        return Calls(case[row], labels, predictions.confidence[row], predictions.rank[row])


def _exam(
    proteins: pa.Table,
    cluster: Ints,
    partitions: dict[str, Mask],
    folds: Ints,
    ec: bool,
    transfers: pa.Table = _NO_TRANSFERS,
    identity: Floats | None = None,
    novel: Mask | None = None,
) -> Exam:
    """The masks, `identity` and `novel` have a row for each of `folds`."""
    partitions = {name: members for name, members in partitions.items() if members.any()}
    masks = np.array(list(partitions.values()))
    asked = masks.any(axis=0)
    fold, protein = np.nonzero(asked)
    case_of = np.full(asked.shape, -1)
    case_of[asked] = np.arange(len(fold))
    cases = Cases(
        partitions=tuple(partitions),
        folds=len(folds),
        ec=ec,
        partition=masks.argmax(axis=0)[asked],
        fold=fold,
        cluster=codes(pa.array(cluster[protein]))[0],
        labels=whole(proteins["labels"].take(protein)),
        identity=None if identity is None else identity[asked],
        novel=None if novel is None else novel[asked],
    )
    return Exam(cases, folds, proteins["accession"], case_of, transfers)


def truth_exam(truth: Truth, cluster: Ints, folds: Ints, predictions: Predictions) -> Exam:
    size, protein = len(truth.proteins), predictions.rows_in(truth.proteins["accession"])
    protein, fold = distinct_pairs(protein[protein >= 0], predictions.fold[protein >= 0])
    members = None if fold[0] == NO_FOLD else truth.members(folds)
    if members is None and len(stated := distinct(fold)) > 1 and np.diff(protein).all():
        # Out-of-fold predictions: each protein belongs to one fold. Those left out are dealt round.
        home = np.resize(stated, size)
        home[protein] = fold
        members = home == folds[:, None]
    if members is None:
        members = np.ones((len(folds), size), bool)
    return _exam(truth.proteins, cluster, {"test": members}, folds, truth.ec)


def version_exam(version: Version, trained: Version, folds: Ints, nearest: pa.Table) -> Exam:
    """`trained` is the version that the model trained on, and `nearest` refers to its train."""
    proteins, partitions = version.proteins, version.partitions[folds - 1].copy()
    transfers = pa.concat_tables([version.transfers, trained.transfers])
    novel = with_unseen_label(proteins, trained, folds, transfers)
    if trained is not version and "test2" in version.record.recipe.partitions:
        partitions[(partitions == TEST2) & ~novel] = TEST1
        partitions[held_out(partitions) & novel] = TEST2
    labelled = flags(exploded(proteins["labels"])[0], len(proteins))
    masks = {
        name: (partitions == PARTITIONS.index(name)) & labelled
        for name in version.record.recipe.partitions[1:]
    }
    if not any(members.any() for members in masks.values()):
        raise GrimmError(f"{version.name} holds out no protein in these folds")
    return _exam(
        proteins,
        codes(proteins["cluster"])[0],
        masks,
        folds,
        version.record.label_kind == "ec",
        transfers,
        identities(nearest, proteins, version.folds)[folds - 1],
        novel,
    )


def external_exam(
    name: str, truth: Truth, trained: Version, folds: Ints, transfers: pa.Table, search: Search
) -> tuple[Exam | None, Overlap]:
    """A protein whose accession or sequence is in a fold's train is left out of that fold."""
    proteins = truth.proteins
    nearest = nearest_in(trained, proteins, np.ones((trained.folds, len(proteins)), bool), search)
    identity = identities(nearest, proteins, trained.folds)[folds - 1]
    fresh = ~in_train(proteins, trained)[folds - 1]
    overlap = Overlap(
        pairs=fresh.size,
        left_out=int((~fresh).sum()),
        above={str(limit): int((identity[fresh] > limit).sum()) for limit in THRESHOLDS},
        with_unseen_label=int(with_unseen_label(proteins, trained, folds, transfers)[fresh].sum()),
    )
    if not fresh.any():
        return None, overlap
    cluster, _ = truth.clusters(search)
    return _exam(proteins, cluster, {name: fresh}, folds, truth.ec, transfers), overlap


def in_train(proteins: pa.Table, trained: Version) -> Mask:
    """For each fold, which of `proteins` have their accession or sequence in its train."""
    shared = np.zeros((trained.folds, len(proteins)), bool)
    for column in ("accession", "sequence"):
        own, names = codes(proteins[column])
        theirs = positions(trained.proteins[column], names)
        for fold, partitions in enumerate(trained.partitions):
            shared[fold] |= flags(theirs[(partitions == TRAIN) & (theirs >= 0)], len(names))[own]
    return shared


def with_unseen_label(
    proteins: pa.Table, trained: Version, folds: Ints, transfers: pa.Table
) -> Mask:
    (protein, labels), (teacher, taught) = (
        exploded(t["labels"]) for t in (proteins, trained.proteins)
    )
    label, names = codes(current_numbers(labels, transfers))
    known = positions(current_numbers(taught, transfers), names)
    seen = (
        flags(known[(fold[teacher] == TRAIN) & (known >= 0)], len(names))
        for fold in trained.partitions[folds - 1]
    )
    return np.array([flags(protein[~labels[label]], len(proteins)) for labels in seen])


def identities(nearest: pa.Table, proteins: pa.Table, folds: int) -> Floats:
    """A nearest-train table as a matrix of folds and proteins."""
    identity = np.zeros((folds, len(proteins)))
    where = numpy(nearest["fold"]) - 1, positions(nearest["accession"], proteins["accession"])
    identity[where] = numpy(nearest["identity"])
    return identity
