"""The stages that fetch and read the source data."""

from grimm.base.progress import log
from grimm.project.layout import Project
from grimm.project.releases import release_files, write_release
from grimm.schemas.params import READING
from grimm.sources.release import read_release


def download_release(project: Project, name: str) -> None:
    from grimm.project.tracked import restore
    from grimm.remote import fetch_release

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
