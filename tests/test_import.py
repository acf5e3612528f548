import csv
import random

import pytest
from proteins import (
    Protein,
    families,
    folds_of,
    mutated,
    random_release,
    random_sequence,
    read_folds,
    read_rows,
    write_table,
)

import grimm


@pytest.fixture
def leaky(tmp_path):
    """A train and a test file. Three test proteins leak: by id, by sequence and by similarity."""
    rng = random.Random(0)
    proteins = families(8, 8, 8)
    train, clean = proteins[::2], proteins[1::2]
    leaks = [
        train[0],
        train[1]._replace(accession="copy", cluster="own"),
        Protein("relative", train[2].labels, "own2", mutated(rng, train[2].sequence, 0.8)),
    ]
    files = [
        *("--train", write_table(tmp_path / "train.tsv", train)),
        *("--test", write_table(tmp_path / "test.tsv", clean + leaks)),
    ]
    return files, train, clean, leaks


def test_it_keeps_every_row_and_says_what_leaks(cli, leaky, tmp_path):
    files, train, clean, leaks = leaky
    out = cli("import", *files, "-o", tmp_path / "old").out
    assert "15 held-out proteins, 2 had an identical sequence in train, and 3 shared" in out
    assert "No bound on identity" in out
    assert "Checked" not in out
    tested, trained = (read_rows(tmp_path / "old/split_1" / f"{n}.tsv") for n in ("test", "train"))
    assert {row["Entry"] for row in tested} == {p.accession for p in clean + leaks}
    assert sorted(row["Sequence"] for row in trained) == sorted(p.sequence for p in train)
    cli("verify", tmp_path / "old")
    assert cli("audit", tmp_path / "old", "--json").json["identical_sequences"] == 2
    query = "SELECT count(*) AS n FROM test SEMI JOIN train USING (sequence)"
    assert cli("sql", query, "--version", tmp_path / "old", "--json").json == [{"n": 2}]
    assert grimm.diff(tmp_path / "old", tmp_path / "old").contaminated == 3


def test_predictions_are_scored_by_the_test_files_ids(cli, leaky, tmp_path):
    files, _, clean, leaks = leaky
    cli("import", *files, "-o", tmp_path / "old")
    calls = "".join(f"{p.accession}\t{p.labels[0]}\n" for p in clean + leaks)
    (tmp_path / "calls.tsv").write_text("Entry\tprediction\n" + calls)
    scores = grimm.evaluate(tmp_path / "calls.tsv", version=tmp_path / "old")
    assert (scores.value("micro_f1"), scores.partitions["test"].pairs) == (1, 15)


def test_continuing_moves_what_leaks_to_train_and_holds_out_the_rest(cli, leaky, tmp_path):
    files, train, clean, leaks = leaky
    cli("import", *files, "-o", tmp_path / "old")
    # The id that stood in both files now has another sequence, and is still not held out.
    revised = train[0]._replace(sequence=random_sequence(random.Random(5)), cluster="revised")
    later = write_table(tmp_path / "later.tsv", [revised, *train[1:], *clean, *leaks[1:]])
    cli("split", later, "--previous", tmp_path / "old", "-o", tmp_path / "new")
    cli("verify", tmp_path / "new")
    folds = read_folds(tmp_path / "new")
    assert len(folds) == 5
    for fold in folds:
        assert {fold[p.accession] for p in train + leaks} == {"train"}
        assert {fold[p.accession] for p in clean} == {"test1"}
    found = grimm.diff(tmp_path / "old", tmp_path / "new")
    assert (found.contaminated, found.folds) == (0, 5)
    moved = {row["accession"]: row for row in found.rows().to_pylist() if row["change"] == "moved"}
    assert all("trained on" in moved[p.accession]["reason"] for p in leaks)


def test_a_train_row_without_a_label_is_remembered(tmp_path):
    proteins = families(6, 6, 1)
    lonely = proteins[-1]
    train = write_table(
        tmp_path / "a.tsv", [*proteins[:-1:2], lonely._replace(labels=("1.1.1.-",))]
    )
    test = write_table(tmp_path / "b.tsv", proteins[1:-1:2])
    grimm.import_split(output=tmp_path / "old", train=train, test=test)
    assert grimm.load(tmp_path / "old").dropped["accession"].to_pylist() == [lonely.accession]
    later = grimm.split(write_table(tmp_path / "c.tsv", proteins), previous=tmp_path / "old")
    assert {fold[lonely.accession] for fold in folds_of(later)} == {"train"}


