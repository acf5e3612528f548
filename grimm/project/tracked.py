"""Outputs that DVC holds in its cache or remote, rather than in the working tree."""

import tempfile
from contextlib import suppress
from pathlib import Path

from dvc.api import DVCFileSystem
from dvc.exceptions import DvcException
from scmrepo.exceptions import SCMError

from grimm.base.errors import GrimmError
from grimm.base.files import whole_folder
from grimm.model.version import Version
from grimm.project.layout import Project
from grimm.project.load import load_version
from grimm.project.params import PARAMS


def load_at_revision(project: Project, revision: str, name: str) -> Version:
    with tempfile.TemporaryDirectory() as scratch:
        then = Project(Path(scratch))
        try:
            files = DVCFileSystem(str(project.root), rev=revision)
            files.get_file(f"/{PARAMS}", str(then.root / PARAMS))
            slot = then.slot(name)
            for folder in (then.release_folder(slot.release), then.version_folder(slot)):
                _copy_out(files, then, folder)
        except FileNotFoundError:
            raise GrimmError(
                f"{name} at {revision} is not in DVC's cache or remote: it was not committed "
                "there, or not pushed"
            ) from None
        except (DvcException, SCMError) as error:
            raise GrimmError(f"cannot read {name} at {revision}: {error}") from None
        return load_version(then, slot)


def restore_if_kept(project: Project, folder: Path) -> None:
    """Bring back a missing output that DVC still has."""
    if not folder.exists():
        with suppress(FileNotFoundError):
            _copy_out(DVCFileSystem(str(project.root)), project, folder)


def _copy_out(files: DVCFileSystem, project: Project, folder: Path) -> None:
    paths = files.ls(f"/{folder.relative_to(project.root).as_posix()}", detail=False)
    if not paths:
        raise FileNotFoundError(folder)
    with whole_folder(folder) as draft:
        for path in paths:
            files.get_file(path, str(draft / Path(path).name))
