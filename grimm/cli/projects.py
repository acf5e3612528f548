"""Commands that set a project up, build it and upgrade it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import typer

import grimm
from grimm.base.progress import log
from grimm.cli import options
from grimm.cli.command import argument, command, option
from grimm.cli.output import say


@command(
    "grimm init my_benchmark && cd my_benchmark && grimm repro",
    folder=argument(Path, "New or empty.", metavar="DIR"),
)
def init(folder: Path) -> None:
    """Start a project with git, DVC, params.yaml and the sample."""
    log.info("Made a project in %s. Change to it and run `grimm repro`.", grimm.init(folder))


@command(
    "grimm add-release current",
    "grimm add-release 2025_01 --uniref idmapping_selected.tab.gz",
    "grimm add-release lab_1 seqs.fasta --labels labels.tsv",
    name=argument(str, "Your name for FILE, a UniProt release, or current."),
    file=argument(Path, "A table, FASTA or flat file, or a snapshot.", required=False),
    labels=option(Path, "A table of labels, or none."),
    mask=option(Path, "A file with 1 for each residue that counts and 0 for the others, or none."),
    clusters=option(Path, "A file of clusters, or none."),
    **options.KINSHIP,
    **options.VOCABULARIES,
    coding=option(Path, "A FASTA file of coding sequences."),
    **options.MEMBERS,
    previous=option(
        str,
        "A release or snapshot to continue, or none. Default: the last release, not counting "
        "samples.",
    ),
    nucleotides=option(bool, "Download coding sequences from ENA. Default: download."),
    drop_samples=option(bool, "Take the sample releases out of params.yaml.", "--drop-samples"),
    **options.TERMS,
)
def add_release(**given: Any) -> None:
    """Add a UniProt release or your own file to params.yaml."""
    log.info("Added the release %s. Run `grimm repro` to build it.", grimm.add_release(**given))


@command(
    "grimm repro",
    "grimm repro versions",
    arguments=argument(list[str], "For `dvc repro`.", required=False),
)
def repro(arguments: Sequence[str] = ()) -> None:
    """Run `dvc repro`, also where GRIMM's environment is not activated. DVC takes the options."""
    grimm.repro(arguments)


@command(
    "grimm upgrade && grimm repro",
    "grimm upgrade --rebuild ec_2025_04",
    versions=argument(list[str], "With --rebuild, only these versions.", required=False),
    rebuild=option(bool, "Split the unpublished versions again, by today's rules.", "--rebuild"),
)
def upgrade(versions: Sequence[str] = (), rebuild: bool = False) -> None:
    """Bring the project to this GRIMM. Every built version keeps its rows."""
    done = grimm.upgrade(*versions, rebuild=rebuild)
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


@command("grimm unpin ec_2025_04", version=argument(str, "A name in pins.json."))
def unpin(version: str) -> None:
    """Let an exported version's digest change."""
    grimm.unpin(version)
    log.info("%s is no longer pinned.", version)


@command("grimm check-servers")
def check_servers() -> None:
    """Try UniProt, ENA and ENZYME with a few small requests. Exits 1 if one fails."""
    results = grimm.check_servers()
    for service, ok, detail in results:
        say(f"{'ok    ' if ok else 'FAILED'} {service}: {detail}")
    raise typer.Exit(0 if all(ok for _, ok, _ in results) else 1)


@command(
    names=argument(list[str], "As dvc.yaml names it.", metavar="STAGE [KEY]"),
    pipeline=option(int, "Marks dvc.yaml, and makes DVC rerun after an upgrade."),
)
def stage(names: list[str], pipeline: int | None = None) -> None:
    """Run one stage of dvc.yaml."""
    from grimm.project.stages.run import run_stage

    run_stage(names[0], names[1] if names[1:] else None)
