"""Label and cluster files that come beside the sequences."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grimm.base.arrays import (
    Column,
    distinct_rows,
    numpy,
    positions,
    sorted_by,
    taken_or_null,
    whole,
)
from grimm.base.cells import ids, is_text
from grimm.base.column_names import AS_GIVEN, CLUSTER_COLUMNS, column_name
from grimm.base.ec_numbers import ec_numbers
from grimm.base.errors import GrimmError
from grimm.base.progress import log
from grimm.core.table import Table
from grimm.core.targets.residues import MASK, RESIDUE_LABELS
from grimm.sources.accessions import accessions_of, as_known, bare_accessions
from grimm.sources.header import Need, NoHeader
from grimm.sources.idmapping import read_uniref
from grimm.sources.inputs import Input, Readable, as_input
from grimm.sources.reader import read_table
from grimm.sources.records import MADE_IDS, joined_cells, proteins_of
from grimm.sources.roles import read_by_id

# Names for the two columns of a label file and of a cluster file without a header.
_NO_HEADER = ("Entry", "Labels")
_PAIR = ("Entry", "second id")
_CD_HIT = pa.schema({"Entry": pa.string(), "Cluster": pa.string()})


def add_labels(records: Table, source: Input, id: str | None, named: Sequence[str]) -> Table:
    """The records with the label file's columns, one of which is now their default target.

    `named` are the columns that the user names as the labels or the target.
    """
    labels = read_by_id(source, id, headerless=_NO_HEADER, about=("ec", "labels", "go"))
    if labels.names[:3] == [*_NO_HEADER, "Column 3"]:
        raise GrimmError(
            f"{source}, line 1: no 'Entry' column, and more than two columns. Add a header, or "
            "name the column of ids with --id"
        )
    if labels.roles.sequence and labels.roles.id_column and _labels_residues(records, labels):
        labels = with_letters_as(labels, RESIDUE_LABELS)
    columns = labels.others
    if records.usual(*CLUSTER_COLUMNS):
        columns = [name for name in columns if column_name(name) not in CLUSTER_COLUMNS]
    if not columns:
        raise GrimmError(f"{source}: no column of labels, such as 'EC number' or 'Labels'")
    if left_out := [name for name in labels.others if name not in columns]:
        log.info("%s: '%s' is left out, since %s has clusters", source, left_out[0], records.place)
    target = labels.find(RESIDUE_LABELS) or labels.usual("ec", "labels")
    target = target or (columns[0] if len(columns) == 1 else None)
    if target and not named and column_name(target) == "ec":
        labels.lists(target, ec_numbers)  # now, while an error can still name its own line
    records = _attach(records, labels, columns)
    return records.with_roles(target=[target]) if target else records


def _labels_residues(records: Table, labels: Table) -> bool:
    """A second FASTA file often holds labels where its sequences would be."""
    accessions, sequences = proteins_of(records).columns
    row = positions(as_known(accessions_of(labels), accessions), accessions)
    if RESIDUE_LABELS in labels.names or (row < 0).all():
        return False
    labels, sequences = labels.take(np.flatnonzero(row >= 0)), sequences.take(row[row >= 0])
    same = pc.equal(pc.ascii_upper(labels.text(str(labels.roles.sequence))), sequences)
    as_long = pc.equal(pc.utf8_length(_letters(labels)), pc.utf8_length(sequences))
    return bool(not numpy(same).any() and numpy(as_long).mean() > 0.5)


def _letters(table: Table) -> Column:
    """What was read as its sequences, gaps and all."""
    column = str(table.roles.sequence)
    return table.text(table.find(column + AS_GIVEN) or column)


def with_letters_as(table: Table, name: str) -> Table:
    """A FASTA file's rows, with their letters in a plain column, since they are no sequences."""
    column = str(table.roles.sequence)
    others = table.without([column, column + AS_GIVEN]).with_roles(members=[])
    return others.with_cells(name, _letters(table))


def add_mask(records: Table, source: Readable, id: str | None) -> Table:
    """The rows with the mask file's marks, which say what residues count."""
    masks = read_by_id(source, id, headerless=("Entry", MASK))
    if not masks.find(MASK) and masks.roles.sequence and masks.roles.id_column:
        masks = with_letters_as(masks, MASK)
    column = masks.others[0] if len(masks.others) == 1 else masks.named(MASK, "for the mask")
    among = (
        proteins_of(records)["accession"] if MADE_IDS in records.names else accessions_of(records)
    )
    ids, marks = as_known(accessions_of(masks), among), masks.text(column)
    masks.refuse(
        pc.not_equal(marks, marks.take(positions(ids, ids))),
        lambda row: f"{ids[row]} has another mask on an earlier line",
    )
    cells = taken_or_null(marks, positions(among, ids))
    records = _making_room(records, MASK, cells, masks.place)
    return records.with_cells(MASK, cells).with_roles(mask=MASK)


def add_clusters(records: Table, source: Input, id: str | None) -> Table:
    """The records with the cluster file's ids, which now are their clusters."""
    clusters = _read_clusters(source, id)
    column, name = str(clusters.roles.clusters), f"Cluster ({source.name})"
    clusters.lists(column, ids)  # now, while an error can still name its own line
    clusters = clusters.with_cells(name, clusters.text(column))
    return _attach(records, clusters, [name], derived=True).with_roles(clusters=name)


