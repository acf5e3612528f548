"""`grimm report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import grimm
from grimm.cli.app import app, examples
from grimm.cli.options import (
    AsJson,
    ProjectOption,
    VersionArgument,
    aligning,
)
from grimm.cli.output import say, say_json
from grimm.cli.scoring import External, external_files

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
    say_json({"report": path}) if as_json else say(str(path))
