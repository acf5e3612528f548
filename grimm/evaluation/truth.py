"""What predictions are scored against, apart from a version: truth files and external sets."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import (
    Ints,
    Mask,
    codes,
    first_rows,
    flags,
    numpy,
    paired,
    positions,
    sorted_codes,
)
from grimm.base.cells import is_blank
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.base.strands import comparable
from grimm.core.members import member_kind, molecule_of, with_clean_sequences
from grimm.core.old_formats import roles_of
from grimm.core.table import Table
from grimm.core.targets import KINDS, Kind
from grimm.core.targets.class_names import are_flags, spelt_like
from grimm.core.targets.kind import TextKind
from grimm.core.targets.residues import RESIDUE_LABELS
from grimm.core.version import Version
from grimm.evaluation.group_columns import id_qualifiers, with_qualified_ids
from grimm.evaluation.guesses import (
    FOLD,
    FOLD_COLUMNS,
    TRUE_COLUMNS,
    Carried,
    carried_columns,
    first_named,
    fold_numbers,
)
from grimm.evaluation.predictions import NO_FOLD
from grimm.protocols.partitions import PARTITIONS
from grimm.protocols.protocol import DEFAULT_IDENTITY
from grimm.schemas.recipe import Selection
from grimm.similarity import Search, single_linkage
from grimm.sources.accessions import accessions_of, are_from_uniprot
from grimm.sources.annotations import add_mask, with_letters_as
from grimm.sources.header import Need
from grimm.sources.inputs import Readable
from grimm.sources.reader import read_table
from grimm.sources.roles import (
    is_none,
    read_by_id,
    read_sequences,
    read_target,
    say_roles,
    stated_kind,
    with_clusters,
    with_target,
)

_POSITION = "(position)"


@dataclass(frozen=True)
class Truth:
    table: Table
    proteins: pa.Table
    """`accession` (sorted), `labels`, and `sequence` and `cluster` where the file has them."""
    targets: pa.Array
    """Of `proteins`, as their kind holds them."""
    unlabelled: pa.Array
    """The accessions without a complete label or a value, which cannot be scored."""
    qualifiers: Sequence[str] = ()
    """The columns of groups that are part of its ids."""

    @property
    def kind(self) -> Kind:
        return KINDS[self.table.roles.kind]

    @cached_property
    def molecule(self) -> str:
        return molecule_of(with_clean_sequences(self.table))

    @cached_property
    def carried(self) -> Carried:
        """Where GRIMM's files of several folds are stacked, `fold` was added to tell them apart."""
        ids, names = accessions_of(self.table), carried_columns(self.table)
        fold = first_named(self.table, FOLD_COLUMNS)
        if fold in names and _is_added(self.table, fold):
            names.remove(fold)
        return Carried(self.table.place, ids, self.table.cells.select(names))

    @cached_property
    def _with_roles(self) -> Table:
        """The labels may be structural folds, in a column of that name."""
        return self.table.without([*self.table.roles.target, *self.carried.columns.column_names])

    @cached_property
    def _fold(self) -> Ints:
        return fold_numbers(self._with_roles)

    @property
    def has_folds(self) -> bool:
        return bool(self._fold[0] != NO_FOLD)

    def members(self, folds: Ints) -> Mask:
        """Each fold's proteins, by the file's fold column."""
        fold, column = self._fold, first_named(self._with_roles, FOLD_COLUMNS)
        log.info("%s: each fold is scored on its own rows, by '%s'.", self.table.place, column)
        protein = positions(accessions_of(self.table), self.proteins["accession"])
        found = [flags(protein[(fold == n) & (protein >= 0)], len(self.proteins)) for n in folds]
        if empty := [int(n) for n, members in zip(folds, found, strict=True) if not members.any()]:
            raise GrimmError(f"{self.table.place}: has no labelled row in fold {empty[0]}")
        return np.array(found)

    def clusters(self, search: Search) -> tuple[Ints, str]:
        """The units to resample, and their description."""
        proteins = self.proteins
        if "cluster" in proteins.column_names:
            number, _ = codes(proteins["cluster"])
            alone = is_blank(proteins["cluster"])
            return np.where(alone, len(number) + np.arange(len(number)), number), "given clusters"
        if "sequence" in proteins.column_names:
            linkage = single_linkage(
                proteins["sequence"], DEFAULT_IDENTITY, search, molecule=self.molecule
            )
            return linkage.component, f"clusters linked at identity {DEFAULT_IDENTITY}"
        return np.arange(len(proteins)), "single records, as the truth has no clusters or sequences"


