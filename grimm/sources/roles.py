"""The one decision on what each column of a table is for.

An option decides first, then what the version before did, and then a column's name or cells.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from grimm.base.cells import is_blank
from grimm.base.column_names import AS_GIVEN, CLUSTER_COLUMNS, column_name
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.core.members.sequences import holds_sequences
from grimm.core.records import one_of
from grimm.core.table import Table
from grimm.core.targets import KINDS, Kind
from grimm.core.targets.classes import are_tasks, one_hot_labels
from grimm.core.targets.residues import RESIDUE_LABELS
from grimm.schemas.recipe import Selection
from grimm.schemas.roles import NONE, Member, Roles
from grimm.sources.header import Need, NoHeader
from grimm.sources.inputs import Readable
from grimm.sources.reader import ROW_NUMBERS, read_table

_LABEL_ADVICE = (
    "--labels names another column or a file, --target a column of numbers, and --protocol kfold "
    "needs no labels. In a project, set `labels` or `target` in each recipe of params.yaml"
)


def is_none(option: object) -> bool:
    return isinstance(option, str | Path) and str(option).lower() == NONE


def read_sequences(
    source: Readable,
    id: str | None = None,
    sequence: str | None = None,
    *,
    earlier: Roles | None = None,
    if_present: bool = False,
    taken: Sequence[str] = (),
) -> Table:
    """A table of sequences, with the roles `id` and `members`.

    With `if_present`, the options may be meant for another file, and a usual column will do.
    `taken` are the columns that options name for other roles.
    """
    if not isinstance(sequence, str | None):
        raise GrimmError("sequence: name one column. For several, `import` the split first")
    earlier = earlier or Roles()
    needs = [_need("sequence", "--sequence", sequence, earlier.sequence, if_present)]
    if not is_none(id) and not if_present and (id or is_unusual(earlier.id_column, "accession")):
        needs.append(_need("accession", "--id", id, earlier.id_column, if_present))
    table = read_table(source, needs)
    if table.roles.id in map(table.find, taken):  # a frame's index
        table = table.with_roles(id=None)
    return _with_keys(table, id or earlier.id, sequence or earlier.sequence)


def read_by_id(
    source: Readable,
    id: str | None = None,
    sequence: str | None = None,
    *,
    needs: Sequence[Need] = (),
    headerless: Sequence[str] = (),
    about: Sequence[str] = (),
) -> Table:
    """A table that says something of records, such as predictions. Sequences can stand for ids.

    The options may be meant for another file, and a usual column will do. A header may also name
    only a usual column that the file is `about`, and then the ids come first.
    """
    usual = Need.usual("accession", advice="--id names another column")
    names = [*usual.names, *Need.usual("sequence", *about).names, *filter(None, [id, sequence])]
    table = read_table(source, [Need(names, usual.advice, or_index=True), *needs], headerless)
    keyed = _with_keys(table, id, sequence)
    # Without sequences no ids can be made, so `none` is meant for another file.
    table = _with_keys(table, None, sequence) if is_none(id) and not keyed.roles.members else keyed
    if table.roles.id_column or table.roles.members:
        return table
    if (
        table.others[1:]
        and table.usual(*about) in table.others[1:]
        and ROW_NUMBERS not in table.names
    ):
        log.info("%s: taking '%s' for the ids", table.place, table.others[0])
        return table.with_roles(id=table.others[0])
    if ROW_NUMBERS not in table.names:
        raise NoHeader(f"{table.place}: no column of ids, and none of sequences to make them from")
    numbers = table.numbers(ROW_NUMBERS)
    if any(np.array_equal(numbers, np.arange(len(table)) + start) for start in (0, 1)):
        raise NoHeader(f"{table.place}: no 'Entry' column, and the index only counts the rows")
    return table.with_roles(id=ROW_NUMBERS)


def refuse_unused(tables: Sequence[Table], id: str | None, sequence: str | None) -> None:
    """An option for several files must name a column of at least one."""
    for option, name in (("--id", id), ("--sequence", sequence)):
        if name and not is_none(name) and not any(table.find(name) for table in tables):
            places = " or ".join(dict.fromkeys(table.place for table in tables)) or "the array"
            raise GrimmError(f"{places}: no '{name}' column, which {option} names")


def is_unusual(column: str | None, key: str) -> bool:
    """Whether it would not be found by its name."""
    return column is not None and column_name(column) != key


def _need(key: str, option: str, named: str | None, earlier: str | None, if_present: bool) -> Need:
    usual = Need.usual(key, advice=f"{option} names another column")
    if named:
        return Need([named, *usual.names] if if_present else [named])
    if earlier and is_unusual(earlier, key):
        return Need([earlier], f". The version before took that column; {option} names another")
    return usual


def _with_keys(table: Table, id: str | None, sequence: str | None) -> Table:
    index = table.roles.id
    sequence = (sequence and table.find(sequence)) or table.usual("sequence")
    members = [Member(column=sequence)] if sequence else []
    if is_none(id):
        return table.with_roles(id=NONE, members=members)
    named = id and table.find(id)
    if named and named == sequence:
        raise GrimmError(
            f"{table.place}: '{id}' holds the sequences; --id none makes ids from them"
        )
    index = None if index == sequence else index
    usual = None if named else table.usual("accession")
    if index and not index.startswith("Column "):  # the user has named the index of a frame
        named = named or index
    return table.with_roles(
        id=named or (usual if usual != sequence else None) or index, members=members
    )


def stated_kind(selection: Selection) -> Kind | None:
    """The kind of target that the options name, or None if the cells are to tell."""
    by_option = {kind.option: kind for kind in KINDS.values() if kind.option != NONE}
    if selection.kind is None:
        return KINDS["number"] if selection.target else None
    return by_option[one_of("kind", selection.kind, tuple(by_option))]


def with_target(
    table: Table,
    selection: Selection,
    *,
    needed: bool,
    has_ontology: bool = False,
    earlier: Roles | None = None,
) -> Table:
    """With the roles `target` and `kind`. A label file may have given the table a target."""
    kind = stated_kind(selection)
    table = _with_mask(table, selection, earlier)
    columns = _target_columns(table, selection, has_ontology, earlier, needed or kind is not None)
    if not columns:
        kind = KINDS["none"]
    if selection.target and not selection.kind and KINDS["residues"].fits(table, columns[0]):
        raise GrimmError(
            f"{table.place}: '{columns[0]}' holds a label for each residue, and --target is for "
            "one number. Give --kind residues"
        )
    if kind is None:
        # A chain keeps its kind, unless an ontology has come to give its labels a meaning.
        is_same = earlier is not None and earlier.target == columns and not has_ontology
        kind = KINDS[earlier.kind] if earlier and is_same else _guess(table, columns, has_ontology)
    if kind.vocabulary == "ontology" and not has_ontology:
        raise GrimmError(f"{table.place}: terms need their ontology; give it with --ontology")
    if table.roles.mask and not kind.takes_mask:
        raise GrimmError(f"{table.place}: a mask is for --kind residues, not {kind.option}")
    if len(columns) > 1 and not (kind.has_labels or kind.takes_several):
        raise GrimmError(f"{table.place}: --kind {kind.option} takes one column, not several")
    return table.with_roles(target=columns, kind=kind.name)


def _target_columns(
    table: Table, selection: Selection, has_ontology: bool, earlier: Roles | None, needed: bool
) -> list[str]:
    if named := selection.target_columns:
        purpose = "for the target" if selection.target else "for the labels"
        return [table.named(name, purpose, _bar_advice(table)) for name in named]
    if selection.labels != "auto":
        if needed:
            raise GrimmError(
                "labels: none leaves no target, which only the protocols kfold and rule allow"
            )
        return []
    if table.roles.target:
        return table.roles.target
    if earlier and earlier.kind == "none" and not needed:
        return []
    if earlier and KINDS[earlier.kind].takes_several and {*earlier.target} <= {*table.names}:
        return earlier.target
    if (kind := stated_kind(selection)) and (own := kind.usual_columns(table)):
        return own
    before = earlier.target[0] if earlier and len(earlier.target) == 1 else None
    if before and earlier and earlier.kind not in ("ec", "none") and table.usual("ec"):
        # The EC numbers only came along before, and must not become the target unasked.
        advice = "The version before took that column; --labels names another"
        column = table.meant(before) or table.usual("labels")
        return [column or table.named(before, "for the labels", advice)]
    column = (before and table.meant(before)) or table.usual("ec", "labels")
    column = column or (table.usual("go") if has_ontology else None) or table.find(RESIDUE_LABELS)
    if needed and not column:
        require_labels(table)
    # A split without labels is written with an empty column of them.
    return [column] if column and (needed or not is_blank(table.text(column)).all()) else []


def require_labels(table: Table) -> None:
    if table.usual("ec", "labels") or table.find(RESIDUE_LABELS):
        return
    advice = f"{', '.join(Need.usual('ec', 'labels').names[1:])} would do too; {_LABEL_ADVICE}"
    table.named(
        "EC number", "for the labels", ". ".join(filter(None, [_bar_advice(table), advice]))
    )


def _bar_advice(table: Table) -> str:
    """Some FASTA files put a label after the id, where it passes for a part of the id."""
    first = str(table.cells[table.roles.id_column][0]) if table.roles.id_column else ""
    start, bar, end = first.rpartition("|")
    return bar and f"If '{end}' in the id '{first}' is a label, write '{start}|label={end}'"


def _guess(table: Table, columns: list[str], has_ontology: bool) -> Kind:
    column = columns[0]
    if len(columns) > 1:  # one-hot columns, whose names are the labels
        if are_tasks(table, columns):
            return KINDS["tasks"]
        column = "class"
        table = Table(table.place, pa.table({column: columns}), np.ones(len(columns), int))
    for kind in KINDS.values():
        if (has_ontology or kind.vocabulary != "ontology") and kind.fits(table, column):
            return kind
    raise GrimmError(
        f"{table.place}: '{column}' holds many different numbers. If they are measurements, give "
        f"--target '{column}'. If each number names a class, give --kind classes"
    )


def read_target(table: Table, column: str | None = None) -> pa.Array:
    """Each row's target as the roles say, or from another `column` of the same kind."""
    columns = [column] if column else table.roles.target
    kind = KINDS[table.roles.kind]
    if len(columns) > 1:
        return (kind.read_several if kind.takes_several else one_hot_labels)(table, columns)
    return kind.read(table, columns[0] if columns else "")


