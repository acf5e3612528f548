"""A release's assessed versions, each loaded once and only if a step needs it."""

from dataclasses import replace
from functools import cached_property, lru_cache

from grimm.model.version import Version
from grimm.project.index import indexed
from grimm.project.layout import Project, Slot
from grimm.project.version_files import read_version_files
from grimm.project.versions import version_record
from grimm.similarity import Search


class AssessedRelease:
    def __init__(self, project: Project, name: str) -> None:
        self.project, self.name = project, name
        slots = [Slot(recipe, name) for recipe in project.params.assessed]
        self.records = {slot: version_record(project, slot) for slot in slots}
        # Two at a time: a release of Swiss-Prot's size has no room for all.
        self.version = lru_cache(maxsize=2)(self._load)

    def _load(self, slot: Slot) -> Version:
        return read_version_files(self.project, slot, self.records[slot])

    @cached_property
    def _indexed(self) -> Search:
        return indexed(Search(), self.project, self.name)

    def search(self, slot: Slot) -> Search:
        return replace(self._indexed, engine=self.records[slot].record.recipe.engine)
