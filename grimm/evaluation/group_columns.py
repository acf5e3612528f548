"""The columns that --by names: where they are found, and the ids that repeat between groups."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Ints, codes, lines, paired, taken_or_null
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.core.table import Table
from grimm.evaluation.guesses import listed
from grimm.sources.accessions import accessions_of, normalised

_EMPTY = "(empty)"


class GroupTable(NamedTuple):
    table: Table
    record: Ints
    """For each of its rows, the record that it is about, or -1."""


def group_columns(by: Sequence[str], sources: Sequence[GroupTable], records: int) -> pa.Table:
    """Each record's groups, from the first source with the column. Null where it has no row."""
    columns = {}
    for written in by:
        source = next((each for each in sources if each.table.find(written)), None)
        if source is None:
            places = " or ".join(dict.fromkeys(each.table.place for each in sources))
            names = list(dict.fromkeys(name for each in sources for name in each.table.others))
            raise GrimmError(
                f"{places}: no '{written}' column, which --by names; there are: "
                f"{listed(names) or 'no others'}"
            )
        name = str(source.table.find(written))
        if name in columns:
            raise GrimmError(f"--by names '{name}' twice")
        columns[name] = _of_records(source, name, records)
        log.info("%s: groups in '%s'.", source.table.place, name)
    return pa.table(columns)


def _of_records(source: GroupTable, name: str, records: int) -> pa.Array:
    table, record = source
    value, texts = codes(table.text(name))
    known = np.flatnonzero(record >= 0)[::-1]
    first = np.full(records, -1)
    first[record[known]] = known
    table.refuse(
        (record >= 0) & (value != value[first[record]]),
        lambda row: (
            f"this id has another '{name}' on line {table.lines[first[record[row]]]}, and --by "
            "needs one group for each id"
        ),
    )
    texts = pc.replace_substring_regex(texts, "^$", _EMPTY)
    return taken_or_null(texts.take(value), first)


def id_qualifiers(table: Table, by: Sequence[str]) -> list[str]:
    """The group columns that tell equal ids apart, as an assay does for a mutation's name."""
    columns = {name: codes(table.text(name))[0] for name in filter(None, map(table.find, by))}
    record, found = codes(accessions_of(table))[0], []
    for name in sorted(columns, key=lambda name: -columns[name].max()):
        finer = paired(record, columns[name])
        if finer.max() > record.max():
            record = finer
            found.append(name)
    return found


def with_qualified_ids(table: Table, qualifiers: Sequence[str]) -> Table:
    """With ids like `A42G@assay`."""
    if not qualifiers:
        return table
    advice = "The truth's ids repeat between its groups, so each row must say which it is for"
    columns = [table.named(name, "for the groups", advice) for name in qualifiers]
    # An id may be cut at a space when it is matched.
    cells = (normalised(table.text(name)).fill_null("") for name in columns)
    groups = (pc.replace_substring(each, " ", "_") for each in cells)
    ids = lines(accessions_of(table), *groups, separator="@", end="")
    name = "@".join([table.roles.id_column or "sequence", *columns])
    return _spent(table.with_cells(name, ids), [table.roles.id_column]).with_roles(id=name)


def without_group_roles(table: Table, by: Sequence[str]) -> Table:
    """A column of groups is not the model's output, even if it holds numbers."""
    return _spent(table, [table.find(name) for name in by])


def _spent(table: Table, columns: Sequence[str | None]) -> Table:
    """The columns can still be found by name, but are no longer among the `others`."""
    for name in filter(None, columns):
        table = table.without([name]).with_cells(name, table.cells[name], derived=True)
    return table
