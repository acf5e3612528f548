import os
import random
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from definitions import check_fold
from proteins import (
    Protein,
    families,
    folds_of,
    random_release,
    random_sequence,
    read_folds,
    read_rows,
    write_table,
)

import grimm
from grimm.core import entity_rows
from grimm.core.rules import broken_rules
from grimm.splitting import build


@pytest.fixture
def split(tmp_path):
    def run(proteins, **settings):
        return grimm.split(write_table(tmp_path / "in.tsv", proteins), identity=None, **settings)

    return run


def check_sizes(proteins, fold):
    """Rule 5, as plainly as it is stated."""
    counts = Counter((label, fold[p.accession]) for p in proteins for label in p.labels)
    for (label, partition), held in counts.items():
        assert partition not in ("test1", "validation") or held <= counts[label, "train"]
    assert 2 * Counter(fold.values())["train"] >= len(proteins)


def with_sizes(*sizes):
    """One label, with clusters of these sizes."""
    rng = random.Random(0)
    return [
        Protein(f"P{cluster}_{member}", ("1.1.1.1",), f"C{cluster}", random_sequence(rng))
        for cluster, size in enumerate(sizes)
        for member in range(size)
    ]


@pytest.mark.parametrize("protocol", ["strict", "per-label", "kfold"])
def test_rules_hold_on_random_releases(split, protocol):
    for seed in range(10):
        proteins = random_release(seed)
        folds = folds_of(split(proteins, protocol=protocol, seed=seed))
        for fold in folds:
            check_fold(proteins, fold, protocol)
            if protocol == "strict":
                check_sizes(proteins, fold)
        assert len({frozenset(fold.items()) for fold in folds}) == 5
        tests = Counter(a for fold in folds for a, p in fold.items() if p in ("test", "test2"))
        assert set(tests.values()) == {1}
        assert protocol != "kfold" or len(tests) == len(proteins)


@pytest.mark.parametrize("protocol", ["strict", "per-label"])
@pytest.mark.parametrize(
    ("clusters", "test1", "validation"),
    [(2, 1, 0), (4, 1, 1), (14, 1, 1), (15, 2, 2), (25, 3, 3), (40, 4, 4)],
)
def test_counts_follow_the_number_of_equal_clusters(split, protocol, clusters, test1, validation):
    for fold in folds_of(split(families(clusters), protocol=protocol)):
        sizes = Counter(fold.values())
        assert (sizes["test1"], sizes["validation"], sizes["test2"]) == (test1, validation, 0)


def test_shares_count_proteins_and_the_dominant_cluster_stays_in_train(split):
    for fold in folds_of(split(with_sizes(60, *[2] * 20))):
        assert Counter(fold.values()) == {"train": 80, "validation": 10, "test1": 10}
        assert fold["P0_0"] == "train"


def test_train_keeps_half_under_strict_but_not_in_the_published_method(split):
    strict, published = (split(families(3), protocol=name) for name in ("strict", "per-label"))
    assert strict.record.counts.folds[0] == {"train": 2, "test1": 1}
    assert published.record.counts.folds[0] == {"train": 1, "validation": 1, "test1": 1}


def test_folds_rotate_among_large_clusters_too(split):
    folds = folds_of(split(with_sizes(*range(56, 66))))
    tested = [{name[:2] for name, part in fold.items() if part == "test1"} for fold in folds]
    assert len(set.union(*tested)) == sum(map(len, tested)) == 5


@pytest.mark.parametrize("folds", [1, 2, 5, 10])
def test_test2_takes_at_most_a_fifth_of_the_orphans(split, folds):
    for sizes in split(families(100, *[1] * 20), folds=folds).record.counts.folds:
        assert sizes["test2"] == 20 // max(folds, 5)
        assert (sizes["test1"], sizes["validation"]) == (10, 10)


