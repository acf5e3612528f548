"""The links that `seeded` misses. Writes results/engines_misses.json.

    python benchmarks/engines.py TABLE

It counts them on generated pairs by an outside judge, for the index and for the search of large
sets, and on whole families cut from TABLE beside `builtin`.
"""

import argparse
import os
import random
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from unittest.mock import patch

import judge
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tables import read, subset
from timing import record

from grimm.similarity import Search, close, nearest, single_linkage
from grimm.similarity.patterns import CLOSE

THRESHOLDS = (0.3, 0.5, 0.7, 0.9)
AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
LARGE = "missed_in_a_large_set"
RANDOM = random.Random(0)


def changed(sequence: str, share: float, letters: str = AMINO_ACIDS) -> str:
    return "".join(RANDOM.choice(letters) if RANDOM.random() < share else x for x in sequence)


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
            if threshold >= CLOSE and not nucleotide:
                with patch.object(close, "INDEXED_WORK", 0):
                    found = single_linkage(sequences, threshold, Search())
                apart = found.component[::2] != found.component[1::2]
                results[kind][threshold][LARGE] = int((linked & apart).sum())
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--size", type=int, default=2500, help="proteins in the families")
    given = parser.parse_args()
    proteins = read(given.table)
    texts = subset(proteins, 5000)["Sequence"].to_pylist()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GRIMM_CACHE"] = folder
        figures = {
            "proteins": generated([text for text in texts if len(text) >= 500], "protein"),
            "nucleotides": generated(["ACGT" * 1000], "nucleotide"),
            "families": families(proteins, given.size),
        }
    record("engines_misses", figures)


if __name__ == "__main__":
    main()
