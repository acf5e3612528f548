"""The stage that writes the reports."""

from grimm.base.files import whole_folder, write_json, write_text
from grimm.project.layout import Project, Slot
from grimm.project.scores import current_baseline
from grimm.reporting.page import render
from grimm.workflows.report_contents import gather
from grimm.workflows.subject import Subject


def build_reports(project: Project, release: str) -> None:
    """With the baseline alone, so that storing a result does not put the stage out of date."""
    with whole_folder(project.data / "reports" / release) as draft:
        write_json(draft / "_index.json", project.params.assessed)  # DVC keeps no empty folder
        for slot in (Slot(recipe, release) for recipe in project.params.assessed):
            subject = Subject(slot.name, project=project.root)
            baseline = current_baseline(project, slot, subject.version.digest)
            material = gather(subject, [baseline] if baseline else [], None)
            write_text(draft / f"{slot.recipe}.html", render(material))
