"""Commands that set a project up."""

from pathlib import Path
from typing import Annotated

import typer

import grimm
from grimm.base.progress import log
from grimm.cli.app import app, examples
from grimm.cli.input_options import (
    Credit,
    Enzyme,
    IdColumn,
    License,
    Links,
    MoleculeOption,
    Ontology,
    SequenceColumn,
    UniRef,
)
from grimm.cli.output import say


@app.command(epilog=examples("grimm init my_benchmark && cd my_benchmark && grimm repro"))
def init(folder: Annotated[Path, typer.Argument(metavar="DIR", help="New or empty.")]) -> None:
    """Start a project with git, DVC, params.yaml and the sample."""
    log.info("Made a project in %s. Change to it and run `grimm repro`.", grimm.init(folder))


@app.command(
    epilog=examples(
        "grimm add-release current",
        "grimm add-release 2025_01 --uniref idmapping_selected.tab.gz",
        "grimm add-release lab_1 seqs.fasta --labels labels.tsv",
    )
)
def add_release(
    name: Annotated[str, typer.Argument(help="Your name for FILE, a UniProt release, or current.")],
    file: Annotated[
        Path | None, typer.Argument(help="A table, FASTA or flat file, or a snapshot.")
    ] = None,
    labels: Annotated[Path | None, typer.Option(help="A table of labels, or none.")] = None,
    clusters: Annotated[Path | None, typer.Option(help="A file of clusters, or none.")] = None,
    uniref: UniRef = None,
    enzyme: Enzyme = None,
    coding: Annotated[Path | None, typer.Option(help="A FASTA file of coding sequences.")] = None,
    links: Links = None,
    ontology: Ontology = None,
    id: IdColumn = None,
    sequence: SequenceColumn = None,
    molecule: MoleculeOption = None,
    previous: Annotated[
        str | None,
        typer.Option(
            help="A release or snapshot to continue, or none. Default: the last release, not "
            "counting samples."
        ),
    ] = None,
    nucleotides: Annotated[bool, typer.Option(help="Download coding sequences from ENA.")] = True,
    drop_samples: Annotated[
        bool, typer.Option("--drop-samples", help="Take the sample releases out of params.yaml.")
    ] = False,
    license: License = None,
    credit: Credit = None,
) -> None:
    """Add a UniProt release or your own file to params.yaml."""
    added = grimm.add_release(
        name,
        file,
        labels=labels,
        clusters=clusters,
        uniref=uniref,
        enzyme=enzyme,
        coding=coding,
        links=links,
        ontology=ontology,
        id=id,
        sequence=sequence,
        molecule=molecule,
        previous=previous,
        nucleotides=nucleotides,
        drop_samples=drop_samples,
        license=license,
        credit=credit,
    )
    log.info("Added the release %s. Run `grimm repro` to build it.", added)


@app.command(epilog=examples("grimm unpin ec_2025_04"))
def unpin(version: Annotated[str, typer.Argument(help="A name in pins.json.")]) -> None:
    """Let an exported version's digest change."""
    grimm.unpin(version)
    log.info("%s is no longer pinned.", version)


@app.command(epilog=examples("grimm check-servers"))
def check_servers() -> None:
    """Try UniProt, ENA and ENZYME with a few small requests. Exits 1 if one fails."""
    results = grimm.check_servers()
    for service, ok, detail in results:
        say(f"{'ok    ' if ok else 'FAILED'} {service}: {detail}")
    raise typer.Exit(0 if all(ok for _, ok, _ in results) else 1)
