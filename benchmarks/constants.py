"""Measure a tuned constant of grimm/similarity again, by trying other values.

    python benchmarks/constants.py TABLE kernels/ceilings.py PER_GAP 0.25 1
    python benchmarks/constants.py TABLE kernels/words.py SHORT 15 21 --generated

Each value, a Python expression, goes into a copy of the package. From an empty cache, that copy
finds the clusters of TABLE's column `Sequence` at four thresholds, and five folds' nearest
neighbours. A row gives the CPU seconds, the peak memory, the candidates listed, and what was
missed of `builtin`'s links and of its nearest neighbours above 0.3. The first row is today's value.
Keep the cheapest value that misses no more. Take a table of whole families, of some thousand
sequences. `--generated` also counts the misses among the gapped pairs of `engines.py`.
"""

import argparse
import ast
import os
import resource
import shutil
import sys
import tempfile
import time
from pathlib import Path
from subprocess import check_call

import numpy as np
from engines import LARGE, THRESHOLDS, generated
from tables import read

import grimm
from grimm.similarity import Search, build_index, nearest, single_linkage


def with_value(source: str, name: str, value: str) -> str:
    """The source with another value for a name of the module, or for `Class.name`."""
    tree = ast.parse(source)
    owner, _, own = name.rpartition(".")
    scopes = [node for node in tree.body if isinstance(node, ast.ClassDef) and node.name == owner]
    for node in (node for scope in (scopes if owner else [tree]) for node in scope.body):
        if isinstance(node, ast.Assign):
            [target], new = node.targets, ast.parse(value, mode="eval").body
            names = [ast.unparse(each) for each in getattr(target, "elts", [target])]
            if names == [own]:
                node.value = new
            elif own in names:
                node.value.elts[names.index(own)] = new
            if own in names:
                return ast.unparse(tree)
    sys.exit(f"no constant {name} in that file")


def search(given: argparse.Namespace) -> None:
    """Runs in the copy. The first run is the reference, and the others compare with it."""
    sequences = read(given.table)["Sequence"].unique()
    reference = Path(os.environ["TUNING_REFERENCE"])
    engine, kind = given.engine if reference.exists() else "builtin", {"molecule": given.molecule}
    settings, folds = Search(engine), np.arange(len(sequences)) % 5 == np.arange(5)[:, None]

    def ask() -> tuple[list[int], np.ndarray]:
        links = [len(single_linkage(sequences, t, settings, **kind).links) for t in THRESHOLDS]
        table = nearest(sequences, folds, ~folds, settings, **kind)[0]
        best = np.zeros(len(sequences))
        best[table["query"].to_numpy()] = table["identity"].to_numpy()
        return links, best

    if reference.exists():
        ask()  # so that the seconds leave out compiling
    os.environ["GRIMM_CACHE"] += "-empty"
    start = time.process_time()
    links, best = ask()
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    if not reference.exists():
        np.savez(reference, links=links, best=best)
        return
    true = np.load(reference)
    row = {
        "cpu_seconds": round(seconds, 2),
        "peak_gb": round(peak / 2**20, 2),
        "candidates": len(build_index(sequences, settings, **kind).listed),
        "links_missed": dict(zip(THRESHOLDS, (true["links"] - links).tolist(), strict=True)),
        "nearest_understated": int(((best < true["best"]) & (true["best"] > 0.3)).sum()),
    }
    if given.generated:
        texts = [text for text in sequences.to_pylist() if len(text) >= 500] or ["ACGT" * 1000]
        kinds = generated(texts, given.molecule).values()
        row["generated_missed"] = {t: sum(each[t]["missed"] for each in kinds) for t in THRESHOLDS}
        row["generated_missed_in_a_large_set"] = {
            t: sum(each[t][LARGE] for each in kinds)
            for t in THRESHOLDS
            if all(LARGE in each[t] for each in kinds)
        }
    print(f"{given.name} = {os.environ['TUNING_VALUE']}: {row}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("table", type=Path)
    parser.add_argument("file", help="under grimm/similarity")
    parser.add_argument("name")
    parser.add_argument("values", nargs="+")
    parser.add_argument("--engine", default="seeded")
    parser.add_argument("--molecule", default="protein")
    parser.add_argument("--generated", action="store_true")
    given = parser.parse_args()
    if "TUNING_REFERENCE" in os.environ:
        return search(given)
    checkout, file = Path(grimm.__file__).parents[1], Path("grimm/similarity", given.file)
    source = (checkout / file).read_text()
    changed = [(value, with_value(source, given.name, value)) for value in given.values]
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("grimm", "schemas"):
            shutil.copytree(
                checkout / name, Path(scratch, name), ignore=shutil.ignore_patterns("*.pyc")
            )
        for number, (value, text) in enumerate([("", source), ("as today", source), *changed]):
            Path(scratch, file).write_text(text)
            variables = {
                "PYTHONPATH": scratch,
                "PYTHONDONTWRITEBYTECODE": "1",
                "GRIMM_CACHE": f"{scratch}/cache{number}",
                "TUNING_REFERENCE": f"{scratch}/reference.npz",
                "TUNING_VALUE": value,
            }
            check_call([sys.executable, *sys.argv], env=os.environ | variables)


if __name__ == "__main__":
    main()
