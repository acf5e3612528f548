"""Scores of rows with several members: intervals, `mixed`, and the member_mean baseline."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

import grimm
from grimm.evaluation.combinations import with_combinations
from grimm.evaluation.resampling import Jackknife, Size


def grid(target, seed=0):
    """Drugs against cell lines, whose effects add up."""
    rng = np.random.default_rng(seed)
    drug, line = np.divmod(np.arange(40 * 30), 30)
    value = rng.normal(size=40)[drug] + rng.normal(size=30)[line] + rng.normal(size=1200) / 3
    cells = {
        "number": value,
        "binary": np.where(value > 0, "yes", "no"),
        "classes": np.array(["low", "middle", "high"])[np.digitize(value, [-0.6, 0.6])],
    }
    names = {"drug": [f"d{n}" for n in drug], "line": [f"l{n}" for n in line]}
    return pa.table({"id": [f"r{n}" for n in range(1200)], **names, "y": cells[target]})


def split(target, *output, **options):
    column = {"target" if target == "number" else "labels": "y"}
    return grimm.split(grid(target), *output, group=["drug", "line"], folds=1, **column, **options)


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    folder = tmp_path_factory.mktemp("members") / "grid"
    return folder, split("number", folder)


def test_a_resample_leaves_out_every_row_that_has_one_of_its_clusters():
    rng = np.random.default_rng(0)
    row, cluster = np.arange(60).repeat(3), rng.integers(0, 12, 180)
    combination, combinations = with_combinations(np.arange(60), row, cluster)
    jackknife = Jackknife.dealt(combination, 200, 0, combinations)
    case, value, key = np.arange(60), rng.normal(size=60), rng.integers(0, 4, 60)
    kept = [~np.isin(case, row[cluster == each]) for each in range(12)]
    sums = sorted(value[each].sum() for each in kept)
    totals = jackknife.total(case, value)
    assert sorted(totals[1:13]) == pytest.approx(sums)
    assert jackknife.samples(case, lambda k: value[k].sum()) == pytest.approx(totals)
    squares = jackknife.counts([case], [key], 4).summed(lambda n: n**2)
    assert sorted(squares[1:13]) == sorted((np.bincount(key[k]) ** 2).sum() for k in kept)


def test_the_effective_size_is_one_over_the_mean_share_of_a_rows_clusters():
    pairs = np.random.default_rng(0).integers(0, 15, (80, 2))
    combination, combinations = with_combinations(
        np.arange(80), np.arange(80).repeat(2), pairs.ravel()
    )
    sharing = np.mean([member in other for pair in pairs for member in {*pair} for other in pairs])
    assert Size.of(combination, None, combinations)[:2] == pytest.approx((15, 1 / sharing))


def test_intervals_cover_the_truth_under_two_crossed_effects():
    rng, covered = np.random.default_rng(0), 0
    a, b = np.divmod(np.arange(400), 20)
    ids = [f"r{n}" for n in range(400)]
    clusters = [f"protein:{x} smiles:{y}" for x, y in zip(a, b, strict=True)]
    for _ in range(40):
        true, error = (rng.normal(size=20)[a] + rng.normal(size=20)[b] for _ in range(2))
        scores = grimm.evaluate(
            pa.table({"id": ids, "prediction": true + error}),
            truth=pa.table({"id": ids, "y": true, "cluster": clusters}),
            target="y",
        ).partitions["test"]
        covered += scores.metrics["pearson"].low < 0.5**0.5 < scores.metrics["pearson"].high
    assert covered >= 36
    assert (scores.clusters, scores.effective_samples) == pytest.approx((40, 20))


@pytest.mark.parametrize("share", [0, 0.3])
def test_an_interval_is_as_wide_as_the_score_varies(share):
    rng, widths = np.random.default_rng(0), []
    a, b = np.divmod(np.arange(900), 30)
    ids = [f"r{n}" for n in range(900)]
    clusters = [f"protein:{x} smiles:{y}" for x, y in zip(a, b, strict=True)]
    truth = pa.table({"id": ids, "y": rng.normal(size=900), "cluster": clusters})
    for _ in range(8):
        shared = rng.normal(size=30)[a] + rng.normal(size=30)[b]
        error = 10 + shared * share**0.5 + rng.normal(size=900) * (1 - 2 * share) ** 0.5
        given = pa.table({"id": ids, "prediction": truth["y"].to_numpy() + error})
        scores = grimm.evaluate(given, against=truth.select(["id", "y"]), truth=truth, target="y")
        mae = scores.comparison.partitions["test"]["mae"]
        widths.append(mae.high - mae.low)
    true = 2 * 1.96 * (2 * share / 30 + (1 - 2 * share) / 900) ** 0.5
    assert 0.9 < np.mean(widths) / true < 1.25


def test_mixed_is_scored_apart_for_each_new_member_as_its_file_is(snapshot):
    folder, version = snapshot
    predictions = grimm.baseline(version, method="member_mean")
    scores = grimm.evaluate(predictions, version=folder).partitions
    assert list(scores) == ["validation", "test1", "mixed:drug", "mixed:line"]
    mixed = version.partition("mixed").to_pylist()
    for new in ("drug", "line"):
        rows = [row for row in mixed if row["New"] == new]
        members = {row[column] for row in rows for column in ("drug", "line")}
        own = scores[f"mixed:{new}"]
        assert (own.pairs, own.clusters) == (len(rows), len(members))
        assert own.metrics["spearman"].value > 0.3
    assert scores["test1"].metrics["spearman"].value == 0
    alone = grimm.evaluate(predictions, truth=folder / "split_1" / "test1.tsv", target="y")
    for name in ("clusters", "effective_samples"):
        assert getattr(alone.partitions["test"], name) == pytest.approx(
            getattr(scores["test1"], name)
        )


def test_a_member_that_need_not_be_new_counts_in_the_intervals():
    version = split("number", new="drug")
    scores = grimm.evaluate(grimm.baseline(version, method="member_mean"), version=version)
    drugs = set(version.partition("test1")["drug"].to_pylist())
    assert scores.partitions["test1"].clusters == len(drugs) + 30
    (printed,) = version.record.counts.effective_clusters["test1"]
    assert scores.partitions["test1"].effective_samples == pytest.approx(printed, abs=0.05)


def plain_means(version, value):
    train = version.partition("train").to_pylist()
    overall, found = np.mean([value(row) for row in train]), {}
    for name in {row[column] for row in train for column in ("drug", "line")}:
        found[name] = np.mean([value(r) for r in train if name in (r["drug"], r["line"])])
    return {
        row["accession"]: np.mean([found.get(row[c], overall) for c in ("drug", "line")])
        for row in version.rows.to_pylist()
    }


def test_member_mean_averages_the_means_of_the_members(snapshot):
    _, version = snapshot
    true = dict(zip(*grid("number").select(["id", "y"]).to_pydict().values(), strict=True))
    expected = plain_means(version, lambda row: true[row["accession"]])
    for row in grimm.baseline(version, method="member_mean").to_pylist():
        assert float(row["prediction"]) == pytest.approx(expected[row["accession"]])


def test_member_mean_learns_from_the_version_that_was_trained_on():
    rows = grid("number")
    first = grimm.split(rows[:900], group=["drug", "line"], target="y", folds=1)
    second = grimm.split(rows, previous=first)
    true = dict(zip(rows["id"].to_pylist(), rows["y"].to_pylist(), strict=True))
    overall = np.mean([true[id] for id in first.partition("train")["accession"].to_pylist()])
    tested = set(second.partition("test1")["accession"].to_pylist())
    given = grimm.baseline(second, method="member_mean", trained_on=first).to_pylist()
    found = [float(row["prediction"]) for row in given if row["accession"] in tested]
    assert tested and found == pytest.approx([overall] * len(tested))


def test_member_mean_exposes_a_random_split_and_is_in_the_report(tmp_path):
    version = split("binary", protocol="random", identity=None)
    rates = plain_means(version, lambda row: row["labels"] == ["yes"])
    test = version.partition("test1").to_pylist()
    area = roc_auc_score(
        [r["labels"] == ["yes"] for r in test], [rates[r["accession"]] for r in test]
    )
    grimm.baseline(version, tmp_path / "m.tsv", method="member_mean")
    scores = grimm.evaluate(tmp_path / "m.tsv", version=version)
    assert scores.value("auroc") == pytest.approx(area, abs=0.002) and area > 0.9
    grimm.report(version, tmp_path / "r.html")
    assert "member_mean: MCC" in (tmp_path / "r.html").read_text()


def test_member_mean_calls_one_of_several_classes():
    version = split("classes", protocol="random", identity=None)
    scores = grimm.evaluate(grimm.baseline(version, method="member_mean"), version=version)
    assert scores.value() > 0.3


def test_member_mean_is_refused_for_single_sequences():
    rng = np.random.default_rng(0)
    sequences = ["".join(rng.choice(list("ACDEFGHIKLMNPQRSTVWY"), 60)) for _ in range(40)]
    version = grimm.split(pa.table({"sequence": sequences, "y": rng.normal(size=40)}), target="y")
    with pytest.raises(grimm.GrimmError, match="needs rows with several members"):
        grimm.baseline(version, method="member_mean")
