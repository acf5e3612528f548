"""A challenge: one fold under new ids, as public files and a private snapshot that scores them."""

import secrets
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import (
    Column,
    Ints,
    codes,
    concatenated,
    lines,
    numpy,
    positions,
    taken_or_null,
)
from grimm.base.errors import GrimmError
from grimm.base.files import is_system_file, refuse_current_folder, whole_folder, write_text
from grimm.base.progress import log
from grimm.core.counts import recounted
from grimm.core.members import copy_numbers
from grimm.core.members.several import cluster_cells, member_clusters
from grimm.core.records import parsed
from grimm.core.rules import enforce_rules
from grimm.core.version import Version, free_names
from grimm.protocols.partitions import PARTITIONS, Partitions, for_tuning, held_out
from grimm.schemas.manifest import Git, Manifest, VersionRecord
from grimm.schemas.recipe import Recipe, Selection
from grimm.snapshot.cards import terms_of_use
from grimm.snapshot.layout import row_fields, tsv_header, tsv_lines
from grimm.snapshot.write import file_rows, write_snapshot

PUBLIC, PRIVATE, HIDDEN = "public", "private", "test"
LICENSE, OLD_ID = "LICENSE.md", "Original ID"


def check_challenge_folder(folder: Path) -> None:
    """New ids cannot be drawn again, so a challenge replaces nothing."""
    if folder.exists() and not (folder.is_dir() and all(map(is_system_file, folder.iterdir()))):
        raise GrimmError(
            f"{folder}: is not an empty folder; name a new one. A blind export replaces nothing, "
            "since only its own private/ can score a challenge"
        )
    refuse_current_folder(folder)


def write_challenge(
    version: Version, folder: Path, fold: int, columns: str | list[str], git: Git | None
) -> Manifest:
    """`columns` are those of the user's that become public. Returns the private manifest."""
    _check(version, fold)
    published = _published_columns(version, columns)
    private = _under_new_ids(_one_fold(version, fold))
    enforce_rules(private)
    with whole_folder(folder) as draft:
        check_challenge_folder(folder)  # again, now that the folder is locked
        manifest = write_snapshot(private, draft / PRIVATE, "tsv", git)
        _write_public(private, manifest, published, draft / PUBLIC)
        write_text(draft / PUBLIC / LICENSE, terms_of_use(version.record) + "\n")
    if copies := _copies_of_public_rows(private):
        log.warning("%s test rows have their sequence, and a label for it, in public/.", copies)
    if kept_back := [name for name in version.columns.column_names if name not in published]:
        log.info("These columns are only in private/: %s.", ", ".join(kept_back))
    return manifest


def _check(version: Version, fold: int) -> None:
    version.refuse_if_coding()
    version.check_fold(fold)
    if version.kind.metrics is None:
        raise GrimmError(f"{version.name} has no labels or numbers to hide")
    if HIDDEN not in _file_names(version.partitions[fold - 1]):
        raise GrimmError(f"{version.name} tests no {version.record.noun} in fold {fold}")


def _published_columns(version: Version, columns: str | list[str]) -> list[str]:
    carried = version.columns.column_names
    named = parsed(Selection, {"columns": columns}).carried_columns
    if unknown := [name for name in named or [] if name not in carried]:
        raise GrimmError(
            f"{version.name} has no column '{unknown[0]}'; "
            f"its other columns are: {', '.join(carried) or 'none'}"
        )
    roles = version.record.roles
    hidden = roles.target if roles else []  # the flags of separate tasks come along
    if telling := [name for name in named or [] if name in hidden]:
        raise GrimmError(f"'{telling[0]}' is part of the target, which a blind export hides")
    return [name for name in carried if name not in hidden] if named is None else named


def _file_names(fold: Partitions) -> np.ndarray:
    """Each row's partition, with all test partitions under one name."""
    return np.where(held_out(fold) & ~for_tuning(fold), HIDDEN, np.array(PARTITIONS)[fold])


def _copies_of_public_rows(private: Version) -> int:
    file = _file_names(private.partitions[0])
    sequence = copy_numbers(private.table["sequence"], private.record.molecule)
    labelled = ~np.isin(file, (HIDDEN, "excluded"))
    return int(np.isin(sequence[file == HIDDEN], sequence[labelled]).sum())


