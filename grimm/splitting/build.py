"""Make a version and check it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.errors import GrimmError
from grimm.model.counts import count
from grimm.model.renumbering import transfers_of
from grimm.model.rules import enforce_rules
from grimm.model.version import SIDE_TABLES, TEST, TRAIN, Partitions, Version, held_out, row_digest
from grimm.protocols.protocol import DEFAULT_IDENTITY
from grimm.schemas.engine import Engine
from grimm.schemas.manifest import Parent, VersionRecord
from grimm.schemas.recipe import Recipe
from grimm.similarity import ENGINES, Search, single_linkage
from grimm.sources.release import Release
from grimm.splitting.assign import Grouped, assign, inherit
from grimm.splitting.clusters import Clusters, SequenceNumbers, join_clusters
from grimm.splitting.past import Past
from grimm.splitting.reasons import explain
from grimm.splitting.selection import select

# Under kfold, a cluster this much larger than a fold's even share makes the folds uneven.
UNEVEN = 1.1


def make_version(
    release: Release,
    recipe: Recipe,
    recipe_name: str,
    parent: Version | None = None,
    search: Search | None = None,
) -> Version:
    """Apply `recipe` to `release`, continuing `parent`. A broken rule raises CheckFailed."""
    check_recipe(recipe, parent)
    search = replace(search or Search(), engine=recipe.engine)
    selection = select(release, recipe)
    proteins = selection.proteins
    recipe, notes = _with_some_clusters(release, recipe, proteins)
    if parent and (
        changed := [k for k, value in recipe if value != getattr(parent.record.recipe, k)]
    ):
        notes.append(f"These settings differ from {parent.name}: {', '.join(changed)}.")
    past = Past.of(parent) if parent else None
    sequences = SequenceNumbers.of(proteins, past.states if past else None, selection.passed_over)
    linkage = (
        single_linkage(sequences.distinct, recipe.identity, search) if recipe.identity else None
    )
    clusters = join_clusters(
        proteins, sequences, linkage, by_sequence=not recipe.scheme.within_labels
    )
    transfers = transfers_of(release.enzyme if selection.label_kind == "ec" else None)
    if parent and release.enzyme is None:
        transfers = parent.transfers

    grouped = Grouped(proteins, sequences, clusters, selection.secondaries, transfers, past)
    earlier = inherit(grouped, recipe.folds)
    partitions = assign(grouped, earlier, recipe)
    notes += _notes(grouped, partitions, recipe, search)
    _check_filled(release, grouped, partitions, recipe, notes)

    rows = proteins.select(["accession", "labels", "sequence"]).add_column(
        2, "cluster", clusters.names.take(clusters.of_protein)
    )
    history = past.not_repeated(rows, partitions) if past else SIDE_TABLES["history"].empty_table()
    with ThreadPoolExecutor(1) as meanwhile:
        digest = meanwhile.submit(row_digest, rows, partitions, history)
        counts = count(rows, partitions, selection.dropped, sequences.of_protein)
    version = Version(
        VersionRecord(
            name=f"{recipe_name}_{release.origin.name}",
            digest=digest.result(),
            release=release.origin,
            recipe_name=recipe_name,
            recipe=recipe,
            label_kind=selection.label_kind,
            parent=Parent(name=parent.name, digest=parent.digest) if parent else None,
            ancestors=[*parent.record.ancestors, parent.digest] if parent else [],
            engine=Engine(**vars(linkage.engine)) if linkage else None,
            bound=recipe.bound,
            counts=counts,
            notes=notes,
        ),
        rows,
        partitions,
        reasons=explain(grouped, partitions, earlier.trained, parent),
        history=history,
        dropped=selection.dropped,
        transfers=transfers,
        secondaries=selection.secondaries,
    )
    enforce_rules(version, (sequences.distinct, linkage.links) if linkage else None)
    return version


def check_recipe(recipe: Recipe, parent: Version | None) -> None:
    if recipe.engine not in (None, *ENGINES):
        raise GrimmError(f"no engine '{recipe.engine}'; the engines are {', '.join(ENGINES)}")
    if parent is None:
        return
    if not recipe.scheme.keeps_clusters:
        raise GrimmError(
            f"the {recipe.protocol} protocol ignores clusters, so it cannot continue a version"
        )
    if parent.record.molecule != "protein":
        raise GrimmError(f"{parent.name} holds nucleotides; continue from its protein snapshot")
    for setting in ("protocol", "folds", "validation_fold"):
        before, now = getattr(parent.record.recipe, setting), getattr(recipe, setting)
        if before != now:
            raise GrimmError(
                f"cannot continue {parent.name}: it has {setting} {before}, not {now}. "
                "Use the same, or split afresh"
            )


def _with_some_clusters(
    release: Release, recipe: Recipe, proteins: pa.Table
) -> tuple[Recipe, list[str]]:
    """A release without cluster ids is clustered by identity, unless the recipe forbids that."""
    if "given" in proteins.column_names and len(pc.list_flatten(proteins["given"])):
        return recipe, []
    if recipe.identity is None and "identity" not in recipe.model_fields_set:
        recipe = recipe.model_copy(update={"identity": DEFAULT_IDENTITY})
    if recipe.clusters.lower() == "none":
        return recipe, []
    if recipe.identity is None:
        raise GrimmError(
            f"{release.place}: no cluster ids (a 'UniRef50' or 'Cluster' column), and identity is "
            "none, so relatives would leak. Give clusters, or an identity such as 0.5"
        )
    return recipe, [f"The source has no cluster ids: clusters are by identity {recipe.identity:g}."]


def _check_filled(
    release: Release, grouped: Grouped, partitions: Partitions, recipe: Recipe, notes: list[str]
) -> None:
    needed = [TRAIN, TEST] if "test" in recipe.partitions and grouped.past is None else [TRAIN]
    if not all((partitions == part).any(axis=1).all() for part in needed):
        placed = len(np.unique(grouped.clusters.of_protein[~grouped.clusters.unknown]))
        advice = "".join(f" {note}" for note in notes)
        raise GrimmError(
            f"{release.place}: {placed} clusters are too few to fill {recipe.folds} folds.{advice}"
        )
    if not held_out(partitions).any():
        raise GrimmError(
            f"{release.place}: nothing can be held out, since every cluster "
            + ("was trained on or " if grouped.past else "")
            + "has a label that train would then lack. Use coarser labels, or the kfold protocol"
        )


def _notes(grouped: Grouped, partitions: Partitions, recipe: Recipe, search: Search) -> list[str]:
    notes = []
    if unknown := int(grouped.clusters.unknown.sum()):
        notes.append(f"{unknown:,} proteins have no cluster and are excluded.")
    if "test" in recipe.partitions and _too_large(grouped.clusters, recipe):
        notes.append(_uneven_folds(grouped, recipe, search))
    if len({fold.tobytes() for fold in partitions}) < recipe.folds:
        notes.append(f"There are too few clusters for all {recipe.folds} folds to differ.")
    return notes


def _too_large(clusters: Clusters, recipe: Recipe) -> bool:
    largest = np.bincount(clusters.of_protein).max()
    return bool(largest > max(1, UNEVEN * len(clusters.of_protein) / recipe.folds))


def _uneven_folds(grouped: Grouped, recipe: Recipe, search: Search) -> str:
    size, largest = len(grouped.proteins), np.bincount(grouped.clusters.of_protein).max()
    advice = (
        "No threshold gives even folds: identical sequences or given clusters hold it together."
    )
    for percent in range(5, 100, 5):
        if recipe.identity and (threshold := percent / 100) > recipe.identity:
            linkage = single_linkage(grouped.sequences.distinct, threshold, search)
            clusters = join_clusters(grouped.proteins, grouped.sequences, linkage, by_sequence=True)
            if not _too_large(clusters, recipe):
                advice = f"The lowest threshold that gives even folds is {threshold:g}."
                break
    return (
        f"The folds are uneven: the largest cluster holds {largest:,} of {size:,} proteins "
        f"({largest / size:.0%}), and a fold should hold {1 / recipe.folds:.0%}. {advice}"
    )
