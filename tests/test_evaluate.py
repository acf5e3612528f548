"""Scores against published figures, scikit-learn and plain references."""

import csv
import json
import os
import random
import subprocess
import sys
from collections import Counter, defaultdict
from itertools import combinations

import numpy as np
import pyarrow as pa
import pytest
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
from scipy.stats import t as student
from sklearn.metrics import matthews_corrcoef, precision_recall_fscore_support, roc_auc_score
from sklearn.preprocessing import MultiLabelBinarizer

import grimm

HELD_OUT = ("validation", "test1", "test2")


def write_rows(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter="\t").writerows([header.split(), *rows])
    return path


def labels_of(version):
    return {row["accession"]: row["labels"] for row in version.proteins.to_pylist()}


def guesses(version, seed, right=0.6):
    """Accession, prediction, score and fold; scores tie often."""
    rng, labels = random.Random(seed), labels_of(version)
    every = list(labels.values())
    return [
        [name, ";".join(labels[name] if rng.random() < right else rng.choice(every)), score, number]
        for number, fold in enumerate(folds_of(version), 1)
        for name, partition in fold.items()
        if partition in HELD_OUT
        for score in [rng.randrange(6)]
    ]


def table_of(rows):
    columns = zip(*rows, strict=True)
    return pa.table(dict(zip(("accession", "prediction", "score", "fold"), columns, strict=False)))


@pytest.fixture(scope="module")
def version(tmp_path_factory):
    """Families whose members are 30 to 90% identical, each member a cluster of its own."""
    rng, proteins = random.Random(0), []
    for label in range(1, 41):
        ancestor = random_sequence(rng, 120)
        for cluster in range(rng.choice([1, 1, 2, 4, 6])):
            sequence = mutated(rng, ancestor, rng.uniform(0.5, 0.98))
            ec = (f"{label % 3 + 1}.{label % 2 + 1}.1.{label}",)
            proteins += [
                Protein(f"P{label}_{cluster}_{n}", ec, f"C{label}_{cluster}", sequence + "A" * n)
                for n in range(rng.choice([1, 3]))
            ]
    source = write_table(tmp_path_factory.mktemp("families") / "families.tsv", proteins)
    return grimm.split(source, identity="none", folds=3)


def test_clean_on_price_149_in_any_row_order(cli, shared, tmp_path):
    lines = (shared / "predictions/clean_price_maxsep.csv").read_text().splitlines()
    truth = shared / "external/price-149.csv"
    found = cli(
        "evaluate", shared / "predictions/clean_price_maxsep.csv", "--truth", truth, "--json"
    ).json
    assert list(found["weighted"].values()) == pytest.approx(
        [0.584430, 0.467105, 0.494739], abs=1e-6
    )
    assert list(found["micro"].values()) == pytest.approx([71 / 181, 71 / 152, 142 / 333])
    assert found["macro"]["f1"] == pytest.approx(0.238, abs=5e-4)
    random.Random(0).shuffle(lines)
    (tmp_path / "shuffled.csv").write_text("\n".join(lines))
    again = cli("evaluate", tmp_path / "shuffled.csv", "--truth", truth, "--json").json
    assert again["partitions"] == found["partitions"]


def test_blast_has_the_accuracies_that_care_published(cli, shared):
    file = shared / "predictions/care_BLAST_price.csv"
    found = cli("evaluate", file, "--truth", file, "--json").json
    assert found["care_accuracy_by_level"] == pytest.approx([0.784, 0.784, 0.709, 0.351], abs=5e-4)


