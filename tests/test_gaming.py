"""Entries without skill gain nothing, and entries that have seen their test set are refused."""

import random
from collections import Counter

import pyarrow as pa
import pytest
from proteins import Protein, families, folds_of, mutated, random_sequence, write_table
from sklearn.metrics import roc_auc_score

import grimm
from grimm.reporting.wording import curve_sentence


@pytest.fixture(scope="module")
def version(tmp_path_factory):
    """Thirty families, in which one protein in five has no relative, and sixty orphans."""
    rng, proteins = random.Random(0), []
    for label in range(1, 91):
        ancestor, ec = random_sequence(rng, 60), f"{label % 6 + 1}.{label % 4 + 1}.1.{label}"
        for n in range(rng.choice([4, 8, 12]) if label <= 30 else 1):
            sequence = mutated(rng, ancestor, 0.85) if n % 5 < 4 else random_sequence(rng, 60)
            proteins.append(Protein(f"P{label}_{n}", (ec,), f"C{label}_{n}", sequence))
    source = write_table(tmp_path_factory.mktemp("gaming") / "proteins.tsv", proteins)
    return grimm.split(source, identity="none", folds=3)


@pytest.fixture(scope="module")
def homology(version):
    return grimm.baseline(version).to_pylist()


@pytest.fixture(scope="module")
def honest(version, homology):
    return score(homology, version)


def score(rows, version, **options):
    return grimm.evaluate(pa.Table.from_pylist(rows), version=version, resamples=0, **options)


def labels_in(table):
    return sorted({labels[0] for labels in table["labels"].to_pylist()})


def in_partition(version, name):
    folds = folds_of(version)
    return lambda row: folds[row["fold"] - 1][row["accession"]] == name


def test_spraying_labels_where_homology_has_no_relative_gains_nothing(version, homology, honest):
    never_called = set(labels_in(version.proteins)) - {row["prediction"] for row in homology}
    sprayed = [
        row if row["score"] else row | {"prediction": ";".join(never_called)} for row in homology
    ]
    found = score(sprayed, version)
    assert found.value("micro_f1") < honest.value("micro_f1") - 0.3
    assert found.value() == pytest.approx(honest.value(), abs=0.02)
    assert found.value("micro_f1", "test2") == 0 < found.lucky


def test_calling_every_train_label_gets_the_accuracy_of_a_guess(version, homology):
    known = labels_in(version.partition("train"))
    found = score([row | {"prediction": ";".join(known), "score": 1} for row in homology], version)
    assert found.value("accuracy") == pytest.approx(1 / len(known))
    assert found.value("accuracy_level_3", "test2") < 0.1
    assert found.summary()["care_accuracy_by_level"] == [1, 1, 1, 1]


def test_leaving_rows_out_never_raises_the_novelty_auroc(version, homology):
    rng, is_novel = random.Random(0), in_partition(version, "test2")
    rows = [row | {"prediction": "1.1.1.1", "score": rng.random()} for row in homology]
    whole = score(rows, version).novelty_auroc.value
    one_novel = next(filter(is_novel, rows))
    few = score([row for row in rows if not is_novel(row) or row is one_novel], version)
    assert few.novelty_auroc.value < 0.1 and few.without_row == sum(map(is_novel, rows)) - 1
    assert score([row for row in rows if not is_novel(row)], version).novelty_auroc is None
    for _ in range(5):
        some = [row for row in rows if rng.random() < 0.95]
        assert score(some, version).novelty_auroc.value <= whole


@pytest.mark.parametrize("protocol", ["strict", "per-label"])
def test_cluster_size_tells_nothing_about_novelty(tmp_path, protocol):
    """Orphans are mostly large families, and the other labels mostly have small clusters."""
    rng, proteins = random.Random(0), []
    for label in range(1, 61):
        sizes = [1, 1, 1, 2, 2, 6] if label <= 20 else [rng.choice([1, 2, 6, 6, 6])]
        proteins += [
            Protein(f"P{label}_{c}_{n}", (f"1.1.1.{label}",), f"C{label}_{c}", sequence)
            for c, size in enumerate(sizes)
            for n in range(size)
            for sequence in [random_sequence(rng, 60)]
        ]
    source = write_table(tmp_path / "p.tsv", proteins)
    version = grimm.split(source, identity="none", folds=2, protocol=protocol)
    cluster = {row["accession"]: row["cluster"] for row in version.proteins.to_pylist()}
    size, is_novel = Counter(cluster.values()), in_partition(version, "test2")
    rows = grimm.baseline(version, method="no_skill").to_pylist()
    rows = [row | {"score": 1 / size[cluster[row["accession"]]]} for row in rows]
    tested = [row for row in rows if not in_partition(version, "validation")(row)]
    assert roc_auc_score([not is_novel(r) for r in tested], [r["score"] for r in tested]) > 0.6
    assert score(rows, version).novelty_auroc.value == pytest.approx(0.5)


