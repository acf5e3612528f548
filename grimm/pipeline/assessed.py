"""A release's assessed versions, each loaded once and only if a step needs it."""

from dataclasses import replace
from functools import cache, cached_property

from grimm.model.version import Version
from grimm.project.index import indexed
from grimm.project.layout import Project, Slot
from grimm.project.version_files import SequenceFiles, read_version_files
from grimm.project.versions import version_record
from grimm.reporting.contents import Sibling
from grimm.similarity import Search
from grimm.workflows.report import siblings_in


class AssessedRelease:
    def __init__(self, project: Project, name: str) -> None:
        self.project, self.name = project, name
        slots = [Slot(recipe, name) for recipe in project.params.assessed]
        self.records = {slot: version_record(project, slot) for slot in slots}
        self._sequences = SequenceFiles()
        self.version = cache(self._load)

    def _load(self, slot: Slot) -> Version:
        return read_version_files(self.project, slot, self.records[slot], self._sequences)

    def previous(self, slot: Slot) -> Version | None:
        """The same recipe on the previous release."""
        project, earlier = self.project, self.project.previous(slot)
        if earlier is None:
            return None
        return read_version_files(
            project, earlier, version_record(project, earlier), self._sequences
        )

    @cached_property
    def siblings(self) -> list[Sibling]:
        return siblings_in(self.project, self.name)

    @cached_property
    def _indexed(self) -> Search:
        return indexed(Search(), self.project, self.name)

    def search(self, slot: Slot) -> Search:
        return replace(self._indexed, engine=self.records[slot].record.recipe.engine)
