"""The files of a stored version. Its format version chooses the reader."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pyarrow as pa

from grimm.base.arrays import TEXT, codes, positions
from grimm.base.files import sha256, write_text
from grimm.core import old_formats
from grimm.core.records import parsed, stated_format
from grimm.core.targets.kind import LABELS
from grimm.core.version import SIDE_TABLES, Version
from grimm.core.views import PARTITIONS_PART, VIEWS, select_proteins, views_sql
from grimm.project.layout import Project, Slot
from grimm.project.stored import (
    NotBuilt,
    read_checked_content,
    stored_file,
    stored_table,
    write_checked_record,
    write_tables,
)
from grimm.protocols.partitions import PARTITIONS, Partitions
from grimm.schemas.manifest import VersionRecord
from grimm.schemas.stored import SplitInputs, StoredVersion

VERSION_RECORD = "version.json"
SEQUENCES = "sequences.parquet"
_MEMBERS = pa.schema(
    {"accession": pa.string(), "labels": pa.list_(pa.string()), "cluster": pa.string()}
)


def write_version_files(
    folder: Path, version: Version, inputs: SplitInputs, pipeline: int
) -> StoredVersion:
    """The folder needs nothing else. Recipes of the same proteins have the same sequence file,
    which DVC keeps once."""
    names = pa.array(PARTITIONS)
    partitions = {f"fold_{n}": names.take(fold) for n, fold in enumerate(version.partitions, 1)}
    tables = {
        "members": version.proteins.select(_MEMBERS.names),
        "sequences": version.table.select(["accession", "sequence"]),
        "partitions": pa.table(partitions),
        "columns": version.columns if version.columns.num_columns else None,
        "values": None
        if version.kind.type == LABELS
        else pa.table({"value": version.table["target"]}),
        **{name: getattr(version, name) for name in SIDE_TABLES if len(getattr(version, name))},
    }
    files = write_tables(folder, tables)
    write_text(folder / VIEWS, _views(version.record, files, version.columns.column_names))
    files[VIEWS] = sha256(folder / VIEWS)
    stored = StoredVersion(record=version.record, inputs=inputs, pipeline=pipeline, files=files)
    write_checked_record(folder / VERSION_RECORD, stored)
    return stored


def _views(record: VersionRecord, files: Collection[str], users: list[str]) -> str:
    """The files have their rows in one order, so DuckDB lays them side by side."""
    own = {"accession": "m.accession", "target": "m.labels", "cluster": "m.cluster"}
    own["sequence"] = "s.sequence"
    source = "'members.parquet' m POSITIONAL JOIN 'sequences.parquet' s"
    if "values.parquet" in files:
        own["target"] = "v.value"
        source += " POSITIONAL JOIN 'values.parquet' v"
    # The user's columns go by their places, since SQL would take some names for the same.
    places = [f"column_{number}" for number in range(1, len(users) + 1)]
    if users:
        source += f"\nPOSITIONAL JOIN 'columns.parquet' u({', '.join(places)})"
    folds = "\n    UNION ALL ".join(
        f"SELECT {fold} AS fold, accession, m.file_row_number AS row, fold_{fold} AS partition\n"
        "    FROM read_parquet('members.parquet', file_row_number = true) m"
        " POSITIONAL JOIN 'partitions.parquet'"
        for fold in range(1, record.recipe.folds + 1)
    )
    placed = f"SELECT fold, accession, partition, NULL::VARCHAR AS reason FROM (\n    {folds}\n)"
    if "reasons.parquet" in files:
        placed = placed.replace("NULL::VARCHAR AS ", "")
        placed += " LEFT JOIN 'reasons.parquet' USING (fold, row)"
    dropped = "SELECT 0::BIGINT AS line, '' AS accession, '' AS reason WHERE false"
    if "dropped.parquet" in files:
        dropped = "SELECT line, accession, reason FROM 'dropped.parquet'"
    columns = select_proteins(record, own, list(zip(users, places, strict=True)))
    views = {"proteins": f"{columns}\nFROM {source}", "assignments": placed, "dropped": dropped}
    return views_sql(views, record)


def stored_partition_views(project: Project, slot: Slot, stored: StoredVersion) -> str | None:
    """The second part of its views.sql. None before format 3, whose file could not be run."""
    if stored.format_version < 3:
        return None
    path = stored_file(project.version_folder(slot), stored.files, VIEWS)
    _, has_part, views = path.read_text(encoding="utf-8").rpartition(PARTITIONS_PART)
    return views if has_part else None


def read_version_record(project: Project, slot: Slot) -> StoredVersion:
    """The record as it lies there, whether or not it is what params.yaml asks for."""
    path = project.version_folder(slot) / VERSION_RECORD
    if not path.is_file():
        raise NotBuilt(f"{slot.name} is not built; run `grimm repro` or `dvc pull`")
    content = read_checked_content(path)
    if stated_format(content) == 1:
        return old_formats.version_record(content, path, project.params.recipes.get(slot.recipe))
    return parsed(StoredVersion, content, str(path))


def is_copy(slot: Slot, record: VersionRecord) -> bool:
    """Whether the folder of `slot` is a user's copy of another version's."""
    return slot != (record.recipe_name, record.release.name)


def read_version_files(project: Project, slot: Slot, stored: StoredVersion) -> Version:
    folder = project.version_folder(slot)

    def table(name: str) -> pa.Table:
        return stored_table(folder, stored.files, name)

    def has(name: str) -> bool:
        return f"{name}.parquet" in stored.files

    if stored.format_version == 1:
        release = project.release_folder(slot.release)
        members, sequences, folds = old_formats.version_rows(folder, release, stored_table)
    else:
        members, sequences = table("members"), table("sequences")["sequence"]
        folds = table("partitions").columns
    members = members.cast(_MEMBERS).append_column("sequence", sequences.cast(TEXT))
    target = table("values")["value"] if has("values") else members["labels"]
    return Version(
        stored.record,
        members.set_column(1, "target", target),
        np.array([_partition_numbers(fold) for fold in folds]),
        columns=table("columns") if has("columns") else pa.table({}),
        **{
            name: table(name).cast(schema) if has(name) else schema.empty_table()
            for name, schema in SIDE_TABLES.items()
        },
    )


def _partition_numbers(names: pa.ChunkedArray) -> Partitions:
    numbers, distinct = codes(names)
    return positions(distinct, pa.array(PARTITIONS)).astype(np.int8)[numbers]
