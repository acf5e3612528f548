"""Time `grimm evaluate` on five folds of about 50,000 held-out proteins, with 1,000 resamples.

The labels and clusters are those of the given table. The nearest-train table and the predictions
are drawn at random, since scoring takes as long whatever they hold.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from timing import GRIMM, median, record, timed

import grimm
from grimm.base.files import write_parquet
from grimm.baselines.predict import write_predictions
from grimm.model.version import held_out
from grimm.project.layout import Project, Slot
from grimm.project.params import read_document, write_document

RIGHT = 0.7


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("proteins", type=Path, help="about 200,000, with EC numbers and clusters")
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = grimm.init(Path(scratch, "project"))
        params = read_document(root / "params.yaml")
        params["releases"] = {"all": {"source": str(given.proteins.resolve()), "previous": "none"}}
        params["recipes"] = {"ec": {"identity": "none", "test1": 0.13, "validation": 0.13}}
        params["assessed"] = ["ec"]
        write_document(root / "params.yaml", params)
        for stage in (["release", "all"], ["version", "ec", "all"]):
            timed([*GRIMM, "stage", *stage], root)
        held = draw(Project(root), root / "model.tsv")
        command = [*GRIMM, "evaluate", "model.tsv", "--version", "ec", "--resamples", 1000]
        runs = [timed(command, root) for _ in range(given.runs)]
        counts = grimm.load("ec", project=root).record.counts
    sizes = {"held_out_per_fold": held, "labels": counts.labels, "clusters": counts.clusters}
    record("evaluate", {**sizes, "resamples": 1000, "median": median(runs), "runs": runs})


def draw(project: Project, predictions: Path) -> list[int]:
    version, random = grimm.load("ec", project=project.root), np.random.default_rng(0)
    held = held_out(version.partitions)
    fold, protein = np.nonzero(held)
    accession, identity = version.proteins["accession"].take(protein), random.random(len(fold))
    nearest = {"split": pa.repeat(version.name, len(fold)), "fold": fold + 1}
    engine = {"name": "builtin", "version": "drawn at random", "exhaustive": False}
    write_parquet(
        project.nearest_file(Slot("ec", "all")),
        pa.table(
            {**nearest, "accession": accession, "identity": identity},
            metadata={"grimm": json.dumps({"digest": version.digest, "engine": engine})},
        ),
    )
    donor = np.where(random.random(len(fold)) < RIGHT, protein, random.permutation(protein))
    labels = pc.binary_join(version.proteins["labels"].take(donor), ";")
    table = {"accession": accession, "prediction": labels, "score": identity, "fold": fold + 1}
    write_predictions(predictions, pa.table(table))
    return held.sum(axis=1).tolist()


if __name__ == "__main__":
    main()