@pytest.mark.parametrize("seed", range(12))
def test_metrics_agree_with_scikit_learn(tmp_path, seed):
    rng = random.Random(seed)
    pool = [f"{a}.{b}.{c}.{d}" for a in (1, 11) for b in (1, 2) for c in (1, 12) for d in (1, 10)]
    pool = pool if seed % 3 else [f"family {n}" for n in range(9)]
    truth = {f"P{n}": rng.sample(pool[:-3], rng.randint(1, 3)) for n in range(rng.randint(3, 60))}
    called = {n: rng.sample(pool, rng.randint(0, 3)) for n in truth if rng.random() < 0.9}
    rows = [[name, ";".join(labels)] for name, labels in truth.items()]
    found = grimm.evaluate(
        table_of([[name, label] for name, labels in called.items() for label in labels or [""]]),
        truth=write_rows(tmp_path / "truth.tsv", "Entry Labels", rows),
        resamples=0,
    ).summary()

    calls = [called.get(name, []) for name in truth]
    binary = MultiLabelBinarizer().fit([*truth.values(), *calls])
    matrices = binary.transform(truth.values()), binary.transform(calls)
    for average in ("weighted", "micro", "macro"):
        expected = precision_recall_fscore_support(*matrices, average=average, zero_division=0)
        assert list(found[average].values()) == pytest.approx(expected[:3])
    assert found["missing"] == calls.count([])

    def shared_credit(true, ours, level):
        """Every choice of as many tied calls as there are true labels is equally likely."""
        stems = [[label.split(".")[:level] for label in each] for each in (true, ours)]
        choices = combinations(stems[1], min(len(true), len(ours)))
        return np.mean([[stem in choice for stem in stems[0]] for choice in choices])

    shared = [
        np.mean([shared_credit(*pair, level) for pair in zip(truth.values(), calls, strict=True)])
        for level in (1, 2, 3, 4)
    ]
    assert found["accuracy_by_level"] == (pytest.approx(shared) if seed % 3 else None)

    def accuracy(level):
        return np.mean(
            [
                np.mean(
                    [any(t.split(".")[:level] == c.split(".")[:level] for c in ours) for t in true]
                )
                for true, ours in zip(truth.values(), calls, strict=True)
            ]
        )

    levels = pytest.approx([accuracy(level) for level in (1, 2, 3, 4)]) if seed % 3 else None
    assert found["care_accuracy_by_level"] == levels


def test_each_fold_and_partition_is_scored_by_itself(version):
    rows, labels, folds = guesses(version, 1), labels_of(version), folds_of(version)
    found = grimm.evaluate(table_of(rows), version=version, resamples=50, zero_shot=True)
    f1 = defaultdict(list)
    for number, fold in enumerate(folds, 1):
        for partition in HELD_OUT:
            pairs = [
                (labels[n][0], p) for n, p, _, f in rows if f == number and fold[n] == partition
            ]
            scores = precision_recall_fscore_support(
                *zip(*pairs, strict=True), average="weighted", zero_division=0
            )
            f1[partition].append(scores[2])
    for partition, expected in f1.items():
        scores = found.partitions[partition]
        assert scores.by_fold["weighted_f1"] == pytest.approx(expected)
        assert scores.metrics["weighted_f1"].spread == pytest.approx(np.std(expected, ddof=1))
    assert found.summary()["weighted"]["f1"] == pytest.approx(np.mean(f1["test1"]))
    drop = np.mean(f1["test2"]) - np.mean(f1["validation"])
    assert found.partitions["test2"].f1_from_validation.value == pytest.approx(drop)


def test_novelty_is_the_auroc_with_abstention_least_confident(version):
    rows, folds = guesses(version, 2), folds_of(version)
    for row in rows[::7]:
        row[1] = ""
    cluster = {row["accession"]: row["cluster"] for row in version.proteins.to_pylist()}
    size, areas = Counter(cluster.values()), []
    for number, fold in enumerate(folds, 1):
        tested = [
            (fold[name] == "test1", score if call else -1, size[cluster[name]])
            for name, call, score, f in rows
            if f == number and fold[name] != "validation"
        ]
        count = Counter((known, n) for known, _, n in tested)
        weights = [count[not k, n] / (count[k, n] + count[not k, n]) / n for k, _, n in tested]
        known, scores, _ = zip(*tested, strict=True)
        areas.append(roc_auc_score(known, scores, sample_weight=weights))
    found = grimm.evaluate(table_of(rows), version=version, resamples=20, zero_shot=True)
    assert found.novelty_auroc.value == pytest.approx(np.mean(areas))
    only_test1 = [row for row in rows if folds[row[3] - 1][row[0]] == "test1"]
    partial = grimm.evaluate(table_of(only_test1), version=version, resamples=20)
    assert partial.novelty_auroc is None
    assert partial.partitions["test1"].f1_from_validation is None
    assert (list(partial.partitions), partial.not_predicted) == (["test1"], ["validation", "test2"])


