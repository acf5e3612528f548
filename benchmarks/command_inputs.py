"""Write the inputs of commands.py, drawn from a real table.

    python benchmarks/command_inputs.py TABLE FOLDER KIND SIZE RELEASES

This is a program of its own, because a command's peak memory starts from that of its parent.
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tables import read, subset, write

NEW_PER_RELEASE = 0.03
TESTED, RIGHT = 0.1, 0.7
LETTERS = "ACDEFGHIKLMNPQRSTVWY"
CODONS = "GCT TGC GAT GAA TTC GGT CAC ATC AAA CTG ATG AAC CCG CAG CGT TCT ACC GTT TGG TAC"


def of_size(table: pa.Table, size: int) -> pa.Table:
    """Each further copy of the table has its own accessions, clusters and sequences."""
    copies = [table]
    for tag in LETTERS[: (size - 1) // len(table)]:
        tagged = {
            name: pc.binary_join_element_wise(table[name], tag * 3, "")
            for name in ("Entry", "Cluster", "Sequence")
        }
        copies.append(pa.table({name: table[name] for name in table.column_names} | tagged))
    grown = pa.concat_tables(copies)
    return grown if len(grown) == size else subset(grown, size)


def of_kind(table: pa.Table, kind: str) -> pa.Table:
    """Entry, the target, Cluster and Sequence."""
    sequences, target = table["Sequence"], {"EC number": table["EC number"]}
    if kind in ("classes", "peptides", "DNA"):
        target = {"family": pc.binary_join_element_wise("class", first(table["EC number"], 1), "_")}
    if kind == "numbers":
        acidic = pc.count_substring_regex(sequences, "[DE]").to_numpy()
        target = {"acidity": (acidic / pc.utf8_length(sequences).to_numpy()).round(4)}
    if kind == "GO":
        target = {"GO": table["GO"]}
    if kind == "peptides":
        sequences = first(sequences, 25)
    if kind == "DNA":
        codon = dict(zip(LETTERS, CODONS.split(), strict=True))
        starts = first(sequences, 100).to_pylist()
        sequences = ["".join(codon.get(letter, "NNN") for letter in text) for text in starts]
    columns = {"Entry": table["Entry"], **target, "Cluster": table["Cluster"]}
    return pa.table(columns | {"Sequence": sequences})


def first(texts: pa.ChunkedArray, letters: int) -> pa.ChunkedArray:
    return pc.utf8_slice_codeunits(texts, 0, letters)


def main(source: str, output: str, kind: str, size: str, releases: str) -> None:
    table, folder = of_kind(of_size(read(Path(source)), int(size)), kind), Path(output)
    random = np.random.default_rng(0)
    arrival = random.random(len(table))
    for later, number in enumerate(range(int(releases), 0, -1)):
        write(table.filter(arrival >= later * NEW_PER_RELEASE), folder / f"r{number}.tsv")
    oldest = table.slice(int(arrival.argmax()), 1).to_pylist()[0]
    (folder / "accession").write_text(oldest["Entry"])
    (folder / "label").write_text(str(oldest[table.column_names[1]]).split(";")[0])

    is_test = random.random(len(table)) < TESTED
    test = table.filter(is_test)
    write(test, folder / "test.tsv")
    write(table.filter(~is_test), folder / "train.tsv")
    rows = np.arange(len(test))
    donor = np.where(random.random(len(test)) < RIGHT, rows, random.permutation(rows))
    predictions = pa.table({"Entry": test["Entry"], "prediction": test[1].take(donor)})
    write(predictions, folder / "predictions.tsv")


if __name__ == "__main__":
    main(*sys.argv[1:])
