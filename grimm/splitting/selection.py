"""The proteins that a recipe takes from a release, with their labels and given clusters."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, Mask, exploded, flags, numpy
from grimm.base.cells import LINE, Rows, ids, parsed_lists
from grimm.base.errors import GrimmError
from grimm.model.renumbering import transfers_of, unified
from grimm.model.version import SIDE_TABLES
from grimm.schemas.columns import CLUSTER_COLUMNS, find_column, title
from grimm.schemas.recipe import Recipe
from grimm.sources.labels import default_label_column, holds_ec_numbers, read_labels
from grimm.sources.proteins import dropped_rows
from grimm.sources.release import Release

LabelKind = Literal["ec", "other", "none"]


@dataclass(frozen=True)
class Selection:
    proteins: pa.Table
    """`accession`, `labels`, `sequence`, and `given`: a list of cluster ids, or no such column."""
    label_kind: LabelKind
    dropped: pa.Table
    secondaries: pa.Table
    passed_over: pa.Table
    """The proteins that a filter took out, without their sequences."""


def select(release: Release, recipe: Recipe) -> Selection:
    rows = Rows(release.place, release.proteins)
    labels, kind = _labels(rows, recipe)
    if kind == "ec" and release.enzyme is not None:
        labels = unified(labels, transfers_of(release.enzyme))
    table = rows.table.select(["accession", "sequence"]).append_column("labels", labels)
    if column := _cluster_column(rows, recipe):
        table = table.append_column("given", parsed_lists(rows, column, ids))

    keep = np.ones(len(table), bool)
    dropped = [release.dropped]
    for reason, fails in _filters(rows, recipe, labels, kind):
        dropped.append(
            dropped_rows(rows.table.select(["accession", LINE]).filter(fails & keep), reason)
        )
        keep &= ~fails
    left_out = pa.concat_tables(dropped).sort_by("line").cast(SIDE_TABLES["dropped"])
    if not keep.any():
        counts = pc.value_counts(left_out["reason"]).to_pylist()
        reasons = ", ".join(f"{count['counts']} with {count['values']}" for count in counts)
        raise GrimmError(f"{rows.path}: no protein is left after filtering ({reasons})")
    kept = table if keep.all() else table.filter(keep)
    passed_over = table.drop_columns("sequence").filter(~keep)
    return Selection(kept, kind, left_out, _secondaries(rows, keep), passed_over)


def secondary_accessions(proteins: pa.Table) -> pa.Table:
    if "secondary_accessions" not in proteins.column_names:
        return SIDE_TABLES["secondaries"].empty_table()
    row, names = exploded(pc.split_pattern_regex(proteins["secondary_accessions"], r"[;,\s]+"))
    pairs = pa.table([names, proteins["accession"].take(row)], schema=SIDE_TABLES["secondaries"])
    pairs = pairs.filter(pc.not_equal(pairs["secondary"], ""))
    distinct = pairs.group_by(pairs.column_names).aggregate([])
    return distinct.sort_by([(name, "ascending") for name in pairs.column_names])


def _secondaries(rows: Rows, keep: Mask) -> pa.Table:
    wanted = [n for n in ("accession", "secondary_accessions") if n in rows.table.column_names]
    return secondary_accessions(rows.table.select(wanted).filter(keep))


def _column(rows: Rows, written: str, purpose: str) -> str:
    names = [name for name in rows.table.column_names if name != LINE]
    if column := find_column(written, names):
        return column
    raise GrimmError(
        f"{rows.path}: no '{written}' column {purpose}; "
        f"the columns are: {', '.join(map(title, names[:30]))}"
    )


def _labels(rows: Rows, recipe: Recipe) -> tuple[pa.Array, LabelKind]:
    column: str | None
    if recipe.labels == "auto":
        column = default_label_column(rows.table.column_names)
        if column is None and recipe.needs_default_labels:
            column = _column(rows, "EC number", "(name another column or a file with --labels)")
    elif recipe.labels.lower() == "none":
        if recipe.protocol != "kfold":
            raise GrimmError(f"the {recipe.protocol} protocol needs labels; only kfold does not")
        column = None
    else:
        column = _column(rows, recipe.labels, "for the labels")
    if column is None:
        return pa.repeat(pa.scalar([], pa.list_(pa.string())), len(rows.table)), "none"
    kind: LabelKind = "ec" if holds_ec_numbers(rows.table, column) else "other"
    if recipe.experimental_only:
        if column != "ec":
            raise GrimmError(f"{rows.path}: evidence is known for EC numbers only")
        column = _column(rows, "EC experimental", "(evidence comes with Swiss-Prot flat files)")
    return read_labels(rows, column), kind


def _cluster_column(rows: Rows, recipe: Recipe) -> str | None:
    if recipe.clusters.lower() == "none":
        return None
    if recipe.clusters != "auto":
        return _column(rows, recipe.clusters, "for the clusters")
    return next((name for name in CLUSTER_COLUMNS if name in rows.table.column_names), None)


def _filters(
    rows: Rows, recipe: Recipe, labels: Column, kind: LabelKind
) -> Iterator[tuple[str, Mask]]:
    if kind != "none":
        evidence = " with experimental evidence" if recipe.experimental_only else ""
        reason = f"no complete EC number{evidence}" if kind == "ec" else "no label"
        yield reason, numpy(pc.list_value_length(labels)) == 0
    if recipe.taxa:
        yield "another taxon", ~_in_taxa(rows, recipe.taxa)
    if not recipe.fragments:
        column = _column(rows, "Fragment", "to tell fragments by")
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
    for column in columns or [_column(rows, "Taxonomic lineage", "to filter taxa by")]:
        cells = pc.dictionary_encode(rows.table[column]).combine_chunks()
        # Tables write "Bacteria (domain), ..." and flat files "Bacteria; ...".
        unranked = pc.replace_substring_regex(cells.dictionary, r"\s*\([^()]*\)|\.$", "")
        cell, names = exploded(pc.split_pattern_regex(pc.utf8_lower(unranked), r"\s*[;,]\s*"))
        matches = numpy(pc.is_in(names, pa.array(sorted(wanted), names.type)))
        found.update(pc.unique(names.filter(matches)).to_pylist())
        inside |= flags(cell[matches], len(cells.dictionary))[numpy(cells.indices)]
    if absent := [t for t in taxa if t.casefold() not in {*found, "prokaryotes"}]:
        raise GrimmError(f"{rows.path}: no protein belongs to the taxon '{absent[0]}'")
    return inside
