"""Make a version and check it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import numpy
from grimm.base.errors import GrimmError
from grimm.base.memo import Memo
from grimm.base.progress import log
from grimm.model.counts import count
from grimm.model.rules import enforce_rules
from grimm.model.version import SIDE_TABLES, Version, row_digest
from grimm.protocols.protocol import DEFAULT_IDENTITY
from grimm.schemas.engine import Engine
from grimm.schemas.manifest import Parent, VersionRecord
from grimm.schemas.recipe import Recipe
from grimm.similarity import ENGINES, Search, molecule_named, single_linkage
from grimm.sources.release import Release
from grimm.sources.roles import say_roles
from grimm.splitting import METHOD, notes
from grimm.splitting.assign import Grouped, assign, earlier_roles, inherit
from grimm.splitting.clusters import LinkGraph
from grimm.splitting.inheritance import had, has, refuse_forgetting
from grimm.splitting.large_clusters import LargeClusters
from grimm.splitting.past import Past, changed_settings, check_parent, with_folds
from grimm.splitting.reasons import bridges_of, explain
from grimm.splitting.relatives import relatives_in_train
from grimm.splitting.selection import SelectedRecords, select
from grimm.splitting.sequence_numbers import SequenceNumbers


def make_version(
    release: Release,
    recipe: Recipe,
    recipe_name: str,
    parent: Version | None = None,
    search: Search | None = None,
    *,
    imported: pa.Table | None = None,
    memo: Memo | None = None,
) -> Version:
    """Apply `recipe` to `release`, continuing `parent`. A broken rule raises CheckFailed.

    The protocol `imported` takes its partitions from `imported`: fold, accession and partition.
    The versions of one release can share a `memo`, since most have the same sequences.
    """
    memo = memo or Memo()
    check_recipe(recipe, parent, importing=imported is not None)
    selection = select(release, recipe, parent)
    _check_selection(release, selection, recipe, parent)
    say_roles(selection.table, keeps=True)
    recipe, remarks = _with_some_clusters(release, recipe, selection.proteins)
    if parent:
        remarks += changed_settings(parent, recipe, has_links=release.links is not None)
        parent = with_folds(parent, recipe.folds)
    past = Past.of(parent, selection.proteins) if parent else None
    if parent and past and (past.current_row < 0).all():
        log.warning("%s has none of these ids, so only sequences tie the two.", parent.name)
    if imported is not None:
        past = Past.of_import(imported, release.proteins, selection.proteins, recipe.folds)
    search = replace(search or Search(), engine=recipe.engine)
    graph, engine, on_clusters = _link(release, selection, recipe, parent, past, search, memo)

    grouped = Grouped(selection, graph.sequences, graph.clusters, past)
    earlier = inherit(grouped, recipe.folds)
    partitions = assign(grouped, earlier, recipe, imported)
    if imported is None:
        notes.check_filled(release.place, grouped, partitions, recipe, on_clusters)

    rows = selection.proteins.select(["accession", "labels", "sequence"]).add_column(
        2, "cluster", graph.clusters.names.take(graph.clusters.of_protein)
    )
    history = past.not_repeated(partitions) if past else SIDE_TABLES["history"].empty_table()
    with ThreadPoolExecutor(1) as meanwhile:
        digest = meanwhile.submit(row_digest, rows, partitions, history, selection.values)
        counts = count(rows, partitions, selection.dropped, graph.sequences.of_protein)
        reasons = explain(grouped, partitions, earlier.trained, recipe, parent)
        links = graph.links_table()
    relatives = None
    if engine and imported is None:
        same_engine = replace(search, engine=engine.name)
        relatives = relatives_in_train(
            rows["sequence"], partitions, same_engine, selection.molecule
        )
    version = Version(
        VersionRecord(
            name=f"{recipe_name}_{release.origin.name}",
            digest=digest.result(),
            molecule=selection.molecule,
            release=release.origin,
            recipe_name=recipe_name,
            recipe=recipe,
            roles=selection.table.roles,
            label_kind=selection.kind.name,
            target=selection.target,
            method=METHOD if imported is None else 0,
            parent=Parent(name=parent.name, digest=parent.digest) if parent else None,
            ancestors=[*parent.record.ancestors, parent.digest] if parent else [],
            engine=engine,
            bound=recipe.bound(selection.noun),
            relatedness=_relatedness(selection.molecule, engine) if engine else None,
            counts=counts,
            relatives=relatives,
            notes=[
                *selection.notes,
                *remarks,
                *notes.on_given_links(release.links, graph.sequences.accessions),
                *on_clusters,
                *notes.on_partitions(grouped, partitions, counts, recipe),
            ],
        ),
        rows,
        partitions,
        reasons=reasons,
        history=history,
        dropped=selection.dropped,
        transfers=selection.transfers,
        secondaries=selection.secondaries,
        terms=selection.terms,
        parents=selection.parents,
        links=links,
        columns=selection.columns,
        values=selection.values,
    )
    by_identity = (graph.sequences.texts, graph.identity_links()) if engine else None
    enforce_rules(version, by_identity, release.links, memo)
    return version


def check_recipe(recipe: Recipe, parent: Version | None, *, importing: bool = False) -> None:
    """Refuse what can be refused before any input is read."""
    if recipe.engine not in (None, *ENGINES):
        raise GrimmError(f"no engine '{recipe.engine}'; the engines are {', '.join(ENGINES)}")
    if recipe.scheme.is_imported and not importing:
        raise GrimmError("only `grimm import` makes a version with the protocol 'imported'")
    if parent:
        check_parent(parent, recipe)


def _check_selection(
    release: Release, selection: SelectedRecords, recipe: Recipe, parent: Version | None
) -> None:
    if parent:
        refuse_forgetting(parent.name, had(parent), has(release, selection.table, recipe))
    if parent and parent.record.molecule != selection.molecule:
        raise GrimmError(
            f"cannot continue {parent.name}: it holds {parent.record.molecule} sequences, "
            f"and {release.place} holds {selection.molecule} sequences"
        )


def _relatedness(molecule: str, engine: Engine) -> str:
    return f"Two sequences are related if {molecule_named(molecule, engine.rule).related_if}."


def _with_some_clusters(
    release: Release, recipe: Recipe, proteins: pa.Table
) -> tuple[Recipe, list[str]]:
    """A release without ids or links is clustered by identity, unless the recipe forbids that."""
    has_ids = "given" in proteins.column_names and len(pc.list_flatten(proteins["given"]))
    if has_ids or release.links is not None:
        return recipe, []
    if recipe.identity is None and "identity" not in recipe.model_fields_set:
        recipe = recipe.model_copy(update={"identity": DEFAULT_IDENTITY})
    if recipe.clusters.lower() == "none":
        return recipe, []
    if recipe.identity is None:
        raise GrimmError(
            f"{release.place}: no cluster ids (a 'UniRef50' or 'Cluster' column), and identity is "
            "none, so relatives would leak. Give clusters, links, or an identity such as 0.5"
        )
    return recipe, [f"The source has no cluster ids: clusters are by identity {recipe.identity:g}."]


def _link(
    release: Release,
    selection: SelectedRecords,
    recipe: Recipe,
    parent: Version | None,
    past: Past | None,
    search: Search,
    memo: Memo,
) -> tuple[LinkGraph, Engine | None, list[str]]:
    """All that must stay together, what searched for it, and notes on clusters that are large."""
    proteins, molecule = selection.proteins, selection.molecule
    sequences = SequenceNumbers.of(proteins, past, molecule, memo)
    by_sequence = recipe.identity is not None or not recipe.scheme.within_labels
    graph = given = LinkGraph.of(selection, sequences, release.links, by_sequence=by_sequence)
    engine = None
    if recipe.identity:
        linkage = single_linkage(sequences.texts, recipe.identity, search, molecule=molecule)
        graph, engine = given.with_links(linkage.links), linkage.engine

    roles = partial(earlier_roles, selection, sequences, past if parent else None)
    cut_before = np.zeros(len(proteins), bool)
    if parent and recipe.max_excluded:
        cut_before = numpy(pc.is_in(proteins["sequence"], bridges_of(parent)))
    large = LargeClusters(given, graph, engine, recipe, molecule, search, roles, cut_before)
    graph, on_clusters = large.resolve()
    return graph, engine, on_clusters
