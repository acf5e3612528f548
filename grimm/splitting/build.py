"""Make a version and check it."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import numpy, whole
from grimm.base.cells import is_blank
from grimm.base.errors import GrimmError
from grimm.core.counts import count
from grimm.core.imported import with_folds
from grimm.core.members import bound_in_words, member_kind
from grimm.core.rules import enforce_rules
from grimm.core.version import SIDE_TABLES, Version, row_digest, with_labels
from grimm.protocols.partitions import Partitions
from grimm.protocols.protocol import DEFAULT_IDENTITY
from grimm.schemas.engine import Engine
from grimm.schemas.manifest import Parent, VersionRecord
from grimm.schemas.recipe import Recipe
from grimm.schemas.roles import Roles
from grimm.similarity import ENGINES, Search, molecule_named, single_linkage
from grimm.similarity.homologs import homology, joining_links
from grimm.sources.accessions import as_known
from grimm.sources.release import Release
from grimm.sources.roles import is_none, say_roles
from grimm.splitting import METHOD, notes
from grimm.splitting.assign import Dealt, Linked, deal, earlier_folds, inherit
from grimm.splitting.by_rule import link_by_rule
from grimm.splitting.chain import changed_settings, check_parent, check_release
from grimm.splitting.clusters import LinkGraph, SequenceNumbers
from grimm.splitting.large_clusters import LargeClusters
from grimm.splitting.notes import relatives_in_train
from grimm.splitting.past import Past
from grimm.splitting.reasons import bridges_of, explain
from grimm.splitting.selection import Selected, select
from grimm.splitting.several import deal_members, refuse_unused_settings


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
    refuse_unused_settings(release, recipe, selected)
    recipe, remarks = with_some_clusters(release, recipe, selected)
    if recipe.homologs and selected.molecule != "protein":
        raise GrimmError(f"{release.place}: homologs is only for rows of one protein each")
    past = None
    if parent:
        remarks += changed_settings(parent, recipe, has_links=release.links is not None)
        parent = with_folds(parent, recipe.folds)
        past = Past.of(parent, selected.proteins)
        release = _with_links_to(past, release)
    search = replace(search or Search(), engine=recipe.engine)
    about: dict[str, Any] = {"recipe_name": recipe_name, "method": METHOD, "notes": remarks}
    if parent:
        about["parent"] = Parent(name=parent.name, digest=parent.digest)
        about["ancestors"] = [*parent.record.ancestors, parent.digest]
    if selected.source.roles.several_members:
        dealt = deal_members(selected, past, recipe, search, needs_test=not release.in_project)
    else:
        linked = link(release, selected, recipe, search, past, parent)
        earlier = inherit(linked, recipe.folds)
        partitions = deal(linked, earlier, recipe)
        notes.check_filled(linked, partitions, recipe)
        reasons = explain(linked, partitions, earlier.trained, recipe, parent)
        dealt = as_dealt(release, recipe, linked, partitions, reasons)
        about["homology"] = linked.homology
        if linked.engine:
            search = replace(search, engine=linked.engine.name)
            sequences, molecule = selected.table["sequence"], selected.molecule
            about["relatives"] = relatives_in_train(sequences, partitions, search, molecule)
    history = past.not_repeated(dealt.partitions) if past else SIDE_TABLES["history"].empty_table()
    return finished(release, recipe, selected, dealt, history, about)


def _with_links_to(past: Past, release: Release) -> Release:
    """A link may name a deleted entry by its structure's file, which the release could not tell."""
    if release.links is None:
        return release
    rows = release.proteins, past.states
    known = pa.concat_arrays([whole(each["accession"]).cast(pa.string()) for each in rows])
    ends = {end: as_known(release.links[end], known) for end in "ab"}
    return replace(release, links=pa.table(ends))


def as_dealt(
    release: Release, recipe: Recipe, linked: Linked, partitions: Partitions, reasons: pa.Table
) -> Dealt:
    graph = linked.graph
    return Dealt(
        graph.clusters.names.take(graph.clusters.of_protein),
        graph.sequences.of_protein,
        partitions,
        {"reasons": reasons, "links": graph.links_table()},
        linked.engine,
        lambda counts: [
            *notes.on_given_links(release.links, graph.sequences.accessions),
            *linked.notes,
            *notes.on_partitions(linked, partitions, counts, recipe),
        ],
        (graph.sequences.texts, graph.identity_links()) if linked.engine else None,
    )


