"""`grimm export`."""

from typing import Annotated

import typer

import grimm
from grimm.cli.app import app, examples
from grimm.cli.options import AsJson, Force, Format, Output, ProjectOption, VersionArgument
from grimm.cli.summary import say_record


@app.command(
    epilog=examples(
        "grimm export ec -o published", "grimm export ec_2025_04 -o dna --molecule nucleotide"
    )
)
def export(
    version: VersionArgument,
    output: Output,
    format: Format = "tsv",
    molecule: Annotated[
        str | None, typer.Option(help="nucleotide: the proteins' coding sequences instead.")
    ] = None,
    force: Force = False,
    project: ProjectOption = None,
    as_json: AsJson = False,
) -> None:
    """Write a version as a snapshot, and pin its digest."""
    manifest = grimm.export(
        version, output, format=format, molecule=molecule, force=force, project=project
    )
    say_record(manifest, output, as_json)
