"""The figures of the threshold sweep, which `dvc plots` draws."""

import pyarrow as pa
import pyarrow.csv as arrow_csv

from grimm.base.arrays import sorted_by
from grimm.base.files import whole_file
from grimm.project.layout import Project
from grimm.project.version_files import read_version_record

_COLUMNS = pa.schema(
    {
        "version": pa.string(),
        "release": pa.string(),
        "identity": pa.float64(),
        "clusters": pa.int64(),
        "largest_cluster_share": pa.float64(),
        "testable_labels": pa.int64(),
    }
)


def write_diversity(project: Project) -> None:
    recipes = project.params.recipes
    sweep = (slot for slot in project.slots() if recipes[slot.recipe].by_identity_alone)
    records = (read_version_record(project, slot).record for slot in sweep)
    rows = [
        {"version": record.name, "release": record.release.name, "identity": record.recipe.identity}
        | record.counts.model_dump()
        for record in records
    ]
    table = sorted_by(pa.Table.from_pylist(rows, _COLUMNS), "release", "identity", "version")
    with whole_file(project.diversity_file) as draft, draft.open("wb") as file:
        arrow_csv.write_csv(table, file)
