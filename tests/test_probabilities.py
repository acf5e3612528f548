"""Scores of labels, in every form, against scikit-learn."""

import random

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from proteins import random_sequence
from sklearn import metrics

import grimm

CLASSES = ["Cytoplasm", "Nucleus", "Cell membrane", "Plastid"]


def truth_of(ids, labels):
    return pa.table({"Entry": ids, "Labels": labels})


def ids_for(rows):
    return [f"P{n}" for n in range(len(rows))]


def probabilities(rng, true, classes):
    """Rounded, so that scores tie."""
    logits = rng.normal(size=(len(true), classes)) + 1.5 * np.eye(classes)[true]
    return (np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)).round(2)


def long_form(ids, classes, scores):
    columns = np.repeat(ids, len(classes)), np.tile(classes, len(ids)), scores.ravel()
    return pa.table(dict(zip(("id", "label", "probability"), columns, strict=True)))


@pytest.mark.parametrize("seed", range(3))
def test_every_form_of_a_matrix_agrees_with_scikit_learn(tmp_path, seed):
    rng = np.random.default_rng(seed)
    true = rng.integers(4, size=80)
    scores, ids = probabilities(rng, true, 4) + rng.random((80, 4)) / 1e6 * seed, ids_for(true)
    truth, hot = truth_of(ids, np.take(CLASSES, true)), np.eye(4)[true]
    wide = pa.table({"id": ids, **dict(zip(CLASSES, scores.T, strict=True))})
    pyarrow.csv.write_csv(wide.rename_columns(["", *(f"p_{c}" for c in CLASSES)]), tmp_path / "m")
    forms = [(form, {}) for form in (wide, tmp_path / "m", long_form(ids, CLASSES, scores))]
    called = scores == scores.max(axis=1, keepdims=True)
    for form, names in [*forms, (scores, {"ids": ids, "classes": CLASSES})]:
        found = grimm.evaluate(form, truth=truth, resamples=0, **names).summary()
        assert found["auroc"] == pytest.approx(metrics.roc_auc_score(hot, scores))
        assert found["auprc"] == pytest.approx(metrics.average_precision_score(hot, scores))
        assert found["micro"]["f1"] == pytest.approx(metrics.f1_score(hot, called, average="micro"))
        if seed:
            assert found["mcc"] == pytest.approx(metrics.matthews_corrcoef(true, scores.argmax(1)))
        assert found["fmax"] == pytest.approx(plain_fmax(hot, scores))


def plain_fmax(true, scores):
    best = 0
    for threshold in np.arange(0.01, 1, 0.01):
        called = scores >= threshold
        hits, some = (called * true).sum(axis=1), called.any(axis=1)
        if hits.any():
            precision = np.mean(hits[some] / called[some].sum(axis=1))
            recall = np.mean(hits / true.sum(axis=1))
            best = max(best, 2 * precision * recall / (precision + recall))
    return best


@pytest.mark.parametrize("seed", range(3))
def test_every_form_of_a_binary_score_agrees_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    true = rng.integers(2, size=60)
    score, ids = probabilities(rng, true, 2)[:, 1], ids_for(true)
    both, truth = np.column_stack([1 - score, score]), truth_of(ids, true)
    forms = [
        *((pa.table({"id": ids, name: score}), {}) for name in ("score", "prediction", "prob_1")),
        (long_form(ids, [0, 1], both), {}),
        (score, {"ids": ids}),
        (both, {"ids": ids, "classes": [False, True]}),
        (10 * (score - 0.5), {"ids": ids, "classes": [0, 1]}),
    ]
    for form, names in forms:
        found = grimm.evaluate(form, truth=truth, resamples=10, **names).summary()
        assert found["auroc"] == pytest.approx(metrics.roc_auc_score(true, score))
        assert found["auprc"] == pytest.approx(metrics.average_precision_score(true, score))
        assert found["mcc"] == pytest.approx(metrics.matthews_corrcoef(true, score >= 0.5))
        assert found["micro"]["f1"] == pytest.approx(metrics.accuracy_score(true, score >= 0.5))