def test_one_fold_s_model_is_refused_for_the_others_unless_it_is_zero_shot(version, homology):
    trained = {row["accession"]: row["labels"][0] for row in version.partition("train").to_pylist()}
    rows = [row | {"prediction": trained.get(row["accession"], "")} for row in homology]
    with pytest.raises(grimm.CheckFailed, match=r"leakage. In fold [23],.*--zero-shot"):
        score(rows, version)
    stated = score(rows, version, zero_shot=True)
    assert stated.zero_shot and stated.value("micro_f1", "test2") > 0.5


def test_a_train_set_with_near_copies_is_refused(cli, tmp_path):
    first = families(5, 5, 5, 5)
    copies = [Protein(f"N{a}", labels, f"N{c}", s + "A") for a, labels, c, s in first]
    grimm.split(write_table(tmp_path / "1.tsv", first), tmp_path / "old")
    grimm.split(write_table(tmp_path / "2.tsv", copies), tmp_path / "new", seed=1)
    grimm.baseline(tmp_path / "new", tmp_path / "model.tsv")
    earlier = "--trained-on", tmp_path / "old"
    ran = cli("evaluate", tmp_path / "model.tsv", "--version", tmp_path / "new", *earlier, code=1)
    assert "pass the bound of 0.5" in ran.err and "identity 1.00" in ran.err
    assert "pass the bound" in cli("baseline", tmp_path / "new", *earlier, code=1).err


@pytest.mark.parametrize("seed", range(6))
def test_no_entry_without_skill_beats_the_homology_baseline(version, homology, honest, seed):
    rng, every = random.Random(seed), labels_in(version.proteins)
    fixed = rng.sample(every, rng.choice([1, 3, 30]))
    strategies = {
        "constant": lambda: [(";".join(fixed), 1)],
        "random": lambda: [(rng.choice(every), rng.random())],
        "random scores": lambda: [(label, rng.random()) for label in rng.sample(every, 10)],
        "sprayed": lambda: [(";".join(rng.sample(every, 60)), rng.random())],
        "tied": lambda: [(label, 0.5) for label in fixed],
        "partial numbers": lambda: [(f"{n}.-.-.-", 1) for n in range(1, 7)],
    }
    for name, calls in strategies.items():
        kept = rng.choice([1, 0.5, 0.1])
        rows = [
            row | {"prediction": labels, "score": confidence}
            for row in homology
            if rng.random() < kept
            for labels, confidence in calls()
        ]
        found = score(rows, version)
        for partition in found.partitions:
            assert found.value(None, partition) <= honest.value(None, partition), (name, partition)
        assert found.value("accuracy_level_1") < 0.35 < honest.value("accuracy_level_1"), name
        if found.novelty_auroc:
            assert found.novelty_auroc.value < 0.7 < honest.novelty_auroc.value, name


def test_proteins_without_a_relative_are_a_category_of_their_own(version, homology, honest):
    tested = list(filter(in_partition(version, "test1"), homology))
    assert honest.curve.no_relative.pairs == sum(not row["score"] for row in tested) > 0
    assert honest.curve.no_relative.score.value == 0 and honest.curve.area.value == 1
    share = f"{honest.curve.no_relative.pairs / len(tested):.1%} without a relative"
    assert share in curve_sentence(honest.curve)


def test_a_flat_curve_is_not_said_to_fall(version, homology, tmp_path):
    truth = {row["accession"]: row["labels"][0] for row in version.proteins.to_pylist()}
    tested = list(filter(in_partition(version, "test1"), homology))
    for share, said in ((0.1, "is under 0.5 in each"), (1, "is 0.5 or more in each"), (0.5, "")):
        rng = random.Random(0)
        lines = [
            f"{name},{truth[name] if rng.random() < share else '7.7.7.7'},{row['fold']}"
            for row in tested
            for name in [row["accession"]]
        ]
        (tmp_path / "flat.csv").write_text("\n".join(["id,prediction,fold", *lines]))
        found = grimm.evaluate(tmp_path / "flat.csv", version=version)
        assert found.curve.under_floor_below is None
        assert said in curve_sentence(found.curve) and "falls" not in curve_sentence(found.curve)


def test_scores_of_unseen_labels_raise_no_area_in_test2(version, homology):
    """The true label is ranked second, so that it is never called and no leak is found."""
    true = {row["accession"]: row["labels"][0] for row in version.proteins.to_pylist()}
    rows = [
        row | {"prediction": label, "score": confidence}
        for row in filter(in_partition(version, "test2"), homology)
        for label, confidence in (("7.7.7.7", 0.8), (true[row["accession"]], 0.2))
    ]
    assert score(rows, version).value("auroc", "test2") == 0.5
