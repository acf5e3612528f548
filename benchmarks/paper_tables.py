"""The paper's Tables 1 and 2 under four protocols. Writes them into docs/measurements.md.

    python benchmarks/paper_tables.py project PROJECT OLD NEW --external NAME=FILE...
    python benchmarks/paper_tables.py clean TABLE [--all]
    python benchmarks/paper_tables.py page

`project` reads a built project with the default recipes and the releases OLD and NEW. `clean`
splits a part of TABLE, trains the CLEAN-style baseline, which needs the extra of that name, and
prints its table. Each step stores its figures in results/, from which `page` writes the tables.
"""

import argparse
import json
import time
from importlib.metadata import version as installed_version
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from paper_fall import explained_fall, outcomes
from paper_page import clean_table, write_page
from tables import read
from timing import record

import grimm
from grimm.evaluation.nearest import nearest_among
from grimm.evaluation.table1 import similarity_to_train
from grimm.evaluation.truth import Truth, read_externals
from grimm.project.index import indexed
from grimm.project.layout import Project
from grimm.protocols.partitions import TRAIN

# Each protocol's recipe in the default params.yaml, and the same as options of `grimm.split`.
PROTOCOLS = {
    "random": ("random", {"protocol": "random"}),
    "per-label": ("published", {"protocol": "per-label"}),
    "strict": ("ec", {}),
    "identity 0.3": ("identity_30", {"clusters": "none", "identity": 0.3}),
}
# CLEAN makes its calls by max-separation, so no threshold is to thin them out.
EVERY_ROW = -1e9
# Long proteins are slow to embed, and one large EC number would fill the subset.
LONGEST, MOST_PER_LABEL = 400, 100


def figures(scores: "grimm.Evaluation") -> dict[str, Any]:
    metrics = ("weighted_f1", "micro_f1", "accuracy_level_3")
    partitions = {
        name: {
            **part.model_dump(include={"pairs", "missing", "clusters"}),
            **{metric: part.metrics[metric].model_dump() for metric in metrics},
        }
        for name, part in scores.partitions.items()
    }
    return {"partitions": partitions, **scores.model_dump(include={"novelty_auroc"})}


def across_releases(old: str, new: str, **options: Any) -> dict[str, Any]:
    try:
        predictions = grimm.baseline(new, trained_on=old, **options)
    except grimm.CheckFailed as refusal:
        return {"refused": str(refusal)}
    return figures(grimm.evaluate(predictions, version=new, trained_on=old, store=False, **options))


def external_homology(
    versions: list["grimm.Version"], externals: dict[str, Truth], search: "grimm.Search"
) -> list[pa.Table]:
    """Each version's homology calls for the external proteins.

    `grimm.baseline` would search the release once for each version; here all folds share a search.
    """
    proteins, columns = versions[0].proteins, ["accession", "sequence"]
    if not all(version.proteins["accession"] == proteins["accession"] for version in versions):
        raise ValueError("the recipes must choose the same proteins")
    sides = [
        table.select(columns) for table in (proteins, *(e.proteins for e in externals.values()))
    ]
    both = pa.concat_tables(side.cast(sides[0].schema) for side in sides)
    train = np.vstack([version.partitions == TRAIN for version in versions])
    targets = np.pad(train, ((0, 0), (0, len(both) - len(proteins))))
    queries = np.tile(np.arange(len(both)) >= len(proteins), (len(train), 1))
    nearest = nearest_among(both, queries, targets, search)[0]
    donor = pc.index_in(nearest["train_accession"], proteins["accession"].combine_chunks())
    owner, fold = np.divmod(nearest["fold"].to_numpy() - 1, versions[0].folds)
    calls = pc.binary_join(proteins["labels"].take(donor), ";").fill_null("")
    table = pa.table({"accession": nearest["accession"], "prediction": calls, "fold": fold + 1})
    return [table.filter(owner == number) for number in range(len(versions))]


