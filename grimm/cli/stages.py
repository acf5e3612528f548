"""Commands that run the pipeline, and the one that its stages run."""

from typing import Annotated

import typer

import grimm
from grimm.base.progress import log
from grimm.cli.app import app, examples


@app.command(
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
    epilog=examples("grimm repro", "grimm repro versions"),
)
def repro(context: typer.Context) -> None:
    """Run `dvc repro`, also where GRIMM's environment is not activated. DVC takes the options."""
    grimm.repro(context.args)


@app.command(epilog=examples("grimm upgrade && grimm repro", "grimm upgrade --rebuild ec_2025_04"))
def upgrade(
    versions: Annotated[
        list[str] | None, typer.Argument(help="With --rebuild, only these versions.")
    ] = None,
    rebuild: Annotated[
        bool,
        typer.Option("--rebuild", help="Split the unpublished versions again, by today's rules."),
    ] = False,
) -> None:
    """Bring the project to this GRIMM. Every built version keeps its rows."""
    done = grimm.upgrade(*versions or (), rebuild=rebuild)
    log.info("Upgraded the project." if done.changed else "The project needs no upgrade.")
    if done.kept:
        published = "Published, or continued by a published version, so kept"
        why = published if rebuild and not versions else "Kept"
        log.info("%s as an earlier GRIMM split them: %s.", why, ", ".join(done.kept))
    if done.to_rebuild:
        log.info(
            "To be split again, or deleted if params.yaml has lost them: %s.",
            ", ".join(done.to_rebuild),
        )
    if done.changed or done.to_rebuild:
        log.info("Run `grimm repro`. Then commit, and `dvc push` if the project has a remote.")


@app.command(hidden=True)
def stage(
    names: Annotated[list[str], typer.Argument(metavar="STAGE [KEY]")],
    pipeline: Annotated[
        int | None, typer.Option(help="Marks dvc.yaml, and makes DVC rerun after an upgrade.")
    ] = None,
) -> None:
    """Run one stage of dvc.yaml."""
    from grimm.pipeline.stages import run_stage

    run_stage(names[0], names[1] if names[1:] else None)