def _is_added(table: Table, fold: str) -> bool:
    """Whether a table that GRIMM wrote got this column when several folds' files were stacked."""
    ids, _, clusters, _ = table.own_columns()
    record, cluster, number = (codes(table.text(name))[0] for name in (ids, clusters, fold))
    if record.max() + 1 < len(table):
        return True
    is_one_file = re.fullmatch(r"split_\d+", Path(table.place).absolute().parent.name)
    are_folds = all(map(FOLD.fullmatch, pc.unique(table.text(fold)).to_pylist()))
    return bool(are_folds and not is_one_file and paired(cluster, number).max() == cluster.max())


def usual_column(table: Table) -> str | None:
    """The column that holds the truth unless the user names one."""
    table = table.without(carried_columns(table))
    column = first_named(table, TRUE_COLUMNS) or table.usual("ec", "labels", "go")
    return column or table.find("term")


def recipe_columns(table: Table, recipe: Selection) -> list[str]:
    """The columns that the recipe takes its target from, if the table has them all."""
    columns = [name for name in map(table.meant, recipe.target_columns) if name]
    return columns if len(columns) == len(recipe.target_columns) else []


def truth_of(
    table: Table,
    columns: Sequence[str] = (),
    kind: str | None = None,
    *,
    sequences: bool = False,
    mask: str | None = None,
    advice: str = "",
) -> Truth:
    """A protein may have several rows. With `sequences`, each protein must have one.

    `kind` is as --kind names it. Without it, the cells tell. `advice` is for ids that clash.
    """
    stated = stated_kind(Selection(kind=kind))
    usual = None if columns else usual_column(table) or table.find(RESIDUE_LABELS)
    columns = [usual] if usual else columns or (stated.usual_columns(table) if stated else [])
    if not columns:
        raise GrimmError(f"{table.place}: no 'EC number' or 'Labels' column with the truth")
    selection = Selection(labels=list(columns), kind=kind, mask=mask)
    table = with_target(table, selection, needed=True, has_ontology=kind == "terms")
    table = with_clusters(table, selection)
    roles, target = table.roles, KINDS[table.roles.kind]
    protein, accessions = sorted_codes(accessions_of(table))
    first = first_rows(protein)

    def refuse_conflict(differs: Mask, what: str) -> None:
        def cause(row: int) -> str:
            if roles.id_column:
                return f"{accessions[protein[row]]} has another {what} on an earlier line{advice}"
            return (
                f"this sequence has another {what} on line {table.lines[first[protein[row]]]}, and "
                "no id tells the rows apart. Give the truth and the predictions a column `id`"
            )

        table.refuse(differs, cause)

    by_row = read_target(table)
    targets, contradicts = target.joined(by_row, protein)
    refuse_conflict(contradicts, "value")
    if target.has_own_names and len(first) < len(table):
        refuse_conflict(_other_cases(table, by_row, protein), "label")
    found = {"accession": accessions, "labels": target.labels(targets)}
    known = ~target.missing(targets)
    if roles.clusters:
        found["cluster"] = table.text(roles.clusters).take(first)
    if roles.sequence and (sequences or not roles.clusters):
        residues = with_clean_sequences(table).cells[roles.sequence]
        table.refuse(pc.equal(residues, ""), lambda _: "the sequence is empty")
        refuse_conflict(numpy(pc.not_equal(residues, residues.take(first[protein]))), "sequence")
        found["sequence"] = residues.take(first)

    if not known.any():
        raise GrimmError(f"{table.place}: every row has {target.when_missing}")
    if left_out := int((~known).sum()):
        missing = target.when_missing
        log.warning("%s: %s ids have %s and are not scored", table.place, left_out, missing)
    say_roles(table)
    return Truth(
        table, pa.table(found).filter(known), targets.filter(known), accessions.filter(~known)
    )


def _other_cases(table: Table, labels: pa.Array, record: Ints) -> Mask:
    """Rows of one id list its labels, unless they are about different things, such as substrates.

    They are if they answer both yes and no, or if they outnumber the classes.
    """
    cell, cells = codes(pc.binary_join(labels, ";"))
    filled, first = ~is_blank(cells)[cell], first_rows(record)[record]
    differs = (cell != cell[first]) & filled & filled[first]
    if are_flags(filter(None, cells.to_pylist())):
        return differs
    if fold := first_named(table.without(table.roles.target), FOLD_COLUMNS):
        record = paired(record, codes(table.text(fold))[0])
    return differs & (np.bincount(record)[record] > len(cells))


