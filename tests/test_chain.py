"""Splits that continue from release to release."""

import random
from itertools import count

import pytest
from definitions import HELD_OUT, check_fold, check_promises
from projects import file_bytes
from proteins import (
    Protein,
    evolve,
    families,
    folds_of,
    mutated,
    random_release,
    random_sequence,
    write_table,
)

import grimm


@pytest.fixture
def step(tmp_path):
    """Split one release. The chain passes through snapshots, which must carry it alone."""
    numbers = count()

    def run(proteins, previous=None, **settings):
        folder = tmp_path / f"v{next(numbers)}"
        table = write_table(tmp_path / "in.tsv", proteins)
        grimm.split(table, folder, previous=previous, **{"identity": None, **settings})
        return grimm.load(folder)

    return run


def moves(old, new):
    rows = grimm.diff(old, new, baseline=False).rows().to_pylist()
    return [row for row in rows if row["change"] == "moved"]


@pytest.mark.parametrize(
    ("settings", "seed"),
    [
        ({}, 0),
        ({}, 1),
        ({"validation2": True}, 0),
        ({"protocol": "per-label"}, 0),
        ({"protocol": "kfold"}, 0),
        ({"protocol": "kfold", "validation_fold": True}, 1),
    ],
    ids=str,
)
def test_promises_hold_along_random_chains(step, settings, seed):
    proteins, version, chain, ever = random_release(seed), None, [], {}
    versions = []
    for release in range(5):
        version = step(proteins, version, **settings)
        folds = folds_of(version)
        for number, fold in enumerate(folds):
            check_fold(proteins, fold, settings.get("protocol", "strict"))
            for old_proteins, old_folds in chain:
                check_promises(old_proteins, old_folds[number], proteins, fold)
        versions.append(version)
        chain.append((proteins, folds))
        ever |= {protein.accession: protein for protein in proteins}
        deleted = [protein for protein in ever.values() if protein not in proteins]
        proteins = evolve(proteins, 10 * seed + release, deleted)
    for earlier in (versions[0], versions[-2]):
        reasons = {move["reason"] for move in moves(earlier, version)}
        assert reasons
        assert "split separately" not in reasons


@pytest.mark.parametrize("protocol", ["strict", "kfold"])
def test_an_unchanged_release_changes_nothing(step, protocol):
    first = step(random_release(0), protocol=protocol)
    second = step(random_release(0), first, protocol=protocol)
    assert second.digest == first.digest
    assert len(second.history) == 0


def test_an_orphan_moves_to_test1_when_its_label_gains_support(step):
    orphan, newcomer = families(2)
    others = families(0, 12, seed=1)
    first = step([orphan, *others])
    second = step([orphan, newcomer, *others], first)
    (move,) = moves(first, second)
    assert (move["before"], move["after"]) == ("test2", "test1")
    assert move["reason"] == "its labels gained support in train"
    for fold in folds_of(second):
        assert {fold[orphan.accession], fold[newcomer.accession]} == {"train", "test1"}


def test_new_clusters_fill_the_shortfall_and_nothing_else_moves(step):
    first = step(families(30)[:2])
    second = step(families(30), first)
    assert not moves(first, second)
    assert second.record.counts.folds == [{"train": 24, "validation": 3, "test1": 3}] * 5


def test_a_held_out_protein_is_trained_on_only_when_its_label_has_no_other(step):
    proteins = families(3, 3)
    first = step(proteins, folds=1)
    (fold,) = folds_of(first)
    left = [p for p in proteins if fold[p.accession] != "train" or p.labels == ("1.1.1.2",)]
    (move,) = moves(first, step(left, first, folds=1))
    assert (move["after"], move["reason"]) == (
        "train",
        "one of its labels would be missing from train",
    )


def test_a_relative_of_a_deleted_train_protein_is_never_held_out(step):
    rng = random.Random(0)
    proteins = [p._replace(sequence=random_sequence(rng, 150)) for p in families(2, 2, 2)]
    first = step(proteins, identity=0.5)
    second = step(proteins[2:], first, identity=0.5)
    relatives = [
        Protein(f"new{p.accession}", p.labels, f"new{p.cluster}", mutated(rng, p.sequence, 0.8))
        for p in proteins[:2]
    ]
    third = step(proteins[2:] + relatives, second, identity=0.5)
    for old, new in zip(folds_of(first), folds_of(third), strict=True):
        assert [new[p.accession] for p in relatives] == [old[p.accession] for p in proteins[:2]]


