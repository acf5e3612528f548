"""Label and cluster files that come beside the proteins."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import Column, positions, whole, with_column
from grimm.base.cells import KNOWN_AS, LINE, Rows, ids, known_as, parsed_lists, without
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.schemas.columns import CLUSTER_COLUMNS, column_name, find_column
from grimm.sources.accessions import bare_accessions, clean_accessions
from grimm.sources.idmapping import read_uniref
from grimm.sources.inputs import Input
from grimm.sources.labels import default_label_column, read_labels
from grimm.sources.reader import NO_ID, NoHeader, read_rows
from grimm.sources.repeated_ids import joined_cells

# Names for the two columns of a label file and of a cluster file without a header.
_NO_HEADER = ("Entry", "Labels")
_PAIR = ("first id", "second id")


def add_labels(
    proteins: Rows, source: Input, id: str | None = None, named: Sequence[str] = ()
) -> Rows:
    """The proteins with the label file's columns, which replace their own labels.

    `named` are the columns that the user names as the labels or the target.
    """
    rows = _read(source, id, _NO_HEADER)
    if "column3" in rows.table.column_names and rows.written("labels") == _NO_HEADER[1]:
        raise GrimmError(
            f"{source}, line 1: no 'Entry' column, and more than two columns. Add a header, or "
            "name the column of ids with --id"
        )
    own = {"accession", "sequence", LINE, *set(CLUSTER_COLUMNS) & set(proteins.table.column_names)}
    columns = [name for name in rows.table.column_names if name not in own]
    if not columns:
        raise GrimmError(f"{source}: no column of labels, such as 'EC number' or 'Labels'")
    labels = {find_column(name, columns) for name in named}
    if len(columns) == 1 and not named:
        labels = {columns[0]}
    if len(columns) == 1 and not named and not default_label_column(columns):
        rows = replace(rows, table=rows.table.append_column("labels", rows.text(columns[0])))
        columns.append("labels")
    if default := default_label_column(columns):
        if not named:
            read_labels(rows, default)
        proteins = _without(proteins, ("ec", "labels"))
    labelled = _attach(proteins, rows, columns)
    for name in columns:
        had = name in proteins.table.column_names and name not in labels
        if had and not proteins.text(name).equals(labelled.text(name)):
            labelled = _with_own_column(labelled, proteins, name, source)
    return labelled


def _with_own_column(labelled: Rows, proteins: Rows, name: str, source: Input) -> Rows:
    """The label file's column keeps the name, since a project's recipe may take it as labels."""
    written = proteins.written(name)
    kept = f"{written} (input)"
    log.warning(
        "%s also has a column '%s', so that of %s is now '%s'", source, written, proteins.path, kept
    )
    known = column_name(kept)
    labelled = _without(labelled, [known])
    columns = labelled.columns
    if proteins.columns is not None and written in proteins.columns.column_names:
        cells = proteins.columns[written]
        field = pa.field(kept, cells.type, metadata={KNOWN_AS: known})
        columns = _appended(columns, field, cells)
    return Rows(labelled.path, labelled.table.append_column(known, proteins.table[name]), columns)


def add_clusters(proteins: Rows, source: Input, id: str | None = None) -> Rows:
    """The proteins with the cluster file's ids, which replace their own."""
    rows = Rows(str(source), _read_clusters(source, id))
    parsed_lists(rows, "cluster", ids)
    return _attach(_without(proteins, CLUSTER_COLUMNS), rows, ["cluster"])


def add_uniref(proteins: Rows, source: Input) -> Rows:
    """The proteins with UniRef ids from one of UniProt's mapping files."""
    levels = ("uniref50", "uniref90", "uniref100")
    proteins = _without(proteins, levels)
    table = proteins.table
    mapping = read_uniref(source, whole(table["accession"]))
    row = pc.index_in(table["accession"], mapping["accession"].cast(pa.string()))
    for level in levels:
        table = table.append_column(level, mapping[level].take(row).fill_null(""))
    return replace(proteins, table=table)


def _read(source: Input, id: str | None, headerless: Sequence[str]) -> Rows:
    """The file's rows. Its ids may be in the column that --id names, or in a usual one."""
    if id and id.lower() != NO_ID:
        try:
            return read_rows(source, id=id)
        except NoHeader:
            pass
    return read_rows(source, headerless=headerless)


