"""`grimm baseline`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import grimm
from grimm.base.progress import log
from grimm.cli.app import app, examples
from grimm.cli.options import (
    AsJson,
    External,
    ProjectOption,
    TrainedOnOption,
    VersionArgument,
    aligning,
    external_files,
)
from grimm.cli.output import say, say_json

if TYPE_CHECKING:
    from grimm.similarity import Search


@app.command(
    epilog=examples(
        "grimm baseline ec -o homology.tsv",
        "grimm baseline ec --method clean --model facebook/esm2_t6_8M_UR50D -o clean.tsv",
    )
)
@aligning
def baseline(
    version: VersionArgument,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="The table to write. Default: standard output."
        ),
    ] = None,
    method: Annotated[
        str, typer.Option(help="homology, no_skill, or clean (needs PyTorch).")
    ] = "homology",
    trained_on: TrainedOnOption = None,
    fold: Annotated[int | None, typer.Option(help="Only this fold.")] = None,
    external: External = None,
    model: Annotated[
        str | None, typer.Option(help="For clean: an ESM-2 name or folder. Default: the 650M.")
    ] = None,
    epochs: Annotated[int | None, typer.Option(help="For clean. Default: 2000.")] = None,
    masked_copies: Annotated[
        int | None, typer.Option(help="For clean: copies of a label's only protein. Default: 10.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="For clean. Default: 1234.")] = None,
    project: ProjectOption = None,
    *,
    search: "Search",
    as_json: AsJson = False,
) -> None:
    """Write a reference model's predictions, for `grimm evaluate`."""
    from grimm.baselines.predict import as_delimited

    settings = {"model": model, "epochs": epochs, "masked_copies": masked_copies, "seed": seed}
    predictions = grimm.baseline(
        version,
        output,
        method=method,
        fold=fold,
        external=external_files(external),
        search=search,
        project=project,
        trained_on=trained_on,
        **{name: value for name, value in settings.items() if value is not None},
    )
    if output:
        log.info("Wrote %s rows to %s.", f"{len(predictions):,}", output)
    if as_json:
        say_json(predictions.to_pylist())
    elif not output:
        say(as_delimited(predictions).decode().removesuffix("\n"))
