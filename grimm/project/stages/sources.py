"""The stages that fetch and read the source data: releases, coding sequences and test sets."""

from grimm.base.errors import GrimmError
from grimm.base.files import sha256
from grimm.base.progress import log
from grimm.core import old_formats
from grimm.core.table import Table
from grimm.evaluation.truth import Truth, recipe_columns, truth_of
from grimm.project.layout import Project, Slot
from grimm.project.pins import check_coding_pin, coding_is_pinned
from grimm.project.releases import (
    coding_record_file,
    load_release,
    load_with_coding,
    release_files,
    write_release,
)
from grimm.project.stored import is_own_record, restore, write_files_record, write_tables
from grimm.project.versions import load_version
from grimm.remote import fetch_coding_sequences, fetch_release
from grimm.schemas.manifest import Source
from grimm.schemas.params import READING
from grimm.sources.coding import read_coding
from grimm.sources.release import read_release
from grimm.sources.roles import read_sequences


def download_release(project: Project, name: str) -> None:
    folder = project.download_folder(name)
    if not folder.exists():
        restore(project, folder)  # its UniRef ids cannot be fetched a second time
    fetch_release(name, folder, project.params.downloads[name], project.params.servers)


def build_release(project: Project, name: str) -> None:
    files, notes = release_files(project, name)
    settings = project.params.releases[name].model_dump(include={*READING, "license", "credit"})
    release = read_release(name, files, notes=notes, **settings)
    write_release(project, release)
    log.info("%s: %s sequences", name, f"{len(release.proteins):,}")


def download_coding(project: Project, name: str) -> None:
    """A stage of its own, so that no protein stage waits for ENA."""
    folder, params = project.release_coding_folder(name), project.params
    record = coding_record_file(project, name)
    if not folder.exists():
        restore(project, folder)
    release = load_release(project, name) if name in params.releases else None
    fasta = None
    if release and release.coding is None:
        fasta = fetch_coding_sequences(
            name, project.download_folder(name), folder, params.downloads[name], params.servers
        )
    if release is None or fasta is None:
        write_files_record(record, "", [])
        return
    source = Source(role="coding", name=fasta.name, release=name, sha256=sha256(fasta))
    files = write_tables(
        folder, {"coding": read_coding(fasta, release.proteins_with("coding_ids"))}
    )
    paths = [folder / file for file in files]
    write_files_record(record, source.sha256, paths, source=source.model_dump())
    for slot in (Slot(recipe, name) for recipe in params.recipes):
        if coding_is_pinned(project, slot):
            check_coding_pin(
                project, load_version(project, slot), load_with_coding(project, name).coding
            )


def check_external(project: Project, name: str) -> None:
    """Check an external test set, and leave a note of its checksum.

    DVC takes no list of files as a dependency, so later stages depend on the notes' folder.
    """
    path = project.root / project.params.external[name]
    if not path.is_file():
        raise GrimmError(f"external.{name}: {path} is not a file")
    note = project.external_file(name)
    if note.exists() and not (
        is_own_record(project.data, note) or old_formats.is_external_note(note)
    ):
        raise GrimmError(f"{note}: the build needs this name for a note on {name}; move it away")
    truth = _truth(project, read_sequences(path))
    proteins = len(truth.proteins) + len(truth.unlabelled)
    write_files_record(note, sha256(path), [], proteins=proteins)


def _truth(project: Project, table: Table) -> Truth:
    """From the column that a recipe names as its target, or else from a usual one."""
    for recipe in project.params.recipes.values():
        if columns := recipe_columns(table, recipe):
            kind = recipe.kind or ("number" if recipe.target else None)
            return truth_of(table, columns, kind, sequences=True)
    return truth_of(table, sequences=True)
