"""The records that a recipe takes from a release, with their targets and given clusters."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Mask, distinct_rows, exploded, flags, numpy, sorted_by
from grimm.base.cells import ids
from grimm.base.errors import GrimmError
from grimm.model.columns import carried
from grimm.model.table import Table
from grimm.model.targets import Kind, Values
from grimm.model.version import SIDE_TABLES, Version
from grimm.schemas.manifest import NOUNS, Molecule
from grimm.schemas.recipe import Recipe
from grimm.sources.records import check_differences, dropped_rows, proteins_of
from grimm.sources.release import Release
from grimm.sources.roles import unbounded_notes, with_clusters, with_kept, with_target
from grimm.splitting.inheritance import earlier_roles
from grimm.splitting.target import Target, read_target


@dataclass(frozen=True)
class SelectedRecords:
    """Most of these fields become the `Version`'s, or its record's, of the same name."""

    proteins: pa.Table
    """`accession`, `labels`, `sequence`, and `given`: a list of cluster ids, or no such column."""
    passed_over: pa.Table
    """The proteins that a filter took out, without their sequences."""
    table: Table
    """All of the release's records, with the roles that the recipe gives their columns."""
    kind: Kind
    molecule: Molecule
    target: str | None
    values: Values | None
    columns: pa.Table
    dropped: pa.Table
    secondaries: pa.Table
    transfers: pa.Table
    terms: pa.Table
    parents: pa.Table
    notes: list[str]

    @property
    def noun(self) -> str:
        return NOUNS[self.molecule]


def with_roles(release: Release, recipe: Recipe, parent: Version | None = None) -> Table:
    earlier = earlier_roles(parent) if parent else None
    table = with_target(
        release.table,
        recipe,
        needed=recipe.scheme.needs_labels,
        has_ontology=release.ontology is not None or bool(parent and len(parent.terms)),
        earlier=earlier,
    )
    return with_kept(with_clusters(table, recipe, earlier), recipe)


def select(release: Release, recipe: Recipe, parent: Version | None = None) -> SelectedRecords:
    table = with_roles(release, recipe, parent)
    target, roles = read_target(table, release, recipe, parent), table.roles
    check_differences(release.differences, table, recipe)
    proteins = proteins_of(table).append_column("labels", target.labels)
    if roles.clusters:
        proteins = proteins.append_column("given", table.lists(roles.clusters, ids))

    keep = np.ones(len(table), bool)
    dropped = [release.dropped]
    for reason, fails in _filters(table, recipe, target):
        dropped.append(dropped_rows(table, fails & keep, reason))
        keep &= ~fails
    left_out = pa.concat_tables(dropped).sort_by("line").cast(SIDE_TABLES["dropped"])
    if not keep.any():
        counts = pc.value_counts(left_out["reason"]).to_pylist()
        reasons = ", ".join(f"{count['counts']} with {count['values']}" for count in counts)
        noun = NOUNS[release.molecule]
        raise GrimmError(f"{table.place}: no {noun} is left after filtering ({reasons})")

    former = release.proteins_with("secondary_accessions").drop_columns("sequence")
    return SelectedRecords(
        proteins=proteins if keep.all() else proteins.filter(keep),
        passed_over=proteins.drop_columns("sequence").filter(~keep),
        table=table,
        kind=target.kind,
        molecule=release.molecule,
        target=target.name,
        values=None if target.values is None else target.values[keep],
        columns=carried(table.cells.select(roles.kept).filter(keep))
        if roles.kept
        else pa.table({}),
        dropped=left_out,
        secondaries=secondary_accessions(former.filter(keep)),
        transfers=target.table("transfers"),
        terms=target.table("terms"),
        parents=target.table("parents"),
        notes=[*unbounded_notes(table), *target.notes],
    )


def secondary_accessions(proteins: pa.Table) -> pa.Table:
    if "secondary_accessions" not in proteins.column_names:
        return SIDE_TABLES["secondaries"].empty_table()
    row, names = exploded(pc.split_pattern_regex(proteins["secondary_accessions"], r"[;,\s]+"))
    pairs = pa.table([names, proteins["accession"].take(row)], schema=SIDE_TABLES["secondaries"])
    pairs = pairs.filter(pc.not_equal(pairs["secondary"], ""))
    return sorted_by(distinct_rows(pairs), *pairs.column_names)


def _filters(table: Table, recipe: Recipe, target: Target) -> Iterator[tuple[str, Mask]]:
    evidence = " with experimental evidence" if recipe.experimental_only else ""
    yield target.kind.when_missing + evidence, target.missing
    if recipe.taxa:
        yield "another taxon", ~_in_taxa(table, recipe.taxa)
    if not recipe.fragments:
        column = table.named("Fragment", "to tell fragments by")
        flag = pc.match_substring_regex(
            table.text(column), "^(fragment|true|yes|1)", ignore_case=True
        )
        yield "a fragment", numpy(flag)
    length = numpy(pc.binary_length(proteins_of(table)["sequence"]))
    if recipe.min_length:
        yield "too short a sequence", length < recipe.min_length
    if recipe.max_length:
        yield "too long a sequence", length > recipe.max_length


def _in_taxa(table: Table, taxa: list[str]) -> Mask:
    wanted = {taxon.casefold() for taxon in taxa}
    if "prokaryotes" in wanted:
        wanted |= {"bacteria", "archaea", "2", "2157"}
    known = ("lineage", "lineage_ids", "organism", "organism_id")
    columns = [name for key in known if (name := table.usual(key))]
    inside = np.zeros(len(table), bool)
    found: set[str] = set()
    for column in columns or [table.named("Taxonomic lineage", "to filter taxa by")]:
        cells = pc.dictionary_encode(table.text(column)).combine_chunks()
        # Tables write "Bacteria (domain), ..." and flat files "Bacteria; ...".
        unranked = pc.replace_substring_regex(cells.dictionary, r"\s*\([^()]*\)|\.$", "")
        cell, names = exploded(pc.split_pattern_regex(pc.utf8_lower(unranked), r"\s*[;,]\s*"))
        matches = numpy(pc.is_in(names, pa.array(sorted(wanted), names.type)))
        found.update(pc.unique(names.filter(matches)).to_pylist())
        inside |= flags(cell[matches], len(cells.dictionary))[numpy(cells.indices)]
    if absent := [t for t in taxa if t.casefold() not in {*found, "prokaryotes"}]:
        raise GrimmError(f"{table.place}: no row belongs to the taxon '{absent[0]}'")
    return inside
