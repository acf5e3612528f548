"""Small seeded tables of proteins, and plain readers of what GRIMM writes."""

import csv
import gzip
import random
from collections import namedtuple
from pathlib import Path

Protein = namedtuple("Protein", "accession labels cluster sequence")
AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
SAMPLE = Path(__file__).parents[1] / "data" / "sample"


def random_sequence(rng, length=70):
    return "M" + "".join(rng.choices(AMINO_ACIDS, k=length - 1))


def mutated(rng, sequence, identity):
    changed = set(rng.sample(range(len(sequence)), round(len(sequence) * (1 - identity))))
    return "".join(
        rng.choice(AMINO_ACIDS.replace(residue, "")) if place in changed else residue
        for place, residue in enumerate(sequence)
    )


def families(*clusters_per_label, size=1, seed=0):
    """Label i has the given number of clusters, and no cluster has two labels."""
    rng = random.Random(seed)
    return [
        Protein(f"P{i}_{c}_{m}", (f"1.1.1.{i}",), f"C{i}_{c}", random_sequence(rng))
        for i, clusters in enumerate(clusters_per_label, 1)
        for c in range(clusters)
        for m in range(size)
    ]


def random_release(seed):
    """Orphans, large labels, several labels on a protein or cluster, and repeated sequences."""
    rng = random.Random(seed)
    counts = [rng.choice([1, 1, 1, 2, 2, 3, 4, 7, 16]) for _ in range(24)]
    proteins = [p for p in families(*counts, size=2, seed=seed) if rng.random() < 0.85]
    for place, protein in enumerate(proteins):
        other, roll = rng.choice(proteins), rng.random()
        if roll < 0.06:
            proteins[place] = protein._replace(labels=tuple({*protein.labels, *other.labels}))
        elif roll < 0.10:
            proteins[place] = protein._replace(cluster=other.cluster)
        elif roll < 0.14:
            proteins[place] = protein._replace(sequence=other.sequence)
    return [p._replace(labels=tuple(sorted(p.labels))) for p in proteins]


def evolve(proteins, seed, deleted=()):
    """The next release: every kind of change, and the return of some `deleted` entries."""
    rng = random.Random(seed)
    result = [protein for protein in deleted if rng.random() < 0.5]
    for number, protein in enumerate(proteins):
        other, fresh = rng.choice(proteins), f"{seed}_{number}"
        changes = [
            None,
            {"accession": f"R{fresh}"},
            {"labels": other.labels},
            {"labels": (f"2.{seed}.1.{number}",)},
            {"cluster": other.cluster},
            {"cluster": f"S{fresh}"},
            {"sequence": random_sequence(rng)},
        ]
        change = rng.choice(changes) if rng.random() < 0.25 else {}
        if change is not None:
            result.append(protein._replace(**change))
        if rng.random() < 0.15:
            cluster = rng.choice([f"N{fresh}", f"N{fresh}", protein.cluster])
            labels = rng.choice([protein.labels, protein.labels, (f"3.{seed}.1.{number}",)])
            result.append(Protein(f"N{fresh}", labels, cluster, random_sequence(rng)))
    return result


def sample(release):
    """The real proteins that come with GRIMM."""
    with gzip.open(SAMPLE / f"{release}.tsv.gz", "rt") as file:
        return [
            Protein(
                r["Entry"], tuple(sorted(r["EC number"].split("; "))), r["Cluster"], r["Sequence"]
            )
            for r in csv.DictReader(file, delimiter="\t")
        ]


def write_table(path, proteins):
    with path.open("w", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(["Entry", "EC number", "Cluster", "Sequence"])
        writer.writerows([a, "; ".join(labels), c, s] for a, labels, c, s in proteins)
    return path


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def read_folds(snapshot):
    """For each fold of a TSV snapshot, every accession's partition."""
    return [
        {row["Entry"]: file.stem for file in folder.iterdir() for row in read_rows(file)}
        for folder in sorted(snapshot.glob("split_*"), key=lambda path: int(path.name[6:]))
    ]


def folds_of(version):
    """The same for a version in memory."""
    folds = [{} for _ in range(version.folds)]
    for row in version.assignments().to_pylist():
        folds[row["fold"] - 1][row["accession"]] = row["partition"]
    return folds
