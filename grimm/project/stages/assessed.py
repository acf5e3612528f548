"""A release's assessed versions, each loaded once and only if a step needs it."""

from functools import cache, cached_property

from grimm.core.version import Version
from grimm.evaluation.diff_summary import Summary
from grimm.evaluation.nearest import search_for
from grimm.project.catalog.diff import changes_since
from grimm.project.index import indexed
from grimm.project.layout import Project, Slot
from grimm.project.siblings import siblings_in
from grimm.project.version_files import read_version_files
from grimm.project.versions import version_record
from grimm.reporting.contents import Sibling
from grimm.similarity import Search


class AssessedRelease:
    def __init__(self, project: Project, name: str) -> None:
        self.project, self.name = project, name
        slots = [Slot(recipe, name) for recipe in project.params.assessed]
        self.records = {slot: version_record(project, slot) for slot in slots}
        self.version = cache(self._load)

    def _load(self, slot: Slot) -> Version:
        return read_version_files(self.project, slot, self.records[slot])

    def changes(self, slot: Slot) -> Summary | None:
        """Since the same recipe's version of the previous release."""
        project, earlier = self.project, self.project.previous(slot)
        if earlier is None:
            return None
        stored = version_record(project, earlier)
        previous = read_version_files(project, earlier, stored)
        return changes_since(previous, self.version(slot))

    @cached_property
    def siblings(self) -> list[Sibling]:
        return siblings_in(self.project, self.name)

    @cached_property
    def _indexed(self) -> Search:
        return indexed(Search(), self.project, self.name)

    def search(self, slot: Slot) -> Search:
        return search_for(self.version(slot), self._indexed)
