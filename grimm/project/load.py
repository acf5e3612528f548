"""Read what a project's stages have written."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from grimm.base.arrays import codes, positions
from grimm.base.errors import GrimmError
from grimm.base.files import read_parquet, sha256
from grimm.base.progress import log
from grimm.model.records import read_record
from grimm.model.version import PARTITIONS, SIDE_TABLES, Version
from grimm.project.layout import Project, Slot
from grimm.schemas.stored import StoredRelease, StoredVersion
from grimm.similarity import EngineRecord
from grimm.sources.release import Release

RELEASE_RECORD = "release.json"
VERSION_RECORD = "version.json"


class NotBuilt(GrimmError):
    """A stage's output is missing."""


class Outdated(NotBuilt):
    """A version was built from something that has changed since."""


def release_record(project: Project, release: str) -> StoredRelease:
    path = project.release_folder(release) / RELEASE_RECORD
    if not path.is_file():
        raise NotBuilt(f"the release {release} is not built; run `dvc repro` or `dvc pull`")
    return read_record(StoredRelease, path)


def version_record(project: Project, slot: Slot) -> StoredVersion:
    path = project.version_folder(slot) / VERSION_RECORD
    if not path.is_file():
        raise NotBuilt(f"{slot.name} is not built; run `dvc repro` or `dvc pull`")
    stored = read_record(StoredVersion, path)
    if stored.release_files != release_record(project, slot.release).files:
        raise Outdated(f"{slot.name} is older than its release; run `dvc repro`")
    parent, continued = project.parent(slot), stored.record.parent
    if not (parent and continued and project.version_folder(parent).is_dir()):
        return stored
    if version_record(project, parent).record.digest != continued.digest:
        raise Outdated(f"{slot.name} is older than {parent.name}; run `dvc repro`")
    return stored


def built_versions(project: Project) -> dict[Slot, StoredVersion]:
    built, unbuilt = {}, []
    for slot in project.slots():
        try:
            built[slot] = version_record(project, slot)
        except Outdated as outdated:
            log.warning("%s is left out: %s", slot.name, outdated)
        except NotBuilt:
            unbuilt.append(slot.name)
    if not built:
        raise NotBuilt(f"{project.root}: no version is built; run `dvc repro` or `dvc pull`")
    if unbuilt:
        log.warning("Not built yet: %s. Run `dvc repro`.", ", ".join(unbuilt))
    return built


def stored_file(folder: Path, files: dict[str, str], name: str) -> Path:
    path = folder / name
    if not path.is_file() or sha256(path) != files.get(name):
        raise GrimmError(f"{path}: missing or damaged; `dvc repro` restores it")
    return path


def stored_table(
    folder: Path, files: dict[str, str], name: str, columns: list[str] | None = None
) -> pa.Table:
    return read_parquet(stored_file(folder, files, f"{name}.parquet"), columns)


def release_table(
    project: Project, release: str, name: str, columns: list[str] | None = None
) -> pa.Table | None:
    files = release_record(project, release).files
    if f"{name}.parquet" not in files:
        return None
    return stored_table(project.release_folder(release), files, name, columns)


def load_release(project: Project, release: str) -> Release:
    tables = ("proteins", "dropped", "enzyme", "coding")
    origin = release_record(project, release).origin
    return Release(origin, *(release_table(project, release, name) for name in tables))


def load_version(project: Project, slot: Slot) -> Version:
    stored, folder = version_record(project, slot), project.version_folder(slot)
    members = stored_table(folder, stored.files, "member", ["accession", "labels", "cluster"])
    source = stored_table(
        project.release_folder(slot.release),
        stored.release_files,
        "proteins",
        ["accession", "sequence"],
    )
    sequences = source["sequence"]
    if len(source) != len(members):
        sequences = sequences.take(positions(members["accession"], source["accession"]))
    numbers, names = codes(stored_table(folder, stored.files, "assignment", ["partition"])[0])
    partitions = positions(names, pa.array(PARTITIONS)).astype("int8")[numbers]
    labels = members["labels"].cast(pa.list_(pa.string()))
    return Version(
        stored.record,
        members.set_column(1, "labels", labels).append_column("sequence", sequences),
        partitions.reshape(-1, len(members)),
        **{
            name: stored_table(folder, stored.files, name).cast(schema)
            for name, schema in SIDE_TABLES.items()
        },
    )


def nearest_engine(project: Project, slot: Slot, digest: str) -> EngineRecord | None:
    """What made the version's nearest-train table; None if it has no current one."""
    try:
        with project.nearest_file(slot).open("rb") as file:
            about = json.loads(pq.read_schema(file).metadata[b"grimm"])
    except (OSError, pa.ArrowException):
        return None
    return EngineRecord(**about["engine"]) if about["digest"] == digest else None
