"""Run the main commands, and leave what they write and print in a folder that can be compared.

python scripts/main_flow.py inputs DIR      writes the inputs, once for all platforms
python scripts/main_flow.py searches DIR    splits proteins and nucleotides with both engines
python scripts/main_flow.py all DIR         goes on to the other commands and a project
"""

import csv
import gzip
import json
import os
import random
import subprocess
import sys
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

from grimm.cli import main

SCRIPTS = Path(__file__).resolve().parent


def grimm(command: str) -> str:
    """In this process, since imports take many seconds under emulation."""
    print(f"grimm {command}", file=sys.stderr, flush=True)
    with redirect_stdout(StringIO()) as printed:
        try:
            main(command.split())
        except SystemExit as stop:
            if stop.code:
                sys.exit(f"{printed.getvalue()}It ended with {stop.code}.")
    return printed.getvalue()


def keep(name: str, printed: str) -> None:
    """Processors may differ in the last bits of a sum."""
    content = json.loads(printed, parse_float=lambda text: round(float(text), 9))
    Path(name).write_bytes(json.dumps(content, indent=1).encode())


def write_table(name: str, header: str, rows: list[list[str]]) -> None:
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter="\t").writerows([header.split(","), *rows])


def write_inputs() -> None:
    rng = random.Random(0)
    with gzip.open(SCRIPTS.parent / "data/sample/sample_1.tsv.gz", "rt", encoding="utf-8") as file:
        sample = [row for row in csv.reader(file, delimiter="\t") if len(row[-1]) < 400][1:]
    # The ids need more than Windows' default encoding can spell.
    rows = [[f"{row[0]}β", row[1], row[-1]] for row in rng.sample(sample, 400)]
    write_table("proteins.tsv", "Entry,EC number,Sequence", rows[:250])
    write_table("more.tsv", "Entry,EC number,Sequence", rows[100:])
    pairs = {(rng.choice(rows)[-1], rng.choice(rows)[-1]) for _ in range(150)}
    write_table("pairs.tsv", "a,b,binds", [[*pair, rng.choice("01")] for pair in sorted(pairs)])
    # Copies lie on both sides of the bound, and on either strand.
    genes = []
    for _ in range(40):
        gene = rng.choices("ACGT", k=rng.randrange(150, 600))
        for rate in (0, 0.2, 0.25, 0.3):
            copy = "".join(rng.choice("ACGT") if rng.random() < rate else base for base in gene)
            other_strand = copy.translate(str.maketrans("ACGT", "TGCA"))[::-1]
            genes.append([f"g{len(genes)}", rng.choice("ab"), rng.choice([copy, other_strand])])
    write_table("genes.tsv", "Entry,Labels,Sequence", genes)
    grimm("init project")  # here, since it needs git, and Wine has none
    subprocess.run([sys.executable, SCRIPTS / "shrink_project.py", "project", "ec"], check=True)


def run_searches() -> None:
    for engine in ("builtin", "seeded"):
        grimm(f"split proteins.tsv --identity 0.3 --engine {engine} -o proteins_{engine}")
        grimm(f"split genes.tsv --identity 0.8 --engine {engine} -o genes_{engine}")


def run_the_rest() -> None:
    grimm("verify proteins_builtin")
    grimm("baseline proteins_builtin -o predictions.tsv")
    keep("scores.json", grimm("evaluate predictions.tsv --version proteins_builtin --json"))
    grimm("export proteins_builtin --format parquet -o exported")
    grimm("filter more.tsv --against proteins_builtin -o kept.tsv --removed removed.tsv")
    grimm("split pairs.tsv --sequence a --sequence b --labels binds -o pairs")
    grimm("verify pairs")

    os.chdir("project")
    grimm("add-release mine ../proteins.tsv --drop-samples")
    grimm("add-release more ../more.tsv")
    grimm("repro -q")
    lock = Path("dvc.lock")  # DVC writes the platform's line ends, and git then changes them
    lock.write_bytes(lock.read_bytes().replace(b"\r\n", b"\n"))
    keep("../diff.json", grimm("diff ec_mine ec_more --json"))
    grimm("baseline ec -o ../project_predictions.tsv")
    grimm("evaluate ../project_predictions.tsv --version ec --name model")
    grimm("report ec -o ../report.html")
    os.environ["PATH"] = ""  # only where there is git does a manifest name the commit
    grimm("export ec -o ../published")
    grimm("verify ../published")


step, folder = sys.argv[1:]
os.chdir(folder)
for run in {"inputs": [write_inputs], "searches": [run_searches]}.get(
    step, [run_searches, run_the_rest]
):
    run()
