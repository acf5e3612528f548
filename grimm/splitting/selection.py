"""The records that a recipe takes from a release, with their targets and given clusters."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Mask, codes, distinct_rows, exploded, flags, numpy, sorted_by, whole
from grimm.base.cells import carried
from grimm.base.errors import GrimmError
from grimm.core.old_formats import roles_of
from grimm.core.table import Table
from grimm.core.targets import KINDS, Kind
from grimm.core.targets.class_names import spelt_like
from grimm.core.targets.kind import LABELS, Meaning
from grimm.core.version import SIDE_TABLES, Version, with_labels
from grimm.schemas.recipe import Recipe
from grimm.schemas.roles import Molecule, noun_of
from grimm.sources.members import FAULTS
from grimm.sources.records import check_differences, dropped_rows, proteins_of
from grimm.sources.release import Release
from grimm.sources.roles import read_target, unbounded_notes, with_clusters, with_kept, with_target

_VOCABULARY = ("transfers", "terms", "parents")
_UNUSED = {
    "enzyme": "ENZYME is not used, because the target is not EC numbers.",
    "ontology": "The ontology is not used, because the target is not a column of its terms.",
}


@dataclass(frozen=True)
class Selected:
    """A version before it has clusters and partitions."""

    source: Table
    """All of the release's records, with the roles that the recipe gives their columns."""
    kept: Mask
    """The records that no filter took out."""
    table: pa.Table
    """Their `accession`, `target` and `sequence`."""
    columns: pa.Table
    side_tables: dict[str, pa.Table]
    notes: list[str]

    @property
    def kind(self) -> Kind:
        return KINDS[self.source.roles.kind]

    @property
    def molecule(self) -> Molecule:
        return self.source.roles.kind_of_rows

    @property
    def noun(self) -> str:
        return noun_of(self.molecule)

    @cached_property
    def proteins(self) -> pa.Table:
        return with_labels(self.table, self.kind)


def with_roles(release: Release, recipe: Recipe, parent: Version | None = None) -> Table:
    earlier = roles_of(parent) if parent else None
    if earlier and "mask" in release.without:
        earlier = earlier.model_copy(update={"mask": None})
    table = with_target(
        release.table,
        recipe,
        needed=recipe.scheme.needs_labels,
        has_ontology=release.ontology is not None
        or bool(parent and parent.kind.vocabulary == "ontology"),
        earlier=earlier,
    )
    return with_kept(with_clusters(table, recipe, earlier), recipe)


def select(release: Release, recipe: Recipe, parent: Version | None = None) -> Selected:
    source = with_roles(release, recipe, parent)
    roles, kind = source.roles, KINDS[source.roles.kind]
    target, vocabulary, notes = _target(source, release, recipe, parent)
    check_differences(release.differences, source, recipe)
    table = proteins_of(source).add_column(1, "target", target)

    keep = np.ones(len(source), bool)
    dropped = [release.dropped]
    for reason, fails in _filters(source, recipe, kind, target):
        dropped.append(dropped_rows(source, fails & keep, reason))
        keep &= ~fails
    left_out = pa.concat_tables(dropped).sort_by("line").cast(SIDE_TABLES["dropped"])
    if not keep.any():
        counts = pc.value_counts(left_out["reason"]).to_pylist()
        reasons = ", ".join(f"{count['counts']} with {count['values']}" for count in counts)
        noun = noun_of(release.molecule)
        raise GrimmError(f"{source.place}: no {noun} is left after filtering ({reasons})")

    former = release.proteins_with("secondary_accessions").drop_columns("sequence").filter(keep)
    side_tables = {name: SIDE_TABLES[name].empty_table() for name in _VOCABULARY} | {**vocabulary}
    if source.positions is not None:
        places = [table["accession"].filter(keep), source.positions[keep]]
        side_tables["positions"] = pa.table(places, schema=SIDE_TABLES["positions"])
    return Selected(
        source,
        keep,
        table if keep.all() else table.filter(keep),
        carried(source.cells.select(roles.kept).filter(keep)) if roles.kept else pa.table({}),
        side_tables | {"dropped": left_out, "secondaries": secondary_accessions(former)},
        [*unbounded_notes(source), *notes],
    )


def _target(table: Table, release: Release, recipe: Recipe, parent: Version | None) -> Meaning:
    """A release without ENZYME or an ontology takes its `parent`'s."""
    kind, evidence = KINDS[table.roles.kind], None
    if parent and parent.kind is not kind and {parent.kind.type, kind.type} != {LABELS}:
        raise GrimmError(
            f"cannot continue {parent.name}: its target is of the kind {parent.kind.option}, and "
            f"this one of the kind {kind.option}. Split afresh"
        )
    if recipe.scheme.within_labels and (not kind.has_labels or kind.vocabulary == "ontology"):
        raise GrimmError(
            f"the {recipe.protocol} protocol needs labels, and takes each set of them for one "
            "class. For an ontology, a number or no target, use strict or kfold"
        )
    if recipe.experimental_only:
        if kind.vocabulary != "enzyme" or table.roles.target != [table.usual("ec")]:
            raise GrimmError(f"{table.place}: evidence is known for EC numbers only")
        evidence = table.named("EC experimental", "(evidence comes with Swiss-Prot flat files)")
    given = {"enzyme": release.enzyme, "ontology": release.ontology}
    vocabulary = given.pop(str(kind.vocabulary), None)
    is_same = parent is not None and parent.kind is kind
    earlier = {name: getattr(parent, name) for name in _VOCABULARY if is_same}
    try:
        meaning = kind.interpreted(read_target(table, evidence), vocabulary, earlier)
    except ValueError as cause:
        raise GrimmError(f"{table.place}: {cause}") from None
    if parent and is_same and kind.has_own_names:
        known = [whole(rows["labels"]).cast(LABELS) for rows in (parent.proteins, parent.history)]
        labels = spelt_like(meaning.target, pa.chunked_array(known), parent.name)
        meaning = meaning._replace(target=labels)
    unused = [_UNUSED[name] for name, file in given.items() if file is not None]
    return meaning._replace(notes=(*meaning.notes, *unused))


def secondary_accessions(proteins: pa.Table) -> pa.Table:
    if "secondary_accessions" not in proteins.column_names:
        return SIDE_TABLES["secondaries"].empty_table()
    row, names = exploded(pc.split_pattern_regex(proteins["secondary_accessions"], r"[;,\s]+"))
    pairs = pa.table([names, proteins["accession"].take(row)], schema=SIDE_TABLES["secondaries"])
    pairs = pairs.filter(pc.not_equal(pairs["secondary"], ""))
    return sorted_by(distinct_rows(pairs), *pairs.column_names)


def _filters(
    table: Table, recipe: Recipe, kind: Kind, target: pa.Array
) -> Iterator[tuple[str, Mask]]:
    if table.roles.several_members:
        number, faults = codes(table.text(FAULTS))
        yield from ((fault, number == n) for n, fault in enumerate(faults.to_pylist()) if fault)
    evidence = " with experimental evidence" if recipe.experimental_only else ""
    yield kind.when_missing + evidence, kind.missing(target)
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
