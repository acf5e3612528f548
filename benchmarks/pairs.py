"""Split tables of pairs and mutational scans, and check the results without GRIMM's code.

    python benchmarks/pairs.py du_yeast ../shared/data ../runs

`--help` lists the steps, and docs/measurements.md has the figures. The steps for DataSAIL install
it from PyPI, in an environment of its own in the last folder.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import judge
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from peers_tools import programs
from rdkit import Chem, DataStructs, rdBase
from rdkit.Chem import rdFingerprintGenerator
from tables import read, subset, write, write_fasta
from timing import GRIMM, timed

import grimm
from grimm.evaluation.combinations import with_combinations
from grimm.evaluation.resampling import Jackknife, Size, difference, estimate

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


def tanimoto(tested: list[str], trained: list[str], bits: int = 2048) -> np.ndarray:
    rdBase.DisableLog("rdApp.warning")  # about lone protons
    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=bits)
    asked, known = (
        [morgan.GetFingerprint(Chem.MolFromSmiles(each)) for each in side]
        for side in (tested, trained)
    )
    return np.array([DataStructs.BulkTanimotoSimilarity(each, known) for each in asked])


def linked_molecules(tested: list[str], trained: list[str]) -> str:
    best = tanimoto(tested, trained).max(axis=1)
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


class Pool(NamedTuple):
    """The members of one kind."""

    columns: list[str]
    texts: dict[str, str]
    smiles: bool = False

    def similarities(self) -> np.ndarray:
        """As DataSAIL defines them. Its own code stops at a protein without a DIAMOND hit."""
        texts = list(self.texts.values())
        if self.smiles:
            return tanimoto(texts, texts, bits=1024)
        with tempfile.TemporaryDirectory() as folder:
            write_fasta(list(map(str, range(len(texts)))), texts, Path(folder, "in.fasta"))
            search = "diamond blastp -q in.fasta -d in.fasta --quiet -f 6 qseqid sseqid pident"
            hits = subprocess.check_output(search.split(), cwd=folder, text=True)
        query, target, percent = np.array(hits.split(), float).reshape(-1, 3).T
        matrix = np.zeros((len(texts), len(texts)))
        matrix[query.astype(int), target.astype(int)] = percent / 100
        matrix = (matrix + matrix.T) / np.where((matrix > 0) & (matrix.T > 0), 2, 1)
        np.fill_diagonal(matrix, 1)
        return matrix

    def scaled_leakage(self, parts: Partitions) -> float:
        """DataSAIL's L(pi), as its `eval_split` computes it, over the rows that are kept.

        It is the share of all similarity that lies between parts, with members weighed by rows.
        """
        counts = (
            Counter(cell for column in self.columns for cell in parts[name][column].to_pylist())
            for name in KEPT
        )
        weights = np.array([[each[member] for member in self.texts] for each in counts])
        between = weights @ self.similarities() @ weights.T
        return 1 - between.trace() / between.sum()


def pair_set(name: str, data: Path) -> tuple[pa.Table, list[Pool]]:
    rows, proteins = read(data / f"pairs/{name}_pairs.tsv.gz"), f"pairs/{name}_proteins.tsv.gz"
    if name == "davis":
        drugs = Pool(["drug"], lookup(data / "pairs/davis_drugs.tsv.gz"), smiles=True)
        return rows, [Pool(["protein"], lookup(data / proteins)), drugs]
    return rows, [Pool(["a", "b"], lookup(data / proteins))]


def print_judged(parts: Partitions, pools: list[Pool], label: str) -> None:
    print_shares(parts, label, [100, 10_000] if label == "kd_nM" else [1])
    for pool in pools:
        print_leaks(parts, *pool)
        print(f"  scaled L(pi): {pool.scaled_leakage(parts):.4f}")


def by_grimm(name: str, data: Path, runs: Path) -> None:
    options, label = yeast_options(data, name), "Labels"
    if name == "davis":
        options, label = ["--sequence", "protein", "--smiles", "drug", "--target", "kd_nM"], "kd_nM"
        for kind in ("proteins", "drugs"):
            options += ["--lookup", data / f"pairs/davis_{kind}.tsv.gz"]
    parts = split(data / f"pairs/{name}_pairs.tsv.gz", runs / name, *options)
    print_judged(parts, pair_set(name, data)[1], label)


def by_datasail(name: str, technique: str, data: Path, runs: Path) -> None:
    """The time leaves out the matrices of similarity, which DataSAIL is given."""
    (rows, pools), folder = pair_set(name, data), runs / f"{name}_{technique}"
    folder.mkdir(exist_ok=True)
    columns = [rows[column].to_pylist() for pool in pools for column in pool.columns]
    given = {"rows": [(str(a), str(b)) for a, b in zip(*columns, strict=True)]}
    for side, pool in (("e", pools[0]), ("f", pools[-1])):
        given[side] = ["M" if pool.smiles else "P", pool.texts]
        np.save(folder / f"{side}.npy", pool.similarities())
    (folder / "pairs.json").write_text(json.dumps(given))
    script = Path(__file__).with_name("pairs_datasail.py").resolve()
    python = programs("DataSAIL", runs) / "python"
    cost = timed([python, script, technique], folder)
    part = np.array(json.loads((folder / "parts.json").read_text()))
    parts = {each: rows.filter(part == each) for each in (*KEPT, "excluded")}
    sizes = {each: len(own) for each, own in parts.items()}
    print(f"{folder.name}: kept {np.isin(part, KEPT).mean():.1%} of {sizes}; {cost}")
    print_judged(parts, pools, "kd_nM" if name == "davis" else "label")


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


def shortcut(data: Path, runs: Path) -> None:
    """What each protein's rate of positives alone scores on du_yeast."""
    for protocol in ("random", "strict"):
        folder, predictions = runs / f"du_{protocol}", runs / f"du_{protocol}.tsv"
        options = [*yeast_options(data, "du_yeast"), "--protocol", protocol]
        split(data / "pairs/du_yeast_pairs.tsv.gz", folder, *options)
        predictions.unlink(missing_ok=True)
        cost = timed([*GRIMM, "baseline", folder, "--method", "member_mean", "-o", predictions])
        scores = grimm.evaluate(predictions, version=folder)
        print("  AUROC", {name: scores.value("auroc", name) for name in scores.partitions}, cost)


