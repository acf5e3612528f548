"""What a version's project adds to its report."""

from collections.abc import Iterator

from grimm.evaluation.results import Evaluation
from grimm.model.version import Version
from grimm.project.layout import Slot
from grimm.project.load import NotBuilt, load_version, version_record
from grimm.project.scores import current_baseline
from grimm.reporting import contents
from grimm.reporting.contents import Contents, Sibling
from grimm.workflows.diff import diff
from grimm.workflows.subject import Subject


def gather(subject: Subject, evaluations: list[Evaluation], previous: Version | None) -> Contents:
    previous = previous or _previous(subject)
    return contents.gather(
        subject.version,
        *subject.nearest,
        evaluations=evaluations,
        changes=diff(previous, subject.version, baseline=False).summary() if previous else None,
        siblings=list(_siblings(subject)),
        externals=subject.externals,
        search=subject.search,
    )


def _previous(subject: Subject) -> Version | None:
    if subject.located and (slot := subject.located[0].previous(subject.located[1])):
        return load_version(subject.located[0], slot)
    return None


def _siblings(subject: Subject) -> Iterator[Sibling]:
    if not subject.located:
        return
    project, own = subject.located
    for slot in (Slot(recipe, own.release) for recipe in project.params.recipes):
        try:
            record = version_record(project, slot).record
        except NotBuilt:
            continue
        nearest = None
        if record.recipe.protocol == "random" and slot.recipe in project.params.assessed:
            nearest, _ = Subject(slot.name, search=subject.search, project=project.root).nearest
        yield Sibling(record, current_baseline(project, slot, record.digest), nearest)
