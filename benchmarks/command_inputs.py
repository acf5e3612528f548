"""Write the inputs of commands.py, each with ROWS rows drawn from a real table.

    python benchmarks/command_inputs.py TABLE FOLDER ROWS

This is a program of its own, because a command's peak memory starts from that of its parent.
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tables import read, subset, write, write_fasta

NEW, RIGHT, UNKNOWN = 0.03, 0.7, 0.3
ALIGNED, PAIRED, GROUPS, TASKS = 1 / 20, 1 / 10, 200, 10
LETTERS = "ACDEFGHIKLMNPQRSTVWY"
STATES = str.maketrans(LETTERS + "BOUXZ", "HECHECCEHHHCCHHCEEEE" + "CCCCC")

random = np.random.default_rng(0)


def predicted(truth: pa.Table) -> pa.Table:
    """From an id and a target. Most rows get their own target, and the rest another row's."""
    rows = np.arange(len(truth))
    donor = np.where(random.random(len(rows)) < RIGHT, rows, random.permutation(rows))
    return pa.table({"Entry": truth[0], "prediction": truth[1].take(donor)})


def enzymes(table: pa.Table) -> dict[str, pa.Table]:
    columns = {name: table[name] for name in ("Entry", "EC number", "Cluster", "Sequence")}
    own, size = pa.table(columns), len(table)
    columns["year"] = random.integers(2000, 2025, size)
    columns["part"] = random.integers(1, 6, size)
    columns["assay"] = random.integers(0, GROUPS, size)
    return {
        "first": own.filter(random.random(size) >= NEW),
        "second": own,
        "annotated": pa.table(columns),
        "enzymes_predicted": predicted(own),
        "aligned": own.drop_columns("Cluster").slice(0, int(ALIGNED * size)),
    }


def pairs(table: pa.Table) -> dict[str, pa.Table]:
    size, proteins = len(table), table.slice(0, int(PAIRED * len(table)))
    a, b = (proteins["Entry"].take(random.integers(0, len(proteins), size)) for _ in "ab")
    rows = pa.table({"id": np.arange(size), "label": random.integers(0, 2, size), "a": a, "b": b})
    lookup = proteins.select(["Entry", "Sequence"])
    return {"pairs": rows, "paired": lookup, "pairs_predicted": predicted(rows)}


def scan(wild_type: str, size: int) -> dict[str, pa.Table]:
    """Single mutants at first, and more double mutants as those run out."""
    codes: dict[str, None] = {}
    while len(codes) < size:
        places = sorted(set(random.integers(0, len(wild_type), random.integers(1, 3)).tolist()))
        others = (LETTERS.replace(wild_type[n], "")[random.integers(19)] for n in places)
        changes = (f"{wild_type[n]}{n + 1}{new}" for n, new in zip(places, others, strict=True))
        codes[":".join(changes)] = None
    return {"scan": pa.table({"mutant": list(codes), "score": random.normal(size=size).round(3)})}


def residues(table: pa.Table) -> dict[str, pa.Table]:
    states = [text.translate(STATES) for text in table["Sequence"].to_pylist()]
    shifted = [text[1:] + text[0] for text in states]
    return {
        "residues": table.select(["Entry", "Cluster", "Sequence"]).append_column("ss", [states]),
        "residues_predicted": pa.table({"Entry": table["Entry"], "prediction": shifted}),
    }


def tasks(table: pa.Table) -> dict[str, pa.Table]:
    flags, scores = table.select(["Entry", "Cluster", "Sequence"]), table.select(["Entry"])
    for letter in LETTERS[:TASKS]:
        count = pc.count_substring(table["Sequence"], letter).to_numpy()
        known = pa.array(1 * (count > np.median(count)), mask=random.random(len(count)) < UNKNOWN)
        flags = flags.append_column(f"rich_{letter}", known)
        noisy = (count + 1) / (count + 1 + random.uniform(1, 30, len(count)))
        scores = scores.append_column(f"rich_{letter}", [noisy.round(4)])
    return {"tasks": flags, "tasks_predicted": scores}


def main(source: str, output: str, rows: str) -> None:
    whole, folder = read(Path(source)), Path(output)
    table = subset(whole, int(rows))
    wild_type = next(s for s in map(str, whole["Sequence"]) if len(s) == 300 and "X" not in s)
    write_fasta(["wild_type"], [wild_type], folder / "wild_type.fasta")
    inputs = enzymes(table) | pairs(table) | scan(wild_type, len(table))
    for name, each in (inputs | residues(table) | tasks(table)).items():
        write(each, folder / f"{name}.tsv")


if __name__ == "__main__":
    main(*sys.argv[1:])
