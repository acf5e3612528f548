"""The bound on identity, judged by another aligner on every pair, from the files that users get."""

import random
from functools import cache
from itertools import pairwise

import pytest
from definitions import HELD_OUT
from judge import count_clusters, other_strand, related_pairs
from proteins import AMINO_ACIDS, Protein, read_folds, read_rows, sample, write_table

import grimm

THRESHOLDS = [0.3, 0.5, 0.7, 0.9]
each_engine = pytest.mark.parametrize("engine", ["builtin", "seeded"])
each_kind = pytest.mark.parametrize("kind", ["proteins", "peptides", "nucleotides"])


def relative(rng, parent, letters, rate):
    """Changes and short gaps. One in three keeps only a part, and may have another tail."""

    def changed(letter):
        inserted = letter + "".join(rng.choices(letters, k=rng.randint(1, 4)))
        return rng.choice([*rng.choices(letters, k=10), "", inserted])

    if rng.random() < 1 / 3:
        kept = round(len(parent) * rng.uniform(0.4, 0.95))
        parent = parent[:kept] + "".join(
            rng.choices(letters, k=rng.choice([0, len(parent) - kept]))
        )
    return "".join(changed(letter) if rng.random() < rate else letter for letter in parent)


def faint_fragment(parent, letters):
    """Too short to score above chance, so that only the rule for near-copies relates it."""
    if letters != "ACGT":
        return parent[2:10]
    changed = other_strand(parent[:30])[::-1]
    return "".join(changed[i] if i % 6 == 2 else parent[i] for i in range(30))


def generated(letters, lengths, highest_rate):
    """Small families, so that a missed link parts a cluster instead of hiding behind another."""
    rng = random.Random(0)
    for family in range(70):
        members = ["".join(rng.choices(letters, k=rng.randint(*lengths)))]
        for _ in range(rng.randint(1, 2)):
            members.append(
                relative(rng, rng.choice(members), letters, rng.uniform(0, highest_rate))
            )
        label = (f"1.1.1.{family % 7 + 1}",)
        if family % 10 == 0:
            yield Protein(f"F{family}", label, "", faint_fragment(members[0], letters))
        for number, text in enumerate(members):
            if letters == "ACGT":
                text = rng.choice([text, other_strand(text), text.replace("T", "U")])
            yield Protein(f"S{family}_{number}", label, "", text)


@cache
def judged(kind):
    """The rows, and the identity of their related pairs."""
    if kind == "proteins":
        rows = [p for p in sample("sample_2") if len(p.sequence) <= 220]
    elif kind == "peptides":
        rows = list(generated(AMINO_ACIDS, (12, 49), 0.5))
    else:
        rows = list(generated("ACGT", (30, 200), 0.35))
    molecule = "nucleotide" if kind == "nucleotides" else "protein"
    return rows, related_pairs({row.accession: row.sequence for row in rows}, molecule)


@pytest.fixture
def split(cli, tmp_path):
    def run(rows, *options, name="out"):
        table = write_table(tmp_path / f"{name}.tsv", rows)
        cli("split", table, "-o", tmp_path / name, "--clusters", "none", *options)
        return tmp_path / name

    return run


@pytest.mark.parametrize("threshold", THRESHOLDS)
@each_engine
@each_kind
def test_no_linked_pair_lies_in_two_partitions(split, kind, engine, threshold):
    rows, identities = judged(kind)
    links = [pair for pair, identity in identities.items() if identity > threshold]
    snapshot = split(rows, "--identity", threshold, "--engine", engine)
    for fold in read_folds(snapshot):
        assert len(fold) == len(rows) and "excluded" not in fold.values()
        assert [(a, b) for a, b in links if fold[a] != fold[b]] == []

    files = (snapshot / "split_1").iterdir()
    cluster = {row["Entry"]: row["Cluster"] for file in files for row in read_rows(file)}
    assert [(a, b) for a, b in links if cluster[a] != cluster[b]] == []
    # One cluster of everything would keep the bound too.
    assert len(set(cluster.values())) >= 0.97 * count_clusters(cluster, links)


@each_kind
def test_each_threshold_has_links_of_its_own_to_miss(kind):
    rows, identities = judged(kind)
    clusters = [
        count_clusters(
            [row.accession for row in rows], [p for p in identities if identities[p] > t]
        )
        for t in [*THRESHOLDS, 1]
    ]
    assert all(coarser + 3 <= finer for coarser, finer in pairwise(clusters))


@each_engine
@each_kind
def test_the_bound_holds_against_what_an_earlier_version_trained_on(split, kind, engine):
    """A third of the rows is deleted and a third is new, so relatives meet only in the history."""
    rows, identities = judged(kind)
    first = split(rows[0::3] + rows[1::3], "--engine", engine, name="first")
    second = split(rows[1::3] + rows[2::3], "--engine", engine, "--previous", first)
    fresh = split(rows[1::3] + rows[2::3], "--engine", engine, name="fresh")

    def leaks(later):
        return [
            (a, b)
            for old, new in zip(read_folds(first), read_folds(later), strict=True)
            for (a, b), identity in identities.items()
            if identity > 0.5 and old.get(a) == "train" and b not in old and new.get(b) in HELD_OUT
        ]

    assert leaks(second) == []
    assert leaks(fresh)


@each_kind
def test_the_nearest_train_sequence_is_the_judge_s(split, kind):
    rows, identities = judged(kind)
    snapshot = split(rows, "--protocol", "random", "--folds", 1)
    (fold,) = read_folds(snapshot)
    expected = {name: 0 for name, partition in fold.items() if partition in HELD_OUT}
    for (a, b), identity in identities.items():
        if a in expected and fold[b] == "train":
            expected[a] = max(expected[a], identity)
    found = {row["accession"]: row["identity"] for row in grimm.nearest(snapshot).to_pylist()}
    assert found.keys() == expected.keys()
    assert [name for name in found if found[name] < expected[name] - 1e-6] == []
    equal = [name for name in found if found[name] == pytest.approx(expected[name], abs=1e-6)]
    assert len(equal) > 0.85 * len(found)
    assert sum(expected[name] > 0.5 for name in equal) > 10