@pytest.fixture
def published(tmp_path):
    """Laid out like the published data: tabs in files named .csv, in a folder for each fold."""
    proteins = random_release(3)
    source = write_table(tmp_path / "all.tsv", proteins)
    folds = folds_of(grimm.split(source, protocol="per-label", folds=3))
    del folds[1][next(name for name, part in folds[1].items() if part == "test1")]
    for number, fold in enumerate(folds, 1):
        folder = tmp_path / "EC_v1" / "amino_acids" / f"split_{number}"
        folder.mkdir(parents=True)
        for name in set(fold.values()) - {"excluded"}:
            write_table(
                folder / f"{name}.csv", [p for p in proteins if fold.get(p.accession) == name]
            )
    return tmp_path / "EC_v1", [
        {p.accession: f.get(p.accession, "excluded") for p in proteins} for f in folds
    ]


def test_a_published_folder_keeps_its_folds(cli, published, tmp_path):
    folder, folds = published
    cli("import", folder, "-o", tmp_path / "out", "--identity", "none")
    assert read_folds(tmp_path / "out") == folds
    cli("verify", tmp_path / "out")
    sources = grimm.load(tmp_path / "out").record.release.sources
    assert ("train", "split_2/train.csv") in [(source.role, source.name) for source in sources]


def test_labels_add_up_over_folds_and_sequences_must_agree(cli, tmp_path):
    one, other = families(2)

    def folder(first_again):
        for number, train in enumerate([one, first_again], 1):
            (fold := tmp_path / "in" / f"split_{number}").mkdir(parents=True, exist_ok=True)
            write_table(fold / "train.tsv", [train])
            write_table(fold / "Test-1.tsv", [other])
        return tmp_path / "in"

    version = grimm.import_split(folder(one._replace(labels=("2.2.2.2",))), identity=None)
    assert version.partition("train")["labels"].to_pylist() == [["1.1.1.1", "2.2.2.2"]]
    assert "differ between folds" in " ".join(version.record.notes)
    refusal = cli("import", folder(one._replace(sequence="MKW")), "-o", tmp_path / "out", code=2)
    assert "split_2/train.tsv, line 2: P1_0_0 has another Sequence in " in refusal.err
    assert not (tmp_path / "out").exists()


