"""Split tables of pairs and mutational scans, and check the results without GRIMM's code.

    python benchmarks/pairs.py du_yeast ../shared/data ../runs

`--help` lists the steps, and docs/pairs.md has the figures.
"""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import judge
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rdkit import Chem, DataStructs, rdBase
from rdkit.Chem import rdFingerprintGenerator
from tables import read, subset, write
from timing import GRIMM, timed

import grimm

IDENTITY, TANIMOTO = 0.5, 0.6
KEPT = ("train", "validation", "test1")
Partitions = dict[str, pa.Table]


def split(table: Path, output: Path, *options: object) -> Partitions:
    """Print what one fold keeps and costs, and return its partitions as the files have them."""
    cost = timed([*GRIMM, "split", table, *options, "--folds", 1, "-o", output, "--force"])
    parts = {file.stem: read(file) for file in sorted(output.glob("split_1/*.tsv"))}
    sizes = {name: len(part) for name, part in parts.items()}
    kept = sum(sizes[name] for name in KEPT) / sum(sizes.values())
    effective = json.loads((output / "manifest.json").read_text())["counts"]["effective_clusters"]
    print(f"{output.name}: kept {kept:.1%} of {sizes}; effective clusters {effective}; {cost}")
    return parts


def lookup(file: Path) -> dict[str, str]:
    return dict(zip(*read(file).to_pydict().values(), strict=True))


def members(part: pa.Table, columns: Iterable[str], texts: dict[str, str] | None) -> list[str]:
    cells = {cell for column in columns for cell in part[column].to_pylist()}
    return sorted({texts[cell] for cell in cells} if texts else cells)


def linked_proteins(tested: list[str], trained: list[str]) -> str:
    """DIAMOND proposes pairs and Opal aligns them."""
    found = judge.links(tested, trained, 0, exhaustive=False)
    linked = {tested[row] for row in found["query"][found["identity"] > IDENTITY]}
    linked |= set(tested) & set(trained)
    return f"{len(linked)} of {len(tested)} proteins (highest {found['identity'].max():.3f})"


def linked_molecules(tested: list[str], trained: list[str]) -> str:
    rdBase.DisableLog("rdApp.warning")  # about lone protons
    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048)
    asked, known = (
        [morgan.GetFingerprint(Chem.MolFromSmiles(each)) for each in side]
        for side in (tested, trained)
    )
    best = np.array([max(DataStructs.BulkTanimotoSimilarity(each, known)) for each in asked])
    return f"{(best > TANIMOTO).sum()} of {len(best)} molecules (highest {best.max():.3f})"


def print_leaks(
    parts: Partitions, columns: list[str], texts: dict[str, str] | None, smiles: bool = False
) -> None:
    sides = (members(parts[name], columns, texts) for name in ("test1", "train"))
    print("  linked to train:", (linked_molecules if smiles else linked_proteins)(*sides))


def print_shares(parts: Partitions, column: str, edges: Iterable[float]) -> None:
    """The share of each partition's rows under each edge."""
    shown = {name: parts[name][column].to_numpy() for name in KEPT}
    shown["input"] = np.concatenate([part[column] for part in parts.values() if len(part)])
    for name, values in shown.items():
        print(f"  {name}:", *(f"{(values < edge).mean():.1%} under {edge:g}" for edge in edges))


def yeast_options(data: Path, name: str) -> list[object]:
    proteins = data / f"pairs/{name}_proteins.tsv.gz"
    return ["--sequence", "a", "--sequence", "b", "--lookup", proteins, "--labels", "label"]


def yeast(name: str, data: Path, runs: Path) -> None:
    parts = split(data / f"pairs/{name}_pairs.tsv.gz", runs / name, *yeast_options(data, name))
    print_shares(parts, "Labels", [1])
    print_leaks(parts, ["a", "b"], lookup(data / f"pairs/{name}_proteins.tsv.gz"))


def davis(data: Path, runs: Path) -> None:
    proteins, drugs = (data / f"pairs/davis_{name}.tsv.gz" for name in ("proteins", "drugs"))
    options = ["--sequence", "protein", "--smiles", "drug", "--lookup", proteins, "--lookup", drugs]
    parts = split(data / "pairs/davis_pairs.tsv.gz", runs / "davis", *options, "--target", "kd_nM")
    print_shares(parts, "kd_nM", [100, 10_000])
    print_leaks(parts, ["protein"], lookup(proteins))
    print_leaks(parts, ["drug"], lookup(drugs), smiles=True)


