"""A version's SQL views."""

from collections.abc import Sequence

from grimm.core.version import Version, free_names, key_columns
from grimm.schemas.manifest import VersionRecord

_OWN_COLUMNS = ("fold", "accession", "labels", "cluster", "sequence", "reason")


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def version_views(record: VersionRecord, nucleotides: bool, *, coding: bool = False) -> str:
    """The views of the partitions. They select from the version's `proteins_view`.

    `nucleotides` adds those of its coding sequences; `coding` says that its rows are such.
    """
    schema = identifier(record.name)
    ours, proteins = f"WHERE split = {literal(record.name)}", f"{schema}.proteins"
    views = {
        "dropped": f"SELECT line, accession, reason FROM main.dropped {ours}",
        "links": f"SELECT * EXCLUDE (split) FROM main.link {ours}",
        "nearest": f"SELECT * EXCLUDE (split) FROM main.nearest {ours}",
        "new_proteins": f"SELECT * EXCLUDE (split) FROM main.new_proteins {ours}",
    }
    placed = f"main.assignment a JOIN {proteins} p USING (accession)"
    if coding:
        placed = f"main.coding_assignment a JOIN {proteins} p USING (accession, coding_id)"
    for partition in (*record.recipe.partitions, "excluded"):
        reason = ", a.reason" if partition == "excluded" else ""
        rows = f"WHERE a.split = {literal(record.name)} AND a.partition = '{partition}'"
        views[partition] = f"SELECT a.fold, p.*{reason} FROM {placed}\n    {rows}"
        if nucleotides:
            views[f"nucleotide_{partition}"] = (
                f"SELECT a.* EXCLUDE (split, partition, reason){reason}"
                f" FROM main.coding_placement a\n    {rows}"
            )
    statements = (f"CREATE VIEW {schema}.{view} AS\n    {query};" for view, query in views.items())
    return "\n".join([f"CREATE SCHEMA IF NOT EXISTS {schema};", *statements, ""])


def proteins_view(version: Version, carried: str | None) -> str:
    """The view of `version.rows`. `carried` is the table of its keys and the user's columns."""
    keys = key_columns(version.proteins)
    taken = [*_OWN_COLUMNS, *version.proteins.column_names]
    target, users = "m.labels", version.columns.column_names
    if version.record.target:
        name, *users = _sql_names([version.record.target, *users], taken)
        target = f"m.value AS {identifier(name)}"
    else:
        users = _sql_names(users, taken)
    columns = ["m.accession", target, "m.cluster", "s.residues AS sequence"]
    source = "main.member m JOIN main.sequence s ON s.id = m.sequence_id"
    if version.is_coding:
        columns.insert(1, "c.coding_id")
        columns.insert(-1, "c.status")
        source = """main.member m JOIN main.coding_sequence c USING (accession)
            JOIN main.sequence s ON s.digest = c.sequence_digest"""
    if carried:
        columns += [f"u.column_{n} AS {identifier(name)}" for n, name in enumerate(users, 1)]
        source += f" JOIN {carried} u USING ({', '.join(keys)})"
    return f"""
        CREATE VIEW {identifier(version.name)}.proteins AS
        SELECT {", ".join(columns)} FROM {source} WHERE m.split = {literal(version.name)}"""


def _sql_names(names: Sequence[str], taken: Sequence[str]) -> list[str]:
    """The user's column names, made distinct for SQL, which ignores letter case."""
    names = [name.replace("\0", " ") or "unnamed" for name in names]
    lowered = [name.lower() for name in names]
    return [
        name + free.removeprefix(lower)
        for name, lower, free in zip(names, lowered, free_names(lowered, taken), strict=True)
    ]
