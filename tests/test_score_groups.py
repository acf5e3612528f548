"""Scores by group, against SciPy and scikit-learn."""

import random
from collections import defaultdict
from statistics import mean

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from proteins import random_sequence
from scipy import stats
from sklearn import metrics

import grimm

LEVELS = ["assay", "protein", "function"]
# The second protein has assays of both functions.
ASSAYS = ["a1 p1 f1", "a2 p1 f1", "a3 p1 f1", "a4 p2 f1", "a5 p2 f2", "a6 p3 f2", "a7 p4 f2"]
SCAN = {"id": "mutant", "target": "y"}


def scans(seed=0):
    rng, rows = np.random.default_rng(seed), []
    for number, levels in enumerate(ASSAYS):
        for n in range(8 + 3 * number):
            y = rng.normal()
            row = {"mutant": f"A{n}G", "y": y + 5 * number, "fold": n % 3 + 1}
            row["prediction"] = round(y + rng.normal() * number / 3 + 5 * number, 1)
            rows.append(row | dict(zip(LEVELS, levels.split(), strict=True)))
    return rows


def grouped(rows, key):
    found = defaultdict(list)
    for row in rows:
        found[key(row)].append(row)
    return found


def spearman(rows):
    return stats.spearmanr([r["y"] for r in rows], [r["prediction"] for r in rows]).statistic


def nested(rows, levels):
    if not levels:
        return spearman(rows)
    return mean(nested(g, levels[:-1]) for g in grouped(rows, lambda r: r[levels[-1]]).values())


def files(rows):
    table = pa.Table.from_pylist(rows)
    return table.select(["mutant", "assay", "fold", "prediction"]), table.drop_columns("prediction")


@pytest.mark.parametrize("by", [LEVELS, LEVELS[::-1], LEVELS[:1]])
def test_the_mean_is_taken_level_by_level_with_folds_pooled(by):
    rows = scans()
    predictions, truth = files(rows)
    shuffled = predictions.take(np.random.default_rng(0).permutation(len(rows)))
    found = grimm.evaluate(shuffled, truth=truth, by=by, **SCAN).summary()["by"]
    assert found["score"] == pytest.approx(nested(rows, LEVELS[: len(by)]))
    assert found["low"] < found["score"] < found["high"]
    assays = grouped(rows, lambda row: row["assay"])
    assert found["groups"] == pytest.approx({n: spearman(each) for n, each in assays.items()})
    if by[1:]:
        functions = grouped(rows, lambda row: row["function"])
        wanted = {name: nested(each, LEVELS[:2]) for name, each in functions.items()}
        assert found["levels"]["function"] == pytest.approx(wanted)
        assert list(found["levels"]["protein"]) == [
            *("p1 / f1", "p2 / f1", "p2 / f2", "p3 / f2", "p4 / f2")
        ]


def test_noise_with_an_offset_for_each_group_scores_about_zero(cli, tmp_path):
    rng, assay = np.random.default_rng(0), np.arange(2000) // 100
    table = {"mutant": [f"A{n % 100}G" for n in range(2000)], "assay": assay}
    table |= {name: assay + rng.normal(size=2000) for name in ("y", "prediction")}
    file = tmp_path / "scans.csv"
    pyarrow.csv.write_csv(pa.table(table), file)
    command = ["evaluate", file, "--truth", file, "--id", "mutant", "--target", "y"]
    found = cli(*command, "--by", "assay", "--json").json
    assert found["score"] > 0.9
    assert -0.1 < found["by"]["low"] < 0 < found["by"]["high"] < 0.1
    assert f"over 'assay': {found['by']['score']:.3f} [" in cli(*command, "--by", "assay").out
    assert "name that column with --by" in cli(*command, code=2).err


def test_the_paired_difference_of_two_means_has_the_jackknife_s_interval():
    rows = [row for row in scans() if row["assay"] in ("a2", "a3")]
    other = [row | {"prediction": -row["prediction"]} for row in rows]
    predictions, truth = files(rows)
    gain = grimm.evaluate(
        predictions, truth=truth, by="assay", against=files(other)[0], **SCAN
    ).by.difference
    whole = 2 * nested(rows, ["assay"])
    without = np.array([2 * nested(rows[:n] + rows[n + 1 :], ["assay"]) for n in range(25)])
    error = np.sqrt(((without - whole) ** 2).sum() * 24 / 25)
    effective = 4 / (1 / 11 + 1 / 14)
    assert gain.value == pytest.approx(whole)
    assert gain.high - whole == pytest.approx(stats.t.ppf(0.975, effective - 1) * error)


