"""A version's SQL views."""

from grimm.schemas.manifest import VersionRecord
from grimm.schemas.params import check_name


def version_views(schema: str, record: VersionRecord, nucleotides: bool) -> str:
    # Checked names hold nothing that SQL would need escaped.
    name = f"{check_name(record.recipe_name)}_{check_name(record.release.name)}"
    ours = f"WHERE split = '{name}'"
    views = {
        "dropped": f"SELECT line, accession, reason FROM main.dropped {ours}",
        "nearest": f"SELECT * EXCLUDE (split) FROM main.nearest {ours}",
        "new_proteins": f"SELECT * EXCLUDE (split) FROM main.new_proteins {ours}",
    }
    for partition in (*record.recipe.partitions, "excluded"):
        hidden = "split, partition" if partition == "excluded" else "split, partition, reason"
        rows = f"{ours} AND partition = '{partition}'"
        views[partition] = f"SELECT * EXCLUDE ({hidden}) FROM main.placement {rows}"
        if nucleotides:
            views[f"nucleotide_{partition}"] = (
                f"SELECT * EXCLUDE ({hidden}) FROM main.coding_placement {rows}"
            )
    statements = (
        f'CREATE VIEW "{schema}".{view} AS\n    {query};' for view, query in views.items()
    )
    return "\n".join([f'CREATE SCHEMA "{schema}";', *statements, ""])