def test_the_curve_finds_where_a_model_stops_working(version):
    labels, folds = labels_of(version), folds_of(version)
    nearest = [
        row
        for row in grimm.nearest(version).to_pylist()
        if folds[row["fold"] - 1][row["accession"]] == "test1"
    ]
    rows = [
        [name, labels[name][0] if row["identity"] > 0.6 else "6.6.6.6", 1, row["fold"]]
        for row in nearest
        for name in [row["accession"]]
    ]
    curve = grimm.evaluate(table_of(rows), version=version, resamples=100).curve
    identity = np.array([row["identity"] for row in nearest])
    filled = [each for each in curve.bins if each.pairs]
    assert curve.no_relative.pairs == (identity == 0).sum()
    assert sum(each.pairs for each in filled) == (identity > 0).sum()
    for each in filled:
        over = identity > each.identity_over
        assert each.pairs == (over & (identity <= each.identity_up_to)).sum()
        if each.clusters >= 10:
            assert each.mcc.value == pytest.approx(float(each.identity_over >= 0.6))
            assert each.mcc.value < 1 or each.mcc.low < 0.97, "few clusters prove little"
        if each.clusters == 1:
            assert each.mcc is None
    assert curve.under_floor_below == 0.6
    lowered = grimm.evaluate(table_of(rows), version=version, resamples=100, floor=0.01).curve
    assert lowered.under_floor_below is None
    large = [each.identity_over >= 0.6 for each in filled if each.clusters >= 10]
    assert 1 < len(large) < len(filled)
    assert curve.area.value == pytest.approx(np.mean(large))
    near = [row for row, value in zip(rows, identity, strict=True) if value <= 0.9]
    expected = matthews_corrcoef([labels[row[0]][0] for row in near], [row[1] for row in near])
    assert curve.sweep[0].mcc.value == pytest.approx(expected)


def test_the_search_for_the_curve_is_announced_and_can_be_skipped(
    cli, version, tmp_path, monkeypatch
):
    grimm.export(version, tmp_path / "split")
    rows = write_rows(tmp_path / "p.tsv", "accession prediction score fold", guesses(version, 0))
    command = "evaluate", rows, "--version", tmp_path / "split", "--json"
    whole = cli(*command)
    assert "--no-curve" in whole.err and whole.json["curve"]
    monkeypatch.setattr("grimm.evaluation.nearest.nearest_train", None)
    quick = cli(*command, "--no-curve")
    assert quick.json == whole.json | {"curve": None} and "--no-curve" not in quick.err
    assert "no use" in cli(*command, "--no-curve", "--floor", 0.3, code=2).err


def test_copies_in_a_cluster_or_in_other_folds_do_not_narrow_the_interval(tmp_path):
    def scores(copies, folds):
        names = [(f"P{c}_{n}", c) for c in range(100) for n in range(copies)]
        rows = [[name, "1.1.1.1", f"C{c}"] for name, c in names]
        calls = [[name, f"1.1.1.{1 + c % 2}", 1, f + 1] for name, c in names for f in range(folds)]
        truth = write_rows(tmp_path / "truth.tsv", "Entry EC Cluster", rows)
        return grimm.evaluate(table_of(calls), truth=truth).partitions["test"]

    for found in (scores(1, 1), scores(20, 1), scores(1, 5)):
        accuracy = found.metrics["accuracy"]
        assert (found.clusters, found.effective_samples) == (100, pytest.approx(100))
        assert (accuracy.low, accuracy.high) == pytest.approx((0.402, 0.598), abs=0.015)


