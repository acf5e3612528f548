"""Which folds a set of predictions may be scored on.

A model trained on one fold has seen much of the other folds' test sets, so no prediction ever
counts in a fold that it was not made for.
"""

import numpy as np

from grimm.base.arrays import Ints, Mask, distinct
from grimm.base.errors import CheckFailed, GrimmError
from grimm.base.progress import log
from grimm.evaluation.predictions import Predictions
from grimm.evaluation.truth import NO_FOLD
from grimm.model.trained import TrainedOn
from grimm.model.version import TRAIN, Version, held_out


def stated_folds(predictions: Predictions, known: Mask, fold: int | None) -> Ints | None:
    """The folds that the user, or the file's rows with a `known` id, name."""
    stated = distinct(predictions.fold[known])
    if stated[0] == NO_FOLD:
        return None if fold is None else np.array([fold])
    if fold is not None and fold not in stated:
        raise GrimmError(f"{predictions.path}: no row is of fold {fold}")
    return stated if fold is None else np.array([fold])


def folds_of(predictions: Predictions, known: Mask, version: Version, fold: int | None) -> Ints:
    protein, held = predictions.rows_in(version.proteins["accession"]), held_out(version.partitions)

    def holding_out(rows: Ints) -> Ints:
        """The folds that hold out every one of the proteins."""
        return np.flatnonzero(held[:, rows[rows >= 0]].all(axis=1)) + 1

    folds = stated_folds(predictions, known, fold)
    if folds is None:
        folds = holding_out(protein) if version.folds > 1 else np.array([1])
        if len(folds) != 1:
            raise GrimmError(
                f"{predictions.path}: has no fold column, and its ids do not tell which of the "
                f"{version.folds} folds of {version.name} the model trained on. Add a `fold` "
                "column, or give --fold N"
            )
        if version.folds > 1:
            log.info("Scoring fold %s, the only one that holds out these proteins.", folds[0])
    if not 1 <= folds[0] <= folds[-1] <= version.folds:
        wrong = folds[0] if folds[0] < 1 else folds[-1]
        raise GrimmError(
            f"{predictions.path}: {version.name} has folds 1 to {version.folds}, not {wrong}"
        )
    for number in folds:
        fitting = holding_out(protein[np.isin(predictions.fold, (NO_FOLD, number))])
        if len(fitting) and number not in fitting:
            raise GrimmError(
                f"{predictions.path}: the proteins given for fold {number} are those that fold "
                f"{fitting[0]} of {version.name} holds out; fold {number} trains on some of them"
            )
    return folds


def refuse_contamination(trained: Version, version: Version, folds: Ints) -> None:
    if folds[-1] > trained.folds:
        raise GrimmError(f"{trained.name} has folds 1 to {trained.folds}, not {folds[-1]}")
    in_train = trained.partitions[folds - 1] == TRAIN
    seen = TrainedOn(trained.proteins, in_train, version.proteins, version.secondaries).protein
    if contaminated := int((seen & held_out(version.partitions[folds - 1])).sum()):
        raise CheckFailed(
            f"a model trained on {trained.name} cannot be scored on {version.name}: "
            f"{contaminated:,} held-out (fold, protein) pairs are contaminated, by accession, "
            "sequence or cluster. `grimm diff --rows` lists them"
        )
