"""Make a version and check it."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import numpy, ranks
from grimm.base.cells import is_blank
from grimm.base.errors import GrimmError
from grimm.core.counts import count
from grimm.core.members import bound_in_words, kinds_in, member_kind
from grimm.core.rules import Links, enforce_rules
from grimm.core.version import SIDE_TABLES, Version, row_digest, with_labels
from grimm.protocols.partitions import Partitions
from grimm.protocols.protocol import DEFAULT_IDENTITY
from grimm.schemas.engine import Engine
from grimm.schemas.manifest import Parent, VersionRecord
from grimm.schemas.recipe import Recipe
from grimm.similarity import ENGINES, Search, molecule_named, single_linkage
from grimm.similarity.homologs import homolog_links, homology
from grimm.sources.release import Release
from grimm.sources.roles import say_roles
from grimm.splitting import METHOD, notes
from grimm.splitting.assign import Linked, deal, earlier_folds, inherit
from grimm.splitting.by_rule import link_by_rule
from grimm.splitting.chain import Past, changed_settings, check_parent, check_release, with_folds
from grimm.splitting.clusters import LinkGraph, SequenceNumbers
from grimm.splitting.large_clusters import LargeClusters
from grimm.splitting.notes import relatives_in_train
from grimm.splitting.reasons import bridges_of, explain
from grimm.splitting.selection import Selected, select
from grimm.splitting.several import Dealt, deal_members, for_members


def make_version(
    release: Release,
    recipe: Recipe,
    recipe_name: str,
    parent: Version | None = None,
    search: Search | None = None,
) -> Version:
    """Apply `recipe` to `release`, continuing `parent`: select, link, deal, and check the rules."""
    check_recipe(recipe, parent)
    selected = select(release, recipe, parent)
    if parent:
        check_release(parent, release, selected.source, selected.kept, recipe)
    say_roles(selected.source, keeps=True)
    recipe = for_members(release, recipe, selected)
    remarks: list[str] = []
    if not recipe.several_members:
        recipe, remarks = with_some_clusters(release, recipe, selected)
    if recipe.homologs and (recipe.several_members or selected.molecule != "protein"):
        raise GrimmError(f"{release.place}: homologs is only for rows of one protein each")
    past = None
    if parent:
        remarks += changed_settings(parent, recipe, has_links=release.links is not None)
        parent = with_folds(parent, recipe.folds)
        past = Past.of(parent, selected.proteins)
    search = replace(search or Search(), engine=recipe.engine)
    about: dict[str, Any] = {"recipe_name": recipe_name, "method": METHOD, "notes": remarks}
    about["homology"] = homology() if recipe.homologs else None
    if parent:
        about["parent"] = Parent(name=parent.name, digest=parent.digest)
        about["ancestors"] = [*parent.record.ancestors, parent.digest]
    if recipe.several_members:
        dealt = deal_members(selected, past, recipe, search)
        kept = {"history": past.not_repeated(dealt.partitions)} if past else {}
        return finished_with_members(release, recipe, selected, dealt, kept, about)
    linked = link(release, selected, recipe, search, past, parent)

    earlier = inherit(linked, recipe.folds)
    partitions = deal(linked, earlier, recipe)
    notes.check_filled(linked, partitions, recipe)

    sides = {"reasons": explain(linked, partitions, earlier.trained, recipe, parent)}
    sides |= {"history": past.not_repeated(partitions)} if past else {}
    if linked.engine:
        search = replace(search, engine=linked.engine.name)
        sequences = selected.table["sequence"]
        about["relatives"] = relatives_in_train(sequences, partitions, search, selected.molecule)
    return finished(release, recipe, linked, partitions, sides, about)


def finished(
    release: Release,
    recipe: Recipe,
    linked: Linked,
    partitions: Partitions,
    side_tables: dict[str, pa.Table],
    about: dict[str, Any],
) -> Version:
    """The version, with the fields of its record that `about` lacks. It must obey its rules."""
    selected, graph, engine = linked.selected, linked.graph, linked.engine
    names = graph.clusters.names.take(graph.clusters.of_protein)
    table = selected.table.add_column(2, "cluster", names)
    sides = selected.side_tables | side_tables | {"links": graph.links_table()}
    labelled = with_labels(table, selected.kind)
    counts = count(labelled, partitions, sides["dropped"], graph.sequences.of_protein)
    all_notes = [
        *about["notes"],
        *notes.on_given_links(release.links, graph.sequences.accessions),
        *linked.notes,
        *notes.on_partitions(linked, partitions, counts, recipe),
    ]
    about = about | {"notes": all_notes, "counts": counts, "engine": engine}
    about["relatedness"] = _relatedness(selected.molecule, engine) if engine else None
    by_identity = (graph.sequences.texts, graph.identity_links()) if engine else None
    return _checked(release, recipe, selected, table, partitions, sides, about, by_identity)


def finished_with_members(
    release: Release,
    recipe: Recipe,
    selected: Selected,
    dealt: Dealt,
    side_tables: dict[str, pa.Table],
    about: dict[str, Any],
) -> Version:
    table, partitions = selected.table.add_column(2, "cluster", dealt.clusters), dealt.partitions
    sides = selected.side_tables | side_tables | {"reasons": dealt.reasons}
    labelled, sequence = with_labels(table, selected.kind), ranks(table["sequence"])
    counts = count(labelled, partitions, sides["dropped"], sequence, several=True)
    all_notes = [*about["notes"], *dealt.notes, *notes.on_thin_tests(counts, recipe)]
    about = about | {"notes": all_notes, "counts": counts, "engine": dealt.engine}
    kinds = dict.fromkeys(kinds_in(selected.molecule).kinds)
    about["relatedness"] = " ".join(_relatedness(kind.name, dealt.engine) for kind in kinds)
    return _checked(release, recipe, selected, table, partitions, sides, about, None)


def _checked(
    release: Release,
    recipe: Recipe,
    selected: Selected,
    table: pa.Table,
    partitions: Partitions,
    sides: dict[str, pa.Table],
    about: dict[str, Any],
    by_identity: Links | None,
) -> Version:
    kind, roles = selected.kind, selected.source.roles
    history = sides.get("history", SIDE_TABLES["history"].empty_table())
    record = VersionRecord(
        name=f"{about['recipe_name']}_{release.origin.name}",
        digest=row_digest(table, kind, partitions, history),
        molecule=selected.molecule,
        release=release.origin,
        recipe=recipe,
        roles=roles,
        label_kind=kind.name,
        target=None if kind.title else roles.target[0],
        bound=bound_in_words(recipe, roles, selected.noun),
        **{"parent": None, "ancestors": []} | about | {"notes": [*selected.notes, *about["notes"]]},
    )
    version = Version(record, table, partitions, selected.columns, **sides)
    enforce_rules(version, by_identity, release.links)
    from grimm.core.entity_rows import check_entities  # SQLModel is slow to import

    check_entities(version)
    return version


def check_recipe(recipe: Recipe, parent: Version | None) -> None:
    """Refuse what can be refused before any input is read."""
    if recipe.engine not in (None, *ENGINES):
        raise GrimmError(f"no engine '{recipe.engine}'; the engines are {', '.join(ENGINES)}")
    if parent:
        check_parent(parent, recipe)


def _relatedness(molecule: str, engine: Engine) -> str:
    if not (kind := member_kind(molecule)).is_aligned:
        return f"Two {kind.nouns} are related if {kind.related_if}."
    return f"Two sequences are related if {molecule_named(molecule, engine.rule).related_if}."


def with_some_clusters(
    release: Release, recipe: Recipe, selected: Selected
) -> tuple[Recipe, list[str]]:
    """A release without ids or links is clustered by identity, unless the recipe forbids that."""
    source, column = selected.source, selected.source.roles.clusters
    lacks = is_blank(source.text(column))[selected.kept] if column else None
    if lacks is not None and not lacks.all():
        note = f"{lacks.sum():,} {selected.noun}s have no cluster id, and only identity binds them."
        return recipe, [note] if lacks.any() and recipe.identity else []
    if release.links is not None:
        return recipe, []
    if recipe.identity is None and "identity" not in recipe.model_fields_set:
        recipe = recipe.model_copy(update={"identity": DEFAULT_IDENTITY})
    if recipe.clusters.lower() == "none" or recipe.scheme.has_conditions:
        return recipe, []
    if recipe.identity is None:
        raise GrimmError(
            f"{release.place}: no cluster ids (a 'UniRef50' or 'Cluster' column), and identity is "
            "none, so relatives would leak. Give clusters, links, or an identity such as 0.5"
        )
    return recipe, [f"The source has no cluster ids: clusters are by identity {recipe.identity:g}."]


def link(
    release: Release,
    selected: Selected,
    recipe: Recipe,
    search: Search,
    past: Past | None,
    parent: Version | None = None,
) -> Linked:
    """Find all that must stay together."""
    molecule = selected.molecule
    sequences = SequenceNumbers.of(selected.table, past, molecule)
    by_sequence = recipe.identity is not None or not recipe.scheme.within_labels
    graph = given = LinkGraph.of(selected, sequences, release.links, by_sequence=by_sequence)
    if recipe.scheme.has_conditions:
        needs_test = not release.in_project
        return link_by_rule(selected, given, recipe, search, past, needs_test=needs_test)
    if recipe.homologs:
        graph = given = given.with_homologs(homolog_links(sequences.texts, search))
    engine = None
    if recipe.identity:
        linkage = single_linkage(sequences.texts, recipe.identity, search, molecule=molecule)
        graph, engine = given.with_links(linkage.links), linkage.engine
    trained_in = partial(earlier_folds, selected, sequences, past if parent else None)
    cut_before = np.zeros(len(selected.table), bool)
    if parent and recipe.max_excluded:
        cut_before = numpy(pc.is_in(selected.table["sequence"], bridges_of(parent)))
    large = LargeClusters(given, graph, engine, recipe, molecule, search, trained_in, cut_before)
    graph, on_clusters = large.resolve()
    return Linked(selected, graph, past, engine, on_clusters)