def _with_mask(table: Table, selection: Selection, earlier: Roles | None) -> Table:
    """With the role `mask`. A mask file may have given the table that role."""
    if is_none(selection.mask):
        return table.with_roles(mask=None)
    if selection.mask:
        return table.with_roles(mask=table.named(selection.mask, "for the mask"))
    if table.roles.mask or not (earlier and earlier.mask):
        return table
    advice = "The version before had a mask: give --mask with its column or file, or with none"
    return table.with_roles(mask=table.named(earlier.mask, "for the mask", advice))


def with_clusters(table: Table, selection: Selection, earlier: Roles | None = None) -> Table:
    """With the role `clusters`. A cluster file may have given the table that role."""
    if is_none(selection.clusters):
        return table.with_roles(clusters=None)
    if selection.clusters == "auto":
        before = earlier.clusters if earlier else None
        column = table.roles.clusters or (before and table.find(before))
        column = column or table.usual(*CLUSTER_COLUMNS)
    else:
        column = table.named(selection.clusters, "for the clusters")
    has_ids = column and not is_blank(table.text(column)).all()
    return table.with_roles(clusters=column if has_ids else None)


def with_kept(table: Table, selection: Selection) -> Table:
    """With the role `kept`: by default, every column of the user's that the split does not hold."""
    roles = table.roles
    if (named := selection.carried_columns) is not None:
        kept = dict.fromkeys(table.named(name, "to carry along") for name in named)
        return table.with_roles(kept=list(kept))
    # The split's own clusters take the place of a column that has nothing else to say.
    only_clusters = roles.clusters and column_name(roles.clusters) in CLUSTER_COLUMNS
    used = [roles.clusters] if only_clusters else []
    if not (KINDS[roles.kind].takes_several and len(roles.target) > 1):
        used += roles.target
    return table.with_roles(kept=[name for name in table.others if name not in used])


