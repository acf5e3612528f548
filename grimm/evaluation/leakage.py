"""Refuse predictions that come from a model that has seen its test set."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy

from grimm.base.arrays import Ints, Mask, distinct_pairs, flags
from grimm.base.errors import CheckFailed, GrimmError
from grimm.core.contamination import contaminated
from grimm.core.version import Version
from grimm.evaluation.calls import Calls
from grimm.evaluation.cases import Cases
from grimm.evaluation.truth import nearest_in
from grimm.protocols.partitions import held_out
from grimm.similarity import RULE, Search

# How rarely guessing must do as well before the predictions are refused.
BEYOND_CHANCE = 1e-4
RELATED_BY_EVERY_RULE = 50  # bits


def nearest_in_earlier(trained: Version, version: Version, folds: Ints, search: Search) -> pa.Table:
    """The nearest-train table of `version` to the train of `trained`, which must be clear of it."""
    if folds[-1] > trained.folds:
        raise GrimmError(f"{trained.name} has folds 1 to {trained.folds}, not {folds[-1]}")
    if trained.record.molecule != version.record.molecule:
        raise GrimmError(f"{trained.name} and {version.name} hold different molecules")
    refusal = f"a model trained on {trained.name} cannot be scored on {version.name}"
    pairs = f"held-out (fold, {version.record.noun}) pairs"
    asked = np.zeros((folds[-1], len(version.proteins)), bool)
    asked[folds - 1] = held_out(version.partitions[folds - 1])
    if leaks := int((contaminated(trained, version)[: folds[-1]] & asked).sum()):
        raise CheckFailed(
            f"{refusal}: {leaks:,} {pairs} are contaminated, by "
            "accession, sequence or cluster. `grimm diff --rows` lists them"
        )
    nearest = nearest_in(trained, version.proteins, asked, search)
    limit, engine, related = version.record.recipe.identity_limit, version.record.engine, nearest
    if engine and engine.rule != RULE:  # it promised its bound under a narrower rule
        related = nearest.filter(pc.field("bits") >= RELATED_BY_EVERY_RULE)
    if limit is not None and len(close := related.filter(pc.field("identity") > limit)):
        closest = close.sort_by([("identity", "descending")]).slice(0, 1).to_pylist()[0]
        raise CheckFailed(
            f"{refusal}: {len(close):,} {pairs} pass the bound of "
            f"{limit:g} on identity to its train. In fold {closest['fold']}, "
            f"{closest['accession']} has identity {closest['identity']:.2f} to "
            f"{closest['train_accession']}"
        )
    return nearest


def refuse_unseen_labels(source: str, cases: Cases, calls: Calls) -> None:
    """A model cannot name a label that it never saw, except by chance."""
    if cases.unseen is None or not cases.unseen.any():
        return
    by_fold = [_hits(cases, calls, cases.fold == fold) for fold in range(len(cases.folds))]
    observed, expected, proteins = np.array(by_fold).T
    in_all_folds = observed.sum(), expected.sum()
    # Under guessing, the clusters that are named rightly are at most as spread as a Poisson count.
    for right, by_chance in [*zip(observed, expected, strict=True), in_all_folds]:
        if right > by_chance and scipy.special.gammainc(right, by_chance) < BEYOND_CHANCE:
            worst = int(np.argmax(observed - expected))
            raise CheckFailed(
                f"{source}: this looks like leakage. In fold {cases.folds[worst]}, "
                f"{proteins[worst]:,.0f} {cases.target.noun}s are rightly given a label that the "
                "fold's train lacks, which chance does not explain. Train one model on each fold's "
                "train alone. If the model can name labels that it never saw, say so with "
                "--zero-shot"
            )


def _hits(cases: Cases, calls: Calls, members: Mask) -> tuple[float, float, int]:
    """Right calls of unseen labels: in clusters, as guessing would give them, and in proteins."""
    true = cases.true.where(np.asarray(cases.unseen) & members[cases.true.protein])
    if not len(true):
        return 0, 0, 0
    width, size = len(calls.names), len(cases)
    novel, unseen = flags(true.protein, size), flags(true.label, width)
    guesses = calls.where(novel[calls.protein] & unseen[calls.label])
    case, label = distinct_pairs(guesses.protein, guesses.label)
    right = flags(true.protein[true.among(guesses)], size)
    weight = novel / np.bincount(cases.cluster, novel).clip(1)[cases.cluster]

    # Chance is the better of two ways to guess: labels at random, or the model's calls shuffled.
    pairs = np.bincount(case, minlength=size) * np.bincount(true.protein, minlength=size)
    # These sums do without `@`, which would leave BLAS's threads spinning on every core.
    at_random = (weight * np.minimum(1, pairs / unseen.sum())).sum()
    called = np.bincount(label, weight[case], width)
    shuffled = (called[true.label] * weight[true.protein]).sum() / weight.sum()
    return weight[right].sum(), max(at_random, shuffled), int(right.sum())
