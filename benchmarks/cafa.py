"""Time CAFA's measures beside CAFA-evaluator, on made-up scores for real proteins' GO terms."""

import argparse
import csv
import gzip
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from timing import GRIMM, record, timed

from grimm.sources.ontology import read_ontology


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("proteins", type=Path, help="a gzipped TSV with Entry and GO")
    parser.add_argument("ontology", type=Path, help="a gzipped OBO file")
    parser.add_argument("--cafaeval", default="cafaeval", help="the program")
    parser.add_argument("--size", type=int, default=20_000)
    parser.add_argument("--terms", type=int, default=200)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "go.obo").write_bytes(gzip.decompress(given.ontology.read_bytes()))
        write_inputs(folder, given.proteins, given.size, given.terms)
        ours = [*GRIMM, "evaluate", "models/model.tsv", "--truth", "truth.tsv"]
        ours += ["--ontology", "go.obo", "--json"]
        theirs = [given.cafaeval, "go.obo", "models", "truth.tsv", "-out_dir", "out", "-threads", 0]
        figures = {
            "grimm": timed([*ours, "--resamples", 0], folder),
            "grimm_with_intervals": timed(ours, folder),
            "cafaeval": timed(theirs, folder),
        }
        found = json.loads(subprocess.check_output([*ours, "--resamples", "0"], cwd=folder))["cafa"]
        figures["scores"] = {"grimm": found, "cafaeval": best(folder / "out/evaluation_all.tsv")}
    record("cafa", {"proteins": given.size, "terms_each": given.terms, **figures})


def write_inputs(folder: Path, proteins: Path, size: int, terms: int) -> None:
    """Each protein's own terms tend to score higher than the others, which are drawn at random."""
    random = np.random.default_rng(0)
    ontology = read_ontology(folder / "go.obo").to_pylist()
    in_use = {row["term"] for row in ontology if row["term"] == row["current"]}
    with gzip.open(proteins, "rt") as file:
        rows = csv.DictReader(file, delimiter="\t")
        truth = {row["Entry"]: in_use & set(row["GO"].replace(" ", "").split(";")) for row in rows}
    pool = np.array(sorted(set().union(*truth.values())))
    names = random.choice([name for name, own in truth.items() if own], size, replace=False)
    (folder / "models").mkdir()
    with (folder / "truth.tsv").open("w") as true, (folder / "models/model.tsv").open("w") as model:
        for name in names:
            own = sorted(truth[name])
            true.writelines(f"{name}\t{term}\n" for term in own)
            drawn = random.choice(pool, terms, replace=False)
            scored = [*own, *(term for term in drawn if term not in truth[name])][:terms]
            scores = random.beta(np.where(np.arange(terms) < len(own), 6, 1), 5).clip(0.001)
            model.writelines(f"{name}\t{t}\t{s:.3f}\n" for t, s in zip(scored, scores, strict=True))


def best(table: Path) -> dict[str, dict[str, float]]:
    with table.open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    return {
        namespace: {
            "fmax": max(float(row["f"]) for row in rows if row["ns"] == namespace),
            "smin": min(float(row["s"]) for row in rows if row["ns"] == namespace),
        }
        for namespace in sorted({row["ns"] for row in rows})
    }


if __name__ == "__main__":
    main()