def test_numbers_and_the_users_columns_come_along(tmp_path):
    rng = random.Random(1)
    for name, extra in (("train", "pH"), ("test", "Source")):
        with (tmp_path / f"{name}.csv").open("w", newline="") as file:
            rows = [[random_sequence(rng), n + 0.5, n] for n in range(4)]
            csv.writer(file).writerows([["sequence", "topt", extra], *rows])
    version = grimm.import_split(tmp_path, tmp_path.parent / f"{tmp_path.name}_out", target="topt")
    test = version.partition("test").sort_by("topt").to_pydict()
    assert (test["topt"], test["Source"]) == ([0.5, 1.5, 2.5, 3.5], [0, 1, 2, 3])
    assert test["pH"] == [None] * 4


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (["train.tsv"], "needs folders split_1"),
        (["train.tsv", "train.csv", "test.tsv"], "are both train"),
        (["split_1/train.tsv", "split_1/test.tsv", "history.tsv"], "is a snapshot already"),
        (["split_1/train.tsv", "split_3/train.tsv"], "without a gap"),
    ],
)
def test_a_folder_that_is_no_split_is_refused(cli, tmp_path, files, cause):
    for name in files:
        (path := tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        write_table(path, families(2))
    assert cause in cli("import", tmp_path / "in", "-o", tmp_path / "out", code=2).err


def test_files_that_do_not_fit_together_are_refused(cli, tmp_path):
    train = write_table(tmp_path / "train.tsv", families(2))
    out = ["-o", tmp_path / "out"]
    assert "both --train and --test" in cli("import", "--train", train, *out, code=2).err
    for text, cause in [
        ("Entry\tSequence\nX\tMKWVHHH\n", "test.tsv"),
        ("Entry\tEC number\tSequence\nX\t1.1.1.1\t" + "ACGT" * 30, "holds nucleotide sequences"),
        ("Entry\tEC number\tSequence\nX\t1.1.1.1.1\tMKWVHHH", "test.tsv, line 2"),
    ]:
        (test := tmp_path / "test.tsv").write_text(text)
        assert cause in cli("import", "--train", train, "--test", test, *out, code=2).err


def test_cleans_training_set_shares_sequences_with_cares_test_set(shared):
    def sequences(rows):
        return {row["Entry"]: row["Sequence"] for row in rows}

    external = shared / "external"
    with (external / "care_30_protein_test.csv").open() as file:
        test = sequences(csv.DictReader(file))
    version = grimm.import_split(
        train=external / "split10.csv.gz", test=file.name, identity=None, clusters="none"
    )
    assert (
        sequences(
            {"Entry": r["accession"], "Sequence": r["sequence"]}
            for r in version.partition("test").to_pylist()
        )
        == test
    )
    assert version.record.counts.leakage.sequence_in_train == 254


@pytest.mark.parametrize("lost_label", [True, False])
def test_a_leak_counts_and_is_remembered_without_its_train_row(cli, tmp_path, lost_label):
    rng, proteins = random.Random(1), families(12, 12)
    train, clean = proteins[::2], proteins[1::2]
    labels = ("1.1.1.-",) if lost_label else train[0].labels
    gone = [Protein(f"gone{n}", labels, f"G{n}", random_sequence(rng)) for n in range(3)]
    leaks = [
        Protein("copy", train[0].labels, "own", gone[0].sequence),
        Protein("by_id", train[0].labels, "G1", random_sequence(rng)),
        Protein("similar", train[0].labels, "own2", mutated(rng, gone[2].sequence, 0.8)),
    ]
    old = tmp_path / "old"
    files = {"train": train + gone, "test": clean + leaks}
    files = {name: write_table(tmp_path / f"{name}.tsv", rows) for name, rows in files.items()}
    leakage = grimm.import_split(output=old, **files).record.counts.leakage
    assert (leakage.sequence_in_train, leakage.cluster_in_train) == (1, 3)
    cli("verify", old)
    assert grimm.diff(old, old).contaminated == 3
    query = "SELECT count(*) AS n FROM contaminated('imported_train', 'imported_train')"
    assert cli("sql", query, "--version", old, "--json").json == [{"n": 3}]

    later = grimm.split(write_table(tmp_path / "later.tsv", train + clean + leaks), previous=old)
    assert later.record.recipe.imported_partitions is None
    assert {fold[p.accession] for fold in folds_of(later) for p in leaks} == {"train"}

    labelled = [p._replace(labels=train[0].labels) for p in gone]
    tested = write_table(
        tmp_path / "tested.tsv", [labelled[0]._replace(accession="x"), labelled[1]]
    )
    other = grimm.import_split(train=write_table(tmp_path / "t.tsv", train), test=tested)
    assert grimm.diff(old, other, baseline=False).contaminated == 2


@pytest.fixture
def with_dropped_rows(tmp_path):
    """An import that drops two train rows. Test has the id of one, and a relative of the other."""
    rng, proteins = random.Random(1), families(12, 12)
    train, clean = proteins[::2], proteins[1::2]
    gone = [Protein(f"gone{n}", ("1.1.1.-",), f"G{n}", random_sequence(rng)) for n in range(2)]
    leaks = [
        gone[0]._replace(labels=train[0].labels, cluster="own"),
        Protein("similar", train[0].labels, "own2", mutated(rng, gone[1].sequence, 0.8)),
    ]
    files = {"train": train + gone, "test": clean + leaks}
    files = {name: write_table(tmp_path / f"{name}.tsv", rows) for name, rows in files.items()}
    grimm.import_split(output=tmp_path / "old", **files)
    return tmp_path / "old", files, gone


def test_an_audit_of_the_import_equals_that_of_its_files(cli, with_dropped_rows):
    old, files, _ = with_dropped_rows
    ours = cli("audit", old, "--max-identity", 0.5, "--json", code=1).json
    assert (ours["shared_accessions"], ours["identical_sequences"], ours["breaches"]) == (1, 1, 2)
    assert ours["worst_pairs"] == grimm.audit(**files).worst_pairs
    nearest = grimm.sql("FROM nearest WHERE accession = 'similar'", version=old)
    assert nearest["train_accession"].to_pylist() == ["gone1"]


def test_the_baseline_copies_nothing_through_a_dropped_row(with_dropped_rows):
    calls = grimm.baseline(with_dropped_rows[0]).to_pylist()
    assert {row["score"] for row in calls if row["accession"] in ("gone0", "similar")} == {0}


def test_scoring_knows_that_the_dropped_rows_were_trained_on(cli, with_dropped_rows, tmp_path):
    old, _, gone = with_dropped_rows
    rng = random.Random(7)
    others = [Protein(f"N{n}", ("1.1.1.1",), f"N{n}", random_sequence(rng)) for n in range(4)]
    (calls := tmp_path / "calls.tsv").write_text("Entry\tprediction\tfold\nx\t1.1.1.1\t1\n")
    copy = gone[1]._replace(accession="x", labels=("1.1.1.1",))
    outside = write_table(tmp_path / "outside.tsv", [copy, *others])
    (wider := tmp_path / "wider.tsv").write_text(calls.read_text() + "N0\t1.1.1.1\t1\n")
    scores = grimm.evaluate(wider, version=old, external={"outside": outside})
    assert scores.external["outside"].left_out == 1

    relative = copy._replace(sequence=mutated(rng, copy.sequence, 0.8))
    for protein, cause in ((copy, "are contaminated"), (relative, "pass the bound")):
        source = write_table(tmp_path / "later.tsv", [protein, *others])
        later = grimm.split(source, protocol="kfold", folds=5)
        (fold,) = (n for n, parts in enumerate(folds_of(later), 1) if parts["x"] == "test")
        calls.write_text("Entry\tprediction\nx\t1.1.1.1\n")
        with pytest.raises(grimm.CheckFailed, match=cause):
            grimm.evaluate(calls, version=later, trained_on=old, fold=fold)