@pytest.mark.parametrize("blank", ["", "NA", "nan", "-"])
def test_rows_without_a_cluster_are_not_one_cluster(tmp_path, blank):
    rows = [[f"P{n}", "1.1.1.1", f"C{n // 2}" if n < 10 else blank] for n in range(30)]
    truth = write_rows(tmp_path / "truth.tsv", "Entry EC Cluster", rows)
    found = grimm.evaluate(table_of([row[:2] for row in rows]), truth=truth)
    assert found.partitions["test"].clusters == 25


def test_intervals_cover_the_truth_and_hold_their_estimate(tmp_path):
    covered = 0
    for seed in range(60):
        rng = random.Random(seed)
        clusters = [
            (rng.randrange(1, 25), rng.random() < 0.7, rng.randint(1, 6)) for _ in range(80)
        ]
        rows = [
            (f"P{c}_{n}", f"1.1.1.{label}", c, f"1.1.1.{label if right else label % 24 + 1}")
            for c, (label, right, size) in enumerate(clusters)
            for n in range(size)
        ]
        file = write_rows(tmp_path / "both.tsv", "Entry EC Cluster prediction", rows)
        metrics = grimm.evaluate(file, truth=file, resamples=200).partitions["test"].metrics
        assert all(e.low <= e.value <= e.high for e in metrics.values() if e.low is not None)
        covered += metrics["micro_f1"].low <= 0.7 <= metrics["micro_f1"].high
    assert covered >= 52


def test_a_paired_comparison_sees_a_gain_that_the_intervals_hide(tmp_path):
    rows = [[f"P{n}", "1.1.1.1"] for n in range(200)]
    truth = write_rows(tmp_path / "truth.tsv", "Entry EC", rows)
    better, worse = (
        table_of([[f"P{n}", f"1.1.1.{1 + (n >= right)}"] for n in range(200)])
        for right in (112, 100)
    )
    found = grimm.evaluate(better, truth=truth, against=worse)
    gain = found.comparison.partitions["test"]["accuracy"]
    assert found.partitions["test"].metrics["accuracy"].low < 0.51
    assert gain.value == pytest.approx(0.06)
    assert gain.low > 0.02 and gain.p_value < 0.01
    tie = grimm.evaluate(better, truth=truth, against=better).comparison.partitions["test"]
    assert (tie["accuracy"].value, tie["accuracy"].p_value) == (0, 1)


def test_results_do_not_depend_on_row_order_or_hash_seed(tmp_path):
    snapshot = tmp_path / "snapshot"
    version = grimm.split(write_table(tmp_path / "r.tsv", random_release(3)), snapshot)
    rows, found = guesses(version, 3), []
    for seed in ("1", "2"):
        random.Random(seed).shuffle(rows)
        file = write_rows(tmp_path / "model.tsv", "accession label score fold", rows)
        command = [
            sys.executable,
            "-m",
            "grimm",
            "evaluate",
            file,
            "--version",
            snapshot,
            "--json",
            "--zero-shot",
        ]
        text = subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed})
        found.append(json.loads(text) | {"predictions_sha256": None})
    assert found[0] == found[1]


def test_predictions_count_only_in_the_fold_they_were_made_for(version):
    rows = guesses(version, 4)
    second = [row[:3] for row in rows if row[3] == 2]
    everyone = [[name, labels[0]] for name, labels in labels_of(version).items()]
    expected = grimm.evaluate(table_of(rows), version=version, fold=2, resamples=0, zero_shot=True)
    inferred = grimm.evaluate(table_of(second), version=version, resamples=0, zero_shot=True)
    assert (inferred.folds, inferred.partitions) == ([2], expected.partitions)
    stated = grimm.evaluate(
        table_of(everyone), version=version, fold=3, resamples=0, zero_shot=True
    )
    assert stated.value("micro_f1") == 1
    assert stated.not_held_out == len(version.partition("train", 3))
    trained = [
        [name, "1.1.1.1", 1, 1] for name in version.partition("train")["accession"].to_pylist()
    ]
    for given, fold, cause in [
        (everyone, None, "Add a `fold` column, or give --fold"),
        (second, 1, "fold 1 trains on some of them"),
        ([[*row[:3], row[3] % 3 + 1] for row in rows], None, "trains on some of them"),
        ([[*row[:3], row[3] - 1] for row in rows], None, "folds count from 1"),
        (second, 4, "has folds 1 to 3, not 4"),
        (trained, None, "none of its proteins is held out"),
        ([["stranger", "1.1.1.1"]], None, "none of its ids, such as stranger"),
    ]:
        with pytest.raises(grimm.GrimmError, match=cause):
            grimm.evaluate(table_of(given), version=version, fold=fold)


