"""Rules on the pages about scoring and metrics, each on a case of a few rows."""

import pyarrow as pa
import pytest

import grimm


def table(header, rows):
    return pa.Table.from_pylist([dict(zip(header.split(), row, strict=True)) for row in rows])


def score(predictions, truth, **options):
    truth = table("id labels", truth.items())
    return grimm.evaluate(predictions, truth=truth, resamples=0, **options)


def test_a_title_with_as_many_cells_as_the_header_is_not_taken_for_a_prediction(tmp_path):
    file = tmp_path / "p.csv"
    file.write_text("Details,,Values\naccession,prediction,score\nP1,a,0.9\nP2,a,0.8\n")
    assert score(file, {"P1": "a", "P2": "b"}).value("accuracy") == 0.5


@pytest.mark.parametrize("header", ["accession,prediction,score\n", ""])
def test_an_id_column_that_only_the_truth_has_leaves_the_predictions_as_they_are(tmp_path, header):
    file = tmp_path / "p.csv"
    file.write_text(f"{header}P1,a,0.9\nP2,a,0.8\n")
    truth = table("key labels", [("P1", "a"), ("P2", "b")])
    assert grimm.evaluate(file, truth=truth, id="key", resamples=0).value("accuracy") == 0.5


def test_an_exact_match_needs_every_true_label_and_no_other():
    truth = {"same": "a;b", "fewer": "a;b", "more": "a", "other": "c", "silent": "c"}
    calls = {"same": "b;a", "fewer": "a", "more": "a;b", "other": "a", "silent": ""}
    assert score(table("id prediction", calls.items()), truth).value("exact_match") == 1 / 5


@pytest.mark.parametrize(("second_guesses", "precision"), [(2, 4 / 6), (3, 1)])
def test_scored_rows_are_calls_up_to_one_and_a_half_times_the_true_labels(
    second_guesses, precision
):
    truth = {"P0": "a", "P1": "b", "P2": "c", "P3": "d"}
    rows = [(name, label, 0.4) for name, label in truth.items()]
    rows += [(f"P{n}", "d", 0.2) for n in range(second_guesses)]
    found = score(table("id prediction score", rows), truth)
    assert (found.value("micro_precision"), found.value("micro_recall")) == (precision, 1)


def test_without_validation_other_scores_than_probabilities_give_only_the_top_call():
    truth = {"P0": "a;b", "P1": "c"}
    logits = table("id a b c", [("P0", 9.0, 8.0, -3.0), ("P1", 2.0, 3.0, 4.0)])
    found = score(logits, truth)
    assert (found.value("micro_precision"), found.value("micro_recall")) == (1, 2 / 3)
    found = score(logits, truth, threshold=5)
    assert (found.value("micro_precision"), found.value("micro_recall")) == (1, 1)
