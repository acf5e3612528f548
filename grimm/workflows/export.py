"""Publish a project's version as a snapshot."""

import subprocess
from pathlib import Path
from typing import cast, get_args

from grimm.base.errors import CheckFailed, GrimmError
from grimm.base.files import sha256
from grimm.model.coding import in_nucleotides
from grimm.model.records import one_of
from grimm.model.version import Version
from grimm.project.layout import Project, Slot
from grimm.project.load import load_version, release_table
from grimm.project.pins import check_pin, lift_pin, pin
from grimm.project.sources import release_files
from grimm.schemas.manifest import FileFormat, Git, Manifest, Molecule
from grimm.snapshot.output import check_output
from grimm.snapshot.write import write_snapshot
from grimm.workflows.locate import PathLike, VersionLike, load, project_slot
from grimm.workflows.verify import verify


def export_version(
    project: Project, slot: Slot, folder: Path, format: FileFormat, nucleotides: bool
) -> Manifest:
    version = load_version(project, slot)
    _check_current(project, slot, version)
    exported = version
    if nucleotides:
        coding = release_table(project, slot.release, "coding")
        if coding is None or (translated := in_nucleotides(version, coding)) is None:
            raise GrimmError(
                f"{slot.name} has no coding sequences: they come with a UniProt download, or "
                "from `grimm add-release --coding FASTA`"
            )
        exported = translated
    for each in (version, exported):
        check_pin(project, each)
    manifest = write_snapshot(exported, folder, format, _git_state(project.root))
    pin(project, version, exported)
    return manifest


def _check_current(project: Project, slot: Slot, version: Version) -> None:
    """What is published must be what params.yaml and the sources say today."""
    wanted, built = project.params.recipes[slot.recipe], version.record.recipe
    if wanted.identity is None and "identity" not in wanted.model_fields_set:
        built = built.model_copy(update={"identity": None})  # set for lack of cluster ids
    changed = [key for key, value in wanted if value != getattr(built, key)]
    parent = project.parent(slot)
    if (parent and parent.name) != (version.record.parent and version.record.parent.name):
        changed.append("previous")
    entry = project.params.releases[slot.release]
    if (project.root / entry.source).exists():  # a clone may have pulled the outputs alone
        recorded = {source.role: source.sha256 for source in version.record.release.sources}
        files, _ = release_files(project.root, slot.release, entry)
        if {role: sha256(path) for role, path in files.items()} != recorded:
            changed.append("source")
    if changed:
        raise GrimmError(
            f"{slot.name} was built before its {', '.join(changed)} changed; run `dvc repro` first"
        )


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


def export(
    version: VersionLike,
    output: PathLike,
    *,
    format: str = "tsv",
    molecule: str = "protein",
    project: PathLike | None = None,
) -> Manifest:
    """Write a snapshot. A project's version gets its digest pinned."""
    file_format = cast(FileFormat, one_of("format", format, get_args(FileFormat)))
    nucleotides = one_of("molecule", molecule, get_args(Molecule)) == "nucleotide"
    check_output(Path(output))
    if located := project_slot(version, project):
        return export_version(*located, Path(output), file_format, nucleotides)
    loaded = load(version, project=project)
    if nucleotides and loaded.record.molecule != "nucleotide":
        raise GrimmError(f"{version}: holds no coding sequences; export them from its project")
    # The new files get new checksums, so they must not vouch for a faulty snapshot.
    is_snapshot = isinstance(version, str | Path) and Path(version).is_dir()
    if is_snapshot and (faults := verify(str(version), align=False).faults):
        raise CheckFailed(f"{version}: {faults[0]}")
    git = loaded.record.git if isinstance(loaded.record, Manifest) else None
    return write_snapshot(loaded, Path(output), file_format, git)


def unpin(version: str, *, project: PathLike | None = None) -> None:
    """Let a published version's digest change."""
    lift_pin(Project.find(project), version)
