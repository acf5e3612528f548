"""The options that say how to read the input, and which files come beside it."""

from pathlib import Path
from typing import Annotated

import typer

IdColumn = Annotated[
    str | None,
    typer.Option(
        "--id", metavar="COLUMN", help="The column of ids, or none to make them from the rows."
    ),
]
SequenceColumn = Annotated[
    str | None, typer.Option("--sequence", metavar="COLUMN", help="The column of sequences.")
]
MoleculeOption = Annotated[
    str | None,
    typer.Option("--molecule", help="protein or nucleotide. Default: told from the letters."),
]
TargetColumn = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="A column of numbers, instead of labels.")
]
KindOption = Annotated[
    str | None,
    typer.Option("--kind", help="ec, classes, terms or number. Default: told from the cells."),
]
KeptColumns = Annotated[
    str | None,
    typer.Option(metavar="A,B", help="The other columns to keep, or none. Default: all."),
]
Links = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="Pairs of ids that must stay together, such as Foldseek's hits, or none.",
    ),
]
Ontology = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="An OBO file: labels also mean their ancestors."),
]
ReleaseName = Annotated[
    str | None, typer.Option(help="The name of the release. Default: the input's name.")
]
Enzyme = Annotated[Path | None, typer.Option(help="enzyme.dat, to follow renumbered ECs.")]
UniRef = Annotated[Path | None, typer.Option(help="UniProt's idmapping file, for UniRef ids.")]
License = Annotated[str | None, typer.Option(help="The data's licence, for the data card.")]
Credit = Annotated[str | None, typer.Option(help="Who made the data, for the data card.")]
