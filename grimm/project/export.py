"""Publish a project's version as a snapshot."""

import subprocess
from pathlib import Path

from grimm.errors import GrimmError
from grimm.nucleotides import in_nucleotides
from grimm.project.layout import Project, Slot
from grimm.project.load import load_version, release_table
from grimm.project.pins import check_pin, set_pin
from grimm.schemas.manifest import FileFormat, Git, Manifest
from grimm.snapshot.write import write_snapshot


def export_version(
    project: Project, slot: Slot, folder: Path, format: FileFormat, nucleotides: bool
) -> Manifest:
    version = load_version(project, slot)
    check_pin(project, version)
    exported = version
    if nucleotides:
        coding = release_table(project, slot.release, "coding")
        if coding is None or (translated := in_nucleotides(version, coding)) is None:
            raise GrimmError(
                f"{slot.name} has no coding sequences: they come with a UniProt download, or "
                "from `grimm add-release --coding FASTA`"
            )
        exported = translated
    manifest = write_snapshot(exported, folder, format, _git_state(project.root))
    set_pin(project, version.name, version.digest)
    return manifest


def _git_state(root: Path) -> Git | None:
    def git(*arguments: str) -> str | None:
        run = subprocess.run(["git", *arguments], cwd=root, capture_output=True, text=True)
        return None if run.returncode else run.stdout.strip()

    try:
        changes = git("status", "--porcelain")
    except FileNotFoundError:
        return None
    if changes is None:
        return None
    return Git(commit=git("rev-parse", "--verify", "HEAD"), dirty=bool(changes))
