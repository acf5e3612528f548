"""Read a table whose rows have several members, or one that is no sequence."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import TEXT, Column, codes, first_rows, lines, numpy, positions, whole
from grimm.base.cells import is_blank
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.core.members import member_kind
from grimm.core.members.sequences import holds_sequences
from grimm.core.members.several import SEPARATOR
from grimm.core.table import Table
from grimm.schemas.roles import JOINED, NONE, Member, MemberOptions
from grimm.sources import mutants
from grimm.sources.accessions import bare_accessions
from grimm.sources.header import Need
from grimm.sources.inputs import Input
from grimm.sources.reader import read_table
from grimm.sources.roles import is_none

# Why a row is dropped, or "".
FAULTS = "fault (made)"


def read_members(
    source: Input,
    lookups: Sequence[Input],
    options: MemberOptions,
    id: str | None,
    molecule: str | None,
) -> Table:
    """With the roles `id` and `members`, and the columns JOINED and FAULTS."""
    named = [*options.sequence, *options.smiles, *options.group, *filter(None, [options.mutants])]
    needs = [Need([name]) for name in [*named, *([] if is_none(id) else filter(None, [id]))]]
    if not named:
        needs.append(Need.usual("sequence", advice="--sequence or --mutants names another column"))
    table = read_table(source, needs).with_roles(molecule=molecule, options=options)
    if options.is_scan:
        table, members, cells, faults = _scan(table, options, has_lookup=bool(lookups))
    else:
        members, cells, faults = _columns(table, lookups, options)
    new = {table.named(name, "that must be new") for name in options.new}
    if stray := new - {member.column for member in members}:
        raise GrimmError(f"{table.place}: --new names '{stray.pop()}', which is no member")
    members = [m.model_copy(update={"new": not new or m.column in new}) for m in members]
    joined = lines(*cells, separator=SEPARATOR, end="")
    del cells  # they are as large again
    # A row keeps the members that it has, since an import's model may have trained on them.
    joined = pc.if_else(pc.equal(joined, SEPARATOR * (len(members) - 1)), "", joined)
    table = table.with_cells(JOINED, joined, derived=True).with_cells(FAULTS, faults, derived=True)
    return table.with_roles(
        id=_id_column(table, id, members), members=members, looked_up=bool(lookups)
    )


def _id_column(table: Table, id: str | None, members: list[Member]) -> str | None:
    if id:
        return NONE if is_none(id) else table.named(id, "for the ids")
    column = table.roles.id or table.usual("accession")
    if column in (None, *(member.column for member in members)):
        return None
    # In such tables, a column like `uniprot` names a member and not the row.
    return column if len(codes(table.text(str(column)))[1]) == len(table) else None


def _columns(
    table: Table, lookups: Sequence[Input], options: MemberOptions
) -> tuple[list[Member], list[Column], pa.Array]:
    sequence = table.roles.molecule or "protein"
    asked = {sequence: options.sequence, "smiles": options.smiles, "group": options.group}
    if not any(asked.values()):
        asked[sequence] = [str(table.usual("sequence"))]
    known = _lookups(lookups, {"sequence": bool(asked[sequence]), "smiles": bool(options.smiles)})
    members: list[Member] = []
    cells, faults = [], pa.repeat(pa.scalar("", TEXT), len(table))
    for name, written in ((key, each) for key in asked for each in asked[key]):
        column, kind = table.named(written, "for a member"), member_kind(name)
        if column in (member.column for member in members):
            raise GrimmError(f"{table.place}: '{column}' is named as a member twice")
        number, distinct = codes(table.text(column))
        own = Table(table.place, pa.table({column: distinct}), table.lines[first_rows(number)])
        unlisted = np.zeros(len(own), bool)
        if lookup := known.get("sequence" if kind.is_aligned else name):
            row = positions(bare_accessions(distinct), lookup["id"])
            if (row < 0).all():
                raise table.error(
                    0, f"no lookup file has {str(distinct[0])[:40]!r} or any '{column}'"
                )
            unlisted = (row < 0) & ~is_blank(distinct)
            own = own.with_cells(column, pc.if_else(row < 0, "", lookup["value"].take(row.clip(0))))
        elif lookups and kind.is_aligned and not holds_sequences(own, column):
            raise GrimmError(f"{table.place}: no lookup file has sequences for '{column}'")
        own = kind.cleaned(own.with_roles(molecule=table.roles.molecule), column)
        missing = numpy(pc.equal(own.cells[column], ""))
        if missing.all():
            raise GrimmError(f"{table.place}: every '{column}' has {kind.when_missing}")
        why = np.select([unlisted, missing], [2, 1], 0)[number]
        texts = ["", f"{kind.when_missing} in '{column}'", f"a '{column}' that no lookup file has"]
        faults = pc.if_else(pc.equal(faults, ""), pa.array(texts, TEXT).take(why), faults)
        members.append(
            Member(column=column, kind=kind.told(own.take(np.flatnonzero(~missing)), column))
        )
        cells.append(whole(own.cells[column]).take(number))
    return members, cells, faults


def _lookups(files: Sequence[Input], wanted: dict[str, bool]) -> dict[str, pa.Table]:
    """The `id` and `value` of the files' sequences, and of their SMILES."""
    found: dict[str, list[pa.Table]] = {}
    for file in files:
        table = read_table(file, [Need([*Need.usual("sequence").names, "SMILES"])])
        columns = {"sequence": table.usual("sequence"), "smiles": table.find("smiles")}
        ids = table.usual("accession") or next(
            (n for n in table.names if n not in columns.values()), None
        )
        used = {key: column for key, column in columns.items() if column and wanted[key]}
        if not (ids and used):
            raise GrimmError(f"{file}: has no ids with the sequences or SMILES of a member")
        for key, column in used.items():
            log.info("%s: id '%s'; %s '%s'.", file, ids, key, column)
            rows = pa.table({"id": bare_accessions(table.text(ids)), "value": table.text(column)})
            found.setdefault(key, []).append(rows)
            every = pa.concat_tables(found[key])
            first = every["value"].take(positions(rows["id"], every["id"]))
            table.refuse(
                pc.not_equal(first, rows["value"]),
                lambda row: f"{rows['id'][row]} is listed before, with another {key}",  # noqa: B023
            )
    return {key: pa.concat_tables(tables) for key, tables in found.items()}