def test_missing_and_unknown_proteins_are_reported(cli, tmp_path):
    truth = write_rows(tmp_path / "t.tsv", "Entry EC", [[f"P{n}", "1.1.1.1"] for n in range(4)])
    file = write_rows(tmp_path / "p.tsv", "id label", [["P0", "1.1.1.1"], ["X9", "1.1.1.1"]])
    found = cli("evaluate", file, "--truth", truth, "--json").json
    assert (found["micro"]["recall"], found["missing"], found["unknown_ids"]) == (0.25, 3, 1)
    text = cli("evaluate", file, "--truth", truth).out
    assert "count as wrong: 3" in text and "such as X9" in text
    assert "either --version or --truth" in cli("evaluate", file, code=2).err


def test_kfold_scores_its_test_partition(tmp_path):
    source = write_table(tmp_path / "k.tsv", families(6, 6, 6, 1))
    version = grimm.split(source, protocol="kfold", folds=3)
    labels = labels_of(version)
    rows = [[name, labels[name][0], 1, fold] for name in labels for fold in (1, 2, 3)]
    found = grimm.evaluate(table_of(rows), version=version, resamples=10)
    assert (found.partition, found.partitions["test"].pairs, found.value("accuracy")) == (
        "test",
        19,
        1,
    )


def test_an_earlier_model_is_scored_by_the_labels_and_proteins_it_trained_on(cli, tmp_path):
    first = families(3, 3, 4, 1, 1, 1)
    added = [
        p._replace(accession=f"N{p.accession}", cluster=f"N{p.cluster}", labels=("5.5.5.5",))
        for p in families(5, seed=9)
    ]
    twin = added[0].sequence
    added[1:] = [
        p._replace(sequence=mutated(random.Random(n), twin, 0.9)) for n, p in enumerate(added[1:])
    ]
    old, new = tmp_path / "old", tmp_path / "new"
    grimm.split(write_table(tmp_path / "old.tsv", first), old, identity="none")
    source = write_table(tmp_path / "new.tsv", first + added)
    later = grimm.split(source, new, identity="none", previous=old)
    file = write_rows(tmp_path / "m.tsv", "accession label score fold", guesses(later, 0))
    own, earlier = (
        cli("evaluate", file, "--version", new, "--json", "--zero-shot", *more).json
        for more in ([], ["--trained-on", old])
    )
    pairs = [
        {name: part["pairs"] for name, part in each["partitions"].items()}
        for each in (own, earlier)
    ]
    assert pairs[1]["test1"] == pairs[0]["test1"] - 5
    assert pairs[1]["test2"] == pairs[0]["test2"] + 5
    assert pairs[1]["validation"] == pairs[0]["validation"]
    related = [sum(b["pairs"] for b in each["curve"]["bins"][:5]) for each in (own, earlier)]
    assert related == [5, 0]


def test_a_contaminated_model_is_refused(cli, tmp_path):
    first = random_release(5)
    grimm.split(write_table(tmp_path / "old.tsv", first), tmp_path / "old")
    later = grimm.split(
        write_table(tmp_path / "new.tsv", evolve(first, 6)), tmp_path / "new", seed=1
    )
    file = write_rows(tmp_path / "m.tsv", "accession label score fold", guesses(later, 0))
    ran = cli(
        "evaluate", file, "--version", tmp_path / "new", "--trained-on", tmp_path / "old", code=1
    )
    assert f"{grimm.diff(tmp_path / 'old', later).contaminated} held-out" in ran.err
    assert not ran.out


