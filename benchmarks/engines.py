"""The engines' speed and misses. Each step writes results/engines_STEP.json.

    python benchmarks/engines.py speed TABLE TRAIN TEST --baseline FOLDER
    python benchmarks/engines.py exact TABLE PAIRS
    python benchmarks/engines.py misses TABLE

`speed` times whole commands from cold caches beside the `grimm` of an older version in FOLDER, on
cuts of TABLE and on an audit of TEST against TRAIN. `exact` holds every engine against PAIRS (a, b,
bits, identity) from another program's exhaustive search of TABLE's enzymes. `misses` maps what
`seeded` misses of `builtin`'s links, on generated pairs and on whole families cut from TABLE.
"""

import argparse
import os
import random
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from peers_measure import measure
from tables import read, subset, write
from timing import GRIMM, record

from grimm.similarity import ENGINES, Search, nearest, related_pairs, single_linkage

THRESHOLDS = (0.3, 0.5, 0.7, 0.9)
AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
RANDOM = random.Random(0)


def changed(sequence: str, share: float) -> str:
    return "".join(RANDOM.choice(AMINO_ACIDS) if RANDOM.random() < share else x for x in sequence)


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
    programs = {"now": GRIMM, "baseline": [arguments.baseline / "grimm"]}
    warm_up = ["split", write(as_table(texts[:200]), folder / "few.tsv"), "--protocol", "kfold"]
    results: dict[str, dict[str, object]] = {}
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
            results.setdefault(name, {})[version] = run(command)
    return dict(results)


def exact(arguments: argparse.Namespace, folder: Path) -> dict[str, object]:
    proteins = read(arguments.table)
    proteins = proteins.filter(pc.match_substring_regex(proteins["EC number"], r"^(\d+\.){3}n?\d+"))
    pairs = read(arguments.pairs).filter(pc.field("bits") >= 50)
    a, b = (pc.index_in(pairs[end], proteins["Entry"].combine_chunks()).to_numpy() for end in "ab")
    identity = pairs["identity"].to_numpy()
    results: dict[str, object] = {"table": arguments.table.name, "proteins": len(proteins)}
    for engine in ENGINES:
        single_linkage(proteins["Sequence"][:200], 0.3, Search(engine))  # compiles the kernels
        os.environ["GRIMM_CACHE"], start, misses = str(folder / engine), sum(os.times()[:4]), {}
        for threshold in THRESHOLDS:
            linkage = single_linkage(proteins["Sequence"], threshold, Search(engine))
            apart = linkage.component[a] != linkage.component[b]
            misses[threshold] = {
                "pairs": int((identity > threshold).sum()),
                "pairs_apart": int((apart & (identity > threshold)).sum()),
                "clusters": len(np.unique(linkage.component)),
            }
        seconds = round(sum(os.times()[:4]) - start, 1)
        results[engine] = {"version": linkage.engine.version, "cpu_seconds": seconds, **misses}
    return results


def with_gaps(sequence: str, period: int, regular: bool, size: int = 1) -> str:
    """Insertions of `size` residues every `period`, or gaps of either kind as often at random."""
    if regular:
        runs = (sequence[i : i + period] for i in range(0, len(sequence), period))
        return "".join(run + changed("A" * size, 1) for run in runs)
    gaps = (lambda x: "", lambda x: x + changed("A" * RANDOM.randint(1, 4), 1))
    return "".join(RANDOM.choice(gaps)(x) if RANDOM.random() < 1 / period else x for x in sequence)


def generated(texts: list[str], folder: Path) -> dict[str, object]:
    """For each kind of pair and threshold: `builtin`'s links, and how many `seeded` misses."""

    def inside(sequence: str) -> str:
        host = changed("A" * 600, 1)
        return host[:300] + sequence + host[300:]

    kinds: dict[str, Callable[[str], str]] = {
        "no gaps": lambda x: x,
        **{
            f"a gap every {n}": partial(with_gaps, period=n, regular=True) for n in (3, 4, 6, 9, 14)
        },
        **{f"random gaps, 1 in {n}": partial(with_gaps, period=n, regular=False) for n in (8, 30)},
        "2 inserted every 3": lambda x: with_gaps(x, 3, regular=True, size=2),
        "30 inserted every 30": lambda x: with_gaps(x, 30, regular=True, size=30),
        "fragment": inside,
        "gapped fragment": lambda x: inside(with_gaps(x, 9, regular=True)),
        "two distant halves": lambda x: x[: len(x) // 2] + inside("")[:80] + x[len(x) // 2 :],
        "repeats": lambda x: x,
    }
    sources, results = [text for text in texts if len(text) >= 500], {}
    for kind, make in kinds.items():
        links, missed = dict.fromkeys(THRESHOLDS, 0), dict.fromkeys(THRESHOLDS, 0)
        for length in (15, 30, 60, 110, 180, 300, 500):
            pairs = []
            for share in np.linspace(0, 0.7, 21):
                a = RANDOM.choice(sources)[:length]
                a = (a[-7:] * length)[:length] if kind == "repeats" else a
                pairs += [a, make(changed(a, share))]
            # Which links an engine finds shows in its clusters of each pair alone.
            for pair in zip(pairs[::2], pairs[1::2], strict=True):
                os.environ["GRIMM_CACHE"] = tempfile.mkdtemp(dir=folder)
                true = related_pairs(pa.array(pair[:1]), pa.array(pair[1:]), Search("builtin"))[0]
                above = [t for t in THRESHOLDS if len(true) and true["identity"][0].as_py() > t]
                for threshold in above:
                    links[threshold] += 1
                    found = single_linkage(pa.array(pair), threshold, Search("seeded"))
                    missed[threshold] += not len(found.links)
        results[kind] = {"links": links, "missed": missed}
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
    return {
        "generated": generated(subset(proteins, 5000)["Sequence"].to_pylist(), folder),
        "families": families(proteins, arguments.size),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    steps = parser.add_subparsers(required=True)
    for step, paths in ((speed, ("train", "test")), (exact, ("pairs",)), (misses, ())):
        options = steps.add_parser(step.__name__)
        options.set_defaults(step=step)
        for name in ("table", *paths):
            options.add_argument(name, type=lambda text: Path(text).resolve())
        if step is speed:
            options.add_argument("--baseline", type=Path, required=True)
            options.add_argument("--cap", type=float, default=600, help="seconds for one command")
        if step is misses:
            options.add_argument("--size", type=int, default=2500, help="proteins in the families")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GRIMM_CACHE"] = folder
        record(f"engines_{arguments.step.__name__}", arguments.step(arguments, Path(folder)))


if __name__ == "__main__":
    main()