def say_roles(table: Table, *, keeps: bool = False) -> None:
    roles = table.roles
    by_content = "made from the rows" if keeps else "made from the sequences"
    parts = [f"id '{roles.id_column}'" if roles.id_column else f"ids {by_content}"]
    parts += [
        f"{member.kind if roles.several_members else 'sequence'} '{member.column}'"
        + ("" if member.new else " (need not be new)")
        for member in roles.members
    ]
    if roles.target:
        columns = ", ".join(f"'{name}'" for name in roles.target)
        parts.append(f"target {columns} (kind {KINDS[roles.kind].option})")
    elif keeps:
        parts.append("no target")
    if roles.mask:
        parts.append(f"mask '{roles.mask}'")
    if roles.clusters or keeps:
        parts.append(f"clusters '{roles.clusters}'" if roles.clusters else "no given clusters")
    if keeps:
        parts.append(f"{len(roles.kept)} of {len(_spare(table))} other columns kept")
    log.info("%s: %s.", table.place, "; ".join(parts))


def _spare(table: Table) -> set[str]:
    roles = table.roles
    return {*table.others} - {*roles.target, roles.clusters} | {*roles.kept}


def unbounded_notes(table: Table, treated: str = "bounded") -> list[str]:
    """A note for each other column of sequences, which a reader could take to be bounded too."""
    members = [member.column for member in table.roles.members]
    if table.roles.options and table.roles.options.is_scan:
        return []
    used = {*table.roles.target, *members, RESIDUE_LABELS}
    others = (name for name in table.others if name not in used and not name.endswith(AS_GIVEN))
    bounded = " and ".join(f"'{name}'" for name in members) + (" are" if members[1:] else " is")
    return [
        f"'{name}' holds sequences too, and is not {treated}: only {bounded}."
        for name in others
        if holds_sequences(table, name)
    ]


def warn_of_other_sequences(table: Table, treated: str) -> None:
    for note in unbounded_notes(table, treated):
        log.warning("%s: %s", table.place, note)
