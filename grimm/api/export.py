"""`grimm export` and `grimm unpin`."""

import subprocess
from dataclasses import replace
from pathlib import Path

from grimm.api.locate import PathLike, VersionLike, locate
from grimm.api.verify import verify
from grimm.base.errors import CheckFailed, GrimmError
from grimm.core.coding import in_nucleotides
from grimm.core.records import one_of
from grimm.core.version import Version
from grimm.project.layout import PINS, Project, Slot
from grimm.project.pins import check_pin, lift_pin, pin
from grimm.project.releases import load_with_coding
from grimm.project.versions import version_record
from grimm.schemas.manifest import FILE_FORMATS, Git, Manifest
from grimm.snapshot.blind import check_challenge_folder, write_challenge
from grimm.snapshot.write import check_output, write_snapshot


def export(
    version: VersionLike,
    output: PathLike,
    *,
    format: str = "tsv",
    molecule: str | None = None,
    blind: bool = False,
    fold: int | None = None,
    columns: str | list[str] | None = None,
    force: bool = False,
    project: PathLike | None = None,
) -> Manifest:
    """Write a snapshot. A project's version gets its digest pinned.

    With `molecule="nucleotide"`, a version of proteins is written as its coding sequences.
    With `blind`, one `fold` becomes a challenge: `public/` has no test label and, of the user's
    columns, only `columns`; `private/` is the snapshot that scores it. Its manifest is returned.
    """
    file_format = one_of("format", format, FILE_FORMATS)
    molecule = molecule and one_of("molecule", molecule, ("protein", "nucleotide"))
    folder = Path(output)
    if blind:
        if file_format != "tsv" or molecule or force:
            raise GrimmError("--blind takes no --format, --molecule or --force")
        check_challenge_folder(folder)
    elif fold is not None or columns is not None:
        raise GrimmError("--fold and --columns need --blind")
    else:
        check_output(folder)

    def write(exported: Version, git: Git | None) -> Manifest:
        if blind:
            return write_challenge(
                exported, folder, 1 if fold is None else fold, columns or "none", git
            )
        return write_snapshot(exported, folder, file_format, git, force=force)

    located = locate(version, project)
    loaded = located.version
    as_coding = molecule not in (None, loaded.record.molecule)
    if as_coding and molecule == "protein":
        raise GrimmError(f"{version}: holds nucleotides, and GRIMM does not translate them")

    if located.project and located.slot:
        version_record(located.project, located.slot, read_sources=True)
        exported = _coding_sequences(located.project, located.slot, loaded) if as_coding else loaded
        for each in (loaded, exported):
            check_pin(located.project, each.name, each.digest, coding=each.is_coding)
        manifest = write(exported, _git_state(located.project.root))
        pin(located.project, loaded, exported)
        return manifest

    if as_coding:
        raise GrimmError(f"{version}: holds no coding sequences; export them from its project")
    git = Git(commit=located.commit, dirty=False) if located.commit else None
    if isinstance(loaded.record, Manifest):
        git = loaded.record.git
        # The new files get new checksums, so they must not vouch for a faulty snapshot.
        if not isinstance(version, Version) and (faults := verify(version, align=False).faults):
            raise CheckFailed(f"{version}: {faults[0]}")
    return write(loaded, git)


def unpin(version: str, *, project: PathLike | None = None) -> None:
    """Let a published version's digest change."""
    lift_pin(Project.find(project), version)


def _coding_sequences(project: Project, slot: Slot, version: Version) -> Version:
    if slot.release not in project.params.releases:
        raise GrimmError(f"{slot.name}: its coding sequences left the project with its release")
    release = load_with_coding(project, slot.release)
    # Coding sequences that came after the split have a source and a credit of their own.
    credited = replace(
        version, record=version.record.model_copy(update={"release": release.origin})
    )
    coding = None if release.coding is None else in_nucleotides(credited, release.coding)
    if coding is None:
        raise GrimmError(
            f"{slot.name} has no coding sequences: they come with a UniProt download, or "
            "from `grimm add-release --coding FASTA`"
        )
    return coding


def _git_state(root: Path) -> Git | None:
    def git(*arguments: str) -> str | None:
        run = subprocess.run(["git", *arguments], cwd=root, capture_output=True)
        return None if run.returncode else run.stdout.decode(errors="replace").strip()

    # An export changes the pins, and must not make the next export of the same version differ.
    paths = ("--", ".", f":(exclude){PINS}")
    try:
        changes = git("status", "--porcelain", *paths)
    except FileNotFoundError:
        return None
    if changes is None:
        return None
    return Git(commit=git("log", "-1", "--format=%H", *paths) or None, dirty=bool(changes))
