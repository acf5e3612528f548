"""The options that say how to read a table."""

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