def test_leaving_out_rows_raises_no_group_s_score():
    rows = scans()
    truth = files(rows)[1]
    whole = grimm.evaluate(files(rows)[0], truth=truth, by="assay", **SCAN).by.groups
    lowest = [min(g, key=lambda r: r["y"]) for g in grouped(rows, lambda r: r["assay"]).values()]
    kept = files([row for row in rows if row not in lowest])[0]
    found = grimm.evaluate(kept, truth=truth, by="assay", **SCAN).by.groups
    assert all(found[name] < whole[name] for name in whole)


def test_classes_are_scored_by_a_column_that_the_version_carries():
    rng = random.Random(0)
    rows = [
        {"Entry": f"P{n}", "Sequence": random_sequence(rng, 60), "Labels": rng.choice("xyz")}
        | {"Lab": ["u", "v", ""][n % 3]}
        for n in range(90)
    ]
    rows[0]["Lab"] = "alone"
    version = grimm.split(pa.Table.from_pylist(rows), protocol="kfold", folds=3)
    predictions = [
        {"id": row["accession"], "fold": fold, "prediction": rng.choice([*row["labels"], "x"])}
        for fold in (1, 2, 3)
        for row in version.partition("test", fold).to_pylist()
    ]
    called = {row["id"]: row["prediction"] for row in predictions}
    wanted = {
        lab or "(empty)": metrics.matthews_corrcoef(
            [row["Labels"] for row in each], [called[row["Entry"]] for row in each]
        )
        for lab, each in grouped(rows[1:], lambda row: row["Lab"]).items()
    }
    found = grimm.evaluate(pa.Table.from_pylist(predictions), version=version, by="lab").by
    assert found.groups == pytest.approx(wanted | {"alone": None})
    assert found.score == pytest.approx(mean(wanted.values()))


@pytest.mark.parametrize("has_ontology", [False, True])
def test_a_group_of_the_predictions_scores_as_a_truth_of_its_own(tmp_path, has_ontology):
    rng, terms = random.Random(0), [f"GO:{n:07}" for n in range(8)]
    stanzas = [f"[Term]\nid: {t}\nnamespace: n\nis_a: {terms[0]}\n\n" for t in terms[1:]]
    (tmp_path / "go.obo").write_text(f"[Term]\nid: {terms[0]}\nnamespace: n\n\n" + "".join(stanzas))
    options = {"ontology": tmp_path / "go.obo"} if has_ontology else {}
    ids = [f"P{n}" for n in range(20)]
    true, called = ([";".join(rng.sample(terms[1:], 3)) for _ in ids] for _ in range(2))
    truth = pa.table({"Entry": ids, "Labels": true})
    predictions = pa.table({"id": ids, "prediction": called, "batch": [1] * 8 + [2] * 12})
    found = grimm.evaluate(predictions, truth=truth, by="batch", **options).by
    for name, part in (("1", truth[:8]), ("2", truth[8:])):
        alone = grimm.evaluate(predictions, truth=part, **options)
        assert found.groups[name] == pytest.approx(alone.value())


TRUTH = {"id": [*"abcd"], "y": [1, 2, 3, 4]}


@pytest.mark.parametrize(
    ("truth", "predictions", "by", "cause"),
    [
        ({}, {}, "lab", "no 'lab' column, which --by names; there are: 'y'"),
        ({"lab": [*"uuvv"]}, {}, ["lab", "Lab"], "--by names 'lab' twice"),
        ({"lab": [*"stuv"]}, {}, "lab", "Spearman is undefined"),
        ({}, {"id": [*"abce"], "lab": [*"uuvv"]}, "lab", "no row for 1 of the records"),
        ({}, {"id": [*"abca"], "lab": [*"uuvv"]}, "lab", "line 4: this id has another 'lab'"),
        ({"id": [*"abab"], "lab": [*"uuvv"]}, {}, "lab", "no 'lab' column .* ids repeat"),
    ],
)
def test_groups_that_cannot_be_told_are_refused(truth, predictions, by, cause):
    predictions = pa.table({"id": TRUTH["id"], "prediction": TRUTH["y"]} | predictions)
    with pytest.raises(grimm.GrimmError, match=cause):
        grimm.evaluate(predictions, truth=pa.table(TRUTH | truth), target="y", by=by)


def test_kermut_gets_proteingym_s_figure(shared):
    folds, reference = (
        pyarrow.csv.read_csv(
            shared / f"scans/proteingym_{name}.tsv.gz",
            parse_options=pyarrow.csv.ParseOptions(delimiter="\t"),
        )
        for name in ("folds", "reference")
    )
    by = ["DMS_id", "UniProt_ID", "coarse_selection_type"]
    table = folds.join(reference.select(by), "DMS_id")
    names = {"id": "mutant", "target": "y_contiguous", "column": "kermut_contiguous"}
    found = grimm.evaluate(table, truth=table, by=by, resamples=0, **names).by
    assert (round(found.score, 3), len(found.groups)) == (0.594, 214)