@pytest.mark.parametrize(
    ("partitions", "fault"),
    [
        ("1112" + "00000000" + "00000", "fewer proteins in train than in test1"),
        ("0012" + "00112222" + "33000", "train holds less than half"),
        ("0001" + "00000012" + "30000", "a label is missing from test1, though train could spare"),
        ("0002" + "00000012" + "30000", "a label is missing from validation, though"),
        ("0012" + "00000012" + "33000", "test2 holds more than a fifth of the orphans"),
    ],
)
def test_the_checker_holds_fresh_splits_of_todays_method_to_the_sizes(split, partitions, fault):
    version = split(families(4, 8, *[1] * 5), folds=1)
    version = replace(version, partitions=np.array([[*map(int, partitions)]], np.int8))
    assert fault in "".join(broken_rules(version))
    older = replace(version, record=version.record.model_copy(update={"method": 1}))
    assert fault not in "".join(broken_rules(older))


def test_the_summary_counts_tested_labels_and_explains_an_empty_test2(cli, tmp_path):
    def summary(name, proteins, *options):
        table = write_table(tmp_path / "in.tsv", proteins)
        return cli("split", table, "-o", tmp_path / name, "--identity", "none", *options).out

    said = summary("a", families(10, 10, *[1] * 10), "--folds", "1")
    assert "4 of 12 EC numbers are tested in some fold." in said
    assert "Those with only one cluster (10) cannot" in said
    assert "test2 is empty" not in said
    assert "every label has two or more" in summary("b", families(10, 10))
    assert "there are too few orphans for every fold" in summary("c", families(10, 1, 1))
    assert "with 1 EC number, in 10 clusters" in summary("d", families(10))


def with_fragments(proteins, every=4):
    return [
        p._replace(sequence=p.sequence[:30]) if n % every == 0 else p
        for n, p in enumerate(proteins)
    ]


def held_lengths(version):
    lengths = np.array([len(s) for s in version.proteins["sequence"].to_pylist()])
    return set(lengths[(version.partitions != 0).any(axis=0)].tolist())


def test_clusters_of_fragments_stay_in_train(split):
    version = split(with_fragments(families(20)))
    assert held_lengths(version) == {70}
    assert version.record.counts.folds == [{"train": 16, "validation": 2, "test1": 2}] * 5
    assert "Clusters of fragments stay in train: 5 proteins" in " ".join(version.record.notes)
    with_whole_relatives = with_fragments(families(10, size=4))
    assert held_lengths(split(with_whole_relatives)) == {30, 70}


