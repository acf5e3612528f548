"""A perfect model gets the perfect score, and a coin does not, however the tables are written."""

import random

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from proteins import random_sequence
from sklearn.metrics import matthews_corrcoef, roc_auc_score

import grimm

SIZE = 120
RNG = random.Random(5)
IDS = [f"p{n}" for n in range(SIZE)]
KEYS = {"id": IDS, "sequence": [random_sequence(RNG, 50) for _ in IDS]}
FLAG = np.array([RNG.random() < 0.4 for _ in IDS]).astype(int)
NOISE = np.random.default_rng(0).random((4, SIZE))
ONE = pytest.approx(1)


def table(**columns):
    return pa.table({"id": IDS} | columns)


def written(form):
    return [form(each) for each in FLAG.tolist()]


@pytest.mark.parametrize("labels", [FLAG, np.array(["low", "mid", "high"])[np.arange(SIZE) % 3]])
def test_rows_of_one_id_that_are_different_cases_are_not_merged(labels):
    truth = pa.table({"id": sorted(IDS[:30] * 4), "substrate": list("abcd") * 30, "y": labels})
    coin = np.random.default_rng(1).permutation(labels)
    with pytest.raises(grimm.GrimmError, match="has another label"):
        grimm.evaluate(truth.set_column(2, "prediction", [coin]), truth=truth, labels="y")
    found = grimm.evaluate(coin, truth=truth, labels="y", id="none")
    assert found.value() == pytest.approx(matthews_corrcoef(labels, coin))


@pytest.mark.parametrize("form", ["{}.0".format, lambda flag: str(bool(flag)), "0{}".format])
def test_a_class_keeps_the_spelling_of_the_version(form, tmp_path):
    plain, other = (pa.table(KEYS | {"label": written(each)}) for each in (str, form))
    first, calls = grimm.split(plain[:60], folds=1), table(prediction=written(form))
    pyarrow.csv.write_csv(other[60:], tmp_path / "lab.csv")
    found = grimm.evaluate(calls, version=first, external={"lab": tmp_path / "lab.csv"})
    assert found.value(partition="lab") == found.value() == ONE

    second = grimm.split(other, previous=first)
    assert second.digest == grimm.split(plain, previous=first).digest
    with pytest.raises(grimm.GrimmError, match="would pass for a novel one"):
        grimm.evaluate(calls, version=grimm.split(other[60:], folds=1), trained_on=first)


def test_ids_and_groups_that_are_numbers_match_after_a_trip_through_a_data_frame():
    def rows(id, group, name):
        ids, groups = [id.format(n % 60) for n in range(SIZE)], [group] * 60 + ["6.5"] * 60
        return pa.table({"id": ids, "ph": groups, name: NOISE[0]})

    truth = rows("{:03}", "6", "y")
    found = grimm.evaluate(rows("{:03}", "6.0", "prediction"), truth=truth, target="y", by="ph")
    assert found.value() == ONE
    found = grimm.evaluate(rows("{}", "6", "prediction")[:60], truth=truth[:60], target="y")
    assert found.value() == ONE