def test_a_binary_score_must_say_which_class_it_is_for():
    truth = truth_of(["a", "b", "c"], ["soluble", "membrane", "soluble"])
    scores = pa.table({"id": ["a", "b", "c"], "score": [0.1, 0.8, 0.3]})
    with pytest.raises(grimm.GrimmError, match="is the score for 'soluble' or for 'membrane'"):
        grimm.evaluate(scores, truth=truth)
    for name, area in (("membrane", 1), ("soluble", 0)):
        found = grimm.evaluate(scores.rename_columns(["id", name]), truth=truth)
        assert (found.positive, found.value("auroc")) == (name, area)


@pytest.mark.parametrize("classes", [2, 4])
def test_dropping_the_worst_rows_raises_no_area(classes):
    rng = np.random.default_rng(0)
    true = rng.integers(classes, size=60)
    scores, ids = probabilities(rng, true, classes), np.array(ids_for(true))
    order, areas = np.argsort(scores[np.arange(60), true]), []
    for kept in (order, order[1:], order[20:]):
        given = {"ids": ids[kept], "classes": range(classes), "resamples": 0}
        found = grimm.evaluate(scores[kept], truth=truth_of(ids, true), **given)
        areas.append([found.value("auroc"), found.value("auprc")])
    assert (np.diff(areas, axis=0) <= 0).all()


def test_a_class_that_the_truth_lacks_is_a_wrong_call():
    table = {"id": ["a", "b"], "x": [0.6, 0.3], "y": [0.3, 0.1], "z": [0.1, 0.6], "length": [9, 70]}
    found = grimm.evaluate(pa.table(table), truth=truth_of(["a", "b"], ["x", "x;y"]))
    assert (found.value("micro_precision"), found.value("micro_recall")) == (1 / 2, 1 / 3)


@pytest.fixture(scope="module")
def version():
    """Each protein has two of four classes."""
    rng = random.Random(0)
    labels = [";".join(rng.sample(CLASSES, 2)) for _ in range(150)]
    sequences = [random_sequence(rng, 40) for _ in labels]
    table = truth_of(ids_for(labels), labels).append_column("Sequence", [sequences])
    return grimm.split(table, folds=1)


def test_the_threshold_comes_from_validation_and_never_from_test(version):
    def matrix(partition, true_score, false_score):
        rows = version.partition(partition)
        has = np.array([[c in labels for c in CLASSES] for labels in rows["labels"].to_pylist()])
        scores = np.where(has, true_score, false_score) + np.arange(4) / 1000
        return long_form(rows["accession"].to_pylist(), CLASSES, scores)

    validation = matrix("validation", 0.3, 0.1)
    for test, f1 in ((matrix("test1", 0.3, 0.1), 1), (matrix("test1", 0.9, 0.7), 2 / 3)):
        found = grimm.evaluate(pa.concat_tables([validation, test]), version=version, resamples=0)
        (threshold,) = found.thresholds
        assert (threshold.source, threshold.value) == ("validation", pytest.approx(0.2, abs=0.003))
        assert (found.value(), found.value("fmax")) == (pytest.approx(f1), 1)
    alone = grimm.evaluate(test, version=version, resamples=0)
    assert (alone.thresholds[0].source, alone.thresholds[0].value) == ("default", 0.5)
    assert grimm.evaluate(test, version=version, threshold=0.8, resamples=0).value() == 1


def test_a_large_matrix_keeps_each_protein_s_highest_scores(monkeypatch):
    rng = np.random.default_rng(0)
    true = rng.integers(60, size=200)
    scores, ids = rng.random((200, 60)) / 2 + np.eye(60)[true] / 10, ids_for(true)
    monkeypatch.setattr("grimm.evaluation.predictions.MAX_CELLS", 1)
    names = [f"family {n}" for n in range(60)]
    truth = truth_of(ids, np.take(names, true))
    found = grimm.evaluate(scores, ids=ids, classes=names, truth=truth, threshold=2)
    assert found.value("accuracy") == pytest.approx(np.mean(scores.argmax(axis=1) == true))
    kept = np.where(scores >= np.sort(scores)[:, [-20]], scores, 0)[:, np.unique(true)]
    hot = np.eye(60)[true][:, np.unique(true)]
    assert found.value("auroc") == pytest.approx(metrics.roc_auc_score(hot, kept))


