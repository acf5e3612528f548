"""`grimm split`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import grimm
from grimm.cli.app import app, examples
from grimm.cli.input_options import (
    Credit,
    Enzyme,
    IdColumn,
    KeptColumns,
    KindOption,
    License,
    Links,
    MoleculeOption,
    Ontology,
    ReleaseName,
    SequenceColumn,
    TargetColumn,
    UniRef,
)
from grimm.cli.options import AsJson, Force, Format, Output, aligning
from grimm.cli.summary import say_record

if TYPE_CHECKING:
    from grimm.similarity import Search


@app.command(
    epilog=examples(
        "grimm split proteins.tsv -o my_split",
        "grimm split seqs.fasta --labels labels.tsv --identity 0.3 --protocol kfold -o folds",
        "grimm split peptides.csv --id none --target pMIC -o mic",
        "grimm split next_release.tsv --previous my_split -o next_split",
    )
)
@aligning
def split(
    input: Annotated[
        Path, typer.Argument(help="A table, FASTA file or Swiss-Prot flat file; - for stdin.")
    ],
    output: Output,
    protocol: Annotated[
        str | None, typer.Option(help="strict (the default), per-label, kfold or random.")
    ] = None,
    labels: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN_OR_FILE",
            help="The column or file of labels. Default: EC number, else Labels. Repeat it for "
            "one-hot columns, or for a file and its column.",
        ),
    ] = None,
    target: TargetColumn = None,
    kind: KindOption = None,
    id: IdColumn = None,
    sequence: SequenceColumn = None,
    columns: KeptColumns = None,
    molecule: MoleculeOption = None,
    clusters: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN_OR_FILE", help="Cluster ids, or none. Default: UniRef50, else Cluster."
        ),
    ] = None,
    links: Links = None,
    max_excluded: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE", help="Cut a cluster that is too large, excluding at most this share."
        ),
    ] = None,
    identity: Annotated[
        str | None,
        typer.Option(
            metavar="T",
            help="The highest identity allowed between partitions, or none. Default: 0.5, and "
            "none for per-label.",
        ),
    ] = None,
    folds: Annotated[int | None, typer.Option(help="The number of folds. Default: 5.")] = None,
    seed: Annotated[
        int | None, typer.Option(help="Another seed gives another split. Default: 0.")
    ] = None,
    previous: Annotated[
        str | None,
        typer.Option(
            metavar="VERSION",
            help="Continue this version, with its settings and its way to read the table.",
        ),
    ] = None,
    test1: Annotated[
        float | None, typer.Option(help="Each label's share of records in test1. Default: 0.1.")
    ] = None,
    validation: Annotated[float | None, typer.Option(help="The same for validation.")] = None,
    validation_fold: Annotated[
        bool | None, typer.Option("--validation-fold", help="kfold: validate on the next fold.")
    ] = None,
    validation2: Annotated[
        bool | None,
        typer.Option("--validation2", help="strict: hold out orphans to tune open-set models on."),
    ] = None,
    taxon: Annotated[
        list[str] | None, typer.Option(help="Keep this taxon, or prokaryotes. Repeatable.")
    ] = None,
    min_length: Annotated[int | None, typer.Option(help="Drop shorter sequences.")] = None,
    max_length: Annotated[int | None, typer.Option(help="Drop longer sequences.")] = None,
    fragments: Annotated[
        bool | None, typer.Option(help="Keep entries flagged as fragments. Default: keep.")
    ] = None,
    experimental_only: Annotated[
        bool | None, typer.Option(help="Keep only ECs with experimental evidence.")
    ] = None,
    enzyme: Enzyme = None,
    ontology: Ontology = None,
    uniref: UniRef = None,
    format: Format = "tsv",
    force: Force = False,
    release: ReleaseName = None,
    license: License = None,
    credit: Credit = None,
    *,
    search: "Search",
    as_json: AsJson = False,
) -> None:
    """Split a file of sequences into a snapshot. Needs no project."""
    settings = {
        "protocol": protocol,
        "target": target,
        "kind": kind,
        "columns": columns,
        "identity": identity,
        "max_excluded": max_excluded,
        "folds": folds,
        "seed": seed,
        "test1": test1,
        "validation": validation,
        "validation_fold": validation_fold,
        "validation2": validation2,
        "taxa": taxon,
        "min_length": min_length,
        "max_length": max_length,
        "fragments": fragments,
        "experimental_only": experimental_only,
    }
    given: dict[str, Any] = {key: value for key, value in settings.items() if value is not None}
    version = grimm.split(
        input,
        output,
        id=id,
        sequence=sequence,
        molecule=molecule,
        labels=labels,
        clusters=clusters,
        links=links,
        previous=previous,
        enzyme=enzyme,
        ontology=ontology,
        uniref=uniref,
        format=format,
        force=force,
        release=release,
        license=license,
        credit=credit,
        search=search,
        **given,
    )
    say_record(version.record, output, as_json)
