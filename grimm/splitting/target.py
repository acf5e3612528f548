"""The target that a recipe reads from a release, and the tables that give it meaning."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, Mask, numpy, whole
from grimm.base.cells import LINE, Rows
from grimm.base.errors import GrimmError
from grimm.model.renumbering import renumbered, transfers_of, unified
from grimm.model.targets import KINDS, Kind, Values
from grimm.model.targets.classes import one_hot_labels
from grimm.model.targets.kind import no_labels
from grimm.model.targets.ontology import ontology_tables
from grimm.model.version import SIDE_TABLES, Version
from grimm.schemas.columns import find_column, title
from grimm.schemas.recipe import Recipe
from grimm.sources.header import LABEL_ADVICE
from grimm.sources.labels import default_label_column, holds_ec_numbers, holds_measurements
from grimm.sources.release import Release

_MEANING = ("transfers", "terms", "parents")


@dataclass(frozen=True)
class Target:
    """The target of every row of a release."""

    kind: Kind
    labels: pa.Array
    columns: list[str]
    """GRIMM's names for the columns that it was read from."""
    values: Values | None = None
    name: str | None = None
    """A numeric target's name."""
    tables: dict[str, pa.Table] = field(default_factory=dict)
    """The side tables that go with the labels."""
    notes: list[str] = field(default_factory=list)

    @property
    def missing(self) -> Mask:
        if self.values is not None:
            return np.isnan(self.values)
        return (numpy(pc.list_value_length(self.labels)) == 0) & self.kind.has_labels

    def table(self, name: str) -> pa.Table:
        return self.tables.get(name, SIDE_TABLES[name].empty_table())


def read_target(rows: Rows, release: Release, recipe: Recipe, parent: Version | None) -> Target:
    """A release without ENZYME or an ontology takes its `parent`'s."""
    target = _target(rows, release, recipe, parent)
    if parent and (before := KINDS[parent.record.label_kind]).has_values != target.kind.has_values:
        has = "a numeric target" if before.has_values else "no numeric target"
        raise GrimmError(f"cannot continue {parent.name}: it has {has}. Split afresh")
    if release.ontology is not None and "terms" not in target.tables:
        note = "The ontology is not used, because the target is not a column of its terms."
        return replace(target, notes=[note])
    return target


def _target(rows: Rows, release: Release, recipe: Recipe, parent: Version | None) -> Target:
    if recipe.target is not None:
        return _number(rows, recipe, named_column(rows, recipe.target, "for the target"))
    ontology = {}
    if release.ontology is not None:
        ontology = ontology_tables(release.ontology)
    elif parent and len(parent.terms):
        ontology = {name: getattr(parent, name) for name in _MEANING}
    columns = _label_columns(rows, recipe, bool(ontology))
    if not columns:
        return Target(KINDS["none"], no_labels(len(rows.table)), [])
    if recipe.experimental_only and columns != ["ec"]:
        raise GrimmError(f"{rows.path}: evidence is known for EC numbers only")
    if len(columns) > 1:
        labels = one_hot_labels(rows, columns)
    elif holds_ec_numbers(rows.table, columns[0]):
        return _ec_numbers(rows, release, recipe, parent, columns[0])
    elif holds_measurements(rows, columns[0]):
        name = rows.written(columns[0])
        raise GrimmError(
            f"{rows.path}: '{name}' holds measurements, and each value would become a class. Use "
            f"--target '{name}' instead of labels. If they are classes, name the column 'class'"
        )
    elif ontology and _has_term_ids(rows.text(columns[0])):
        labels = KINDS["ontology"].labels(rows, columns[0])
    else:
        labels = KINDS["other"].labels(rows, columns[0])
    # One release can serve a recipe of terms and a recipe of other classes.
    if ontology and _has_term_ids(labels.flatten()):
        return _terms(rows, recipe, labels, columns, ontology)
    return Target(KINDS["other"], labels, columns)


def _has_term_ids(cells: Column) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, r"\w:\w|(?i:GO)_\d")).as_py())


def named_column(rows: Rows, written: str, purpose: str, advice: str | None = None) -> str:
    """GRIMM's name for the column that a setting names."""
    names = [name for name in rows.table.column_names if name != LINE]
    if column := rows.find(written) or find_column(written, names):
        return column
    others = [name for name in names if name not in ("accession", "sequence")]
    shown = [title(name) if rows.columns is None else rows.written(name) for name in others]
    raise GrimmError(
        f"{rows.path}: no '{written}' column {purpose}; beside the id and the sequence, it has: "
        + (", ".join(shown[:30]) or "none")
        + (f". {advice}" if advice else "")
    )


def _label_columns(rows: Rows, recipe: Recipe, has_ontology: bool) -> list[str]:
    if recipe.label_columns:
        return [named_column(rows, name, "for the labels") for name in recipe.label_columns]
    if recipe.labels == "auto":
        if column := default_label_column(rows.table.column_names):
            return [column]
        if has_ontology and "go" in rows.table.column_names:
            return ["go"]
        if recipe.scheme.needs_labels:
            named_column(rows, "EC number", "for the labels", LABEL_ADVICE)
    if recipe.scheme.needs_labels:
        raise GrimmError(f"the {recipe.protocol} protocol needs labels; only kfold does not")
    return []


def _number(rows: Rows, recipe: Recipe, column: str) -> Target:
    if recipe.scheme.within_labels:
        raise GrimmError(f"the {recipe.protocol} protocol needs labels, not a numeric target")
    if recipe.experimental_only:
        raise GrimmError(f"{rows.path}: evidence is known for EC numbers only")
    kind = KINDS["number"]
    labels, values = kind.labels(rows, column), kind.values(rows, column)
    return Target(kind, labels, [column], values, rows.written(column))


def _ec_numbers(
    rows: Rows, release: Release, recipe: Recipe, parent: Version | None, column: str
) -> Target:
    columns = [column]
    if recipe.experimental_only:
        why = "(evidence comes with Swiss-Prot flat files)"
        columns.append(named_column(rows, "EC experimental", why))
    labels, transfers = KINDS["ec"].labels(rows, columns[-1]), transfers_of(release.enzyme)
    if release.enzyme is not None:
        labels = unified(labels, transfers)
    elif parent and not len(parent.terms):
        transfers = parent.transfers
    return Target(KINDS["ec"], labels, columns, tables={"transfers": transfers})


def _terms(
    rows: Rows, recipe: Recipe, labels: pa.Array, columns: list[str], tables: dict[str, pa.Table]
) -> Target:
    if recipe.scheme.within_labels:
        raise GrimmError(
            f"the {recipe.protocol} protocol takes each set of labels for one class, "
            "so it cannot follow an ontology; use strict or kfold"
        )
    labels = renumbered(labels, tables["transfers"])
    used = pc.unique(labels.flatten())
    unknown = used.filter(pc.invert(pc.is_in(used, whole(tables["terms"]["term"]))))
    notes = []
    if len(unknown):
        share = f"{len(unknown):,} of {len(used):,} labels, such as {pc.min(unknown)}, are"
        if 2 * len(unknown) > len(used):
            raise GrimmError(f"{rows.path}: {share} not terms of the ontology")
        notes.append(f"{share} obsolete or not in the ontology. They count without ancestors.")
    return Target(KINDS["ontology"], labels, columns, tables=tables, notes=notes)