def finished(
    release: Release,
    recipe: Recipe,
    selected: Selected,
    dealt: Dealt,
    history: pa.Table,
    about: dict[str, Any],
) -> Version:
    """The version, with the fields of its record that `about` lacks. It must obey its rules."""
    kind, roles, partitions = selected.kind, selected.source.roles, dealt.partitions
    table = selected.table.add_column(2, "cluster", dealt.clusters)
    sides = selected.side_tables | dealt.side_tables | {"history": history}
    counts = count(with_labels(table, kind), partitions, sides["dropped"], dealt.sequence, roles)
    about = about | {"notes": [*selected.notes, *about["notes"], *dealt.notes(counts)]}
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
        counts=counts,
        engine=dealt.engine,
        relatedness=_relatedness(roles, dealt.engine) if dealt.engine else None,
        **{"parent": None, "ancestors": []} | about,
    )
    version = Version(record, table, partitions, selected.columns, **sides)
    enforce_rules(version, dealt.by_identity, release.links)
    from grimm.core.entity_rows import check_entities  # SQLModel is slow to import

    check_entities(version)
    return version


def check_recipe(recipe: Recipe, parent: Version | None) -> None:
    """Refuse what can be refused before any input is read."""
    if recipe.engine not in (None, *ENGINES):
        raise GrimmError(f"no engine '{recipe.engine}'; the engines are {', '.join(ENGINES)}")
    if parent:
        check_parent(parent, recipe)


def _relatedness(roles: Roles, engine: Engine) -> str:
    return " ".join(
        f"Two sequences are related if {molecule_named(kind.name, engine.rule).related_if}."
        if kind.is_aligned
        else f"Two {kind.nouns} are related if {kind.related_if}."
        for kind in dict.fromkeys(member_kind(member.kind) for member in roles.members)
    )


def with_some_clusters(
    release: Release, recipe: Recipe, selected: Selected
) -> tuple[Recipe, list[str]]:
    """A release without cluster ids is clustered by identity, unless the recipe forbids that."""
    source, column = selected.source, selected.source.roles.clusters
    if source.roles.several_members:
        return recipe, []
    lacks = is_blank(source.text(column))[selected.kept] if column else None
    if lacks is not None and not lacks.all():
        note = f"{lacks.sum():,} {selected.noun}s have no cluster id, and only identity binds them."
        return recipe, [note] if lacks.any() and recipe.identity else []
    if recipe.identity is None and "identity" not in recipe.model_fields_set:
        recipe = recipe.model_copy(update={"identity": DEFAULT_IDENTITY})
    if release.links is not None or is_none(recipe.clusters) or recipe.scheme.has_conditions:
        return recipe, []
    if recipe.identity is None:
        raise GrimmError(
            f"{release.place}: no cluster ids (a 'UniRef50' or 'Cluster' column), and identity is "
            "none, so relatives would leak. Give clusters, links, or an identity such as 0.5. "
            "To go on without any of them, set clusters to none too"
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
    engine, method = None, homology(sequences.texts, recipe.engine) if recipe.homologs else None
    if recipe.identity:
        linkage = single_linkage(sequences.texts, recipe.identity, search, molecule=molecule)
        graph, engine = given.with_links(linkage.links), linkage.engine
    if method:
        joined = graph.root[graph.first_sequence : graph.first_id]
        graph = graph.with_homologs(joining_links(sequences.texts, joined, method, search))
    trained_in = partial(earlier_folds, selected, sequences, past if parent else None)
    cut_before = np.zeros(len(selected.table), bool)
    if parent and recipe.max_excluded:
        cut_before = numpy(pc.is_in(selected.table["sequence"], bridges_of(parent)))
    graph, on_clusters = LargeClusters(
        given, graph, engine, method, recipe, molecule, search, trained_in, cut_before
    ).resolve()
    if method and method.caveat:
        on_clusters.append(method.caveat)
    return Linked(selected, graph, past, engine, on_clusters, homology=method)