@pytest.mark.parametrize("ends", [("_A", "_a"), ("", " mutant")])
def test_an_id_outside_the_truth_is_not_joined_to_one_that_has_its_own_row(ends):
    ids = [f"x{n // 2}{ends[n % 2]}" for n in range(SIZE)]
    truth = pa.table({"id": ids[::2], "y": NOISE[0, ::2]})
    found = grimm.evaluate(pa.table({"id": ids, "prediction": NOISE[0]}), truth=truth, target="y")
    assert (found.value(), found.unknown_ids) == (ONE, SIZE // 2)


@pytest.mark.parametrize("kind", ["tasks", "classes"])
def test_true_flags_beside_the_scores_are_not_taken_for_the_model(kind, tmp_path):
    flags = {"toxic": FLAG, "sweet": 1 - FLAG}
    pyarrow.csv.write_csv(table(**flags), tmp_path / "truth.csv")
    options = {"truth": tmp_path / "truth.csv", "kind": kind}
    if kind == "classes":
        names = np.where(FLAG, "toxic", "sweet")
        options = {"truth": table(y=names), "labels": "y"}
    scores = {"toxic_pred": NOISE[0], "sweet_pred": 1 - NOISE[0]}
    found = grimm.evaluate(table(**flags, **scores), **options)
    assert found.value() == grimm.evaluate(table(**scores), **options).value() < 0.7
    with pytest.raises(grimm.GrimmError, match="_esm' is predicted"):
        grimm.evaluate(table(**flags, toxic_esm=NOISE[0], sweet_esm=NOISE[1]), **options)


def test_the_scores_of_two_classes_are_read_whatever_their_names():
    truth = table(y=FLAG.astype(bool))
    found = grimm.evaluate(table(**{"False": 1 - FLAG, "True": FLAG}), truth=truth, labels="y")
    assert (found.positive.lower(), found.value()) == ("true", ONE)
    with pytest.raises(grimm.GrimmError, match="is the score for"):
        grimm.evaluate(table(score=FLAG * 0.9), truth=table(y=FLAG + 1), labels="y")


def test_the_logit_of_a_class_that_the_truth_lacks_can_make_a_wrong_call():
    true = np.array(list("abc"))[np.arange(SIZE) % 3]
    logits = {f"logit_{name}": np.log(each) for name, each in zip("abcd", NOISE, strict=True)}
    found = grimm.evaluate(table(**logits), truth=table(y=true), labels="y")
    called = np.array(list("abcd"))[NOISE.argmax(axis=0)]
    assert found.value("accuracy") == pytest.approx((called == true).mean())


def test_an_array_may_hold_lists_of_labels():
    lists = [["a", "b"][: 1 + flag] for flag in FLAG]
    found = grimm.evaluate(np.array(lists, object), truth=table(y=lists), labels="y")
    assert found.value() == ONE


def test_a_model_without_folds_is_not_compared_with_one_fold_of_another():
    fold = np.arange(SIZE) % 4 + 1
    truth, whole = table(y=NOISE[0], fold=fold), table(prediction=NOISE[0])
    first = table(prediction=NOISE[0], fold=fold).filter(fold == 1)
    with pytest.raises(grimm.GrimmError, match="only one of"):
        grimm.evaluate(whole, against=first, truth=truth, target="y")


def test_the_rows_of_one_id_may_list_its_labels_with_their_evidence():
    rows = {"id": sorted(IDS[:60] * 2), "y": list("abc") * 40, "evidence": ["IDA", "IEA"] * 60}
    calls = pa.table({"id": rows["id"], "prediction": rows["y"]})
    assert grimm.evaluate(calls, truth=pa.table(rows), labels="y").value() == ONE


def test_a_task_whose_name_holds_another_s_is_no_rival_of_it():
    flags = {"NR-AR": FLAG, "NR-AR-LBD": 1 - FLAG}
    version = grimm.split(pa.table(KEYS | flags), labels=list(flags), kind="tasks", folds=1)
    opposite = {task: 1 - each for task, each in flags.items()}
    assert grimm.evaluate(table(**opposite), version=version).value() == 0


@pytest.mark.parametrize("names", [("toxic", "toxic_pred"), ("toxic_prob", "prediction")])
def test_scores_go_before_the_calls_beside_them(names):
    score, labels = (FLAG + 2 * NOISE[0]) / 3, np.array(["safe", "toxic"])
    calls = labels[(score > 0.5) * 1] if "prediction" in names else (score > 0.5) * 1
    predictions = table(**dict(zip(names, (score, calls), strict=True)))
    found = grimm.evaluate(predictions, truth=table(y=labels[FLAG]), labels="y")
    assert found.value("auroc") == pytest.approx(roc_auc_score(FLAG, score))


def test_a_group_of_residues_with_one_class_is_left_out():
    labels = ["N" * 49 + "NB"[flag] for flag in FLAG]
    truth = pa.table(KEYS | {"labels": labels, "group": FLAG})
    found = grimm.evaluate(table(prediction=labels), truth=truth, labels="labels", by="group")
    assert found.by.groups == {"0": None, "1": ONE}


def test_a_group_of_tasks_is_scored_with_its_folds_pooled():
    fold, group = np.arange(SIZE) % 5 + 1, np.arange(SIZE) % 2
    truth, scores = table(toxic=FLAG, fold=fold, g=group), table(pred_toxic=NOISE[0], fold=fold)
    found = grimm.evaluate(scores, truth=truth, kind="tasks", labels="toxic", by="g")
    assert found.by.groups["0"] == pytest.approx(roc_auc_score(FLAG[::2], NOISE[0, ::2]))


@pytest.mark.parametrize(("kind", "chance"), [("tasks", 0.5), ("number", 0)])
def test_a_constant_truth_gives_the_score_of_chance_and_no_interval(kind, chance):
    truth = table(y=FLAG * 0)
    found = grimm.evaluate(table(prediction=NOISE[0]), truth=truth, kind=kind, labels="y")
    score = found.partitions["test"].metrics[found.metric]
    assert (score.value, score.low) == (chance, None)