def on_project(given: argparse.Namespace) -> dict[str, Any]:
    names = {protocol: f"{recipe}_{given.new}" for protocol, (recipe, _) in PROTOCOLS.items()}
    versions = [grimm.load(name, project=given.project) for name in names.values()]
    files = {name: Path(file) for name, file in (text.split("=", 1) for text in given.external)}
    externals = read_externals(files, versions[0])
    # Each call would load the release's index for itself.
    search = indexed(grimm.Search(), Project.find(given.project), given.new)
    options, results, cases = {"project": given.project, "search": search}, {}, {}
    outside = external_homology(versions, externals, search)
    for (protocol, new), version, calls in zip(names.items(), versions, outside, strict=True):
        predictions = grimm.baseline(new, **options)
        homology = figures(grimm.evaluate(predictions, version=new, store=False, **options))
        for name, file in files.items():
            scores = grimm.evaluate(calls, truth=file)
            homology["partitions"][name] = figures(scores)["partitions"][scores.partition]
        cases[protocol] = outcomes(version, predictions)
        table1 = similarity_to_train(version, externals, search, among=given.among)
        assert table1 is not None
        old = f"{PROTOCOLS[protocol][0]}_{given.old}"
        results[protocol] = {
            "digest": version.digest,
            "table1": table1.model_dump(include={"engine", "rows"}),
            "homology": homology,
            "fall": explained_fall(cases[protocol], cases["random"]),
            "trained_on_old": across_releases(old, new, **options),
        }
        print(f"{protocol}: {time.process_time():.0f} CPU seconds so far", flush=True)
    return {"proteins": len(versions[0].proteins), "among": given.among, "protocols": results}


def affordable(proteins: pa.Table) -> pa.Table:
    """The short proteins of the EC numbers that have few, so that families stay whole."""
    proteins = proteins.filter(pc.less_equal(pc.utf8_length(proteins["Sequence"]), LONGEST))
    counts = proteins["EC number"].value_counts()
    few = counts.field("values").filter(pc.less_equal(counts.field("counts"), MOST_PER_LABEL))
    return proteins.filter(pc.is_in(proteins["EC number"], few))


def with_clean(given: argparse.Namespace) -> dict[str, Any]:
    proteins = read(given.table) if given.all else affordable(read(given.table))
    settings = {"model": given.model, "epochs": given.epochs, "masked_copies": given.masked_copies}
    results = {}
    for protocol, (_, recipe) in PROTOCOLS.items():
        version = grimm.split(proteins, **recipe)
        predictions = {
            "homology": grimm.baseline(version),
            "clean": grimm.baseline(version, method="clean", **settings),
        }
        results[protocol] = {"digest": version.digest} | {
            model: figures(grimm.evaluate(table, version=version, threshold=EVERY_ROW))
            for model, table in predictions.items()
        }
        print(f"{protocol}: {time.process_time():.0f} CPU seconds so far", flush=True)
    labels = len(pc.list_flatten(version.proteins["labels"]).unique())
    return {"proteins": len(proteins), "labels": labels, "clean": settings, "protocols": results}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    steps = parser.add_subparsers(dest="step", required=True)
    project, clean, _ = map(steps.add_parser, ("project", "clean", "page"))
    project.add_argument("project", type=Path)
    project.add_argument("old")
    project.add_argument("new")
    project.add_argument("--external", action="append", required=True, metavar="NAME=FILE")
    project.add_argument("--among", type=int, default=30_000, help="proteins drawn for Table 1")
    clean.add_argument("table", type=Path)
    clean.add_argument("--all", action="store_true", help="every protein, which needs a GPU")
    clean.add_argument("--model", default="facebook/esm2_t6_8M_UR50D")
    clean.add_argument("--epochs", type=int, default=300)
    clean.add_argument("--masked-copies", type=int, default=2)
    given = parser.parse_args()
    if step := {"project": on_project, "clean": with_clean}.get(given.step):
        found = step(given) | {"cpu_seconds": round(time.process_time())}
        rounded = json.loads(json.dumps(found), parse_float=lambda text: round(float(text), 5))
        record(f"paper_{given.step}", {"grimm": installed_version("grimm-bench"), **rounded})
    if given.step == "clean":
        print(clean_table(found))
    else:
        write_page()


if __name__ == "__main__":
    main()
