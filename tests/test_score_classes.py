"""Where each record has one class, MCC ranks, and neither silence nor a constant call gains."""

import random
from itertools import product

import numpy as np
import pyarrow as pa
import pytest
from proteins import Protein, mutated, random_sequence, write_table
from sklearn.metrics import matthews_corrcoef

import grimm


def score(true, calls, **options):
    """A call of None leaves the row out."""
    truth = pa.table({"id": [f"P{n}" for n in range(len(true))], "labels": list(true)})
    rows = [{"id": f"P{n}", "prediction": c} for n, c in enumerate(calls) if c is not None]
    return grimm.evaluate(pa.Table.from_pylist(rows), truth=truth, **{"resamples": 0} | options)


@pytest.mark.parametrize("seed", range(12))
def test_leaving_out_a_row_or_a_call_never_raises_the_score(seed):
    rng, classes = random.Random(seed), "abcde"[: 2 + seed % 4]
    true = [*classes, *rng.choices(classes, range(1, len(classes) + 1), k=8)]
    calls = [t if rng.random() < seed // 4 / 3 else rng.choice(classes) for t in true]
    before = score(true, calls)
    assert (before.metric, before.value()) == ("mcc", pytest.approx(matthews_corrcoef(true, calls)))
    wrong_first = sorted(range(len(true)), key=lambda n: true[n] == calls[n])
    for gone, place in enumerate(wrong_first[:-1], 1):
        calls[place] = rng.choice([None, ""])
        after = score(true, calls)
        assert after.summary()["score"] <= before.value() + 1e-12
        assert after.summary()["coverage"] == pytest.approx(1 - gone / len(true))
        before = after
        if gone == 2:
            filled = map(iter, product(classes, repeat=2))
            worst = min(matthews_corrcoef(true, [c or next(f) for c in calls]) for f in filled)
            assert after.value() <= worst + 1e-12


def test_of_two_classes_calling_both_or_a_third_is_no_way_to_abstain():
    wrong = score("aaabbb", "aabbba").value()
    assert score("aaabbb", "aa?bb?").value() == wrong
    assert score("aaabbb", ["a", "a", "b;a", "b", "b", "b;a"]).value() == pytest.approx(
        score("aaabbb", "aaabba").value()
    )


def test_one_record_with_two_labels_makes_micro_f1_rank():
    assert score(["a", "b", "a;b"], "aba").metric == "micro_f1"


@pytest.fixture(scope="module")
def version(tmp_path_factory):
    """One protein in ten is positive, and one in three has a relative."""
    rng, proteins = random.Random(0), []
    for family in range(400):
        ancestor, label = random_sequence(rng, 60), "yes" if family % 10 == 0 else "no"
        proteins += [
            Protein(f"P{family}_{n}", (label,), f"C{family}_{n}", mutated(rng, ancestor, 0.9))
            for n in range(1 + (family // 10 % 5 == 0))
        ]
    source = write_table(tmp_path_factory.mktemp("classes") / "p.tsv", proteins)
    source.write_text(source.read_text().replace("EC number", "Labels", 1))
    return grimm.split(source, identity="none", folds=3, validation=0.2, test1=0.3)


def test_no_skill_ranks_under_homology_and_under_a_weak_model(version):
    homology, no_skill = (grimm.baseline(version, method=m) for m in ("homology", "no_skill"))
    rng, labels = random.Random(0), version.proteins.select(["accession", "labels"]).to_pylist()
    weak = {p["accession"]: p["labels"][0] if rng.random() < 0.7 else "yes" for p in labels}
    rows = [row | {"prediction": weak[row["accession"]]} for row in no_skill.to_pylist()]
    homology, no_skill, weak = (
        grimm.evaluate(each, version=version, resamples=0)
        for each in (homology, no_skill, pa.Table.from_pylist(rows))
    )
    assert no_skill.value("micro_f1") > weak.value("micro_f1")
    assert no_skill.value() == 0 and min(homology.value(), weak.value()) > 0.2
    assert homology.summary()["coverage"] == 1


def test_the_threshold_has_the_best_mcc_on_validation(version):
    rows = pa.concat_tables(version.partition(name) for name in ("validation", "test1"))
    true = np.array(rows["labels"].to_pylist())[:, 0] == "yes"
    draws = np.random.default_rng(0).random((2, len(true)))
    scores = 0.1 * draws[0].round(1) + 0.2 * (true | (draws[1] < 0.4))
    found = grimm.evaluate(scores, ids=rows["accession"], classes=["yes"], version=version, fold=1)
    tuned = slice(len(version.partition("validation")))
    best = max(matthews_corrcoef(true[tuned], scores[tuned] >= cut) for cut in scores[tuned])
    assert found.value("mcc", "validation") == pytest.approx(best)
    commonest = max(np.mean(true[tuned] == (scores[tuned] >= cut)) for cut in [2, *scores])
    assert found.value("accuracy", "validation") < commonest
