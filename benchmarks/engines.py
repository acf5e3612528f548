"""The engines' speed and misses. Each step writes results/engines_STEP.json.

    python benchmarks/engines.py speed TABLE TRAIN TEST [--baseline FOLDER]
    python benchmarks/engines.py misses TABLE

`speed` times whole commands from cold caches beside the `grimm` of an older version in FOLDER, on
cuts of TABLE and on an audit of TEST against TRAIN. `misses` counts the links that `seeded` misses:
on generated pairs by an outside judge, and on whole families cut from TABLE beside `builtin`.
"""

import argparse
import json
import os
import random
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import judge
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from peers_measure import measure
from tables import read, subset, write
from timing import GRIMM, RESULTS, record

from grimm.similarity import Search, nearest, single_linkage

THRESHOLDS = (0.3, 0.5, 0.7, 0.9)
AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
RANDOM = random.Random(0)


def changed(sequence: str, share: float, letters: str = AMINO_ACIDS) -> str:
    return "".join(RANDOM.choice(letters) if RANDOM.random() < share else x for x in sequence)


def as_table(sequences: list[str]) -> pa.Table:
    return pa.table({"Entry": [f"S{row}" for row in range(len(sequences))], "Sequence": sequences})


def speed(arguments: argparse.Namespace, folder: Path) -> dict[str, object]:
    proteins = read(arguments.table)
    texts = subset(proteins, 20_000)["Sequence"].to_pylist()
    parents = [text for text in texts if 250 <= len(text) <= 450]
    peptides = [text[30 : 30 + RANDOM.randint(10, 40)] for text in texts if len(text) > 70]
    inputs = {
        "2,500 proteins": texts[:2500],
        "12,000 peptides": peptides[:12_000],
        "200 variants each of 12": [changed(p, 0.01) for p in parents[:12] for _ in range(200)],
        "1,500 variants of one": [changed(parents[0], 0.01) for _ in range(1500)],
        "5,000 variants of one": [changed(parents[0], 0.01) for _ in range(5000)],
    }
    commands = {"audit": ["audit", "--train", arguments.train, "--test", arguments.test]}
    for number, (name, sequences) in enumerate(inputs.items()):
        # Enough other proteins for five folds, where the variants are one cluster.
        others = texts[-50:] if "of one" in name else []
        table = write(as_table(sequences + others), folder / f"{number}.tsv")
        commands[name] = ["split", table, "--protocol", "kfold", "-o", "out"]
    programs = {"now": GRIMM}
    if arguments.baseline:
        programs["baseline"] = [arguments.baseline / "grimm"]
    warm_up = ["split", write(as_table(texts[:200]), folder / "few.tsv"), "--protocol", "kfold"]
    stored = RESULTS / "engines_speed.json"  # without a baseline, its earlier figures stay
    earlier = json.loads(stored.read_text()) if stored.exists() else {}
    results = {name: earlier.get(name, {}) for name in commands}
    for version, program in programs.items():
        path = {"PYTHONPATH": ""} if version == "baseline" else {}

        def run(command: list[object], program=program, path=path) -> dict[str, object]:
            place = Path(tempfile.mkdtemp(dir=folder))
            return measure(
                [*program, *command], place, arguments.cap, GRIMM_CACHE=place / "cache", **path
            )

        for engine in ("builtin", "seeded"):  # so that no figure includes compiling
            run([*warm_up, "-o", "out", "--engine", engine])
        run(["audit", "--train", folder / "few.tsv", "--test", folder / "few.tsv"])
        for name, command in commands.items():
            results[name][version] = run(command)
    return dict(results)


