"""`grimm audit`, and the nearest train proteins."""

import numpy as np
import pyarrow as pa

from grimm.analysis.audit import Audit, audit_rows, audit_version
from grimm.analysis.nearest import nearest_among
from grimm.base.errors import GrimmError
from grimm.model.trained import TrainedOn
from grimm.model.version import TEST, TRAIN
from grimm.schemas.recipe import parse_identity
from grimm.schemas.selection import Selection
from grimm.similarity import Search
from grimm.sources.inputs import Input, Readable, as_input
from grimm.sources.labels import default_label_column, holds_measurements, read_labels
from grimm.sources.proteins import Records, read_records
from grimm.sources.reader import NO_ID, NoHeader, read_rows
from grimm.workflows.locate import PathLike, VersionLike, locate

_NOUNS = {"protein": "proteins", "nucleotide": "DNA or RNA"}


def nearest(
    version: VersionLike, *, search: Search | None = None, project: PathLike | None = None
) -> pa.Table:
    """For each fold and held-out protein: `train_accession`, `identity` and `bits`."""
    return locate(version, project).nearest(search)[0]


def audit(
    version: VersionLike | None = None,
    *,
    train: Readable | None = None,
    test: Readable | None = None,
    id: str | None = None,
    sequence: str | None = None,
    molecule: str | None = None,
    max_identity: float | str | None = None,
    search: Search | None = None,
    project: PathLike | None = None,
) -> Audit:
    """What the test records share with train, in a version or in any two files or tables."""
    try:
        limit = parse_identity(max_identity)
    except ValueError as cause:
        raise GrimmError(f"max identity: {cause}") from None
    if version is None and train is not None and test is not None:
        sides = _read_sides([as_input(train), as_input(test)], id, sequence, molecule)
        return _audit_sides(sides, limit, search or Search())
    if version is None or train is not None or test is not None:
        raise GrimmError("give either a version, or both --train and --test")
    if id or sequence or molecule:
        raise GrimmError("--id, --sequence and --molecule go with --train and --test")
    located = locate(version, project)
    return audit_version(located.version, *located.nearest(search), limit)


def _read_sides(
    sources: list[Input], id: str | None, sequence: str | None, molecule: str | None
) -> list[Records]:
    ids = [id, id] if id and id.lower() == NO_ID else _where_present(sources, id)
    sequences = _where_present(sources, sequence)
    # No other column is kept, so rows that share an id and a sequence may differ in any.
    bare = Selection(columns="none")
    train, test = (
        read_records(source, id=its_id, sequence=its_sequence, molecule=molecule, selection=bare)
        for source, its_id, its_sequence in zip(sources, ids, sequences, strict=True)
    )
    if train.molecule != test.molecule:
        raise GrimmError(
            f"{sources[0]} holds {_NOUNS[train.molecule]}, but {sources[1]} holds "
            f"{_NOUNS[test.molecule]}. If they are of one kind, name it with --molecule"
        )
    return [train, test]


def _where_present(sources: list[Input], column: str | None) -> list[str | None]:
    """The column for each file that has it. A FASTA file beside a table does not."""
    if column is None:
        return [None, None]
    found: list[str | None] = []
    for source in sources:
        try:
            read_rows(source, (), sequence=column)
            found.append(column)
        except NoHeader:
            found.append(None)
    return found if any(found) else [column, column]


def _audit_sides(sides: list[Records], max_identity: float | None, search: Search) -> Audit:
    tables = []
    for side in sides:
        table = side.rows.table.select(["accession", "sequence"])
        column = default_label_column(side.rows.table.column_names)
        if column and not holds_measurements(side.rows, column):
            table = table.append_column("labels", read_labels(side.rows, column))
        tables.append(table)
    shared = [name for name in tables[0].column_names if name in tables[1].column_names]
    proteins = pa.concat_tables([table.select(shared) for table in tables])
    partitions = np.array([TRAIN, TEST], np.int8).repeat([len(table) for table in tables])[None]
    molecule = sides[0].molecule
    found = nearest_among(
        proteins, partitions == TEST, partitions == TRAIN, search, molecule=molecule
    )
    seen = TrainedOn(proteins, partitions == TRAIN, proteins, molecule=molecule)
    return audit_rows(seen, seen if "labels" in shared else None, partitions, *found, max_identity)