def read_truth(
    file: Readable,
    column: str | None,
    kind: str | None,
    id: str | None,
    sequence: str | None,
    by: Sequence[str],
    *,
    in_order: bool = False,
    mask: Readable | None = None,
) -> Truth:
    """If predictions come `in_order`, rows without ids are known by position, not by sequence."""
    needs = [Need.named(column)] if column else []
    table = read_by_id(file, id, sequence, needs=needs, headerless=("Entry", column or "Labels"))
    is_residues = kind == "residues" and not (column or usual_column(table))
    if is_residues and table.roles.sequence and not KINDS["residues"].usual_columns(table):
        table = with_letters_as(table, RESIDUE_LABELS)
    mask_column = table.find(mask) if isinstance(mask, str) else None
    if mask is not None and not (mask_column or is_none(mask)):
        table = add_mask(table, mask, id)
    if in_order and (is_none(id) or not table.roles.id_column):
        numbers = pa.array(table.positions)
        table = table.with_cells(_POSITION, numbers, derived=True).with_roles(id=_POSITION)
    qualifiers = id_qualifiers(table, by) if by else []
    advice = (
        f". The ids are taken from '{table.roles.id}', and --id names another column. If they "
        "repeat between groups, such as assays, name that column with --by"
    )
    advice += ". With id='none', each row is a record" * in_order
    columns = [column] if column else []
    table = with_qualified_ids(table, qualifiers)
    truth = truth_of(table, columns, kind, mask=mask_column, advice=advice)
    return replace(truth, qualifiers=qualifiers)


def read_weights(file: Readable) -> pa.Table:
    """A term and its weight on each line, as CAFA publishes information accretion."""
    needs = [Need(["term"]), Need(["weight", "IA"])]
    table = read_table(file, needs, headerless=("term", "weight"))
    weights = table.numbers(table.find("weight") or table.named("IA", "of weights"))
    table.refuse(
        ~(np.isfinite(weights) & (weights >= 0)),
        lambda _: "the weight must be a finite number, and not negative",
    )
    return pa.table({"term": table.text(table.named("term", "of terms")), "weight": weights})


def read_externals(files: Mapping[str, Path], version: Version) -> dict[str, Truth]:
    """The test sets that have the version's kind of target, and its molecule."""
    sets: dict[str, Truth] = {}
    stated = roles_of(version).molecule
    for name, path in files.items():
        if name in PARTITIONS:
            raise GrimmError(f"the external set '{name}' has a partition's name; rename it")
        truth = _of_same_kind(read_sequences(path).with_roles(molecule=stated), version)
        if truth is None:
            log.warning("%s: left out, for it lacks the target of %s", path, version.name)
            continue
        if truth.molecule != version.record.molecule:  # none of it would seem related to train
            nouns = member_kind(truth.molecule).nouns
            log.warning(
                "%s: left out, for it holds single %s, unlike %s", path, nouns, version.name
            )
            continue
        # A UniProt accession names one protein, also after its sequence was revised.
        own = truth.proteins.filter(~are_from_uniprot(truth.proteins["accession"]))
        _refuse_clashing_ids(replace(truth, proteins=own), version.table, version.name)
        for other in sets.values():
            _refuse_clashing_ids(truth, other.proteins, other.table.place)
        if truth.kind.has_own_names:
            labels = spelt_like(truth.targets, version.proteins["labels"], version.name)
            proteins = truth.proteins.set_column(1, "labels", labels)
            truth = replace(truth, proteins=proteins, targets=labels)
        sets[name] = truth
    return sets


def _of_same_kind(table: Table, version: Version) -> Truth | None:
    kind, roles = version.kind, roles_of(version)
    columns = recipe_columns(table, version.record.recipe)
    if not columns and isinstance(kind, TextKind):
        usual = table.find(RESIDUE_LABELS) or usual_column(table)
        columns = [usual] if usual and kind.fits(table, usual) else []
    if columns:
        mask = table.find(roles.mask) if roles.mask else None
        return truth_of(table, columns, kind.option, sequences=True, mask=mask)
    # In a project, the file's column may be another recipe's target.
    has_other_target = not usual_column(table) and table.others
    if (kind.metrics and not kind.has_labels) or has_other_target:
        return None
    truth = truth_of(table, sequences=True)
    if (truth.kind.name == "ec") != (kind.name == "ec") or isinstance(truth.kind, TextKind):
        return None
    return truth


def _refuse_clashing_ids(truth: Truth, others: pa.Table, place: str) -> None:
    row = positions(truth.proteins["accession"], others["accession"])
    both = truth.proteins.filter(row >= 0), others.take(row[row >= 0])
    ours, theirs = (comparable(rows["sequence"], truth.molecule) for rows in both)
    if len(clashes := both[0]["accession"].filter(pc.not_equal(ours, theirs))):
        raise GrimmError(
            f"{truth.table.place}: the id {clashes[0]} has another sequence in {place}. "
            "Predictions are joined by id, so give this file's rows ids of their own"
        )
