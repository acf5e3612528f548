"""Which columns of a table are read, and what is refused because it holds several runs."""

import logging
import random
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from proteins import random_sequence
from sklearn.metrics import roc_auc_score

import grimm

IDS = ["a", "b", "c"]
CLASSES = pa.table({"Entry": IDS, "Labels": ["x", "y", "z"]})
BINARY = pa.table({"Entry": IDS, "Labels": [0, 1, 1]})
SETS = pa.table({"Entry": IDS, "Labels": ["x;y", "y", "z"]})
TWICE = {"id": IDS * 2}
SEEDS = {"seed": [0, 0, 0, 1, 1, 1]}
SCORES = {"score": [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]}


@pytest.fixture
def said(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("grimm"), "propagate", True)
    caplog.set_level(logging.INFO, "grimm")
    return caplog


@pytest.mark.parametrize(
    ("truth", "columns", "cause"),
    [
        (BINARY, SEEDS | SCORES, "line 4: a has .* on line 1; 'seed' tells"),
        (BINARY, SCORES, "a has another score for this label on line 1. Give one row"),
        (CLASSES, SEEDS | {"x": SCORES["score"], "y": [0.1] * 6}, "'seed' tells"),
        (CLASSES, {"prediction": [*"xyzxyz"], "lab": [*"uuuvvv"]} | SCORES, "'lab' tells"),
        (CLASSES, {"prediction": [*"xyzyzx"], "model": [*"uuuvvv"]} | SCORES, "'model' tells"),
        (CLASSES, {"prediction": [*"xyzyzx"], "lab": [*"uuuvvv"]}, "another call.*'lab' tells"),
        (CLASSES, {"prediction": [*"xyzyzx"]} | SEEDS, "'seed' tells"),
        (SETS, {"prediction": [*"xyzyyz"]} | SEEDS, "b has this label too.*'seed' tells"),
    ],
)
def test_stacked_runs_are_refused(truth, columns, cause):
    with pytest.raises(grimm.GrimmError, match=cause):
        grimm.evaluate(pa.table(TWICE | columns), truth=truth)


@pytest.mark.parametrize(
    ("truth", "columns"),
    [
        (CLASSES, {"prediction": [*"xyzxyz"], "score": [0.5] * 6}),
        (CLASSES, {"prediction": [*"yzxxyz"], "note": [*"uuuvvv"]} | SCORES),
        (CLASSES, {"prediction": [*"yzxxyz"], "model": [*"YZXXYZ"]} | SCORES),
        (SETS, {"prediction": [*"xyzy", "", ""], "method": [*"uuuvvv"]}),
    ],
)
def test_several_rows_that_are_one_answer_are_scored(truth, columns):
    assert grimm.evaluate(pa.table(TWICE | columns), truth=truth).value() == 1


def test_a_term_that_is_listed_twice_has_its_higher_score(tmp_path):
    terms = [f"GO:000000{n}" for n in (1, 2, 3)]
    stanzas = [f"[Term]\nid: {term}\nnamespace: n\nis_a: GO:0000000\n\n" for term in terms]
    (tmp_path / "go.obo").write_text("[Term]\nid: GO:0000000\nnamespace: n\n\n" + "".join(stanzas))
    (tmp_path / "cafa").write_text(
        f"a {terms[0]} 0.1\na {terms[0]} 0.9\na {terms[1]} 0.5\nb {terms[1]} 0.9\n"
    )
    truth = pa.table({"Entry": IDS[:2], "Labels": terms[:2]})
    found = grimm.evaluate(tmp_path / "cafa", truth=truth, ontology=tmp_path / "go.obo")
    assert found.value() == 1


@pytest.mark.parametrize(
    ("name", "right", "words"),
    [
        ("my_score", 0, "scores in 'my_score'."),
        ("distilbert_prob", 0, "scores in 'distilbert_prob'."),
        ("uncertainty_score", 1, "scores in 'uncertainty_score', where lower is surer."),
        ("distance_score", 1, "where lower is surer"),
        ("dissimilarity", 1, "where lower is surer"),
    ],
)
def test_the_score_column_is_named_and_read_in_its_direction(said, name, right, words):
    table = pa.table(TWICE | {"prediction": [*"xyzyzx"], name: SCORES["score"]})
    assert grimm.evaluate(table, truth=CLASSES).value("accuracy") == right
    assert words in said.text