def test_a_renumbered_ec_is_still_right_and_still_known(tmp_path):
    enzyme = tmp_path / "enzyme.dat"
    enzyme.write_text(
        "ID   1.1.1.1\nDE   Transferred entry: 7.1.1.1.\n//\nID   7.1.1.1\nDE   A pump.\n//\n"
    )
    first = families(4, 4)
    moved = [p._replace(labels=("7.1.1.1",)) if p.labels == ("1.1.1.1",) else p for p in first]
    old = grimm.split(write_table(tmp_path / "old.tsv", first))
    new = grimm.split(write_table(tmp_path / "new.tsv", moved), previous=old, enzyme=enzyme)
    rows = [[p.accession, p.labels[0], 1, fold] for p in first for fold in range(1, 6)]
    found = grimm.evaluate(table_of(rows), version=new, trained_on=old, resamples=0)
    assert (found.value("micro_f1"), found.value("accuracy_level_1")) == (1, 1)
    assert "test2" not in found.partitions


def test_an_external_set_is_scored_without_what_train_has(version, tmp_path):
    rng, seen = random.Random(7), version.partition("train").to_pylist()
    outside = [
        Protein(seen[0]["accession"], ("1.1.1.6",), "", seen[0]["sequence"]),
        Protein("COPY", ("1.1.1.6",), "", seen[1]["sequence"]),
        Protein("NEAR", tuple(seen[2]["labels"]), "", mutated(rng, seen[2]["sequence"], 0.95)),
        Protein("FAR", ("4.4.4.4",), "", random_sequence(rng)),
    ]
    rows = [row for row in guesses(version, 5, right=0) if row[3] == 1]
    rows += [[p.accession, p.labels[0], 1, 1] for p in outside[:3]]
    external = {"lab": write_table(tmp_path / "lab.tsv", outside)}
    found = grimm.evaluate(table_of(rows), version=version, external=external, resamples=50)
    overlap, scores = found.external["lab"], found.partitions["lab"]
    assert (overlap.pairs, overlap.left_out, overlap.above["0.9"], overlap.with_unseen_label) == (
        4,
        2,
        1,
        1,
    )
    assert (scores.pairs, scores.missing, found.value("accuracy", "lab")) == (2, 1, 0.5)
    alone = grimm.evaluate(table_of(rows), version=version, resamples=50)
    assert alone.partitions["test1"] == found.partitions["test1"]
    clash = write_table(tmp_path / "clash.tsv", [outside[3]._replace(sequence="MKKLLW")])
    with pytest.raises(grimm.GrimmError, match="FAR has another sequence"):
        grimm.evaluate(table_of(rows), version=version, external=external | {"other": clash})


@pytest.mark.parametrize("ids", ["{}", "P{:05}"])
def test_only_a_uniprot_accession_may_have_another_sequence_in_an_external_set(ids, tmp_path):
    rng = random.Random(8)
    own, others = (
        [Protein(ids.format(n), (f"1.1.1.{n % 2}",), "", random_sequence(rng)) for n in range(40)]
        for _ in range(2)
    )
    version = grimm.split(write_table(tmp_path / "own.tsv", own), folds=1)
    calls = pa.table({"accession": [p.accession for p in own], "prediction": ["1.1.1.1"] * 40})

    def left_out(proteins):
        external = {"lab": write_table(tmp_path / "lab.tsv", proteins)}
        return grimm.evaluate(calls, version=version, external=external).external["lab"].left_out

    assert left_out(own) == len(version.partition("train"))
    if ids.startswith("P"):
        assert left_out(others) == left_out(own)
    else:
        with pytest.raises(grimm.GrimmError, match=r"lab\.tsv: the id 0 has another sequence in"):
            left_out(others)


def test_an_external_set_of_another_molecule_is_left_out(cli, version, tmp_path):
    grimm.export(version, tmp_path / "split")
    genes = write_table(tmp_path / "genes.tsv", [Protein("GENE", ("1.1.1.6",), "", "ACGT" * 30)])
    rows = [*guesses(version, 0), ["GENE", "1.1.1.6", 1, 1]]
    given = write_rows(tmp_path / "p.tsv", "accession prediction score fold", rows)
    ran = cli("evaluate", given, "--version", tmp_path / "split", f"--external=g={genes}", "--json")
    assert ran.json["external"] == {} and "holds single nucleotide sequences" in ran.err


