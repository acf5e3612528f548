"""Numeric targets, against SciPy and scikit-learn."""

import random

import numpy as np
import pyarrow as pa
import pytest
from proteins import mutated, random_sequence
from scipy import stats
from sklearn import metrics

import grimm


def scored(true, predicted, **options):
    ids = [f"P{n}" for n in range(len(true))]
    truth = pa.table({"Entry": ids, "topt": true})
    return grimm.evaluate(predicted, ids=ids, truth=truth, target="topt", **options)


@pytest.mark.parametrize("seed", range(4))
def test_metrics_and_their_jackknife_agree_with_scipy(seed):
    rng = np.random.default_rng(seed)
    true = rng.integers(8, size=40) * 10.0 ** (seed - 2) + 1000 * seed
    predicted = (true + rng.normal(size=40) * true.std()).round(2 - seed)
    found = scored(true, predicted, against=true[::-1])
    assert found.summary()["regression"] == pytest.approx(
        {
            "spearman": stats.spearmanr(true, predicted).statistic,
            "pearson": stats.pearsonr(true, predicted).statistic,
            "rmse": metrics.root_mean_squared_error(true, predicted),
            "mae": metrics.mean_absolute_error(true, predicted),
            "r2": metrics.r2_score(true, predicted),
        }
    )
    assert all(e.low < e.value < e.high for e in found.partitions["test"].metrics.values())
    paired = stats.ttest_rel(abs(predicted - true), abs(true[::-1] - true))
    gain = found.comparison.partitions["test"]["mae"]
    assert (gain.low, gain.high) == pytest.approx(tuple(paired.confidence_interval()))
    assert gain.p_value == pytest.approx(paired.pvalue)


def test_leaving_out_the_worst_predictions_helps_no_metric():
    rng = np.random.default_rng(0)
    true = rng.normal(size=100)
    predicted = true + rng.normal(size=100) / 2
    whole = scored(true, predicted).summary()["regression"]
    predicted[np.argsort(abs(predicted - true))[-10:]] = np.nan
    found = scored(true, predicted).summary()
    assert found["missing"] == 10
    assert all(found["regression"][name] < whole[name] for name in ("spearman", "pearson", "r2"))
    assert all(found["regression"][name] > whole[name] for name in ("rmse", "mae"))


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"id": ["a", "a"], "prediction": [1, 2]}, "a has several rows"),
        ({"id": ["a", "b"], "prediction": ["1", "hot"]}, "line 2: 'hot' under 'prediction' is not"),
        ({"id": ["a", "b"], "prediction": [1, np.inf]}, "is infinite"),
        ({"id": ["a", "b"], "topt": [1, 2], "mine": [2, 3]}, "which of 'topt', 'mine'"),
        ({"id": ["a", "b"], "topt": [1, 2], "Sequence": ["MKV"] * 2}, "looks like the true"),
    ],
)
def test_what_is_unclear_is_refused(columns, cause):
    truth = pa.table({"id": ["a", "b"], "topt": [1, 2]})
    with pytest.raises(grimm.GrimmError, match=cause):
        grimm.evaluate(pa.table(columns), truth=truth, target="topt")


def test_both_baselines_predict_a_number(cli, tmp_path):
    rng, rows = random.Random(0), []
    for family in range(40):
        ancestor = random_sequence(rng, 60)
        for n in range(5 if family < 25 else 1):
            sequence, name = mutated(rng, ancestor, 0.9), f"P{family}_{n}"
            rows.append({"Entry": name, "Cluster": name, "topt": family, "Sequence": sequence})
    snapshot = tmp_path / "snapshot"
    table = pa.Table.from_pylist(rows)
    version = grimm.split(table, snapshot, target="topt", identity="none", folds=2)
    mean = np.mean(version.partition("train")["topt"].to_numpy())
    true = {row["Entry"]: row["topt"] for row in rows}
    for row in grimm.baseline(version, fold=1).to_pylist():
        assert row["prediction"] == pytest.approx(true[row["accession"]] if row["score"] else mean)
    found = {}
    for method in ("homology", "no-skill"):
        cli("baseline", snapshot, "--method", method, "-o", tmp_path / f"{method}.tsv")
        found[method] = grimm.evaluate(tmp_path / f"{method}.tsv", version=version)
    assert found["no-skill"].value() == 0 >= found["no-skill"].value("r2")
    assert found["no-skill"].curve.area.value == 0
    assert found["homology"].curve.area.value == 1 > found["homology"].value()
    assert (
        "Spearman"
        in cli("evaluate", tmp_path / "homology.tsv", "--version", snapshot, "--full").out
    )


def test_a_missing_number_has_the_largest_error_in_the_range():
    true = np.array([0.0, 1, 2, 3, 100])
    assert scored(true, np.array([0, 1, 2, np.nan, 100])).value("mae") == pytest.approx(97 / 5)
