"""The records that a recipe takes from a release, with their targets and given clusters."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Mask, distinct_rows, exploded, flags, numpy, sorted_by
from grimm.base.cells import LINE, Rows, ids, known_as, parsed_lists, without
from grimm.base.errors import GrimmError
from grimm.model.columns import carried
from grimm.model.targets import Kind, Values
from grimm.model.version import SIDE_TABLES, Version
from grimm.schemas.columns import CLUSTER_COLUMNS, find_column
from grimm.schemas.manifest import NOUNS, Molecule
from grimm.schemas.recipe import Recipe
from grimm.sources.proteins import dropped_rows
from grimm.sources.release import Release
from grimm.sources.repeated_ids import check_differences
from grimm.splitting.target import Target, named_column, read_target


@dataclass(frozen=True)
class SelectedRecords:
    """Most of these fields become the `Version`'s, or its record's, of the same name."""

    proteins: pa.Table
    """`accession`, `labels`, `sequence`, and `given`: a list of cluster ids, or no such column."""
    passed_over: pa.Table
    """The proteins that a filter took out, without their sequences."""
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


def select(release: Release, recipe: Recipe, parent: Version | None = None) -> SelectedRecords:
    rows = release.rows
    target = read_target(rows, release, recipe, parent)
    check_differences(release.differences, rows, recipe)
    table = rows.table.select(["accession", "sequence"]).append_column("labels", target.labels)
    if column := _cluster_column(rows, recipe):
        table = table.append_column("given", parsed_lists(rows, column, ids))

    keep = np.ones(len(table), bool)
    dropped = [release.dropped]
    for reason, fails in _filters(rows, recipe, target):
        dropped.append(
            dropped_rows(rows.table.select(["accession", LINE]).filter(fails & keep), reason)
        )
        keep &= ~fails
    left_out = pa.concat_tables(dropped).sort_by("line").cast(SIDE_TABLES["dropped"])
    if not keep.any():
        counts = pc.value_counts(left_out["reason"]).to_pylist()
        reasons = ", ".join(f"{count['counts']} with {count['values']}" for count in counts)
        noun = NOUNS[release.molecule]
        raise GrimmError(f"{rows.path}: no {noun} is left after filtering ({reasons})")
    columns = _chosen_columns(rows, recipe, used=[*target.columns, *([column] if column else [])])
    return SelectedRecords(
        proteins=table if keep.all() else table.filter(keep),
        passed_over=table.drop_columns("sequence").filter(~keep),
        kind=target.kind,
        molecule=release.molecule,
        target=target.name,
        values=None if target.values is None else target.values[keep],
        columns=carried(columns.filter(keep) if columns.num_columns else columns),
        dropped=left_out,
        secondaries=_secondaries(rows, keep),
        transfers=target.table("transfers"),
        terms=target.table("terms"),
        parents=target.table("parents"),
        notes=target.notes,
    )


def _chosen_columns(rows: Rows, recipe: Recipe, used: list[str]) -> pa.Table:
    """The user's columns that come along: by default, all that are not `used` otherwise."""
    columns = pa.table({}) if rows.columns is None else rows.columns
    if isinstance(recipe.columns, str):
        others = without(columns, used) if recipe.columns == "all" else None
        return pa.table({}) if others is None else others
    by_known_name = {known_as(field): field.name for field in columns.schema}
    chosen = []
    for name in recipe.columns:
        known = find_column(name, list(by_known_name)) or ""
        if name not in columns.column_names and known not in by_known_name:
            raise GrimmError(
                f"{rows.path}: no '{name}' column to carry along; beside the id and the sequence, "
                f"it has: {', '.join(columns.column_names[:30]) or 'none'}"
            )
        chosen.append(name if name in columns.column_names else by_known_name[known])
    return columns.select(list(dict.fromkeys(chosen)))


def secondary_accessions(proteins: pa.Table) -> pa.Table:
    if "secondary_accessions" not in proteins.column_names:
        return SIDE_TABLES["secondaries"].empty_table()
    row, names = exploded(pc.split_pattern_regex(proteins["secondary_accessions"], r"[;,\s]+"))
    pairs = pa.table([names, proteins["accession"].take(row)], schema=SIDE_TABLES["secondaries"])
    pairs = pairs.filter(pc.not_equal(pairs["secondary"], ""))
    return sorted_by(distinct_rows(pairs), *pairs.column_names)


def _secondaries(rows: Rows, keep: Mask) -> pa.Table:
    wanted = [n for n in ("accession", "secondary_accessions") if n in rows.table.column_names]
    return secondary_accessions(rows.table.select(wanted).filter(keep))


def _cluster_column(rows: Rows, recipe: Recipe) -> str | None:
    if recipe.clusters.lower() == "none":
        return None
    if recipe.clusters != "auto":
        return named_column(rows, recipe.clusters, "for the clusters")
    return next((name for name in CLUSTER_COLUMNS if name in rows.table.column_names), None)


def _filters(rows: Rows, recipe: Recipe, target: Target) -> Iterator[tuple[str, Mask]]:
    evidence = " with experimental evidence" if recipe.experimental_only else ""
    yield target.kind.when_missing + evidence, target.missing
    if recipe.taxa:
        yield "another taxon", ~_in_taxa(rows, recipe.taxa)
    if not recipe.fragments:
        column = named_column(rows, "Fragment", "to tell fragments by")
        flag = pc.match_substring_regex(
            rows.table[column], "^(fragment|true|yes|1)", ignore_case=True
        )
        yield "a fragment", numpy(flag)
    length = numpy(pc.binary_length(rows.table["sequence"]))
    if recipe.min_length:
        yield "too short a sequence", length < recipe.min_length
    if recipe.max_length:
        yield "too long a sequence", length > recipe.max_length


def _in_taxa(rows: Rows, taxa: list[str]) -> Mask:
    wanted = {taxon.casefold() for taxon in taxa}
    if "prokaryotes" in wanted:
        wanted |= {"bacteria", "archaea", "2", "2157"}
    known = ("lineage", "lineage_ids", "organism", "organism_id")
    columns = [name for name in known if name in rows.table.column_names]
    inside = np.zeros(len(rows.table), bool)
    found: set[str] = set()
    for column in columns or [named_column(rows, "Taxonomic lineage", "to filter taxa by")]:
        cells = pc.dictionary_encode(rows.table[column]).combine_chunks()
        # Tables write "Bacteria (domain), ..." and flat files "Bacteria; ...".
        unranked = pc.replace_substring_regex(cells.dictionary, r"\s*\([^()]*\)|\.$", "")
        cell, names = exploded(pc.split_pattern_regex(pc.utf8_lower(unranked), r"\s*[;,]\s*"))
        matches = numpy(pc.is_in(names, pa.array(sorted(wanted), names.type)))
        found.update(pc.unique(names.filter(matches)).to_pylist())
        inside |= flags(cell[matches], len(cells.dictionary))[numpy(cells.indices)]
    if absent := [t for t in taxa if t.casefold() not in {*found, "prokaryotes"}]:
        raise GrimmError(f"{rows.path}: no row belongs to the taxon '{absent[0]}'")
    return inside
