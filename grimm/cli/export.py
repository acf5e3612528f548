"""`grimm export`."""

from typing import Annotated

import typer

import grimm
from grimm.cli.app import app, examples
from grimm.cli.options import AsJson, Format, Output, VersionArgument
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
    molecule: Annotated[str, typer.Option(help="protein or nucleotide.")] = "protein",
    as_json: AsJson = False,
) -> None:
    """Write a version as a snapshot, and pin its digest."""
    say_record(grimm.export(version, output, format=format, molecule=molecule), output, as_json)