def _one_fold(version: Version, fold: int) -> Version:
    """The record's digest and counts are still those of all folds."""

    def of_fold(table: pa.Table) -> pa.Table:
        table = table.filter(pc.equal(table["fold"], fold))
        return table.set_column(0, "fold", [np.ones(len(table), np.int32)])

    record, history = version.record, of_fold(version.history)
    note = (
        f"This is fold {fold} of {record.name}, digest {record.digest[:12]}, under the ids of a "
        "blind challenge. It holds the hidden labels."
    )
    about: dict[str, Any] = {"name": f"{record.name}_blind", "notes": [note]}
    about |= {"ancestors": [], "relatives": None}
    settings = record.recipe.model_dump() | {"folds": 1}
    if record.recipe.protocol == "kfold":  # one fold alone does not test every row
        history = history[:0]
        recipe = Recipe(
            **record.recipe.model_dump(include=set(Selection.model_fields)),
            protocol="imported",
            imported_partitions=record.partitions,
            identity=record.recipe.identity if record.several_members else None,
            tanimoto=record.recipe.tanimoto,
            folds=1,
            engine=record.engine.name if record.engine else record.recipe.engine,
        )
        settings = recipe.model_dump()
        about |= {"bound": recipe.bound(record.noun), "parent": None, "method": 0}
        about |= {"homology": None, "engine": record.engine if record.several_members else None}
    kept = record.model_dump(include=set(VersionRecord.model_fields))
    return replace(
        version,
        record=VersionRecord(**kept | about | {"recipe": settings}),
        partitions=version.partitions[fold - 1 : fold],
        reasons=of_fold(version.reasons),
        history=history,
        links=version.links[:0],
    )


def _new_ids(fold: Partitions) -> pa.Array:
    """The shuffle comes from the system's randomness, since any seed could be found out.

    Train keeps its order, which tells nothing of a test row and decides ties between relatives.
    """
    file, ids = _file_names(fold), np.empty(len(fold), object)
    for name in np.unique(file):
        rows = np.flatnonzero(file == name).tolist()
        if name != "train":
            secrets.SystemRandom().shuffle(rows)
        digits = len(str(len(rows)))
        ids[rows] = [f"{name}_{number:0{digits}}" for number in range(1, len(rows) + 1)]
    return pa.array(ids, pa.string())


def _under_new_ids(version: Version) -> Version:
    old, new = version.table["accession"], _new_ids(version.partitions[0])
    order: Ints = numpy(pc.sort_indices(new)).astype(np.int64)

    def renamed(table: pa.Table, *names: str) -> pa.Table:
        """An id that no row has is marked, so that it cannot equal a new one."""
        for name in names:
            row = positions(table[name], old)
            marked = lines("earlier", table[name], separator="_", end="").cast(pa.string())
            ids = pc.coalesce(taken_or_null(new, row), marked)
            table = table.set_column(table.column_names.index(name), name, ids)
        return table

    *_, old_id = free_names([*version.columns.column_names, OLD_ID], [])
    columns = pa.table([*version.columns.columns, old], [*version.columns.column_names, old_id])
    moved = np.argsort(order)[numpy(version.reasons["row"])]
    return recounted(
        replace(
            version,
            table=renamed(version.table, "accession").take(order),
            partitions=version.partitions[:, order],
            columns=columns.take(order),
            reasons=version.reasons.set_column(1, "row", [moved]).sort_by("row"),
            history=renamed(version.history, "accession").sort_by("accession"),
            positions=renamed(version.positions, "accession").sort_by("accession"),
            secondaries=renamed(version.secondaries, "secondary", "accession"),
        )
    )


def _write_public(private: Version, manifest: Manifest, published: list[str], folder: Path) -> None:
    """Only what is named here becomes public."""
    rows, fields = file_rows(private, manifest), row_fields(manifest)
    carried = zip((f for f in fields if f.carried), manifest.columns, strict=True)
    inputs = [field.name for field, column in carried if column.name in published]
    titles = {field.name: field.title for field in fields}
    file = _file_names(private.partitions[0])
    # A cluster's name is often a member's id, and gaps in their numbers would count hidden ones.
    shown = ~np.isin(file, (HIDDEN, "excluded"))
    clusters = _numbered(rows["cluster"].filter(shown), are_lists=private.record.several_members)
    labelled = rows.filter(shown).drop_columns("cluster").append_column("cluster", clusters)
    tables = {HIDDEN: rows.filter(file == HIDDEN).select(["accession", "sequence", *inputs])}
    for name in np.unique(file[shown]):
        part = labelled.filter(file[shown] == name)
        tables[name] = part.select(["accession", "target", "cluster", "sequence", *inputs])
    folder.mkdir()
    for name, table in tables.items():
        header = tsv_header([titles[column] for column in table.column_names])
        (folder / f"{name}.tsv").write_bytes(header + concatenated(tsv_lines(table)).to_pybytes())


def _numbered(clusters: Column, *, are_lists: bool) -> Column:
    """In the order of their first rows."""
    if not are_lists:
        return lines("cluster", pa.array(codes(clusters)[0] + 1), separator="_", end="")
    row, cluster = member_clusters(clusters)
    names = lines("cluster", pa.array(cluster + 1), separator=":", end="")
    return cluster_cells(row, names.cast(pa.string()), len(clusters))
