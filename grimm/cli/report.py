"""`grimm report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import grimm
from grimm.cli.app import app, examples
from grimm.cli.options import (
    AsJson,
    External,
    ProjectOption,
    VersionArgument,
    aligning,
    external_files,
)
from grimm.cli.output import say, say_json

if TYPE_CHECKING:
    from grimm.similarity import Search


@app.command(epilog=examples("grimm report ec", "grimm report my_split -o my_split.html"))
@aligning
def report(
    version: VersionArgument,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: VERSION.html.")
    ] = None,
    previous: Annotated[
        str | None,
        typer.Option(metavar="VERSION", help="Show changes since this. Default: the last release."),
    ] = None,
    predictions: Annotated[
        list[Path] | None, typer.Option(help="Show this model too. Repeatable.")
    ] = None,
    external: External = None,
    project: ProjectOption = None,
    *,
    search: "Search",
    as_json: AsJson = False,
) -> None:
    """Write one HTML page about a version. It works offline."""
    path = grimm.report(
        version,
        output,
        previous=previous,
        predictions=predictions or [],
        external=external_files(external),
        search=search,
        project=project,
    )
    if as_json:
        return say_json({"report": path})
    say(str(path))
