"""Commands that look at versions."""

from pathlib import Path
from typing import Any

import grimm
from grimm.cli import options
from grimm.cli.command import argument, command, option
from grimm.cli.output import TableFormat, grid, say, say_json, say_table, table_grid


@command("grimm versions", "grimm versions --json", **options.LOCAL_PROJECT, **options.JSON)
def versions(as_json: bool = False, **given: Any) -> None:
    """List the project's built versions."""
    rows = grimm.versions(**given)
    if as_json:
        return say_json(rows)
    columns = ["name", "protocol", "identity", "proteins", "clusters", "labels", "parent", "digest"]
    for row in rows:
        row["digest"] = row["digest"][:12] + (" (pinned)" if row["pinned"] else "")
        row["identity"] = row["identity"] or "no bound"
    say(grid(columns, ([row[column] for column in columns] for row in rows)))


@command(
    'grimm sql "SELECT fold, count(*) FROM ec.test1 GROUP BY 1 ORDER BY 1"',
    'grimm sql "FROM ec.train WHERE fold = 1" --format tsv > train.tsv',
    'grimm sql "SELECT count(*) FROM train WHERE fold = 1" --version my_split',
    query=argument(str, "One SELECT statement, in DuckDB's SQL."),
    version=options.ON_VERSION,
    format=option(TableFormat, "How to print the rows. Default: table.", case_sensitive=False),
    **options.LOCAL_PROJECT,
    **options.JSON,
)
def sql(format: TableFormat | None = None, as_json: bool = False, **given: Any) -> None:
    """Query the project's catalog, or one version's views under bare names, such as train."""
    if as_json and format not in (None, TableFormat.JSON):
        raise grimm.GrimmError("give --format or --json, not both")
    say_table(grimm.sql(**given), TableFormat.JSON if as_json else format or TableFormat.TABLE)


@command(
    "grimm show P00330",
    "grimm show 1.1.1.1",
    "grimm show P00330 P00331",
    name=argument(str, "What to look up.", metavar="ACCESSION_OR_LABEL_OR_CLUSTER"),
    other=argument(
        str, "Show why this one is in the same cluster.", metavar="[ACCESSION]", required=False
    ),
    version=options.ON_VERSION,
    **options.LOCAL_PROJECT,
    **options.JSON,
)
def show(name: str, as_json: bool = False, **given: Any) -> None:
    """Show the history of a protein or label, and where it or a cluster is in each version."""
    found = grimm.show(name, **given)
    if as_json:
        return say_json({title: table.to_pylist() for title, table in found.items()})
    say(*(f"{name}: {title}\n{table_grid(table)}" for title, table in found.items()))


@command(
    "grimm diff ec_sample_1 ec_sample_2",
    "grimm diff HEAD~1:ec_2025_04 ec_2025_04 --markdown",
    "grimm diff old_snapshot new_snapshot --rows > changes.tsv",
    a=options.VERSION,
    b=options.VERSION,
    rows=option(bool, "One row per change, as TSV.", "--rows"),
    markdown=option(bool, "For release notes.", "--markdown"),
    enzyme=option(
        list[Path],
        "enzyme.dat, for names and renumberings. Twice: the older one first.",
        metavar="FILE",
    ),
    baseline=option(bool, "Compare the homology baseline. Default: if it is stored, or quick."),
    **options.PROJECT,
    **options.SEARCH,
    **options.JSON,
)
def diff(rows: bool = False, markdown: bool = False, as_json: bool = False, **given: Any) -> None:
    """Explain what changed, and whether models of one version can be scored on the other."""
    from grimm.reporting.diff_wording import as_markdown, as_text, rows_as_markdown

    if markdown and as_json:
        raise grimm.GrimmError("give --markdown or --json, not both")
    found = grimm.diff(**given)
    if as_json:
        say_json(found.summary() | ({"rows": found.rows().to_pylist()} if rows else {}))
    elif markdown:
        say(as_markdown(found.summary()), rows_as_markdown(found.rows()) if rows else "")
    elif rows:
        say_table(found.rows(), TableFormat.TSV)
    else:
        say(as_text(found.summary()))
