"""Label and cluster files that come beside the proteins."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import positions, whole
from grimm.base.cells import LINE, Rows, ids, parsed_lists
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.schemas.columns import CLUSTER_COLUMNS
from grimm.sources.cleaning import bare_accessions, clean_accessions
from grimm.sources.idmapping import read_uniref
from grimm.sources.labels import default_label_column, read_labels
from grimm.sources.proteins import joined_cells, with_column
from grimm.sources.table import NoHeader, parse_pairs, parse_table
from grimm.sources.text import as_text, read_bytes


def add_labels(proteins: pa.Table, path: Path) -> pa.Table:
    """The proteins with the label file's columns, which replace their own labels."""
    data = read_bytes(path)
    try:
        table = parse_table(path, data, ["accession"])
    except NoHeader:
        if (table := parse_pairs(path, as_text(path, data), ("Entry", "Labels"))) is None:
            raise
    own = {"accession", "sequence", LINE, *(set(CLUSTER_COLUMNS) & set(proteins.column_names))}
    columns = [name for name in table.column_names if name not in own]
    if not columns:
        raise GrimmError(f"{path}: no column of labels, such as 'EC number' or 'Labels'")
    if len(columns) == 1 and not default_label_column(columns):
        table = table.append_column("labels", table[columns[0]])
        columns.append("labels")
    rows = Rows(path, table)
    if default := default_label_column(columns):
        read_labels(rows, default)
        proteins = proteins.select([c for c in proteins.column_names if c not in ("ec", "labels")])
    return _attach(proteins, rows, columns)


def add_clusters(proteins: pa.Table, path: Path) -> pa.Table:
    """The proteins with the cluster file's ids, which replace their own."""
    rows = Rows(path, _read_clusters(path))
    parsed_lists(rows, "cluster", ids)
    proteins = proteins.select([c for c in proteins.column_names if c not in CLUSTER_COLUMNS])
    return _attach(proteins, rows, ["cluster"])


def add_uniref(proteins: pa.Table, path: Path) -> pa.Table:
    """The proteins with UniRef ids from one of UniProt's mapping files."""
    mapping = read_uniref(path, whole(proteins["accession"]))
    row = pc.index_in(proteins["accession"], mapping["accession"].cast(pa.string()))
    for level in ("uniref50", "uniref90", "uniref100"):
        proteins = with_column(proteins, level, mapping[level].take(row).fill_null(""))
    return proteins


def _read_clusters(path: Path) -> pa.Table:
    data = read_bytes(path)
    try:
        table = parse_table(path, data, ["accession"])
    except NoHeader:
        text = as_text(path, data)
        if text.lstrip().startswith(b">Cluster"):
            return _parse_cd_hit(path, text)
        if (pairs := parse_pairs(path, text, ("Cluster", "Entry"))) is None:
            raise GrimmError(
                f"{path}, line 1: not two columns as MMseqs2 and Foldseek write them, nor a CD-HIT "
                "file, nor a table with 'Entry' and 'Cluster' columns"
            ) from None
        return _representative_first(pairs)
    others = [name for name in table.column_names if name not in ("accession", LINE)]
    known = [name for name in CLUSTER_COLUMNS if name in others]
    if not known and len(others) != 1:
        raise GrimmError(f"{path}: no 'Cluster' or 'UniRef50' column")
    return with_column(table, "cluster", table[(known or others)[0]])


def _representative_first(pairs: pa.Table) -> pa.Table:
    """MMseqs2 and Foldseek write the cluster first; a script may write the member first."""
    cluster, member = bare_accessions(pairs["cluster"]), bare_accessions(pairs["accession"])
    if len(pc.unique(cluster)) > len(pc.unique(member)):
        cluster, member = member, cluster
    return pa.table({"accession": member, "cluster": cluster, LINE: pairs[LINE]})


def _parse_cd_hit(path: Path, text: bytes) -> pa.Table:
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
            raise GrimmError(f"{path}, line {number}: not a line of a CD-HIT .clstr file")
    return pa.table(
        {
            "accession": pa.array(accessions, pa.string()),
            "cluster": pa.array(clusters, pa.string()),
            LINE: np.array(lines, np.int64),
        }
    )


def _attach(proteins: pa.Table, rows: Rows, columns: list[str]) -> pa.Table:
    accessions = clean_accessions(rows)
    protein = positions(accessions, proteins["accession"])
    known = protein >= 0
    if not known.any():
        raise GrimmError(
            f"{rows.path}: none of its accessions (such as {accessions[:1].to_pylist()}) is among "
            f"the proteins (such as {proteins['accession'][:1].to_pylist()})"
        )
    if len(unknown := pc.unique(accessions.filter(~known))):
        log.warning(
            "%s: %d accessions, such as %s, are not among the proteins",
            *(rows.path, len(unknown), unknown[0]),
        )
    for name in columns:
        cells = whole(rows.table[name]).filter(known)
        proteins = with_column(proteins, name, joined_cells(protein[known], cells, len(proteins)))
    return proteins
