"""The versions of one release that a report compares: the sweep, and a random split."""

from typing import NamedTuple

from grimm.project.assessments import stored_nearest
from grimm.project.layout import Project, Slot
from grimm.project.scores import stored_homology
from grimm.project.stored import NotBuilt
from grimm.project.versions import version_record
from grimm.reporting.contents import Sibling


class SiblingSlots(NamedTuple):
    """The versions that a report draws on: the sweep, and a split that ignores clusters."""

    shown: list[Slot]
    assessed: list[Slot]
    """Only their results are read. A recipe that is no longer assessed can have left files."""


def sibling_slots(project: Project, release: str) -> SiblingSlots:
    shown = [
        Slot(name, release)
        for name, recipe in project.params.recipes.items()
        if recipe.by_identity_alone or not recipe.scheme.keeps_clusters
    ]
    return SiblingSlots(shown, [slot for slot in shown if slot.recipe in project.params.assessed])


def siblings_in(project: Project, release: str) -> list[Sibling]:
    """The siblings that are built, with their stored results."""
    siblings, slots = [], sibling_slots(project, release)
    for slot in slots.shown:
        try:
            record = version_record(project, slot).record
        except NotBuilt:
            continue
        is_assessed = slot in slots.assessed
        if record.recipe.scheme.keeps_clusters:
            baseline = stored_homology(project, slot, record.digest) if is_assessed else None
            siblings.append(Sibling(record, baseline=baseline))
        elif is_assessed and (stored := stored_nearest(project, slot, record.digest)):
            table, _ = stored
            siblings.append(Sibling(record, nearest=table))
    return siblings
