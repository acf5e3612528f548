"""What the pipeline stores about a version: its nearest train proteins and its baselines."""

from pathlib import Path

import pyarrow as pa

from grimm.base.files import read_parquet
from grimm.core import old_formats
from grimm.project.layout import LOCK_FILE, Project, Slot
from grimm.project.stored import files_record, stored_file
from grimm.schemas.engine import Engine
from grimm.schemas.stored import StoredFiles

_NEAREST_COLUMNS = ["fold", "accession", "train_accession", "identity", "bits"]


def nearest_record(project: Project, slot: Slot, digest: str) -> StoredFiles | None:
    """The record of the nearest-train table, if there is one of the rows with that digest."""
    stored = files_record(project.nearest_record_file(slot))
    if stored is None and project.pipeline == 1:
        stored = old_formats.nearest_record(project.nearest_file(slot), project.root / LOCK_FILE)
    return stored if stored and stored.about["digest"] == digest else None


def stored_nearest(project: Project, slot: Slot, digest: str) -> tuple[pa.Table, Engine] | None:
    stored = nearest_record(project, slot, digest)
    if stored is None:
        return None
    path = project.nearest_file(slot)
    table = read_parquet(stored_file(path.parent, stored.files, path.name), _NEAREST_COLUMNS)
    return table.replace_schema_metadata(), Engine(**stored.about["engine"])


def baselines_record(project: Project, slot: Slot, digest: str) -> StoredFiles | None:
    stored = files_record(project.baselines_record_file(slot))
    if stored is None and project.pipeline == 1:
        stored = old_formats.baselines_record(project.baseline_file(slot, "json"), digest)
    return stored if stored and stored.about["digest"] == digest else None


def baseline_files(project: Project, slot: Slot, digest: str) -> list[Path]:
    """The baselines' evaluations on the rows with that digest, homology transfer first."""
    stored = baselines_record(project, slot, digest)
    folder = project.baselines_record_file(slot).parent
    files = stored.files if stored else {}
    return [stored_file(folder, files, name) for name in files if name.endswith(".json")]
