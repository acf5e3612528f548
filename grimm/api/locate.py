"""Find a version by what a user calls it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import pyarrow as pa

from grimm.base.errors import GrimmError
from grimm.core.version import Version
from grimm.project.assessments import stored_nearest
from grimm.project.layout import Project, Slot
from grimm.project.versions import find_slot, load_version, matching_slots
from grimm.schemas.engine import Engine
from grimm.snapshot.read import read_snapshot

# Only what aligns imports the similarity search, so that loading a version does not wait for it.
if TYPE_CHECKING:
    from grimm.similarity import Search

PathLike: TypeAlias = str | Path
VersionLike: TypeAlias = Version | str | Path
Nearest: TypeAlias = tuple[pa.Table, Engine]

_GIT_URL = re.compile(r"[a-z][a-z0-9+]+://|[\w.-]+@[\w.-]+:")


@dataclass(frozen=True)
class Located:
    """A version, and its place in a project on this machine if it has one."""

    version: Version
    project: Project | None = None
    slot: Slot | None = None
    stored_nearest: Callable[[], Nearest | None] = lambda: None
    commit: str | None = None
    """The commit that the version was read from, if not from a working tree."""

    def search(self, search: "Search | None") -> "Search":
        """`search` with the version's engine, and with the release's index if there is one."""
        from grimm.evaluation.nearest import search_for
        from grimm.project.index import indexed

        search = search_for(self.version, search)
        if search.index or self.project is None or self.slot is None:
            return search
        return indexed(search, self.project, self.slot.release)

    def nearest(self, search: "Search | None") -> Nearest:
        """The nearest-train table that the pipeline stored, or else a new one."""
        from grimm.evaluation.nearest import nearest_train
        from grimm.similarity import RULE

        wanted = search.engine if search else None
        if stored := self.stored_nearest():
            _, engine = stored
            if engine.rule == RULE and wanted in (None, engine.name):
                return stored
        return nearest_train(self.version, self.search(search))


def load(version: VersionLike, *, project: PathLike | None = None) -> Version:
    """A version by name, by recipe (its newest release), as `REVISION:name`, or from a snapshot.

    `project` is a project's folder or the URL of its git repository.
    """
    return locate(version, project).version


def locate(version: VersionLike, project: PathLike | None = None) -> Located:
    """A version's name wins over a folder of that name, which `./name` reaches."""
    if isinstance(version, Version):
        return Located(version)
    is_name = isinstance(version, str) and version.replace("_", "").isalnum()
    exists = Path(version).exists()
    revision, _, name = str(version).rpartition(":")
    if project and is_repository(project) and (is_name or not exists):
        return _in_repository(str(project), revision or None, name, cached=True)
    if is_name:
        found = Project.find(project) if project else Project.around()
        if found and (not exists or matching_slots(found, name)):
            return _in_project(found, find_slot(found, name))
    if exists:
        return Located(read_snapshot(Path(version)))
    if revision and not Path(version).is_absolute():  # C:\split names no revision
        return _in_repository(str(Project.find(project).root), revision, name, cached=False)
    hint = "" if Project.around() else ", and this is no GRIMM project (`grimm init DIR` makes one)"
    raise GrimmError(f"{version}: there is no such snapshot folder{hint}")


def is_repository(project: PathLike) -> bool:
    """Whether `project` is a git URL or a bare repository, rather than a working tree."""
    folder = Path(project)
    bare = (folder / "HEAD").is_file() and (folder / "objects").is_dir()
    return bare or _GIT_URL.match(str(project)) is not None


def _in_project(project: Project, slot: Slot) -> Located:
    version = load_version(project, slot)
    return Located(version, project, slot, partial(stored_nearest, project, slot, version.digest))


def _in_repository(repository: str, revision: str | None, name: str, *, cached: bool) -> Located:
    from grimm.project.tracked import Revision

    commit = Revision(repository, revision, cached=cached)
    slot = commit.slot(name)
    version = commit.version(slot)
    nearest = partial(commit.nearest, slot, version.digest)
    return Located(version, stored_nearest=nearest, commit=commit.commit)
