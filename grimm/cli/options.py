"""The options that several commands share."""

from pathlib import Path

from grimm.cli.command import argument, option

KEYS = {
    "id": option(
        str, "The column of ids, or none to make them from the rows.", "--id", metavar="COLUMN"
    ),
    "sequence": option(str, "The column of sequences.", metavar="COLUMN"),
}
READING = KEYS | {"molecule": option(str, "protein or nucleotide. Default: told from the letters.")}
MEMBERS = READING | {
    "sequence": option(list[str], "A column of sequences. Repeatable.", metavar="COLUMN"),
    "smiles": option(list[str], "A column of small molecules. Repeatable.", metavar="COLUMN"),
    "group": option(
        list[str], "A column of names, such as epitopes. Repeatable.", metavar="COLUMN"
    ),
    "lookup": option(
        list[Path], "The sequences or SMILES of the members' ids. Repeatable.", metavar="FILE"
    ),
    "new": option(list[str], "Only this member must be new. Repeatable.", metavar="COLUMN"),
    "mutants": option(str, "A scan's column of codes such as A42G:T51S.", metavar="COLUMN"),
    "wild_type": option(str, "The scan's wild type.", metavar="SEQUENCE_OR_FILE"),
    "first_position": option(int, "The number of its first residue. Default: 1.", metavar="N"),
}
TANIMOTO = {
    "tanimoto": option(float, "As --identity, for small molecules. Default: 0.6.", metavar="T")
}
TARGET = {
    "target": option(str, "A column of numbers, instead of labels.", metavar="COLUMN"),
    "kind": option(
        str, "ec, classes, terms, number, residues or tasks. Default: told from the cells."
    ),
}
MASK = {"mask": option(str, "0 or 1 for each residue: only 1 counts.", metavar="COLUMN_OR_FILE")}
COLUMNS = {
    "columns": option(str, "The other columns to keep, or none. Default: all.", metavar="A,B")
}
ONTOLOGY = {
    "ontology": option(Path, "An OBO file: labels also mean their ancestors.", metavar="FILE")
}
VOCABULARIES = {"enzyme": option(Path, "enzyme.dat, to follow renumbered ECs.")} | ONTOLOGY
KINSHIP = {
    "links": option(
        Path,
        "Pairs of ids that must stay together, such as Foldseek's hits, or none.",
        metavar="FILE",
    ),
    "uniref": option(Path, "UniProt's idmapping file, for UniRef ids."),
}
TERMS = {
    "license": option(str, "The data's licence, for the data card."),
    "credit": option(str, "Who made the data, for the data card."),
}
RELEASE = {"release": option(str, "The name of the release. Default: the input's name.")} | TERMS
SNAPSHOT = {
    "output": option(Path, "The snapshot folder.", "--output", "-o", metavar="DIR", required=True),
    "format": option(str, "tsv (the default), parquet or fasta."),
    "force": option(bool, "Replace another snapshot in DIR.", "--force"),
}
VERSION = argument(
    str,
    "A version, a recipe (its newest release), REVISION:version, or a snapshot folder.",
    metavar="VERSION",
)
ON_VERSION = option(str, "A version or a snapshot folder.", "--version", metavar="VERSION")
PROJECT = {
    "project": option(str, "Default: the project around this folder.", metavar="PATH_OR_GIT_URL")
}
LOCAL_PROJECT = {"project": option(str, "Default: the project around this folder.", metavar="PATH")}
EXTERNAL = {
    "external": option(
        list[str], "A test set besides those in params.yaml. Repeatable.", metavar="NAME=FILE"
    )
}
TRAINING = {
    "trained_on": option(str, "An earlier version whose train the model used.", metavar="VERSION"),
    "fold": option(int, "Only this fold: the one that the model trained on."),
}
SEARCH = {
    "engine": option(str, "builtin, seeded, mmseqs or diamond. Default: by the input's size."),
    "threads": option(int, "Cores for alignment. Default: all.", min=1),
    "memory_gb": option(float, "Memory budget for alignment. Default: 8.", min=0.1),
    "scheduler": option(str, "Align on the Dask scheduler at this address."),
}
JSON = {"as_json": option(bool, "Print the result as JSON.", "--json")}
