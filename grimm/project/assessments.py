"""What the pipeline stores about a version: its nearest train proteins and its baselines."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from grimm.base.files import read_parquet, sha256, write_parquet
from grimm.base.progress import log
from grimm.project.layout import LOCK_FILE, Project, Slot
from grimm.project.stored import files_record, stored_file, write_files_record
from grimm.schemas.engine import Engine
from grimm.schemas.stored import StoredFiles

_NEAREST_COLUMNS = ["fold", "accession", "train_accession", "identity", "bits"]


def nearest_record_file(project: Project, slot: Slot) -> Path:
    return project.nearest_file(slot).with_suffix(".json")


def baselines_record_file(project: Project, slot: Slot) -> Path:
    return project.baseline_file(slot, "files.json")


def write_nearest(
    project: Project, slot: Slot, digest: str, inputs: str, table: pa.Table, engine: Engine
) -> None:
    path = project.nearest_file(slot)
    write_parquet(path, table)
    record = nearest_record_file(project, slot)
    write_files_record(record, inputs, [path], digest=digest, engine=asdict(engine))


def nearest_record(project: Project, slot: Slot, digest: str) -> StoredFiles | None:
    """The record of the nearest-train table, if there is one of the rows with that digest."""
    stored = files_record(nearest_record_file(project, slot))
    if stored is None and project.pipeline == 1:
        stored = _nearest_of_format_1(project, slot)
    return stored if stored and stored.about["digest"] == digest else None


def stored_nearest(project: Project, slot: Slot, digest: str) -> tuple[pa.Table, Engine] | None:
    stored = nearest_record(project, slot, digest)
    if stored is None:
        return None
    path = project.nearest_file(slot)
    table = read_parquet(stored_file(path.parent, stored.files, path.name), _NEAREST_COLUMNS)
    return table.replace_schema_metadata(), Engine(**stored.about["engine"])


def baselines_record(project: Project, slot: Slot, digest: str) -> StoredFiles | None:
    stored = files_record(baselines_record_file(project, slot))
    if stored is None and project.pipeline == 1:
        stored = _baselines_of_format_1(project, slot, digest)
    return stored if stored and stored.about["digest"] == digest else None


def baseline_files(project: Project, slot: Slot, digest: str) -> list[Path]:
    """The baselines' evaluations on the rows with that digest, homology transfer first."""
    stored = baselines_record(project, slot, digest)
    folder = baselines_record_file(project, slot).parent
    files = stored.files if stored else {}
    return [stored_file(folder, files, name) for name in files if name.endswith(".json")]


def _nearest_of_format_1(project: Project, slot: Slot) -> StoredFiles | None:
    """Only dvc.lock has the checksum of such a file."""
    path, lock = project.nearest_file(slot), project.root / LOCK_FILE
    if not path.is_file() or not lock.is_file():
        return None
    content = path.read_bytes()
    if hashlib.md5(content, usedforsecurity=False).hexdigest().encode() not in lock.read_bytes():
        log.warning("%s is left out: it is not the file that %s names", path, LOCK_FILE)
        return None
    about = json.loads(pq.read_schema(pa.BufferReader(content)).metadata[b"grimm"])
    return StoredFiles(inputs="", about=about, files={path.name: sha256(path)})


def _baselines_of_format_1(project: Project, slot: Slot, digest: str) -> StoredFiles | None:
    path = project.baseline_file(slot, "json")
    if not path.is_file() or digest.encode() not in path.read_bytes():
        return None
    return StoredFiles(inputs="", about={"digest": digest}, files={path.name: sha256(path)})
