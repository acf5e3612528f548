"""Commands that look at versions."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import grimm
from grimm.cli.app import app, examples
from grimm.cli.options import AsJson, ProjectOption, VersionArgument, aligning
from grimm.cli.output import TableFormat, grid, say, say_json, say_table, table_grid

if TYPE_CHECKING:
    from grimm.similarity import Search

OneVersion = Annotated[
    str | None,
    typer.Option("--version", metavar="VERSION", help="A version or a snapshot folder."),
]
ProjectFolder = Annotated[
    str | None,
    typer.Option("--project", metavar="PATH", help="Default: the project around this folder."),
]


@app.command(epilog=examples("grimm versions", "grimm versions --json"))
def versions(project: ProjectFolder = None, as_json: AsJson = False) -> None:
    """List the project's built versions."""
    rows = grimm.versions(project=project)
    if as_json:
        return say_json(rows)
    columns = ["name", "protocol", "identity", "proteins", "clusters", "labels", "parent", "digest"]
    for row in rows:
        row["digest"] = row["digest"][:12] + (" (pinned)" if row["pinned"] else "")
        row["identity"] = row["identity"] or "no bound"
    say(grid(columns, ([row[column] for column in columns] for row in rows)))


@app.command(
    epilog=examples(
        'grimm sql "SELECT fold, count(*) FROM ec.test1 GROUP BY 1 ORDER BY 1"',
        'grimm sql "FROM ec.train WHERE fold = 1" --format tsv > train.tsv',
        'grimm sql "SELECT count(*) FROM train WHERE fold = 1" --version my_split',
    )
)
def sql(
    query: Annotated[str, typer.Argument(help="One SELECT statement, in DuckDB's SQL.")],
    version: OneVersion = None,
    format: Annotated[
        TableFormat, typer.Option(case_sensitive=False, help="How to print the rows.")
    ] = TableFormat.TABLE,
    project: ProjectFolder = None,
    as_json: AsJson = False,
) -> None:
    """Query the project's catalog, or one version's views under bare names, such as train."""
    if as_json and format not in (TableFormat.TABLE, TableFormat.JSON):
        raise grimm.GrimmError("give --format or --json, not both")
    rows = grimm.sql(query, version=version, project=project)
    say_table(rows, TableFormat.JSON if as_json else format)


@app.command(epilog=examples("grimm show P00330", "grimm show 1.1.1.1", "grimm show P00330 P00331"))
def show(
    name: Annotated[str, typer.Argument(metavar="ACCESSION_OR_LABEL_OR_CLUSTER")],
    other: Annotated[
        str | None,
        typer.Argument(metavar="[ACCESSION]", help="Show why this one is in the same cluster."),
    ] = None,
    version: OneVersion = None,
    project: ProjectFolder = None,
    as_json: AsJson = False,
) -> None:
    """Show the history of a protein or label, and where it or a cluster is in each version."""
    found = grimm.show(name, other, version=version, project=project)
    if as_json:
        return say_json({title: table.to_pylist() for title, table in found.items()})
    say(*(f"{name}: {title}\n{table_grid(table)}" for title, table in found.items()))


@app.command(
    epilog=examples(
        "grimm diff ec_sample_1 ec_sample_2",
        "grimm diff HEAD~1:ec_2025_04 ec_2025_04 --markdown",
        "grimm diff old_snapshot new_snapshot --rows > changes.tsv",
    )
)
@aligning
def diff(
    a: VersionArgument,
    b: VersionArgument,
    rows: Annotated[bool, typer.Option("--rows", help="One row per change, as TSV.")] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="For release notes.")] = False,
    enzyme: Annotated[
        list[Path] | None,
        typer.Option(help="enzyme.dat, for names and renumberings. Twice: the older one first."),
    ] = None,
    baseline: Annotated[
        bool | None,
        typer.Option(help="Compare the homology baseline. Default: if it is stored, or quick."),
    ] = None,
    project: ProjectOption = None,
    *,
    search: "Search",
    as_json: AsJson = False,
) -> None:
    """Explain what changed, and whether models of one version can be scored on the other."""
    from grimm.analysis.diff_wording import as_markdown, as_text, rows_as_markdown

    if markdown and as_json:
        raise grimm.GrimmError("give --markdown or --json, not both")
    found = grimm.diff(a, b, enzyme=enzyme, baseline=baseline, search=search, project=project)
    if as_json:
        say_json(found.summary() | ({"rows": found.rows().to_pylist()} if rows else {}))
    elif markdown:
        say(as_markdown(found.summary()), rows_as_markdown(found.rows()) if rows else "")
    elif rows:
        say_table(found.rows(), TableFormat.TSV)
    else:
        say(as_text(found.summary()))