def bernett(data: Path, runs: Path) -> None:
    rows = read(data / "pairs/bernett_positives.tsv.gz")
    command = [*GRIMM, "audit", *yeast_options(data, "bernett")[:-2]]
    for part in ("train", "test"):
        command += [f"--{part}", write(rows.filter(pc.field("part") == part), runs / f"{part}.tsv")]
    subprocess.run(command, check=True)


def kermut(data: Path, runs: Path) -> None:
    by = ["DMS_id", "UniProt_ID", "coarse_selection_type"]
    reference = read(data / "scans/proteingym_reference.tsv.gz").select(by)
    table = read(data / "scans/proteingym_folds.tsv.gz").join(reference, "DMS_id")
    for scheme in ("random", "modulo", "contiguous"):
        names = {"id": "mutant", "target": f"y_{scheme}", "column": f"kermut_{scheme}"}
        print(scheme, grimm.evaluate(table, truth=table, by=by, resamples=0, **names).by.score)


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


def _designs(random: np.random.Generator) -> dict[str, np.ndarray]:
    """Each row's clusters, one column for each member."""

    def matrix(a: int, b: int) -> np.ndarray:
        return np.column_stack(np.divmod(np.arange(a * b), b)) + np.array([0, a])

    degrees = random.lognormal(size=600)
    return {
        "30 by 30": matrix(30, 30),
        "14 by 90": matrix(14, 90),
        "5 by 200": matrix(5, 200),
        "network": random.choice(600, (1500, 2), p=degrees / degrees.sum()),
        "three members": random.integers(40, size=(800, 3)) + np.array([0, 40, 80]),
    }


def intervals(data: Path, runs: Path, trials: int = 1000) -> None:
    """Coverage, and the median width over that of the middle 95% of all trials' scores."""
    random = np.random.default_rng(0)
    for design, clusters in _designs(random).items():
        rows, width = np.arange(len(clusters)), clusters.shape[1]
        combination, combinations = with_combinations(rows, rows.repeat(width), clusters.ravel())
        size = Size.of(combination, None, combinations)
        # The shares of the variance that are due to each member.
        effects = {"none": [0] * width, "weak": [0.02] * width, "all": [0.6 / width] * width}
        effects["first"] = [0.5] + [0] * (width - 1)
        for effect, shares in effects.items():
            found = {"accuracy": [], "RMSE": [], "Pearson": [], "difference": []}
            for trial in range(trials):
                jackknife = Jackknife.dealt(combination, 200, trial, combinations)
                true, error = (
                    random.normal(size=clusters.max() + 1)[clusters] @ np.sqrt(shares)
                    + random.normal(size=len(rows)) * np.sqrt(1 - sum(shares))
                    for _ in range(2)
                )
                guess, count = true + error, jackknife.total(rows)
                terms = (error < 1, error**2, error, true, guess, true**2, guess**2, true * guess)
                right, squared, bias, x, y, xx, yy, xy = (
                    jackknife.total(rows, term)[None] / count for term in terms
                )
                pearson = (xy - x * y) / np.sqrt((xx - x * x) * (yy - y * y))
                found["accuracy"].append(estimate(right, size, "share"))
                found["RMSE"].append(estimate(np.sqrt(squared), size, "error"))
                found["Pearson"].append(estimate(pearson, size, "correlation"))
                found["difference"].append(difference(bias, size))
            cells = []
            for metric, estimates in found.items():
                value, low, high = np.array([(e.value, e.low, e.high) for e in estimates], float).T
                covered = np.mean((low <= value.mean()) & (value.mean() <= high))
                factor = np.nanmedian(high - low) / np.ptp(np.quantile(value, [0.025, 0.975]))
                cells.append(f"{metric} {covered:.1%} {factor:.2f}")
            print(f"{design}, {effect}:", "; ".join(cells), flush=True)


def million(data: Path, runs: Path) -> None:
    ids, random = list(lookup(data / "pairs/du_yeast_proteins.tsv.gz")), np.random.default_rng(0)
    a, b = random.choice(ids, (2, 1_000_000))
    table = write(
        pa.table({"a": a, "b": b, "label": random.integers(2, size=len(a))}), runs / "million.tsv"
    )
    split(table, runs / "million", *yeast_options(data, "du_yeast"))


if __name__ == "__main__":
    plain = (catpred, chain, shortcut, bernett, kermut, proteingym, intervals, million)
    steps = {step.__name__: step for step in plain}
    for name in ("davis", "du_yeast", "dscript_yeast"):
        steps[name] = partial(by_grimm, name)
        for technique in ["C2"] if name == "davis" else ["C1e", "C2"]:
            steps[f"{name}_{technique}"] = partial(by_datasail, name, technique)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=steps)
    parser.add_argument("data", type=Path, help="the folder with pairs/ and scans/")
    parser.add_argument("runs", type=Path, help="a folder for the snapshots")
    arguments = parser.parse_args()
    arguments.runs.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as cache:  # so that the alignment is timed too
        os.environ["GRIMM_CACHE"] = cache
        steps[arguments.step](arguments.data, arguments.runs)
