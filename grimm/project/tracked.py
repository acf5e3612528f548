"""Outputs that DVC holds in its cache or remote, rather than in the working tree."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa
from dvc.api import DVCFileSystem
from dvc.exceptions import DvcException
from dvc_data.index.index import DataIndexDirError
from scmrepo.exceptions import SCMError

from grimm.base.errors import CheckFailed, GrimmError
from grimm.base.files import cache_folder, md5, whole_file
from grimm.core.version import Version
from grimm.project.assessments import stored_nearest
from grimm.project.layout import PINS, PIPELINE_FILE, Project, Slot
from grimm.project.params import PARAMS
from grimm.project.pins import read_pins
from grimm.project.version_files import read_version_files, read_version_record
from grimm.project.versions import find_slot, tracked_version
from grimm.schemas.engine import Engine


def outputs_unlike_the_lock(project: Project) -> list[str]:
    """The outputs in the working tree that differ from those that dvc.lock names."""
    try:
        status = DVCFileSystem(str(project.root)).repo.status()
    except (DvcException, SCMError):  # without git, no other commit can have been checked out
        return []
    changes = (change for stage in status.values() for change in stage if isinstance(change, dict))
    return [
        Path(path).as_posix()
        for change in changes
        for path, state in change.get("changed outs", {}).items()
        if state == "modified"
    ]


class Revision:
    """A project as one commit holds it. Only the files that are asked for are fetched."""

    def __init__(self, repository: str, revision: str | None, *, cached: bool) -> None:
        self._place = " at ".join(filter(None, [repository, revision]))
        self._cached = cached
        self._scratch = tempfile.TemporaryDirectory()
        self._copy = Project(Path(self._scratch.name))
        with self._reading(PARAMS):
            self._files = DVCFileSystem(repository, rev=revision)
            for name in (PIPELINE_FILE, PARAMS, PINS):
                self._fetch_if_present(self._copy.root / name)
        if not self._copy.pipeline or not (self._copy.root / PARAMS).exists():
            raise GrimmError(f"{self._place}: not a GRIMM project")

    @property
    def commit(self) -> str:
        return self._files.repo.get_rev()

    def slot(self, name: str) -> Slot:
        with self._reading(name), suppress(FileNotFoundError):
            for release in self._list(self._copy.versions_folder):
                for folder in self._list(release):
                    folder.mkdir(parents=True, exist_ok=True)
        return find_slot(self._copy, name)

    def version(self, slot: Slot) -> Version:
        """The version, checked against the digest that git holds for it."""
        copy = self._copy
        with self._reading(slot.name):
            self._fetch_if_present(copy.version_metrics_file(slot.name))
            for path in self._list(copy.version_folder(slot)):
                self._fetch(path)
            stored = read_version_record(copy, slot)
            if stored.format_version == 1:
                self._fetch(copy.release_folder(slot.release) / "proteins.parquet")
        version, tracked = read_version_files(copy, slot, stored), tracked_version(copy, slot.name)
        expected = read_pins(copy).get(slot.name, tracked.digest if tracked else version.digest)
        found = version.rows_digest()
        if not expected == found == version.digest:
            raise CheckFailed(
                f"{self._place}: {slot.name} should have the digest {expected[:12]}, but its rows "
                f"have {found[:12]}"
            )
        return version

    def nearest(self, slot: Slot, digest: str) -> tuple[pa.Table, Engine] | None:
        with self._reading(slot.name):
            if self._fetch_if_present(self._copy.nearest_record_file(slot)):
                self._fetch(self._copy.nearest_file(slot))
        return stored_nearest(self._copy, slot, digest)

    @contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, DataIndexDirError):
            raise GrimmError(
                f"{what} of {self._place} is not in DVC's cache or remote: it was not committed "
                "there, or not pushed"
            ) from None
        except (DvcException, SCMError) as error:
            cause = ": ".join(str(each) for each in (error, error.__cause__) if each)
            raise GrimmError(f"cannot read {self._place}: {cause}") from None

    def _list(self, folder: Path) -> list[Path]:
        names = self._files.ls(f"/{self._copy.relative(folder)}", detail=False)
        # The names come from the repository, and must not choose a place outside the copy.
        return [folder / Path(name).name for name in names if Path(name).name not in ("", "..")]

    def _fetch_if_present(self, path: Path) -> bool:
        try:
            self._fetch(path)
        except (FileNotFoundError, DataIndexDirError):
            return False
        return True

    def _fetch(self, path: Path) -> None:
        name = f"/{self._copy.relative(path)}"
        expected = self._files.info(name).get("dvc_info", {}).get("md5", "")
        kept = cache_folder() / "repositories" / expected
        keeps = self._cached and expected.isalnum()
        path.parent.mkdir(parents=True, exist_ok=True)
        if keeps and kept.is_file() and md5(kept) == expected:
            shutil.copyfile(kept, path)
            return
        with self._files.open(name) as source, path.open("wb") as target:
            shutil.copyfileobj(source, target)
        if expected and md5(path) != expected:
            raise CheckFailed(f"{self._place}: {name[1:]} does not match its checksum in dvc.lock")
        if keeps:
            with whole_file(kept) as draft:
                shutil.copyfile(path, draft)