def table_file(path, header, rows):
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in [header, *rows]))
    return path


@pytest.fixture
def hundred(tmp_path):
    """A truth file, and its rows."""
    rows = [(f"p{n}", f"1.1.1.{n % 7 + 1}") for n in range(100)]
    return table_file(tmp_path / "truth.csv", ["Entry", "EC number"], rows), rows


@pytest.mark.parametrize("call", ["['9.9.9.9']", "", "no hit"])
def test_true_labels_beside_a_poor_model_s_column_are_not_scored(hundred, tmp_path, call):
    truth, rows = hundred
    file = table_file(
        tmp_path / "p.csv", ["Entry", "EC number", "mine"], [(*r, call) for r in rows]
    )
    with pytest.raises(grimm.GrimmError, match="which of 'EC number', 'mine' is predicted"):
        grimm.evaluate(file, truth=truth)


def test_out_of_fold_predictions_are_scored_on_their_own_folds(hundred, tmp_path):
    truth, rows = hundred
    in_folds = [(*row, n % 5 + 1) for n, row in enumerate(rows)]
    file = table_file(tmp_path / "p.csv", ["accession", "label", "fold"], in_folds[5:])
    scores = grimm.evaluate(file, truth=truth).partitions["test"]
    assert (scores.pairs, scores.missing) == (100, 5)
    assert scores.metrics["accuracy"].value == pytest.approx(0.95)

    twice = [*in_folds, (*rows[0], 2)]
    file = table_file(file, ["accession", "label", "fold"], twice)
    truth = table_file(truth, ["Entry", "EC number", "fold"], twice)
    result = grimm.evaluate(file, truth=truth)
    assert (result.partitions["test"].pairs, result.value("accuracy")) == (101, 1)

    file = table_file(file, ["accession", "label"], [row[:2] for row in in_folds if row[2] == 3])
    result = grimm.evaluate(file, truth=truth, fold=3)
    assert (result.partitions["test"].pairs, result.value("accuracy")) == (20, 1)


def test_the_labels_of_a_truth_may_be_in_a_column_named_fold(tmp_path):
    rows = [(f"P{n}", f"a.{n % 4}") for n in range(12)]
    truth = table_file(tmp_path / "scop.csv", ["id", "fold"], rows)
    file = table_file(tmp_path / "p.csv", ["id", "prediction"], rows)
    assert grimm.evaluate(file, truth=truth, labels="fold").value("accuracy") == 1


def test_a_score_orders_the_calls_under_any_name_or_is_asked_for(hundred, tmp_path):
    truth, rows = hundred
    calls = [call for name, ec in rows for call in ((name, "2.2.2.2", 0.9), (name, ec, 0.1))]
    for name in ("pred_score", "proba", "conf", "pident"):
        file = table_file(tmp_path / "p.csv", ["id", "prediction", name], calls)
        assert grimm.evaluate(file, truth=truth).value("accuracy") == 0
    with pytest.raises(grimm.GrimmError, match="'x' may order them"):
        grimm.evaluate(table_file(file, ["id", "prediction", "x"], calls), truth=truth)
    unordered = table_file(file, ["id", "prediction"], [call[:2] for call in calls])
    assert grimm.evaluate(unordered, truth=truth).tied == 100


def test_few_clusters_give_no_false_certainty(tmp_path):
    def p_value(truth, *models):
        files = [
            table_file(tmp_path / f"{n}.csv", ["id", "label"], enumerate(labels))
            for n, labels in enumerate([truth, *models])
        ]
        result = grimm.evaluate(files[1], truth=files[0], against=files[2], resamples=200)
        return result.comparison.partitions["test"]["accuracy"].p_value

    right, wrong, rng = "1.1.1.1", "2.2.2.2", random.Random(0)
    assert p_value([right] * 2, [right] * 2, [wrong] * 2) == 0.5
    equals = [[rng.choices([right, wrong], k=8) for _ in "ab"] for _ in range(60)]
    assert sum(p_value([right] * 8, *pair) < 0.05 for pair in equals) <= 4