def catpred(data: Path, runs: Path) -> None:
    """A member that need not be new shows that the judges can find a link."""
    table, target = data / "pairs/catpred_kcat.tsv.gz", "log10kcat_max"
    options = ["--sequence", "sequence", "--smiles", "reactant_smiles", "--target", target]
    asked = {"enzyme": ["--new", "sequence"], "substrate": ["--new", "reactant_smiles"], "both": []}
    for name, new in asked.items():
        parts = split(table, runs / f"catpred_{name}", *options, *new)
        print_shares(parts, target, np.quantile(read(table)[target], [0.25, 0.5, 0.75]))
        print_leaks(
            parts, [n for n in parts["train"].column_names if n.startswith("sequence")], None
        )
        print_leaks(parts, ["reactant_smiles"], None, smiles=True)


def chain(data: Path, runs: Path) -> None:
    """From a random 80% of the rows of du_yeast to all of them."""
    whole, texts = (
        data / "pairs/du_yeast_pairs.tsv.gz",
        lookup(data / "pairs/du_yeast_proteins.tsv.gz"),
    )
    options, rows = yeast_options(data, "du_yeast"), read(whole)
    first = split(
        write(subset(rows, len(rows) * 4 // 5), runs / "most.tsv"), runs / "most", *options
    )
    second = split(whole, runs / "all", *options, "--previous", runs / "most")
    mixed = second["mixed"]
    held_out = {
        *members(second["test1"], "ab", texts),
        *members(second["validation"], "ab", texts),
        *(texts[row[row["New"]]] for row in mixed.select(["a", "b", "New"]).to_pylist()),
    }
    trained = members(first["train"], "ab", texts)
    print(
        "  held out, and linked to the earlier train:", linked_proteins(sorted(held_out), trained)
    )


def proteingym(data: Path, runs: Path) -> None:
    published = read(data / "scans/proteingym_folds.tsv.gz")
    reference = read(data / "scans/proteingym_reference.tsv.gz").to_pydict()
    wild_types = dict(zip(reference["DMS_id"], reference["target_seq"], strict=True))
    assays, start = pc.unique(published["DMS_id"]).to_pylist(), time.process_time()
    equal = {"modulo": 0, "contiguous": 0}
    for done, assay in enumerate(assays, 1):
        rows = published.filter(pc.equal(published["DMS_id"], assay))
        for scheme in equal:
            theirs = dict(
                zip(*rows.select(["mutant", f"fold_{scheme}_5"]).to_pydict().values(), strict=True)
            )
            version = grimm.split(
                rows.select(["mutant", "y_random"]),
                mutants="mutant",
                wild_type=wild_types[assay],
                target="y_random",
                protocol="kfold",
                positions=scheme,
                folds=len(set(theirs.values())),
            )
            ours = {
                mutant: fold
                for fold in range(version.folds)
                for mutant in version.partition("test", fold + 1)["mutant"].to_pylist()
            }
            equal[scheme] += ours == theirs
            if ours != theirs:
                print(f"  {assay} differs under {scheme}")
        print(f"{done} assays, equal: {equal}; {time.process_time() - start:.0f} CPU seconds")


def million(data: Path, runs: Path) -> None:
    ids, random = list(lookup(data / "pairs/du_yeast_proteins.tsv.gz")), np.random.default_rng(0)
    a, b = random.choice(ids, (2, 1_000_000))
    table = write(
        pa.table({"a": a, "b": b, "label": random.integers(2, size=len(a))}), runs / "million.tsv"
    )
    split(table, runs / "million", *yeast_options(data, "du_yeast"))


if __name__ == "__main__":
    steps = {step.__name__: step for step in (davis, catpred, chain, proteingym, million)}
    steps |= {name: partial(yeast, name) for name in ("du_yeast", "dscript_yeast")}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=steps)
    parser.add_argument("data", type=Path, help="the folder with pairs/ and scans/")
    parser.add_argument("runs", type=Path, help="a folder for the snapshots")
    arguments = parser.parse_args()
    arguments.runs.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as cache:  # so that the alignment is timed too
        os.environ["GRIMM_CACHE"] = cache
        steps[arguments.step](arguments.data, arguments.runs)