def _scan(
    table: Table, options: MemberOptions, *, has_lookup: bool
) -> tuple[Table, list[Member], list[Column], pa.Array]:
    if options.smiles or options.group or options.sequence[1:] or has_lookup:
        raise GrimmError("in a scan the mutated positions are the only members; give no others")
    column = options.mutants and table.named(options.mutants, "for the mutations")
    named = options.sequence and table.named(options.sequence[0], "for the sequences")
    sequence = named or table.usual("sequence")
    if table.roles.molecule:
        raise GrimmError("a scan's positions are not aligned, so it has no use for --molecule")
    if sequence and column and options.wild_type and len(codes(table.text(sequence))[1]) == 1:
        sequence = None  # it repeats the wild type
    if not (column or sequence):
        raise GrimmError(f"{table.place}: --wild-type needs --mutants, or a column of sequences")
    wild_type = options.wild_type and mutants.wild_type_of(options.wild_type)
    if options.first_position is not None and not (wild_type or sequence):
        raise GrimmError(f"{table.place}: --first-position needs --wild-type, or sequences")
    sequences, stops = None, np.zeros(len(table), bool)
    if sequence:
        stops = numpy(pc.match_substring_regex(table.text(sequence), r"\*\s*[A-Za-z]"))
        readable = table.with_cells(sequence, pc.if_else(stops, "", table.text(sequence)))
        sequences = member_kind("protein").cleaned(readable, sequence).cells[sequence].to_pylist()
        if wild_type and set(wild_type) <= set("ACGTU"):  # T and U are one base
            other, own = ("T", "U") if "U" in wild_type else ("U", "T")
            sequences = [each.replace(other, own) for each in sequences]
    first = options.start
    variants = mutants.read_variants(table, column, sequences, wild_type, first)
    variants = [mutants.STOP if stop else each for stop, each in zip(stops, variants, strict=True)]
    written = table.text(column).to_pylist() if column else [""] * len(table)
    cells, sizes = mutants.as_cells(variants, written)
    added = {"Mutations": pa.array(sizes)}
    if not column:
        added["Mutant"] = cells
    elif wild_type and not (sequence or table.usual("sequence")):
        added["Mutated sequence"] = mutants.mutated(variants, wild_type, first)
    for name, made in added.items():
        if table.find(name) is None:
            table = table.with_cells(name, made)
    faults = pa.array([each if isinstance(each, str) else "" for each in variants], TEXT)
    table = table.with_roles(options=options.model_copy(update={"wild_type": wild_type}))
    return table, [Member(column=str(column or sequence), kind="position")], [cells], faults
