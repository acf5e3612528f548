"""`validation2` is scored like `test2`, and tunes a threshold under which a protein is novel."""

import random

import numpy as np
import pyarrow as pa
import pytest
from proteins import families, folds_of, write_table

import grimm
from grimm.reporting.wording import notes


@pytest.fixture(scope="module")
def version(tmp_path_factory):
    source = tmp_path_factory.mktemp("rejection") / "p.tsv"
    write_table(source, families(*[10] * 12, *[1] * 60))
    return grimm.split(source, identity="none", folds=2, validation2=True)


@pytest.fixture(scope="module")
def rows(version):
    """Known proteins tend to have the higher scores, on another scale in each fold."""
    rng = random.Random(0)
    return [
        {"accession": name, "prediction": "1.1.1.1", "fold": number, "part": part}
        | {"score": number * rng.gauss(not part.endswith("2"), 0.7)}
        for number, fold in enumerate(folds_of(version), 1)
        for name, part in fold.items()
        if part != "train"
    ]


def score(rows, version):
    return grimm.evaluate(pa.Table.from_pylist(rows).drop_columns("part"), version=version)


def test_each_fold_s_threshold_is_the_best_on_its_own_validation_sets(version, rows):
    found = score(rows, version)
    assert [each.fold for each in found.rejection_thresholds] == [1, 2]
    for each in found.rejection_thresholds:
        own = [row for row in rows if row["fold"] == each.fold]

        def under(part, cut, own=own):
            return np.mean([row["score"] < cut for row in own if row["part"] == part])

        cuts = [each.value, *(row["score"] for row in own)]
        gains = [under("validation2", cut) - under("validation", cut) for cut in cuts]
        assert gains[0] == pytest.approx(max(gains))
        for part in ("test1", "test2"):
            share = found.partitions[part].by_fold["rejected"][each.fold - 1]
            assert share == pytest.approx(under(part, each.value))
    other_tests = [row | {"score": 0.0} if "test" in row["part"] else row for row in rows]
    assert score(other_tests, version).rejection_thresholds == found.rejection_thresholds


def test_a_row_that_is_left_out_goes_the_wrong_way(version, rows):
    whole = score(rows, version)
    kept = [row for n, row in enumerate(rows) if "test" not in row["part"] or n % 2]
    found = score(kept, version)
    assert found.value("rejected", "test1") > whole.value("rejected", "test1")
    assert found.value("rejected", "test2") < whole.value("rejected", "test2")


def test_validation2_is_never_a_test_set(version, rows):
    def of(*parts):
        return score([row for row in rows if row["part"] in parts], version)

    assert of("test1", "test2").novelty_auroc == score(rows, version).novelty_auroc
    assert of("validation2", "validation").partition == "validation"
    untuned = of("validation2", "test1")
    assert untuned.novelty_auroc is None and not untuned.rejection_thresholds
    assert any("No rejection threshold" in note for note in notes(untuned))
    with pytest.raises(grimm.GrimmError, match="predicts only validation2"):
        of("validation2")


def test_a_lucky_call_in_validation2_gets_no_credit(version, rows):
    true = {row["accession"]: row["labels"][0] for row in version.proteins.to_pylist()}
    lucky = next(row for row in rows if row["part"] == "validation2")
    right = lucky | {"prediction": true[lucky["accession"]]}
    found = score([right if row is lucky else row for row in rows], version)
    assert (found.lucky, found.value("micro_f1", "validation2")) == (1, 0)