@pytest.mark.parametrize(
    ("array", "names", "cause"),
    [
        (np.ones((3, 2)), {}, "needs `ids`"),
        (np.ones((3, 2)), {"ids": "ab", "classes": "xy"}, r"shape \(3, 2\), but there are 2 ids"),
        (np.ones((2, 3)), {"ids": "ab", "classes": "xy"}, "3 columns of float64 for 2 `classes`"),
        (np.ones((2, 2)), {"ids": "ab", "classes": "xx"}, "two columns are for the label 'x'"),
        (np.ones((2, 2)), {"ids": "ab", "classes": "vw"}, "none of its labels, such as 'v'"),
    ],
)
def test_an_array_that_does_not_fit_its_names_is_refused(array, names, cause):
    with pytest.raises(grimm.GrimmError, match=cause):
        grimm.evaluate(array, truth=truth_of(["a", "b"], ["x", "y"]), **names)


def test_labels_of_a_binary_task_are_not_mistaken_for_its_score_or_its_truth():
    ids, classes = ["a", "b"], ["1.1.1.1", "2.2.2.2"]
    calls = pa.table({"id": ids, "EC": classes, "score": [200, 300]})
    assert grimm.evaluate(calls, truth=truth_of(ids, classes)).value() == 1
    beside = pa.table({"id": ids, "label": [0, 1], "probability": [0.9, 0.2]})
    with pytest.raises(grimm.GrimmError, match="which of 'label', 'probability' is predicted"):
        grimm.evaluate(beside, truth=truth_of(ids, [0, 1]))
    assert grimm.evaluate(beside, truth=truth_of(ids, [0, 1]), column="probability").value() == -1
    with pytest.raises(grimm.GrimmError, match="a threshold needs a score"):
        grimm.evaluate([0, 1], ids=ids, truth=truth_of(ids, [0, 1]), threshold=0.5)


def test_a_column_that_the_classes_leave_no_room_for_is_no_class():
    table = {
        "id": ["a", "b"],
        "x": [0.6, 0.1],
        "y": [0.3, 0.8],
        "z": [0.1, 0.1],
        "doubt": [0.9, 0.2],
    }
    truth = truth_of(["a", "b", "c"], ["x", "y", "z"])
    assert grimm.evaluate(pa.table(table), truth=truth).value("micro_precision") == 1


def test_folds_that_only_the_predictions_define_are_pooled():
    ids = ids_for(range(20))
    table = {"id": ids, "prediction": ["x"] * 20, "fold": [2, 3, 4, 5, 6, *[1] * 15]}
    found = grimm.evaluate(pa.table(table), truth=truth_of(ids, ["x"] * 10 + ["y"] * 10))
    assert found.value("micro_f1") == 0.5


IDS = ["a", "b"]


@pytest.mark.parametrize(
    ("predictions", "true", "options", "cause"),
    [
        ({"score": [20, 80]}, [0, 1], {}, "neither probabilities nor on both sides"),
        ({"prediction": [0, 1], "prob": [0.2, 0.8]}, [0, 1], {"threshold": 0.5}, "score of one"),
        ({"prediction": [1e200, 1]}, [0, 1], {"target": "Labels"}, "past 1e"),
        (np.full((2, 2), np.nan), [0, 1], {"classes": [0, 1]}, "every score is missing"),
        (np.eye(2), ["1.1.1.1", "2.2.2.2"], {"classes": [0, 1]}, "'0' is not one EC number"),
        (np.array([1, "x"], object), [0, 1], {}, "mixes values"),
        (np.eye(2), [0, 1], {"ids": [1, "c"], "classes": [0, 1]}, "none of its ids"),
    ],
)
def test_scores_that_would_mislead_are_refused(predictions, true, options, cause):
    given = pa.table({"id": IDS} | predictions) if isinstance(predictions, dict) else predictions
    ids = {} if isinstance(predictions, dict) else {"ids": IDS}
    with pytest.raises(grimm.GrimmError, match=cause):
        grimm.evaluate(given, truth=truth_of(IDS, true), **(ids | options))


def test_one_blank_score_does_not_turn_the_threshold_off():
    scores = np.array([[0.8, 0.1, np.nan], [0.1, 0.8, 0.1]])
    with pytest.raises(grimm.GrimmError, match="a score for every label"):
        grimm.evaluate(long_form(IDS, [*"xyz"], scores), truth=truth_of(IDS, ["x", "y"]))