def relatives(letters: str) -> dict[str, Callable[[str], str]]:
    """Ways to make a relative of a sequence, by name."""

    def noise(size: int) -> str:
        return "".join(RANDOM.choices(letters, k=size))

    def regular(sequence: str, period: int, size: int = 1) -> str:
        runs = (sequence[i : i + period] for i in range(0, len(sequence), period))
        return "".join(run + noise(size) for run in runs)

    def irregular(sequence: str, period: int) -> str:
        gaps = (lambda x: "", lambda x: x + noise(RANDOM.randint(1, 4)))
        return "".join(
            RANDOM.choice(gaps)(x) if RANDOM.random() < 1 / period else x for x in sequence
        )

    return {
        "no gaps": lambda x: x,
        **{f"a gap every {n}": partial(regular, period=n) for n in (3, 4, 6, 9, 14)},
        **{f"random gaps, 1 in {n}": partial(irregular, period=n) for n in (8, 30)},
        "2 inserted every 3": partial(regular, period=3, size=2),
        "30 inserted every 30": partial(regular, period=30, size=30),
        "fragment": lambda x: noise(300) + x + noise(300),
        "gapped fragment": lambda x: noise(300) + regular(x, 9) + noise(300),
        "two distant halves": lambda x: x[: len(x) // 2] + noise(80) + x[len(x) // 2 :],
        "repeats": lambda x: x,
    }


def generated(sources: list[str], molecule: str) -> dict[str, object]:
    """For each kind of pair and threshold: the judge's links, and how many `seeded` misses.

    Sources are shuffled, so that only its own link can put a pair in one cluster.
    """
    nucleotide, results = molecule == "nucleotide", {}
    letters = "ACGT" if nucleotide else AMINO_ACIDS
    rule = judge.Nucleotide() if nucleotide else judge.Protein()
    for kind, make in relatives(letters).items():
        pairs = []
        for length, share in product((15, 30, 60, 110, 180, 300, 500), np.linspace(0, 0.7, 50)):
            a = "".join(RANDOM.sample(RANDOM.choice(sources), length))
            a = (a[-7:] * length)[:length] if kind == "repeats" else a
            pairs.append((a, make(changed(a, share, letters))))
        identity = np.concatenate(
            [judge.Targets([b], rule).identities(a, np.zeros(1, int)) for a, b in pairs]
        )
        sequences, results[kind] = pa.array(np.ravel(pairs)), {}
        for threshold in THRESHOLDS:
            found = single_linkage(sequences, threshold, Search("seeded"), molecule=molecule)
            linked, apart = identity > threshold, found.component[::2] != found.component[1::2]
            results[kind][threshold] = {
                "links": int(linked.sum()),
                "missed": int((linked & apart).sum()),
            }
    return dict(results)


def families(proteins: pa.Table, size: int) -> dict[str, object]:
    """Clusters and nearest neighbours of both engines, on all proteins of some EC numbers."""
    counts = [
        each for each in proteins["EC number"].value_counts().to_pylist() if each["counts"] < 300
    ]
    RANDOM.shuffle(counts)
    enough = np.searchsorted(np.cumsum([each["counts"] for each in counts]), size)
    chosen = pa.array([each["values"] for each in counts[:enough]])
    sequences = proteins.filter(pc.is_in(proteins["EC number"], chosen))["Sequence"].unique()
    results: dict[str, object] = {"sequences": len(sequences)}
    for threshold in THRESHOLDS:
        true, found = (
            single_linkage(sequences, threshold, Search(e)) for e in ("builtin", "seeded")
        )
        queries = np.array([true.component % 5 == fold for fold in range(5)])
        best = np.zeros((2, len(sequences)))
        for row, engine in zip(best, ("builtin", "seeded"), strict=True):
            table = nearest(sequences, queries, ~queries, Search(engine))[0]
            row[table["query"].to_numpy()] = table["identity"].to_numpy()
        short_by = best[0] - best[1]
        results[str(threshold)] = {
            "links": len(true.links),
            "links_missed": len(true.links) - len(found.links),
            **{
                name: {
                    "queries": int(among.sum()),
                    "understated": int((short_by[among] > 0).sum()),
                    "by_over_0.02": int((short_by[among] > 0.02).sum()),
                }
                for name, among in (
                    ("nearest_above_0.3", best[0] > 0.3),
                    ("nearest_below", (best[0] > 0) & (best[0] <= 0.3)),
                )
            },
        }
    return results


def misses(arguments: argparse.Namespace, folder: Path) -> dict[str, object]:
    proteins = read(arguments.table)
    texts = subset(proteins, 5000)["Sequence"].to_pylist()
    return {
        "proteins": generated([text for text in texts if len(text) >= 500], "protein"),
        "nucleotides": generated(["ACGT" * 1000], "nucleotide"),
        "families": families(proteins, arguments.size),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    steps = parser.add_subparsers(required=True)
    for step, paths in ((speed, ("train", "test")), (misses, ())):
        options = steps.add_parser(step.__name__)
        options.set_defaults(step=step)
        for name in ("table", *paths):
            options.add_argument(name, type=lambda text: Path(text).resolve())
        if step is speed:
            options.add_argument("--baseline", type=Path)
            options.add_argument("--cap", type=float, default=600, help="seconds for one command")
        if step is misses:
            options.add_argument("--size", type=int, default=2500, help="proteins in the families")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GRIMM_CACHE"] = folder
        record(f"engines_{arguments.step.__name__}", arguments.step(arguments, Path(folder)))


if __name__ == "__main__":
    main()