@pytest.mark.parametrize(
    ("target", "classes", "spread", "tested"),
    [
        ("labels", 3, 0, False),
        ("labels", 2, 0, True),
        ("labels", 3, 60, True),
        ("target", 3, 0, True),
    ],
)
def test_short_sequences_are_fragments_only_if_labels_have_a_typical_length(
    target, classes, spread, tested
):
    rng = random.Random(0)
    lengths = [[20, 100 - spread, 100, 100 + spread][row % 4] for row in range(96)]
    table = {
        "id": [f"P{row}" for row in range(96)],
        "cluster": [f"C{row}" for row in range(96)],
        "sequence": [random_sequence(rng, length) for length in lengths],
        "y": [row // 4 % classes for row in range(96)],
    }
    version = grimm.split(pa.table(table), identity=None, **{target: "y"})
    assert (20 in held_lengths(version)) == tested


def test_the_checker_refuses_fragments_from_method_3_on(split):
    version = split(with_fragments(families(8)), folds=1)
    version = replace(version, partitions=np.array([[2, 1, 0, 0, 0, 0, 0, 0]], np.int8))
    (fault,) = broken_rules(version)
    assert "a cluster of fragments is in test1 or validation (1 proteins" in fault
    older = replace(version, record=version.record.model_copy(update={"method": 2}))
    assert not broken_rules(older)


@pytest.mark.parametrize("singles", [8, 60])
def test_no_cluster_dominates_test1_where_smaller_ones_can_be_had(split, singles):
    proteins = with_sizes(200, 20, 18, *[1] * singles)
    for fold in folds_of(split(proteins, validation=0)):
        sizes = Counter(p.cluster for p in proteins if fold[p.accession] == "test1")
        assert sizes.total() >= 8
        assert max(sizes.values()) == 1


def test_proportions_are_parameters(split):
    (fold,) = folds_of(split(families(20), test1=0.25, validation=0, folds=1))
    assert Counter(fold.values()) == {"train": 15, "test1": 5}


def test_orphans_spread_evenly_and_one_with_company_stays_in_train(split):
    proteins = families(4, *[1] * 10)
    proteins.append(Protein("both", ("1.1.1.1", "9.9.9.9"), "mixed", "MKWVHHH"))
    folds = folds_of(split(proteins))
    assert [Counter(fold.values())["test2"] for fold in folds] == [2] * 5
    assert {fold["both"] for fold in folds} == {"train"}


@pytest.mark.parametrize("clusters", [2, 3, 5, 9, 20, 30])
def test_clusters_rotate_evenly_through_test1(split, clusters):
    proteins = families(clusters)
    folds = folds_of(split(proteins, folds=10))
    times = [sum(fold[p.accession] == "test1" for fold in folds) for p in proteins]
    assert max(times) - min(times) <= 1


@pytest.mark.parametrize("protocol", ["strict", "per-label", "kfold", "random"])
def test_result_ignores_row_order_and_cluster_names(split, protocol):
    proteins = random_release(3)
    renamed = [p._replace(cluster=p.cluster[::-1] + "x") for p in proteins]
    random.Random(0).shuffle(renamed)
    first, second = split(proteins, protocol=protocol), split(renamed, protocol=protocol)
    assert (folds_of(first), first.digest) == (folds_of(second), second.digest)
    assert split(proteins, protocol=protocol, seed=1).digest != first.digest


def test_result_ignores_hash_seed_and_threads(tmp_path):
    table = write_table(tmp_path / "in.tsv", random_release(4))
    printed = {
        subprocess.check_output(
            [sys.executable, "-m", "grimm", "split", table, "-o", tmp_path / "out", "--threads", n],
            env=os.environ | {"PYTHONHASHSEED": n, "GRIMM_CACHE": str(tmp_path / n)},
        )
        for n in "12"
    }
    assert len(printed) == 1


def test_random_keeps_the_sizes_of_strict_and_leaks(split):
    proteins = families(*[5] * 10, size=4)
    strict, baseline = (split(proteins, protocol=name).record for name in ("strict", "random"))
    assert baseline.counts.folds == strict.counts.folds
    assert strict.counts.leakage.cluster_in_train == 0
    assert baseline.counts.leakage.cluster_in_train > 300
    assert baseline.bound.startswith("No bound")


def test_per_label_excludes_a_held_out_copy_of_a_train_row(cli, tmp_path):
    table = [Protein(name, ("1.1.1.1",), name, "MKWVHHH") for name in "ab"] + families(0, 3)
    out = tmp_path / "out"
    cli("split", write_table(tmp_path / "in.tsv", table), "-o", out, "--protocol", "per-label")
    (row,) = read_rows(out / "split_1" / "excluded.tsv")
    assert row["Reason"] == "its sequence and label are in train"
    cli("verify", out)


def test_a_protein_without_a_cluster_is_excluded_unless_its_sequence_has_one(split):
    proteins = families(4)
    lonely = Protein("lonely", ("1.1.1.1",), "", "MKWVHHH")
    version = split([*proteins, lonely, proteins[0]._replace(accession="copy", cluster="NA")])
    for fold in folds_of(version):
        assert fold["lonely"] == "excluded"
        assert fold["copy"] == fold[proteins[0].accession]
    assert set(version.reasons["reason"].to_pylist()) == {"it has no cluster"}
    assert "1 proteins have no cluster and are excluded." in version.record.notes


def test_no_clusters_and_no_identity_is_refused(cli, tmp_path):
    table = write_table(tmp_path / "in.tsv", [p._replace(cluster="") for p in families(3)])
    ran = cli("split", table, "-o", tmp_path / "out", "--identity", "none", code=2)
    assert "in.tsv: no cluster ids" in ran.err
    assert not (tmp_path / "out").exists()


def test_a_split_that_can_hold_nothing_out_is_refused(split):
    proteins = [p._replace(labels=(*p.labels, "9.9.9.9")) for p in families(1, 1, 1)]
    with pytest.raises(grimm.GrimmError, match="nothing can be held out"):
        split(proteins)


def test_kfold_balances_sizes_and_labels(split):
    proteins = families(10, 20, 5, *[1] * 15, size=2)
    for fold in folds_of(split(proteins, protocol="kfold")):
        tested = Counter(p.labels[0] for p in proteins if fold[p.accession] == "test")
        assert tested.total() == 20
        assert [tested[f"1.1.1.{label}"] for label in (1, 2, 3)] == [4, 8, 2]


def test_kfold_validates_on_the_next_fold(split):
    folds = folds_of(split(families(10, 10), protocol="kfold", validation_fold=True))
    for fold, following in zip(folds, folds[1:] + folds[:1], strict=True):
        validation = {accession for accession, part in fold.items() if part == "validation"}
        assert validation == {accession for accession, part in following.items() if part == "test"}
        assert len(validation) == 4


def test_kfold_needs_no_labels(cli, tmp_path):
    fasta = tmp_path / "in.fasta"
    fasta.write_text("".join(f">{p.accession}\n{p.sequence}\n" for p in families(10)))
    cli("split", fasta, "-o", tmp_path / "out", "--protocol", "kfold")
    assert [Counter(fold.values())["test"] for fold in read_folds(tmp_path / "out")] == [2] * 5
    cli("verify", tmp_path / "out")
    assert "no 'EC number' column" in cli("split", fasta, "-o", tmp_path / "x", code=2).err


def test_a_faulty_splitter_fails_the_build(cli, tmp_path, monkeypatch):
    deal = build.deal

    def careless(linked, earlier, recipe):
        return deal(linked, earlier, recipe.model_copy(update={"protocol": "random"}))

    monkeypatch.setattr(build, "deal", careless)
    table = write_table(tmp_path / "in.tsv", random_release(0))
    ran = cli("split", table, "-o", tmp_path / "out", "--identity", "none", code=1)
    for rule in ("a cluster lies in two", "a sequence lies in two", "a test2 label occurs in"):
        assert rule in ran.err
    assert not (tmp_path / "out").exists()


def test_invalid_rows_fail_their_schema(cli, tmp_path, monkeypatch):
    check = entity_rows.check_entities
    monkeypatch.setattr(
        entity_rows, "check_entities", lambda v: check(replace(v, table=v.table.take([0, 0, 2])))
    )
    table = write_table(tmp_path / "in.tsv", families(3))
    assert "invalid SplitProtein rows" in cli("split", table, "-o", tmp_path / "out", code=1).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--folds", "0"], "folds: Input should be greater than or equal to 1"),
        (["--protocol", "loose"], "'loose' is not one of strict, per-label"),
        (["--test1", "0.6", "--validation", "0.5"], "leave nothing for train"),
        (["--protocol", "imported"], "only `grimm import` makes"),
        (["--protocol", "random", "--max-excluded", "0.1"], "has no use for max_excluded"),
        (["--identity", "3"], "'3' is no identity"),
        (["--identity", "1"], "'1' is no identity"),
        (["--identity", "nan"], "'nan' is no identity"),
        (["--engine", "blast"], "blast"),
        (["--format", "xml"], "format: 'xml' is not one of tsv, parquet, fasta"),
        (["--labels", "Family"], "no 'Family' column for the labels"),
        (["--clusters", "gone.tsv"], "gone.tsv: cannot be read"),
        (["--protocol", "kfold"], "3 clusters are too few to fill 5 folds"),
        (["--min-length", "500"], "no protein is left after filtering (3 with too short"),
    ],
)
def test_bad_settings_get_one_message(cli, tmp_path, options, message):
    table = write_table(tmp_path / "in.tsv", families(3))
    ran = cli("split", table, "-o", tmp_path / "out", *options, code=2)
    assert message in ran.err
    assert ran.err.splitlines()[-1].startswith("error: ") and ran.err.count("\n") <= 2
    assert list(tmp_path.iterdir()) == [table]
