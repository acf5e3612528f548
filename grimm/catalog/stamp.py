"""What a catalog is built from, and the stamp that tells whether it still is."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from grimm.base.files import sha256
from grimm.project.layout import Project, Slot
from grimm.project.load import built_versions, nearest_engine
from grimm.project.scores import baseline_file, stored_files
from grimm.schemas.stored import StoredVersion

# Goes up when the catalog's tables or views change, so that old files are rebuilt.
CATALOG_LAYOUT = 1


@dataclass(frozen=True)
class Contents:
    versions: dict[Slot, StoredVersion]
    extras: dict[str, list[Path]]
    """Parquet files that go into a table as they are, by table."""
    evaluations: list[Path]
    """The baseline's, then the users'."""
    newest: list[Slot]
    """What each recipe's bare name means. It never falls back past an outdated version."""
    stamp: str


def contents_of(project: Project) -> Contents:
    versions = built_versions(project)
    extras = {
        "nearest": [
            project.nearest_file(slot)
            for slot, stored in versions.items()
            if nearest_engine(project, slot, stored.record.digest)
        ],
    }
    assessed = (slot for slot in versions if slot.recipe in project.params.assessed)
    baselines = (baseline_file(project, slot) for slot in assessed)
    evaluations = [*filter(Path.is_file, baselines), *stored_files(project)]
    newest = [slot for slot in map(project.slot, project.params.recipes) if slot in versions]
    inputs = [
        newest,
        CATALOG_LAYOUT,
        [[name, entry.previous, entry.sample] for name, entry in project.params.releases.items()],
        [stored.model_dump(mode="json") for stored in versions.values()],
        [sha256(path) for paths in (*extras.values(), evaluations) for path in paths],
    ]
    stamp = hashlib.sha256(json.dumps(inputs).encode()).hexdigest()
    return Contents(versions, extras, evaluations, newest, stamp)