def test_a_replaced_sequence_is_remembered_two_releases_later(step):
    proteins, others = families(10), families(10, seed=1)
    first = step(proteins)
    corrected = [p._replace(sequence=o.sequence) for p, o in zip(proteins, others, strict=True)]
    returned = [p._replace(accession=f"N{p.accession}", cluster=f"N{p.cluster}") for p in proteins]
    third = step(corrected + returned, step(corrected, first), seed=1)
    for old, new in zip(folds_of(first), folds_of(third), strict=True):
        assert {name: new[f"N{name}"] for name in old} == old


def test_a_replaced_label_is_not_novel_two_releases_later(step):
    proteins = families(10)
    first = step(proteins)
    relabelled = [p._replace(labels=("2.2.2.2",)) for p in proteins]
    known = Protein("known", proteins[0].labels, "known", "MKWVHHH")
    novel = Protein("novel", ("3.3.3.3",), "novel", "MDDEEYY")
    folds = folds_of(step([*relabelled, known, novel], step(relabelled, first)))
    assert {fold["known"] for fold in folds} == {"train"}
    assert "test2" in {fold["novel"] for fold in folds}


def test_a_train_protein_that_a_filter_took_out_still_binds_its_cluster(step):
    proteins = families(1, 3)
    first = step(proteins)
    unlabelled = proteins[0]._replace(labels=("1.1.1.-",))
    mate = Protein("mate", ("4.4.4.4",), unlabelled.cluster, "MKWVHHH")
    second = step([unlabelled, mate, *proteins[1:]], first)
    assert [fold["mate"] for fold in folds_of(second)] == [
        fold[unlabelled.accession] for fold in folds_of(first)
    ]


@pytest.mark.parametrize("protocol", ["strict", "kfold"])
def test_a_link_that_joins_train_to_held_out_keeps_the_promise(step, protocol):
    rng = random.Random(1)
    proteins = [p._replace(sequence=random_sequence(rng, 120)) for p in families(5)]
    first = step(proteins, identity=0.5, protocol=protocol)
    a, b = proteins[:2]
    bridge = Protein("bridge", a.labels, "bridge", a.sequence + b.sequence)
    second = step([*proteins, bridge], first, identity=0.5, protocol=protocol)
    for old, new in zip(folds_of(first), folds_of(second), strict=True):
        assert new[a.accession] == new[b.accession] == new["bridge"]
        still_held_out = {old[a.accession], old[b.accession]} <= HELD_OUT
        assert (new["bridge"] in HELD_OUT) == still_held_out
    if protocol == "kfold":
        assert {move["reason"] for move in moves(first, second)} == {
            "its cluster merged across folds, so every fold trained on it"
        }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--folds", "3"], "it has folds 5, not 3"),
        (["--protocol", "kfold"], "it has protocol strict, not kfold"),
        (["--protocol", "random"], "cannot continue a version"),
    ],
)
def test_continuing_under_other_settings_is_refused(cli, tmp_path, options, message):
    table = write_table(tmp_path / "in.tsv", families(6))
    cli("split", table, "-o", tmp_path / "old")
    ran = cli(
        "split", table, "-o", tmp_path / "new", "--previous", tmp_path / "old", *options, code=2
    )
    assert message in ran.err


def test_a_continued_split_keeps_its_parents_settings(cli, tmp_path):
    table = write_table(tmp_path / "in.tsv", families(6))
    options = ["--identity", "0.3", "--clusters", "none", "--seed", "7", "--min-length", "20"]
    first = cli("split", table, "-o", tmp_path / "old", "--json", *options).json
    continuing = ["split", table, "-o", tmp_path / "new", "--previous", tmp_path / "old"]
    assert cli(*continuing, "--json").json["recipe"] == first["recipe"]
    assert (
        "differ from strict_in: identity." in cli(*continuing, "--identity", "0.5", "--force").out
    )


@pytest.mark.parametrize("format", ["tsv", "fasta"])
def test_no_file_depends_on_how_many_rows_are_handled_at_once(step, tmp_path, monkeypatch, format):
    proteins = random_release(0)
    first, table = step(proteins), write_table(tmp_path / "next.tsv", evolve(proteins, 1))
    grimm.split(table, tmp_path / "whole", previous=first, format=format)
    monkeypatch.setattr("grimm.splitting.past._COMPARED_AT_ONCE", 7)
    monkeypatch.setattr("grimm.snapshot.write._ROWS_PER_WRITE", 7)
    grimm.split(table, tmp_path / "in_parts", previous=first, format=format)
    assert "history.tsv" in file_bytes(tmp_path / "whole")
    assert file_bytes(tmp_path / "in_parts") == file_bytes(tmp_path / "whole")
