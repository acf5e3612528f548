"""The target that a recipe reads from a release, and the tables that give it meaning."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Mask, numpy, whole
from grimm.base.errors import GrimmError
from grimm.model.renumbering import renumbered, transfers_of, unified
from grimm.model.table import Table
from grimm.model.targets import KINDS, Kind, Values
from grimm.model.targets.classes import one_hot_labels
from grimm.model.targets.ontology import ontology_tables
from grimm.model.version import SIDE_TABLES, Version
from grimm.schemas.recipe import Recipe
from grimm.sources.release import Release

_MEANING = ("transfers", "terms", "parents")


@dataclass(frozen=True)
class Target:
    """The target of every row of a release."""

    kind: Kind
    labels: pa.Array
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


def ontology_of(release: Release, parent: Version | None) -> dict[str, pa.Table]:
    """A release without an ontology takes its `parent`'s."""
    if release.ontology is not None:
        return ontology_tables(release.ontology)
    return {name: getattr(parent, name) for name in _MEANING if parent and len(parent.terms)}


def read_target(table: Table, release: Release, recipe: Recipe, parent: Version | None) -> Target:
    """As the table's roles say."""
    kind, columns = KINDS[table.roles.kind], table.roles.target
    if parent and (before := KINDS[parent.record.label_kind]).has_values != kind.has_values:
        has = "a numeric target" if before.has_values else "no numeric target"
        raise GrimmError(f"cannot continue {parent.name}: it has {has}. Split afresh")
    if recipe.scheme.within_labels and kind.name not in ("ec", "other"):
        raise GrimmError(
            f"the {recipe.protocol} protocol needs labels, and takes each set of them for one "
            "class. For an ontology, a number or no target, use strict or kfold"
        )
    if recipe.experimental_only:
        if kind.name != "ec" or columns != [table.usual("ec")]:
            raise GrimmError(f"{table.place}: evidence is known for EC numbers only")
        columns = [table.named("EC experimental", "(evidence comes with Swiss-Prot flat files)")]
    column = columns[0] if columns else ""
    labels = one_hot_labels(table, columns) if columns[1:] else kind.labels(table, column)
    if kind.name == "ontology":
        return _terms(table, labels, ontology_of(release, parent))
    notes = []
    if release.ontology is not None:
        notes.append("The ontology is not used, because the target is not a column of its terms.")
    if kind.name == "ec":
        transfers = transfers_of(release.enzyme)
        if release.enzyme is not None:
            labels = unified(labels, transfers)
        elif parent and not len(parent.terms):
            transfers = parent.transfers
        return Target(kind, labels, tables={"transfers": transfers}, notes=notes)
    if release.enzyme is not None:
        notes.append("ENZYME is not used, because the target is not EC numbers.")
    name = column if kind.has_values else None
    return Target(kind, labels, kind.values(table, column), name, notes=notes)


def _terms(table: Table, labels: pa.Array, tables: dict[str, pa.Table]) -> Target:
    labels = renumbered(labels, tables["transfers"])
    used = pc.unique(labels.flatten())
    unknown = used.filter(pc.invert(pc.is_in(used, whole(tables["terms"]["term"]))))
    notes = []
    if len(unknown):
        share = f"{len(unknown):,} of {len(used):,} labels, such as {pc.min(unknown)}, are"
        if 2 * len(unknown) > len(used):
            raise GrimmError(f"{table.place}: {share} not terms of the ontology")
        notes.append(f"{share} obsolete or not in the ontology. They count without ancestors.")
    return Target(KINDS["ontology"], labels, tables=tables, notes=notes)
