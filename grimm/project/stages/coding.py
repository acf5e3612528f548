"""The stage that fetches a downloaded release's coding sequences. No protein stage waits for it."""

from grimm.base.files import sha256
from grimm.project.layout import Project, Slot
from grimm.project.pins import coding_is_pinned
from grimm.project.releases import coding_record_file, load_release, load_with_coding
from grimm.project.stages.versions import check_coding_pin
from grimm.project.stored import write_files_record, write_tables
from grimm.project.tracked import restore
from grimm.project.versions import load_version
from grimm.remote import fetch_coding_sequences
from grimm.schemas.manifest import Source
from grimm.sources.coding import read_coding


def download_coding(project: Project, name: str) -> None:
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
            check_coding_pin(project, load_version(project, slot), load_with_coding(project, name))
