"""The pipeline's last stage: the catalog and its stamp."""

from grimm.base.files import write_text
from grimm.project.catalog.query import ask
from grimm.project.layout import Project
from grimm.project.versions import version_record


def finish_catalog(project: Project) -> None:
    for slot in project.slots():
        version_record(project, slot)
    stamp = ask(project, lambda catalog: catalog.sql("FROM stamp").fetchall()[0][0])
    write_text(project.catalog_stamp_file, stamp + "\n")
