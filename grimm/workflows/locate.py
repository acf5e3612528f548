"""Find a version by what a user calls it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa

from grimm.analysis.nearest import nearest_train
from grimm.base.errors import GrimmError
from grimm.base.files import read_parquet
from grimm.model.version import Version
from grimm.project.layout import Project, Slot
from grimm.project.load import load_version, nearest_engine
from grimm.similarity import EngineRecord, Search
from grimm.snapshot.read import read_snapshot

PathLike: TypeAlias = str | Path
VersionLike: TypeAlias = Version | str | Path


@dataclass(frozen=True)
class Located:
    """A version, and its place in a project on this machine if it has one."""

    version: Version
    project: Project | None = None
    slot: Slot | None = None

    def search(self, search: Search | None) -> Search:
        """`search` with the recipe's engine and the release's index, where there are such."""
        search = search or Search()
        if self.project is None:
            return search
        return replace(search, engine=search.engine or self.version.record.recipe.engine)

    def nearest(self, search: Search | None) -> tuple[pa.Table, EngineRecord]:
        """The nearest-train table that the pipeline stored, or else a new one."""
        root = self.project.root if self.project else None
        named = self.slot.name if self.slot else self.version
        return load_nearest(named, self.version, self.search(search), root)


def locate(version: VersionLike, project: PathLike | None = None) -> Located:
    return Located(load(version, project=project), *(project_slot(version, project) or ()))


def project_slot(version: VersionLike, project: PathLike | None) -> tuple[Project, Slot] | None:
    """The project's version that `version` names, if it names one.

    A version's name wins over a folder of that name, which `./name` reaches.
    """
    if not isinstance(version, str) or not version.replace("_", "").isalnum():
        return None
    found = Project.find(project) if project else Project.around()
    if found is None:
        return None
    named = any(version.lower() in (slot.name, slot.recipe) for slot in found.slots())
    return (found, found.slot(version)) if named or not Path(version).exists() else None


def load(version: VersionLike, *, project: PathLike | None = None) -> Version:
    """A version by name, by recipe (its newest release), as `REVISION:name`, or from a snapshot."""
    if isinstance(version, Version):
        return version
    if located := project_slot(version, project):
        return load_version(*located)
    if Path(version).exists():
        return read_snapshot(Path(version))
    revision, _, name = str(version).rpartition(":")
    if revision:
        from grimm.project.tracked import load_at_revision

        return load_at_revision(Project.find(project), revision, name)
    hint = "" if Project.around() else ", and this is no GRIMM project (`grimm init DIR` makes one)"
    raise GrimmError(f"{version}: there is no such snapshot folder{hint}")


def load_nearest(
    named: VersionLike, version: Version, search: Search | None, project: PathLike | None
) -> tuple[pa.Table, EngineRecord]:
    """The nearest-train table that the pipeline stored, or else a new one."""
    search = search or Search()
    if located := project_slot(named, project):
        engine = nearest_engine(*located, version.digest)
        if engine and search.engine in (None, engine.name):
            table = read_parquet(located[0].nearest_file(located[1]))
            return table.drop_columns("split").replace_schema_metadata(), engine
    return nearest_train(version, search)