@pytest.mark.parametrize(
    ("truth", "names", "words"),
    [
        (CLASSES, ["identity", "probability"], "scores in 'probability'; not read: 'identity'."),
        (CLASSES, ["logit", "entropy"], "scores in 'logit'; not read: 'entropy'."),
        (CLASSES, ["error_prob"], "'prediction'; not read: 'error_prob'."),
        (CLASSES, ["x", "y"], "'prediction'; not read: 'x', 'y'."),
    ],
)
def test_unread_columns_are_named(said, truth, names, words):
    columns = {"id": IDS, "prediction": truth["Labels"]} | dict.fromkeys(names, (0.1, 0.2, 0.3))
    assert grimm.evaluate(pa.table(columns), truth=truth).value() == 1
    assert words in said.text


@pytest.mark.parametrize(("classes", "scored"), [("01", "1"), ("01", "01"), ("xyz", "xyz")])
def test_probabilities_beside_calls_add_the_areas_and_change_no_other_figure(classes, scored):
    rng, ids = np.random.default_rng(0), [f"P{n}" for n in range(90)]
    true, called = rng.choice([*classes], (2, 90))
    scores = {name: (rng.random(90) + (true == name) / 2) / 1.5 for name in scored}
    truth, calls = pa.table({"id": ids, "Labels": true}), {"id": ids, "prediction": called}
    both = calls | {f"prob_{name}": column for name, column in scores.items()}
    plain, found = (grimm.evaluate(pa.table(each), truth=truth) for each in (calls, both))
    assert plain.partitions["test"].metrics.items() <= found.partitions["test"].metrics.items()
    areas = [roc_auc_score(true == name, scores[name]) for name in scored if name != "0"]
    assert found.value("auroc") == pytest.approx(np.mean(areas))


def test_a_carried_column_of_a_partition_s_file_has_no_role(said, tmp_path):
    rng = random.Random(0)
    rows = {
        "Entry": [f"P{n}" for n in range(40)],
        "Sequence": [random_sequence(rng, 60) for _ in range(40)],
        "kind": ["x", "y"] * 20,
        "fold": [rng.randint(1, 3) for _ in range(40)],
        "true_label": ["y", "x"] * 20,
    }
    grimm.split(pa.table(rows), tmp_path / "split", labels="kind", protocol="kfold", folds=2)
    file = tmp_path / "split/split_1/test.tsv"
    test = pyarrow.csv.read_csv(file, parse_options=pyarrow.csv.ParseOptions(delimiter="\t"))
    beside = test.append_column("prediction", test["Labels"])
    for predictions in (beside, beside.select(["Entry", "prediction"])):
        found = grimm.evaluate(predictions, truth=file, fold=1)
        assert (found.value(), found.partitions["test"].pairs) == (1, len(test))
    assert "on its own rows" not in said.text

    own = test.select(["Entry", "Labels", "fold"])
    found = grimm.evaluate(beside.select(["Entry", "prediction"]), truth=own, fold=1)
    assert found.partitions["test"].pairs == test["fold"].to_pylist().count(1)
    assert "each fold is scored on its own rows, by 'fold'" in said.text


@pytest.mark.parametrize("options", [{"labels": "y"}, {"target": "y"}])
def test_a_correlation_that_rests_on_one_cluster_has_no_interval(options):
    ids = [f"P{n}" for n in range(30)]
    for odd, has_interval in ((1, False), (2, True)):
        true = (np.arange(30) < odd).astype(int)
        truth = pa.table({"Entry": ids, "y": true})
        found = grimm.evaluate(true, ids=ids, truth=truth, **options)
        score = found.partitions["test"].metrics[found.metric]
        assert score.value == pytest.approx(1)
        assert score.low > 0.5 if has_interval else score.low is None


