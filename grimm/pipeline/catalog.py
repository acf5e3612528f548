"""The pipeline's last stage: the catalog, its stamp, and diversity by threshold as a plot."""

import pyarrow.csv as arrow_csv

from grimm.base.files import whole_file, write_text
from grimm.catalog.query import ask
from grimm.catalog.stamp import contents_of
from grimm.project.layout import Project
from grimm.project.versions import version_record

_DIVERSITY = """
    SELECT name AS version, release, identity, clusters, largest_cluster_share, testable_labels
    FROM split WHERE recipe IN (SELECT unnest(?::VARCHAR[]))
    ORDER BY release, identity, name"""


def finish_catalog(project: Project) -> None:
    for slot in project.slots():
        version_record(project, slot)
    sweep = [name for name, recipe in project.params.recipes.items() if recipe.by_identity_alone]
    diversity = ask(project, lambda c: c.sql(_DIVERSITY, params=[sweep]).to_arrow_table())
    with whole_file(project.diversity_file) as draft, draft.open("wb") as file:
        arrow_csv.write_csv(diversity, file)
    write_text(project.catalog_stamp_file, contents_of(project).stamp + "\n")