def _read_clusters(source: Input, id: str | None) -> pa.Table:
    if source.text is not None and re.match(rb"\s*>Cluster", source.text):
        return _parse_cd_hit(source, source.text)
    unknown = GrimmError(
        f"{source}, line 1: not two columns as MMseqs2 and Foldseek write them, nor a CD-HIT "
        "file, nor a table with 'Entry' and 'Cluster' columns"
    )
    try:
        rows = _read(source, id, _PAIR)
    except NoHeader:
        raise unknown from None
    names = rows.table.column_names
    if "accession" not in names:
        if len(names) != len(_PAIR) + 1:
            raise unknown
        return _representative_first(rows.table.rename_columns(["cluster", "accession", LINE]))
    others = [name for name in names if name not in ("accession", LINE)]
    known = [name for name in CLUSTER_COLUMNS if name in others]
    if not known and len(others) != 1:
        raise GrimmError(f"{source}: no 'Cluster' or 'UniRef50' column")
    return with_column(rows.table, "cluster", rows.text((known or others)[0]))


def _representative_first(pairs: pa.Table) -> pa.Table:
    """MMseqs2 and Foldseek write the cluster first; a script may write the member first."""
    cluster, member = bare_accessions(pairs["cluster"]), bare_accessions(pairs["accession"])
    if len(pc.unique(cluster)) > len(pc.unique(member)):
        cluster, member = member, cluster
    return pa.table({"accession": member, "cluster": cluster, LINE: pairs[LINE]})


def _parse_cd_hit(source: Input, text: bytes) -> pa.Table:
    accessions, clusters, lines = [], [], []
    cluster = ""
    for number, line in enumerate(text.decode().split("\n"), 1):
        if line.strip().startswith(">Cluster"):
            cluster = "_".join(line.strip().removeprefix(">").split())
        elif member := re.match(r"\s*\d+\s+\d+(?:aa|nt), >(\S+?)\.\.\.(\s|$)", line):
            accessions.append(member[1])
            clusters.append(cluster)
            lines.append(number)
        elif line.strip():
            raise GrimmError(f"{source}, line {number}: not a line of a CD-HIT .clstr file")
    return pa.table(
        {
            "accession": pa.array(accessions, pa.string()),
            "cluster": pa.array(clusters, pa.string()),
            LINE: np.array(lines, np.int64),
        }
    )


def _without(rows: Rows, names: Collection[str]) -> Rows:
    table = rows.table.select([name for name in rows.table.column_names if name not in names])
    return Rows(rows.path, table, without(rows.columns, names))


def _attach(proteins: Rows, rows: Rows, names: list[str]) -> Rows:
    """The proteins with these columns of `rows`. Where a protein has several rows, they join."""
    accessions, among = clean_accessions(rows), proteins.table["accession"]
    protein = positions(accessions, among)
    known = protein >= 0
    if not known.any():
        raise GrimmError(
            f"{rows.path}: none of its accessions (such as {accessions[:1].to_pylist()}) is in "
            f"the input (such as {among[:1].to_pylist()})"
        )
    if len(unknown := pc.unique(accessions.filter(~known))):
        log.warning(
            "%s: %d accessions, such as %s, are not in the input",
            rows.path,
            len(unknown),
            unknown[0],
        )
    one_each = np.bincount(protein[known]).max() == 1
    row = pc.index_in(among, accessions)
    proteins = _without(proteins, names)
    table, columns = proteins.table, proteins.columns
    fields = {} if rows.columns is None else {known_as(each): each for each in rows.columns.schema}
    for name in names:
        if one_each and rows.table[name].type != pa.large_string():
            cells = rows.table[name].take(row)
        else:
            cells = joined_cells(protein[known], rows.text(name).filter(known), len(table))
        table = table.append_column(name, cells)
        if name in fields:
            field = fields[name].with_type(cells.type)
            columns = _appended(columns, field, cells)
    return Rows(proteins.path, table, columns)


def _appended(columns: pa.Table | None, field: pa.Field, cells: Column) -> pa.Table:
    if columns is None:
        return pa.table([cells], schema=pa.schema([field]))
    return columns.append_column(field, cells)