def test_a_rival_s_gaps_are_reported(cli, hundred, tmp_path):
    truth, rows = hundred
    mine = table_file(tmp_path / "mine.csv", ["id", "prediction"], rows)
    renamed = rows[:10] + [(f"{name}.1", ec) for name, ec in rows[10:]]
    rival = table_file(tmp_path / "rival.csv", ["id", "prediction"], renamed)
    said = cli("evaluate", mine, "--truth", truth, "--against", rival).out
    assert "rival has 90 sequences without a call, which count as wrong, and 90 unknown ids" in said


def test_labels_spelt_another_way_are_understood_or_refused(tmp_path):
    truth = table_file(tmp_path / "truth.csv", ["id", "label"], [("a", "GO:0000001")])
    file = table_file(tmp_path / "p.csv", ["id", "prediction"], [("a", "go_0000001")])
    assert grimm.evaluate(file, truth=truth).value("accuracy") == 1
    with pytest.raises(grimm.GrimmError, match="none of its labels, such as '1'"):
        grimm.evaluate(table_file(file, ["id", "prediction"], [("a", 1)]), truth=truth)


def test_the_intervals_of_a_tiny_test_set_are_numbers():
    rng = random.Random(0)
    for _ in range(30):
        true, called = (rng.choices("ab", k=3) for _ in "tc")
        truth = pa.table({"id": ["x", "y", "z", "w"], "label": [*true, called[0]]})
        found = grimm.evaluate(called, ids=["x", "y", "z"], truth=truth).partitions["test"]
        bounded = [each for each in found.metrics.values() if each.low is not None]
        assert bounded and all(-1 <= e.low <= e.value <= e.high <= 1 for e in bounded)


def test_one_large_cluster_widens_the_interval_even_where_it_is_right():
    """Had it been wrong, as each cluster is one time in five, the score would be 0.55."""
    cluster = [0] * 40 + list(range(1, 91))
    truth = pa.table({"id": range(130), "label": ["a", "b"] * 65, "Cluster": cluster})
    called = ["ab"[(n + (c % 5 == 4)) % 2] for n, c in enumerate(cluster)]
    found = grimm.evaluate(called, ids=range(130), truth=truth).partitions["test"].metrics
    assert found["micro_f1"].value == pytest.approx(112 / 130)
    assert found["micro_f1"].low < 0.7 and found["weighted_f1"].low < 0.7


def test_a_difference_s_interval_is_that_of_leaving_each_cluster_out():
    rng, cluster = random.Random(0), np.arange(60) // 6
    true = np.array(rng.choices("abcdefghijkl", range(1, 13), k=60))
    models = [np.array([rng.choice([t, t, t, *true[:n]]) for t in true]) for n in (2, 4)]

    def figures(called, kept):
        macro, weighted = (
            precision_recall_fscore_support(true[kept], called[kept], average=a, zero_division=0)
            for a in ("macro", "weighted")
        )
        return np.array([*macro[:3], *weighted[:3], matthews_corrcoef(true[kept], called[kept])])

    whole, *without = (
        figures(models[0], cluster != left) - figures(models[1], cluster != left)
        for left in range(-1, 10)
    )
    reaches = student.ppf(0.975, 9) * np.sqrt(0.9 * ((without - whole) ** 2).sum(axis=0))
    truth = pa.table({"id": range(60), "label": true, "Cluster": cluster})
    found = grimm.evaluate(models[0], against=models[1], ids=range(60), truth=truth)
    names = [f"{a}_{m}" for a in ("macro", "weighted") for m in ("precision", "recall", "f1")]
    differences = [found.comparison.partitions["test"][name] for name in [*names, "mcc"]]
    assert [each.value for each in differences] == pytest.approx(whole)
    assert [each.high - each.value for each in differences] == pytest.approx(reaches)
