"""The stages that fetch and read the source data."""

from grimm.base.errors import GrimmError
from grimm.base.files import sha256, write_json
from grimm.base.progress import log
from grimm.project.layout import Project
from grimm.project.releases import release_files, write_release
from grimm.schemas.params import READING
from grimm.sources.read_release import read_release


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


def check_external(project: Project, name: str) -> None:
    """DVC takes no list of files as a dependency, so later stages depend on these notes' folder."""
    from grimm.workflows.truth import read_truth

    path = project.root / project.params.external[name]
    if not path.is_file():
        raise GrimmError(f"external.{name}: {path} is not a file")
    proteins = len(read_truth(path, sequences=True).proteins)
    write_json(project.external_file(name), {"proteins": proteins, "sha256": sha256(path)})
