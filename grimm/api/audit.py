"""`grimm audit`, and the nearest train proteins."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.api.import_split import import_split
from grimm.api.locate import PathLike, VersionLike, locate
from grimm.base.errors import GrimmError
from grimm.base.grid import counted
from grimm.base.progress import log
from grimm.core.members import molecule_of, one_molecule, stated_molecule
from grimm.core.records import parsed
from grimm.core.table import Table
from grimm.core.targets import KINDS
from grimm.core.targets.number import holds_measurements
from grimm.core.trained import TrainedOn
from grimm.evaluation.audit import Audit, audit_members, audit_rows, audit_version
from grimm.evaluation.deciding import deciding_rows
from grimm.evaluation.nearest import nearest_among
from grimm.protocols.partitions import TEST, TRAIN
from grimm.protocols.protocol import DEFAULT_IDENTITY
from grimm.schemas.recipe import Selection, parse_identity
from grimm.schemas.roles import MemberOptions
from grimm.similarity import Search
from grimm.sources.accessions import accessions_of
from grimm.sources.corpus import cleaned, is_large_corpus, read_corpus, with_sequences
from grimm.sources.inputs import Input, Readable, as_input
from grimm.sources.records import proteins_of, records_of, with_ids
from grimm.sources.roles import (
    read_sequences,
    refuse_unused,
    say_roles,
    warn_of_other_sequences,
    with_target,
)
from grimm.sources.sequence_lists import Sequences, in_order, sequence_input

_BARE = Selection(columns="none")


def nearest(
    version: VersionLike | None = None,
    *,
    train: Readable | Sequences | None = None,
    test: Readable | Sequences | None = None,
    id: str | None = None,
    sequence: str | None = None,
    molecule: str | None = None,
    search: Search | None = None,
    project: PathLike | None = None,
) -> pa.Table:
    """For each fold and held-out protein: `train_accession`, `identity` and `bits`.

    `train` and `test` are files, tables or lists of sequences. The answer then has a row for each
    of `test`, in its order, and `train_index` is the nearest one's position in `train`.
    """
    _refuse_mixed(version, train, test, project, (id, sequence, molecule))
    if version is not None:
        return locate(version, project).nearest(search)[0]
    sources = [_as_rows(train, "train"), _as_rows(test, "test")]
    sides = list(map(in_order, _read_sides(sources, id, sequence, molecule), sources))
    kind = _one_molecule(sides)
    rows = pa.concat_tables(
        pa.table({"accession": side.positions, "sequence": side.text(str(side.roles.sequence))})
        for side in sides
    )
    is_test = np.arange(len(rows))[None] >= len(sides[0])
    found, _ = nearest_among(rows, is_test, ~is_test, search or Search(), molecule=kind)
    train_ids, test_ids = map(accessions_of, sides)
    train_rows = pc.index_in(found["train_accession"], pa.array(sides[0].positions))
    columns = {
        "accession": test_ids,
        "train_accession": train_ids.take(train_rows),
        "train_index": found["train_accession"],
    }
    return pa.table(columns | {name: found[name] for name in ("identity", "bits")})


def _as_rows(given: Any, name: str) -> Input:
    if isinstance(given, str | os.PathLike | Input):
        return as_input(given)
    return sequence_input(given, name)


def _refuse_mixed(
    version: object, train: object, test: object, project: object, reading: tuple[object, ...]
) -> None:
    if (version is None) == (train is None) or (train is None) != (test is None):
        raise GrimmError("give either a version, or both --train and --test")
    if version is None and project:
        raise GrimmError("--project goes with a version, not with --train and --test")
    if version is not None and any(reading):
        raise GrimmError(
            "--id, --sequence and --molecule go with --train and --test, as do other members"
        )


def audit(
    version: VersionLike | None = None,
    *,
    train: Readable | Sequences | None = None,
    test: Readable | Sequences | None = None,
    id: str | None = None,
    sequence: str | Sequence[str] | None = None,
    molecule: str | None = None,
    max_identity: float | str | None = None,
    search: Search | None = None,
    project: PathLike | None = None,
    **members: Any,
) -> Audit:
    """What the test records share with train, in a version or in any two files or tables.

    `members` are `lookup`, `tanimoto` and the other settings of `split` that name a row's members.
    """
    members = {key: each for key, each in members.items() if each is not None}
    named = {key: each for key, each in members.items() if key not in ("lookup", "tanimoto")}
    options = parsed(MemberOptions, named | {"sequence": sequence})
    try:
        limit = parse_identity(max_identity)
    except ValueError as cause:
        raise GrimmError(f"max identity: {cause}") from None
    _refuse_mixed(version, train, test, project, (id, sequence, molecule, members))
    if version is None:
        sources = [_as_rows(train, "train"), _as_rows(test, "test")]
        if not (options.are_several or members):
            reading = id, next(iter(options.sequence), None), molecule
            if is_large_corpus(sources[0], reading[1]):
                return _audit_corpus(sources, *reading, limit, search or Search())
            sides = list(map(_side, _read_sides(sources, *reading)))
            kind = _one_molecule(sides)
            return _audit_rows([_rows(side) for side in sides], kind, limit, search or Search())
        members |= {"id": id, "sequence": sequence, "molecule": molecule}
        # Without a bound, the import searches for no clusters. Without labels, it needs none.
        members |= dict.fromkeys(("columns", "clusters", "identity", "labels"), "none")
        version = import_split(train=sources[0], test=sources[1], **members)
        for reason, rows in version.record.counts.dropped.items():
            log.info("Dropped %s: %s.", counted(rows, "rows"), reason)
        recipe = version.record.recipe.model_copy(update={"identity": limit or DEFAULT_IDENTITY})
        version = replace(version, record=version.record.model_copy(update={"recipe": recipe}))
        return audit_members(version, search or Search(), limit)
    located = locate(version, project)
    if located.version.record.several_members:
        return audit_members(located.version, located.search(search), limit)
    return audit_version(located.version, *located.nearest(search), limit)


def _read_sides(
    sources: list[Input], id: str | None, sequence: str | None, molecule: str | None
) -> list[Table]:
    """An option counts for each file that has its column. A FASTA file beside a table does not."""
    tables = [read_sequences(source, id, sequence, if_present=True) for source in sources]
    refuse_unused(tables, id, sequence)
    return [table.with_roles(molecule=stated_molecule(molecule)) for table in tables]


def _one_molecule(sides: list[Table]) -> str:
    train, test = sides
    return one_molecule(train.place, train.roles.kind_of_rows, test.place, test.roles.kind_of_rows)


def _side(table: Table) -> Table:
    # No other column is kept, so rows that share an id and a sequence may differ in any.
    table, dropped, _ = records_of(table, _BARE)
    table = _with_labels(table)
    for reason in pc.value_counts(dropped["reason"]).to_pylist():
        log.info("%s: dropped %d rows: %s.", table.place, reason["counts"], reason["values"])
    return table


def _with_labels(table: Table) -> Table:
    column = table.usual("ec", "labels")
    if column and not (holds_measurements(table, column) or KINDS["residues"].fits(table, column)):
        table = with_target(table, _BARE, needed=False)
    say_roles(table)
    warn_of_other_sequences(table, "audited")
    return table


def _rows(side: Table) -> pa.Table:
    """`accession`, `sequence` and any `labels`."""
    rows, kind = proteins_of(side), KINDS[side.roles.kind]
    if kind.has_labels:
        rows = rows.append_column("labels", kind.read(side, side.roles.target[0]))
    return rows


def _audit_corpus(
    sources: list[Input],
    id: str | None,
    sequence: str | None,
    molecule: str | None,
    max_identity: float | None,
    search: Search,
) -> Audit:
    """Train is read in batches, and only the rows that decide the audit are held."""
    batches = (batch.table for batch in read_corpus(sources[0], id, sequence))
    tables = [next(batches), read_sequences(sources[1], id, sequence, if_present=True)]
    refuse_unused(tables, id, sequence)
    first, test = (table.with_roles(molecule=stated_molecule(molecule)) for table in tables)
    first, test = _with_labels(with_sequences(first)[0]), _side(test)
    kind = test.roles.kind_of_rows
    if len(first):
        one_molecule(first.place, molecule_of(first), test.place, kind)

    def train() -> Iterator[pa.Table]:
        empty = 0
        for batch in chain(tables[:1], batches):
            table, _ = cleaned(batch, kind)
            empty += len(batch) - len(table)
            if len(table):
                table = with_ids(table).with_roles(target=first.roles.target, kind=first.roles.kind)
                yield _rows(table)
        if empty:
            log.info("%s: dropped %d rows: no sequence.", first.place, empty)

    tested = _rows(test)
    deciding, engine = deciding_rows(train(), tested, kind, search)
    if deciding is None:
        raise GrimmError(f"{first.place}: no row has a sequence")
    return _audit_rows([deciding, tested], kind, max_identity, replace(search, engine=engine.name))


def _audit_rows(
    tables: list[pa.Table], molecule: str, max_identity: float | None, search: Search
) -> Audit:
    shared = [name for name in tables[0].column_names if name in tables[1].column_names]
    proteins = pa.concat_tables([table.select(shared) for table in tables])
    partitions = np.array([TRAIN, TEST], np.int8).repeat([len(table) for table in tables])[None]
    found = nearest_among(
        proteins, partitions == TEST, partitions == TRAIN, search, molecule=molecule
    )
    seen = TrainedOn(proteins, partitions == TRAIN, proteins, molecule=molecule)
    return audit_rows(seen, seen if "labels" in shared else None, partitions, *found, max_identity)