def add_uniref(records: Table, source: Input) -> Table:
    """The records with UniRef ids from one of UniProt's mapping files."""
    accessions = whole(proteins_of(records)["accession"])
    mapping = read_uniref(source, accessions)
    row = pc.index_in(accessions, mapping["accession"].cast(pa.string()))
    for level in ("UniRef50", "UniRef90", "UniRef100"):
        cells = mapping[level.lower()].take(row).fill_null("")
        records = _making_room(records, level, cells, source).with_cells(level, cells, derived=True)
    return records.with_roles(clusters="UniRef50")


def _read_clusters(source: Input, id: str | None) -> Table:
    if source.text is not None and re.match(rb"\s*>Cluster", source.text):
        return _parse_cd_hit(source, source.text)
    unknown = GrimmError(
        f"{source}, line 1: not two columns as MMseqs2 and Foldseek write them, nor a CD-HIT "
        "file, nor a table with 'Entry' and 'Cluster' columns"
    )
    try:
        table = read_by_id(source, id, headerless=_PAIR, about=CLUSTER_COLUMNS)
    except NoHeader:
        raise unknown from None
    if _PAIR[1] in table.names:
        if len(table.names) != len(_PAIR):
            raise unknown
        return _representative_first(table)
    column = table.usual(*CLUSTER_COLUMNS) or (table.others[0] if len(table.others) == 1 else None)
    if column is None:
        raise GrimmError(f"{source}: no 'Cluster' or 'UniRef50' column")
    return table.with_roles(clusters=column)


def _representative_first(pairs: Table) -> Table:
    """MMseqs2 and Foldseek write the cluster first; a script may write the member first."""
    cluster, member = (bare_accessions(pairs.text(name)) for name in pairs.names)
    if len(pc.unique(cluster)) > len(pc.unique(member)):
        cluster, member = member, cluster
    cells = pa.table({"Entry": member, "Cluster": cluster})
    return replace(pairs, cells=cells).with_roles(id="Entry", clusters="Cluster")


def _parse_cd_hit(source: Input, text: bytes) -> Table:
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
    cells = pa.table({"Entry": accessions, "Cluster": clusters}, _CD_HIT)
    return Table(str(source), cells, np.array(lines)).with_roles(id="Entry", clusters="Cluster")


def _attach(records: Table, other: Table, names: list[str], *, derived: bool = False) -> Table:
    """The records with these columns of `other`. Where a record has several rows, they join."""
    among = proteins_of(records)["accession"]
    accessions = as_known(accessions_of(other), among)
    record = positions(accessions, among)
    known = record >= 0
    if not known.any():
        raise GrimmError(
            f"{other.place}: none of its accessions (such as {accessions[:1].to_pylist()}) is in "
            f"the input (such as {among[:1].to_pylist()})"
        )
    if len(unknown := pc.unique(accessions.filter(~known))):
        log.warning(
            "%s: %d accessions, such as %s, are not in the input",
            *(other.place, len(unknown), unknown[0]),
        )
    one_each, row = np.bincount(record[known]).max() == 1, pc.index_in(among, accessions)
    for name in names:
        if one_each and not is_text(other.cells[name]):
            cells = other.cells[name].take(row)
        else:
            cells = joined_cells(record[known], other.text(name).filter(known), len(records))
        records = _making_room(records, name, cells, other.place)
        records = records.with_cells(name, cells, derived=derived)
    return records


def _making_room(records: Table, name: str, cells: pa.Array, source: object) -> Table:
    """The other file's column gets the name. If the records' own says more, it is kept too."""
    records = replace(records, joined_from={**records.joined_from, name: str(source)})
    own = records.find(name)
    if own is None:
        return records
    if own in (records.roles.id_column, records.roles.sequence):
        raise GrimmError(f"{source}: its column '{name}' has the name of a key of {records.place}")
    theirs = records.with_cells(own, cells).text(own)
    if own in records.others and not records.text(own).equals(theirs):
        kept = f"{own} (input)"
        log.warning(
            "%s also has a column '%s', so that of %s is now '%s'",
            *(source, name, records.place, kept),
        )
        records = records.with_cells(kept, records.cells[own])
    return records.without([own])


def read_links(source: Readable, accessions: Column) -> pa.Table:
    """The distinct pairs in the first two columns, as `a` and `b`. Further columns are ignored."""
    ends = ("first id", "second id")
    source = as_input(source)
    try:
        table = read_table(source, [Need([end]) for end in ends], headerless=ends)
    except NoHeader:  # a frame, Parquet or JSON, whose columns always have names
        table = read_table(source)
    columns = table.with_roles(id=None).others
    if len(columns) < len(ends):
        raise GrimmError(f"{source}: links need two columns of ids")
    accessions = whole(accessions).cast(pa.string())
    a, b = (as_known(table.text(name), accessions) for name in columns[:2])
    known = pc.and_(pc.is_in(a, accessions), pc.is_in(b, accessions))
    if not pc.any(known).as_py():
        raise GrimmError(
            f"{source}: no row starts with two ids of the input. The last starts with "
            f"{a[-1].as_py()[:60]!r} and {b[-1].as_py()[:60]!r}; "
            f"the input has ids such as {accessions[0].as_py()[:60]!r}"
        )
    pairs = pa.table({"a": pc.min_element_wise(a, b), "b": pc.max_element_wise(a, b)})
    if not (pc.is_in(a[:1], accessions)[0].as_py() or pc.is_in(b[:1], accessions)[0].as_py()):
        pairs = pairs[1:]  # a header
    is_pair = pc.and_(pc.not_equal(pairs["a"], pairs["b"]), pc.not_equal(pairs["a"], ""))
    return sorted_by(distinct_rows(pairs.filter(is_pair)), "a", "b")
