"""The paper's Tables 1 and 2 under four protocols, for both baselines. Needs the `clean` extra."""

import argparse
import tempfile
import time
from pathlib import Path

from timing import record

import grimm
from grimm.project.scores import rounded

# CLEAN makes its calls by max-separation, so no threshold is to thin them out.
EVERY_ROW = -1e9
RECIPES = {
    "random": {"protocol": "random"},
    "per-label": {"protocol": "per-label"},
    "strict": {},
    "identity 0.3": {"identity": 0.3},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("proteins", type=Path)
    parser.add_argument("--external", action="append", default=[], metavar="NAME=FILE")
    parser.add_argument("--model", default="facebook/esm2_t6_8M_UR50D")
    parser.add_argument("--epochs", type=int, default=300)
    parser.add_argument("--masked-copies", type=int, default=2)
    given = parser.parse_args()
    external = dict(text.split("=", 1) for text in given.external)
    clean = {"model": given.model, "epochs": given.epochs, "masked_copies": given.masked_copies}

    results = {}
    for name, recipe in RECIPES.items():
        with tempfile.TemporaryDirectory() as scratch:
            version = grimm.split(given.proteins, **recipe)
            found = {"digest": version.digest, "table1": {}, "table2": {}}
            for engine in ("builtin", "mmseqs") if name == "per-label" else ("builtin",):
                search = grimm.Search(engine=engine)
                table = grimm.similarity_table(version, external=external, search=search)
                found["table1"][engine] = table.model_dump(include={"engine", "rows"})
            homology, model = Path(scratch, "homology.tsv"), Path(scratch, "clean.tsv")
            grimm.baseline(version, homology, external=external)
            grimm.baseline(version, model, method="clean", external=external, **clean)
            for file, rival in ((homology, None), (model, homology)):
                scores = grimm.evaluate(
                    file, version=version, external=external, against=rival, threshold=EVERY_ROW
                )
                found["table2"][file.stem] = figures(scores)
        results[name] = found
        print(f"{name}: {time.process_time():.0f} CPU seconds so far", flush=True)
    record("paper_tables", rounded({"proteins": given.proteins.name, "clean": clean, **results}))


def figures(scores: "grimm.Evaluation") -> dict[str, object]:
    partitions = {
        name: {
            **part.model_dump(include={"pairs", "missing", "clusters"}),
            **{key: part.metrics[key].value for key in ("micro_f1", "accuracy_level_3")},
            "weighted_f1": part.metrics["weighted_f1"].model_dump(),
        }
        for name, part in scores.partitions.items()
    }
    found = {"partitions": partitions, **scores.model_dump(include={"novelty_auroc", "external"})}
    if scores.comparison:
        found["minus_homology"] = scores.comparison.partitions["test1"]["weighted_f1"].model_dump()
    return found


if __name__ == "__main__":
    main()
