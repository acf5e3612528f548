"""The files of a stored version. Its format version chooses the reader."""

from collections.abc import Mapping
from pathlib import Path
from threading import Lock

import numpy as np
import pyarrow as pa

from grimm.base.arrays import TEXT, codes, positions
from grimm.base.files import read_parquet, sha256, write_parquet, write_text
from grimm.core.records import parsed, read_record, stated_format
from grimm.core.targets.kind import LABELS
from grimm.core.version import SIDE_TABLES, Version
from grimm.project.layout import Project, Slot
from grimm.project.releases import split_sources
from grimm.project.stored import (
    NotBuilt,
    read_checked_content,
    stored_file,
    stored_table,
    write_checked_record,
    write_tables,
)
from grimm.protocols.partitions import PARTITIONS, Partitions
from grimm.protocols.protocol import DEFAULT_IDENTITY
from grimm.schemas.manifest import VersionRecord
from grimm.schemas.recipe import Recipe
from grimm.schemas.stored import SplitInputs, StoredVersion, StoredVersion1

VERSION_RECORD = "version.json"
VIEWS = "views.sql"
SEQUENCES = "sequences.parquet"
_MEMBERS = pa.schema(
    {"accession": pa.string(), "labels": pa.list_(pa.string()), "cluster": pa.string()}
)


def stated_settings(recipe: Recipe) -> dict[str, object]:
    """The settings that are not at their defaults, so that a new key changes no old version."""
    defaults = Recipe(protocol=recipe.protocol).model_dump(mode="json")
    settings = recipe.model_dump(mode="json")
    stated = {key: value for key, value in settings.items() if value != defaults[key]}
    return {"protocol": recipe.protocol, **stated}


class SequenceFiles:
    """Most recipes of a release have the same sequence file, which is parsed or packed once."""

    def __init__(self) -> None:
        self._read: dict[str, pa.ChunkedArray] = {}
        self._written = pa.table({}), b"", ""
        self._lock = Lock()

    def read(self, folder: Path, files: Mapping[str, str]) -> pa.ChunkedArray:
        path, checksum = stored_file(folder, files, SEQUENCES), files[SEQUENCES]
        with self._lock:
            found = self._read.pop(checksum, None) or read_parquet(path, ["sequence"])["sequence"]
            # The last two are kept: those of a version and of the one before it.
            self._read = dict([*self._read.items(), (checksum, found)][-2:])
        return found

    def write(self, folder: Path, proteins: pa.Table) -> str:
        """Return the file's checksum."""
        table, path = proteins.select(["accession", "sequence"]), folder / SEQUENCES
        last, content, checksum = self._written
        if table.equals(last):
            path.write_bytes(content)
        else:
            write_parquet(path, table)
            checksum = sha256(path)
            self._written = table, path.read_bytes(), checksum
        return checksum


def write_version_files(
    folder: Path,
    version: Version,
    inputs: SplitInputs,
    pipeline: int,
    views: str,
    shared: SequenceFiles | None = None,
) -> StoredVersion:
    """The folder needs nothing else. Recipes of the same proteins have the same sequence file,
    which DVC keeps once."""
    names = pa.array(PARTITIONS)
    partitions = {f"fold_{n}": names.take(fold) for n, fold in enumerate(version.partitions, 1)}
    tables = {
        "members": version.proteins.select(_MEMBERS.names),
        "partitions": pa.table(partitions),
        "columns": version.columns if version.columns.num_columns else None,
        "values": None
        if version.kind.type == LABELS
        else pa.table({"value": version.table["target"]}),
        **{name: getattr(version, name) for name in SIDE_TABLES if len(getattr(version, name))},
    }
    files = write_tables(folder, tables)
    write_text(folder / VIEWS, views)
    files[SEQUENCES] = (shared or SequenceFiles()).write(folder, version.proteins)
    files[VIEWS] = sha256(folder / VIEWS)
    stored = StoredVersion(record=version.record, inputs=inputs, pipeline=pipeline, files=files)
    write_checked_record(folder / VERSION_RECORD, stored)
    return stored


def read_version_record(project: Project, slot: Slot) -> StoredVersion:
    """The record as it lies there, whether or not it is what params.yaml asks for."""
    path = project.version_folder(slot) / VERSION_RECORD
    if not path.is_file():
        raise NotBuilt(f"{slot.name} is not built; run `grimm repro` or `dvc pull`")
    content = read_checked_content(path)
    if stated_format(content) == 1:
        return _record_of_format_1(project, slot, parsed(StoredVersion1, content, str(path)))
    return parsed(StoredVersion, content, str(path))


def is_copy(slot: Slot, record: VersionRecord) -> bool:
    """Whether the folder of `slot` is a user's copy of another version's."""
    return slot != (record.recipe_name, record.release.name)


def read_version_files(
    project: Project, slot: Slot, stored: StoredVersion, shared: SequenceFiles | None = None
) -> Version:
    folder = project.version_folder(slot)

    def table(name: str) -> pa.Table:
        return stored_table(folder, stored.files, name)

    def has(name: str) -> bool:
        return f"{name}.parquet" in stored.files

    if stored.format_version == 1:
        members, sequences, partitions = _rows_of_format_1(project, slot, stored)
    else:
        members, sequences = (
            table("members"),
            (shared or SequenceFiles()).read(folder, stored.files),
        )
        partitions = np.array([_partition_numbers(fold) for fold in table("partitions").columns])
    members = members.cast(_MEMBERS).append_column("sequence", sequences.cast(TEXT))
    target = table("values")["value"] if has("values") else members["labels"]
    return Version(
        stored.record,
        members.set_column(1, "target", target),
        partitions,
        columns=table("columns") if has("columns") else pa.table({}),
        **{
            name: table(name).cast(schema) if has(name) else schema.empty_table()
            for name, schema in SIDE_TABLES.items()
        },
    )


def _partition_numbers(names: pa.ChunkedArray) -> Partitions:
    numbers, distinct = codes(names)
    return positions(distinct, pa.array(PARTITIONS)).astype(np.int8)[numbers]


def _record_of_format_1(project: Project, slot: Slot, stored: StoredVersion1) -> StoredVersion:
    record = stored.record
    recipe, asked = record.recipe, project.params.recipes.get(slot.recipe)
    # A recipe that named no identity got the default one where its release had no cluster ids.
    if asked and asked.identity is None and "identity" not in asked.model_fields_set:
        by_identity = recipe.clusters.lower() == "none" or "no cluster ids" in str(record.notes)
        if by_identity and recipe.identity == DEFAULT_IDENTITY:
            recipe = recipe.model_copy(update={"identity": None})
    inputs = SplitInputs(
        recipe=stated_settings(recipe),
        sources=split_sources({source.role: source.sha256 for source in record.release.sources}),
        parent=record.parent.digest if record.parent else None,
    )
    return StoredVersion(
        format_version=1, record=record, inputs=inputs, pipeline=1, files=stored.files
    )


def _rows_of_format_1(
    project: Project, slot: Slot, stored: StoredVersion
) -> tuple[pa.Table, pa.ChunkedArray, Partitions]:
    folder = project.version_folder(slot)
    release_files = read_record(StoredVersion1, folder / VERSION_RECORD).release_files
    members = stored_table(folder, stored.files, "member", _MEMBERS.names)
    source = stored_table(
        project.release_folder(slot.release), release_files, "proteins", ["accession", "sequence"]
    )
    sequences = source["sequence"].take(positions(members["accession"], source["accession"]))
    names = stored_table(folder, stored.files, "assignment", ["partition"])["partition"]
    return members, sequences, _partition_numbers(names).reshape(-1, len(members))
