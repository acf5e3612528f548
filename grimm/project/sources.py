"""From a release's entry in params.yaml to its files."""

import json
from pathlib import Path

from grimm.base.errors import GrimmError
from grimm.schemas.params import ReleaseFiles
from grimm.sources.release import Release, read_release

ROLES = ("proteins", "labels", "clusters", "uniref", "enzyme", "coding")
SAMPLE_NOTE = (
    "This is a sample for trying GRIMM, not a UniProt release: its sequences are from Swiss-Prot "
    "2014_01, its EC numbers are derived from GO terms, and its clusters stand in for UniRef50."
)


def release_from(root: Path, name: str, entry: ReleaseFiles) -> Release:
    files, notes = release_files(root, name, entry)
    return read_release(name, files, license=entry.license, credit=entry.credit, notes=notes)


def release_files(root: Path, name: str, entry: ReleaseFiles) -> tuple[dict[str, Path], list[str]]:
    """The files by role, and what a reader of the release should know about them."""
    source = root / entry.source
    named = {role: file for role in ROLES if (file := getattr(entry, role))}
    notes = [SAMPLE_NOTE] if entry.sample else []
    if source.is_dir():
        files = {}
        if (source / "download.json").exists():
            record = json.loads((source / "download.json").read_bytes())
            files = {role: source / file for role, file in record["files"].items()}
            notes.append(record["clusters"])
        files |= {role: source / file for role, file in named.items()}
        if "proteins" not in files:
            raise GrimmError(
                f"releases.{name}: {entry.source} is a folder, so `proteins` must name a file in it"
            )
    else:
        files = {"proteins": source}
    # DVC watches `source` alone, and would miss a change to a file elsewhere.
    for role, file in named.items():
        if not source.is_dir() or Path(file).is_absolute() or ".." in Path(file).parts:
            raise GrimmError(f"releases.{name}.{role}: {file} must be inside a `source` folder")
    return files, notes
