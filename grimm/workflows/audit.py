"""`grimm audit`, and the nearest train proteins."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from grimm.analysis.audit import Audit, audit_rows
from grimm.analysis.nearest import nearest_among
from grimm.base.cells import Rows
from grimm.base.errors import GrimmError
from grimm.model.version import TEST, TRAIN
from grimm.schemas.recipe import parse_identity
from grimm.similarity import Search
from grimm.sources.labels import default_label_column, read_labels
from grimm.sources.proteins import read_records
from grimm.workflows.locate import PathLike, VersionLike, load, load_nearest

if TYPE_CHECKING:
    from grimm.analysis.audit import Audit


def nearest(
    version: VersionLike, *, search: Search | None = None, project: PathLike | None = None
) -> pa.Table:
    """For each fold and held-out protein: `train_accession`, `identity` and `bits`."""
    return load_nearest(version, load(version, project=project), search, project)[0]


def audit(
    version: VersionLike | None = None,
    *,
    train: PathLike | None = None,
    test: PathLike | None = None,
    max_identity: float | str | None = None,
    search: Search | None = None,
    project: PathLike | None = None,
) -> "Audit":
    """What the test proteins share with train, in a version or in any two files."""
    try:
        limit = parse_identity(max_identity)
    except ValueError as cause:
        raise GrimmError(f"max identity: {cause}") from None
    if version is None and train and test:
        return audit_files(Path(train), Path(test), limit, search or Search())
    if version is None or train or test:
        raise GrimmError("give either a version, or both --train and --test")
    loaded = load(version, project=project)
    found = load_nearest(version, loaded, search, project)
    return audit_rows(loaded.proteins, loaded.partitions, *found, limit)


def audit_files(train: Path, test: Path, max_identity: float | None, search: Search) -> Audit:
    sides = []
    for path in (train, test):
        table = read_records(path).rows.table
        side = table.select(["accession", "sequence"])
        if column := default_label_column(table.column_names):
            side = side.append_column("labels", read_labels(Rows(path, table), column))
        sides.append(side)
    shared = [name for name in sides[0].column_names if name in sides[1].column_names]
    proteins = pa.concat_tables([side.select(shared) for side in sides])
    partitions = np.array([TRAIN, TEST], np.int8).repeat([len(side) for side in sides])[None]
    found = nearest_among(proteins, partitions == TEST, partitions == TRAIN, search)
    return audit_rows(proteins, partitions, *found, max_identity)
