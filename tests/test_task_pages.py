"""The pages on peptides, DNA, numbers and GO work as written, on files as they describe them."""

import random
import re
import shlex
from pathlib import Path

import pytest
from proteins import random_sequence

import grimm

DOCS = Path(__file__).parents[1] / "docs"


def write(name, lines):
    Path(name).write_text("\n".join(lines) + "\n")


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, rows = random.Random(0), range(60)
    peptides = [random_sequence(rng, 20) for _ in rows]
    proteins = [random_sequence(rng) for _ in rows]
    dna = ["".join(rng.choices("ACGT", k=80)) for _ in rows]
    terms = [f"GO:000000{n % 3 + 2}" for n in rows]
    write("antiviral.csv", ["sequence,active", *(f"{peptides[n]},{n % 2}" for n in rows)])
    write("mic.csv", ["sequence,pMIC", *(f"{peptides[n]},{n / 7}" for n in rows)])
    write("temperatures.csv", ["id,sequence,topt", *(f"P{n},{proteins[n]},{n}.5" for n in rows)])
    write("rnas.fasta", [f">R{n}|label={'tr'[n % 2]}RNA\n{dna[n].replace('T', 'U')}" for n in rows])
    for name, part in (("promoters", rows), ("train", rows[:50]), ("test", rows[50:])):
        write(f"{name}.fasta", [f">D{n}\n{dna[n]}" for n in part])
    write(
        "proteins.tsv", ["Entry\tGO\tSequence", *(f"P{n}\t{terms[n]}\t{proteins[n]}" for n in rows)]
    )
    write("sequences.fasta", [f">P{n}\n{proteins[n]}" for n in rows])
    write("train_terms.tsv", ["EntryID\tterm\taspect", *(f"P{n}\t{terms[n]}\tMFO" for n in rows)])
    stanzas = [f"[Term]\nid: {term}\nis_a: GO:0000001\n" for term in sorted(set(terms))]
    write("go-basic.obo", ["default-namespace: function\n", "[Term]\nid: GO:0000001\n", *stanzas])


def write_right_answers(page, file, version):
    rows = [
        (row, fold)
        for fold in range(1, 6)
        for partition in ("validation", "test1")
        for row in version.partition(partition, fold).to_pylist()
    ]
    if page == "go":
        write(file, [f"{r['accession']}\t{r['labels'][0]}\t0.9" for r, fold in rows if fold == 1])
        return
    column, answer = {
        "peptides": ("score", lambda row: 0.1 + 0.8 * int(row["labels"][0])),
        "dna": ("prediction", lambda row: row["labels"][0]),
        "numbers": ("prediction", lambda row: row["topt"]),
    }[page]
    write(
        file, [f"id,fold,{column}", *(f"{r['accession']},{fold},{answer(r)}" for r, fold in rows)]
    )


@pytest.mark.parametrize("page", ["peptides", "dna", "numbers", "go"])
def test_the_commands_lead_to_a_score(cli, inputs, page):
    scores = []
    for line in re.findall(r"^grimm (.*)", (DOCS / f"{page}.md").read_text(), re.M):
        command = shlex.split(line, comments=True)
        if command[0] == "evaluate":
            version = grimm.load(command[command.index("--version") + 1])
            write_right_answers(page, command[1], version)
            found = cli(*command, "--json").json
            scores.append(found["partitions"]["test1"]["metrics"][found["metric"]]["value"])
        else:
            cli(*command)
    assert scores == [pytest.approx(1)]
