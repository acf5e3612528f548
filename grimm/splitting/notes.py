"""What a user should know of a new version, and the errors for one that is of no use."""

import numpy as np
import pyarrow as pa

from grimm.base.arrays import Column, numpy, positions, random_keys
from grimm.base.errors import GrimmError
from grimm.core.targets import Kind
from grimm.protocols.partitions import (
    PARTITIONS,
    TEST,
    TEST2,
    TESTS,
    TRAIN,
    VALIDATION,
    VALIDATION2,
    Partitions,
    held_out,
)
from grimm.schemas.manifest import Counts, Relatives
from grimm.schemas.recipe import Recipe
from grimm.similarity import Search, nearest
from grimm.splitting.assign import Linked

# A test set with fewer effective clusters than this is too thin to support a score.
FEWEST_CLUSTERS = 10


def check_filled(linked: Linked, partitions: Partitions, recipe: Recipe) -> None:
    """Refuse a split without a train or a test set, and say what is wrong with its clusters."""
    if recipe.scheme.has_conditions:  # it has checked the sides that it chose
        return
    clusters = np.count_nonzero(linked.clusters.sizes)
    needed = [TRAIN, TEST] if "test" in recipe.partitions and linked.past is None else [TRAIN]
    if not all((partitions == part).any(axis=1).all() for part in needed):
        are = "cluster is" if clusters == 1 else "clusters are"
        problem = f"{clusters} {are} too few to fill {recipe.folds} folds."
    elif held_out(partitions).any():
        return
    elif clusters == 1:
        problem = f"nothing can be held out, since all {linked.selected.noun}s are in one cluster."
    else:
        problem = (
            "nothing can be held out, since every cluster "
            + ("was trained on or " if linked.past else "")
            + "has a label that train would then be short of. "
            "Use coarser labels, or the kfold protocol."
        )
    place = linked.selected.source.place
    raise GrimmError(" ".join([f"{place}: {problem}", *linked.notes]).removesuffix("."))


def on_given_links(links: pa.Table | None, accessions: pa.ChunkedArray) -> list[str]:
    if links is None:
        return []
    a, b = (positions(links[end], accessions) for end in "ab")
    ignored = int(((a < 0) | (b < 0)).sum())
    note = f"{len(links) - ignored:,} given links join clusters."
    if ignored:
        note += f" {ignored:,} more name an id that is not in this version, and are ignored."
    return [note]


def on_partitions(
    linked: Linked, partitions: Partitions, counts: Counts, recipe: Recipe
) -> list[str]:
    notes, kind, noun = [], linked.selected.kind, linked.selected.noun
    if unknown := int(linked.clusters.unknown.sum()):
        notes.append(f"{unknown:,} {noun}s have no cluster and are excluded.")
    untested = linked.fragments & (partitions == TRAIN).all(axis=0)
    if recipe.scheme.avoids_fragments and untested.any():
        notes.append(
            f"Clusters of fragments stay in train: {untested.sum():,} {noun}s with under half "
            "their label's median length."
        )
    if len({fold.tobytes() for fold in partitions}) < recipe.folds:
        notes.append(f"There are too few clusters for all {recipe.folds} folds to differ.")
    empty = np.flatnonzero(~(partitions == TEST2).any(axis=1)) + 1
    if recipe.scheme.has_open_set and len(empty):
        notes.append(_why_test2_is_empty(empty.tolist(), counts, kind, linked.past is not None))
    empty = np.flatnonzero(~(partitions == VALIDATION2).any(axis=1)) + 1
    if recipe.validation2 and len(empty):
        notes.append(f"validation2 is empty in {_folds(empty.tolist())}: no orphan is left for it.")
    is_dealt = "validation" in recipe.partitions and not recipe.validation_where
    if is_dealt and recipe.validation and not (partitions == VALIDATION).any():
        notes.append("validation is empty: no cluster fits it.")
    return notes + recipe.scheme.notes(recipe) + on_thin_tests(counts, recipe)


def on_thin_tests(counts: Counts, recipe: Recipe) -> list[str]:
    notes = []
    for name in (PARTITIONS[part] for part in TESTS if PARTITIONS[part] in recipe.partitions):
        by_fold = (counts.effective_clusters or {}).get(name, [0] * recipe.folds)
        # An empty test2 has a note of its own.
        thin = [
            fold
            for fold, clusters in enumerate(by_fold, 1)
            if clusters < FEWEST_CLUSTERS and (clusters or name != "test2")
        ]
        if thin:
            advice = " The kfold protocol tests every cluster." if name == "test1" else ""
            notes.append(
                f"Warning: {name} is too thin to support a score, with fewer than "
                f"{FEWEST_CLUSTERS} effective clusters in {_folds(thin)}.{advice}"
            )
    return notes


def _folds(numbers: list[int]) -> str:
    return f"fold{'s' if len(numbers) > 1 else ''} {', '.join(map(str, numbers))}"


def _why_test2_is_empty(folds: list[int], counts: Counts, kind: Kind, continued: bool) -> str:
    if len(folds) < len(counts.folds):
        return f"test2 is empty in {_folds(folds)}: there are too few orphans for every fold."
    if not kind.has_labels:
        reason = "a target without labels has no open set"
    elif counts.testable_labels == counts.labels:
        reason = "it takes labels that only one cluster has, and every label has two or more"
    else:
        reason = (
            "each label that only one cluster has "
            + ("was trained on before, or " if continued else "")
            + "shares that cluster with a commoner label, or its cluster is too large to hold out"
        )
    return f"test2 is empty: {reason}."


# The (fold, record) pairs of each test set that are searched. Their share is within 5 points.
SAMPLE = 400


def relatives_in_train(
    sequences: Column, partitions: Partitions, search: Search, molecule: str
) -> dict[str, Relatives]:
    asked = np.zeros(partitions.shape, bool)
    for part in TESTS:
        pairs = np.flatnonzero(partitions == part)
        asked.flat[pairs[np.argsort(random_keys(len(pairs), seed=0, draw=part))[:SAMPLE]]] = True
    if not asked.any():
        return {}
    hits, _ = nearest(
        sequences, asked, partitions == TRAIN, search, molecule=molecule, any_will_do=True
    )
    related = partitions[numpy(hits["fold"]), numpy(hits["query"])]
    return {
        PARTITIONS[part]: Relatives(searched=int(searched), related=int((related == part).sum()))
        for part, searched in zip(*np.unique(partitions[asked], return_counts=True), strict=True)
    }
