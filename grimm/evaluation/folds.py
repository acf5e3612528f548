"""Which folds a set of predictions may be scored on.

A model trained on one fold has seen much of the other folds' test sets, so no prediction ever
counts in a fold that it was not made for.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from grimm.base.arrays import Column, Ints, Mask, distinct, distinct_pairs
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.core.version import Version
from grimm.evaluation.calls import NO_FOLD, Predictions
from grimm.evaluation.truth import Truth
from grimm.protocols.partitions import held_out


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