def test_a_bin_that_rests_on_one_cluster_leaves_the_curve_a_usable_interval():
    rng, rows = random.Random(0), {"train": [], "test": []}
    for n in range(60):
        parent = random_sequence(rng, 200)
        changed = set(rng.sample(range(20, 180), 30 if n < 30 else 50))
        child = "".join("AW"[a == "A"] if at in changed else a for at, a in enumerate(parent))
        label = "x" if n == 0 or (n >= 30 and n % 2) else "y"
        rows["train"].append({"Entry": f"T{n}", "Labels": label, "Sequence": parent})
        rows["test"].append({"Entry": f"P{n}", "Labels": label, "Sequence": child})
    version = grimm.import_split(**{name: pa.Table.from_pylist(r) for name, r in rows.items()})
    curve = grimm.evaluate(grimm.baseline(version), version=version).curve
    assert [each.score.low is None for each in curve.bins if each.pairs] == [True, False]
    assert curve.area.value == 1 and curve.area.low > 0.7


def measured(size=60, **columns):
    rng = random.Random(4)
    ids, sequences = [f"P{n}" for n in range(size)], [random_sequence(rng, 60) for _ in range(size)]
    values = [rng.random() for _ in ids]
    return pa.table({"Entry": ids, "Sequence": sequences, "y": values} | columns)


def test_the_stacked_test_files_of_kfold_are_a_truth_with_folds(tmp_path):
    grimm.split(measured(), tmp_path / "split", target="y", protocol="kfold", folds=3)
    tabs = pyarrow.csv.ParseOptions(delimiter="\t")
    parts = [
        pyarrow.csv.read_csv(tmp_path / f"split/split_{n}/test.tsv", parse_options=tabs)
        for n in (1, 2, 3)
    ]
    parts = [part.append_column("fold", [[n] * len(part)]) for n, part in enumerate(parts, 1)]
    stacked = pa.concat_tables(parts)
    for rows, truth in product((stacked, parts[1]), (stacked, stacked.sort_by("Entry"))):
        offset = rows["y"].to_numpy() + 9 * rows["fold"].to_numpy()
        predictions = rows.select(["Entry", "fold"]).append_column("prediction", [offset])
        found = grimm.evaluate(predictions, truth=truth, target="y")
        assert (found.value(), found.partitions["test"].pairs) == (pytest.approx(1), len(rows))


def test_the_column_that_a_split_was_imported_from_still_gives_the_folds():
    table = measured(fold=[1, 2, 3] * 20)
    version = grimm.import_split(table, partition="fold", target="y")
    predictions = table.select(["Entry", "fold"]).append_column("prediction", table["y"])
    found = grimm.evaluate(predictions, version=version)
    assert (found.folds, found.value()) == ([1, 2, 3], pytest.approx(1))


@pytest.mark.parametrize("options", [{"labels": "y"}, {"target": "y"}])
def test_a_fold_whose_truth_is_constant_has_no_correlation(options):
    def scored(true):
        rows = {"Entry": [f"P{n}" for n in range(8)], "fold": [1] * 4 + [2] * 4}
        found = grimm.evaluate(
            pa.table(rows | {"prediction": true}), truth=pa.table(rows | {"y": true}), **options
        )
        return found.value(), found.partitions["test"].by_fold[found.metric]

    assert scored([0, 1, 0, 1, 1, 1, 1, 1]) == (pytest.approx(1), [pytest.approx(1), None])
    assert scored([0, 0, 0, 0, 1, 1, 1, 1]) == (0, [0, 0])


def test_a_header_without_a_column_of_ids_is_not_read_as_a_row(tmp_path):
    (tmp_path / "p.csv").write_text("mutant,prediction\na,1\nb,0\n")
    with pytest.raises(grimm.GrimmError, match="no 'Entry' column; the header has: mutant"):
        grimm.evaluate(tmp_path / "p.csv", truth=BINARY)
