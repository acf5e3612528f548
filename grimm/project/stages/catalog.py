"""The pipeline's last stage: the catalog and its stamp."""

from grimm.base.files import write_text
from grimm.project.catalog.query import ask, connect
from grimm.project.layout import Project
from grimm.project.stored import is_forced
from grimm.project.versions import version_record


def finish_catalog(project: Project) -> None:
    for slot in project.slots():
        version_record(project, slot)
    if is_forced():
        connect(project, rebuild=True).close()
    stamp = ask(project, lambda catalog: catalog.sql("FROM stamp").fetchall()[0][0])
    write_text(project.catalog_stamp_file, stamp + "\n")
