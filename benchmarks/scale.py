"""Large inputs beside the quickest peer, in one run. Adds to results/scale.json.

    python benchmarks/scale.py FOLDER SWISSPROT_FASTA ENZYME_TABLE [ROW...]

Each split is `kfold` at identity 0.5 from an empty cache. In a split of proteins, DIAMOND and Opal
then look for links from test sequences of the first fold to its train.
"""

import argparse
import json
import random
import shutil
import zlib
from collections import defaultdict
from functools import partial
from itertools import product
from pathlib import Path

import judge
import numpy as np
from peers_measure import measure
from tables import read, write_fasta
from timing import GRIMM, RESULTS, record

JUDGED, GENES = 2000, 3200
CODE = "FFLLSSSSYY**CC*WLLLLPPPPHHQQRRRRIIIMTTTTNNKKSSRRVVVVAAAADDEEGGGG"


def read_fasta(path: Path) -> dict[str, str]:
    records = (each.partition("\n") for each in path.read_text()[1:].split("\n>"))
    return {name.split()[0]: text.replace("\n", "") for name, _, text in records}


def written(texts: list[str], path: Path) -> Path:
    return write_fasta([f"s{number}" for number in range(len(texts))], texts, path)


def proteins(given: argparse.Namespace, one_in: int) -> list[str]:
    found = read_fasta(given.swissprot).items()
    return [text for name, text in found if zlib.crc32(f">{name}".encode()) % one_in == 0]


def peptides(given: argparse.Namespace, count: int) -> list[str]:
    """Distinct pieces of 8 to 12 residues."""
    rng, sources, found = random.Random(1), [x for x in proteins(given, 1) if len(x) > 12], {}
    while len(found) < count:
        source, length = rng.choice(sources), rng.randint(8, 12)
        start = rng.randint(0, len(source) - length)
        found[source[start : start + length]] = None
    return list(found)


def genes(given: argparse.Namespace) -> list[str]:
    """The largest EC numbers' enzymes of 300 to 370 residues, with random synonymous codons."""
    rng, codons, families = random.Random(1), defaultdict(list), defaultdict(dict)
    for codon, letter in zip(product("TCAG", repeat=3), CODE, strict=True):
        codons[letter].append("".join(codon))
    for row in read(given.enzymes).select(["EC number", "Sequence"]).to_pylist():
        if 300 <= len(row["Sequence"]) <= 370 and "-" not in (row["EC number"] or "-"):
            families[row["EC number"]][row["Sequence"]] = None
    chosen = [
        each for family in sorted(families.values(), key=len, reverse=True) for each in family
    ]
    return ["".join(rng.choice(codons[x] or ["NNN"]) for x in each) for each in chosen[:GENES]]


def split(texts: list[str], folder: Path, has_peer: bool, is_judged: bool) -> dict[str, object]:
    source = written(texts, folder / "in.fasta")
    command = [*GRIMM, "split", source, "--protocol", "kfold", "-o", "out"]
    figures = {"sequences": len(texts), "GRIMM": measure(command, folder, GRIMM_CACHE="cache")}
    if has_peer:
        peer = ["mmseqs", "easy-cluster", source, "peer", "tmp", "--min-seq-id", 0.5]
        figures["easy-cluster"] = measure(peer, folder)
    if is_judged:
        test, train = (
            read(folder / f"out/split_1/{name}.tsv")["Sequence"].unique().to_pylist()
            for name in ("test", "train")
        )
        found = judge.links(random.Random(0).sample(test, JUDGED), train, 0.5, exhaustive=False)
        figures |= {"judged": JUDGED, "links_to_train": found["identity"].round(3).tolist()}
    return figures


def filter_command(given: argparse.Namespace, folder: Path, copies: int) -> tuple[list[str], ...]:
    """All of Swiss-Prot but 2,000 proteins against those, at identity 0.3. And both sets."""
    texts = proteins(given, 1)
    random.Random(given.seed).shuffle(texts)
    fixed, corpus = texts[:JUDGED], copies * texts[JUDGED:]
    written(fixed, folder / "fixed.fasta"), written(corpus, folder / "corpus.fasta")
    ours = "filter corpus.fasta --against fixed.fasta --identity 0.3 -o kept.fasta"
    return [*GRIMM, *ours.split()], fixed, corpus


def filtered_tenfold(given: argparse.Namespace, folder: Path) -> dict[str, object]:
    ours, _, corpus = filter_command(given, folder, copies=10)
    return {"sequences": len(corpus), "GRIMM": measure(ours, folder, GRIMM_CACHE="cache")}


def filtered(given: argparse.Namespace, folder: Path) -> dict[str, object]:
    ours, fixed, corpus = filter_command(given, folder, copies=1)
    theirs = (
        "diamond blastp --very-sensitive -k 0 -q fixed.fasta -d corpus.fasta -o hits.tsv "
        "--outfmt 6 qseqid sseqid nident qlen slen bitscore"
    )
    figures = {
        "sequences": len(corpus),
        "GRIMM": measure(ours, folder, GRIMM_CACHE="cache"),
        "DIAMOND": measure(theirs.split(), folder),
    }
    kept, left, hits = read_fasta(folder / "kept.fasta"), {}, set()
    for query, hit, same, m, n, bits in map(str.split, (folder / "hits.tsv").open()):
        hits.add(hit)
        if hit in kept and float(bits) >= 50 and int(same) > 0.3 * min(int(m), int(n)):
            targets = judge.Targets([kept[hit]], judge.Protein())
            [identity] = targets.identities(fixed[int(query[1:])], np.zeros(1, int))
            left[hit] = max(left.get(hit, 0), round(identity, 3))
    above = sorted((each for each in left.values() if each > 0.3), reverse=True)
    return figures | {
        "removed": len(corpus) - len(kept),
        "removed_without_a_hit": len(corpus) - len(hits.union(kept)),
        "hits_left_above_the_bound": above,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("folder", "swissprot", "enzymes"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("rows", nargs="*")
    parser.add_argument("--seed", type=int, default=1, help="the filter was tuned on 0")
    given = parser.parse_intermixed_args()
    splits = {
        "sixteenth": (partial(proteins, given, 16), True, True),
        "quarter": (partial(proteins, given, 4), True, True),
        "all": (partial(proteins, given, 1), True, True),
        "genes": (partial(genes, given), True, False),
        "peptides": (partial(peptides, given, 50_000), False, False),
        "more_peptides": (partial(peptides, given, 500_000), False, False),
    }
    filters = {"filter": filtered, "filter_tenfold": filtered_tenfold}
    for row in given.rows or [*splits, *filters]:
        shutil.rmtree(folder := given.folder / row, ignore_errors=True)
        folder.mkdir(parents=True)
        if row in filters:
            figures = filters[row](given, folder)
        else:
            make, has_peer, is_judged = splits[row]
            figures = split(make(), folder, has_peer, is_judged)
        stored = RESULTS / "scale.json"
        rows = json.loads(stored.read_text())["rows"] if stored.exists() else {}
        record("scale", {"rows": rows | {row: figures}})


if __name__ == "__main__":
    main()
