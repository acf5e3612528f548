"""`grimm import`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
    MoleculeOption,
    Ontology,
    ReleaseName,
    SequenceColumn,
    TargetColumn,
)
from grimm.cli.options import AsJson, Force, Format, Output, aligning
from grimm.cli.summary import say_record

if TYPE_CHECKING:
    from grimm.similarity import Search


@app.command(
    "import",
    epilog=examples(
        "grimm import --train split10.csv --test new-392.csv -o clean_split",
        "grimm import EC_v2/amino_acids -o published",
    ),
)
@aligning
def import_split(
    output: Output,
    folder: Annotated[
        Path | None, typer.Argument(help="Holds split_1/train.tsv, split_1/test1.tsv and so on.")
    ] = None,
    train: Annotated[Path | None, typer.Option(help="The train file: a table or FASTA.")] = None,
    validation: Annotated[
        Path | None, typer.Option(help="The validation file, if there is one.")
    ] = None,
    test: Annotated[Path | None, typer.Option(help="The test file.")] = None,
    labels: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN",
            help="The column of labels. Default: EC number, else Labels. Repeat it for one-hot "
            "columns.",
        ),
    ] = None,
    target: TargetColumn = None,
    kind: KindOption = None,
    id: IdColumn = None,
    sequence: SequenceColumn = None,
    molecule: MoleculeOption = None,
    columns: KeptColumns = None,
    clusters: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="Cluster ids, or none. Default: UniRef50, else Cluster."
        ),
    ] = None,
    identity: Annotated[
        str, typer.Option(metavar="T", help="Count relatives above this as leaks, or none.")
    ] = "0.5",
    enzyme: Enzyme = None,
    ontology: Ontology = None,
    format: Format = "tsv",
    force: Force = False,
    release: ReleaseName = None,
    license: License = None,
    credit: Credit = None,
    *,
    search: "Search",
    as_json: AsJson = False,
) -> None:
    """Turn a split made elsewhere into a snapshot, and tell what leaks. Needs no project."""
    version = grimm.import_split(
        folder,
        output,
        train=train,
        validation=validation,
        test=test,
        id=id,
        sequence=sequence,
        molecule=molecule,
        labels=labels,
        target=target,
        kind=kind,
        columns=columns,
        clusters=clusters,
        identity=identity,
        enzyme=enzyme,
        ontology=ontology,
        format=format,
        force=force,
        release=release,
        license=license,
        credit=credit,
        search=search,
    )
    say_record(version.record, output, as_json)
