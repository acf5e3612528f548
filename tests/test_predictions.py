"""Predictions as tools write them and people save them."""

import gzip
import random

import pytest

import grimm

TRUTH = "Entry\tEC number\nP1\t1.1.1.1\nP2\t2.2.2.2;2.2.2.3\nP3\t3.3.3.3\nP4\t4.4.4.4\n"
# Each says: P1 is 1.1.1.1; P2 is 2.2.2.2 and, less surely, 2.1.1.1; P3 is 3.3.1.1; P4 is unknown.
FORMS = {
    "plain": (
        "accession\tlabel\tscore\nP2\t2.1.1.1\t.2\nP1\t1.1.1.1\t.9\nP2\t2.2.2.2\t.8\n"
        "P3\t3.3.1.1\t1e-2\n"
    ),
    "no header": "P1 1.1.1.1 .9\nP2 2.2.2.2 .8\nP2 2.1.1.1 .2\nP3 3.3.1.1 .1\n",
    "clean": ("P1,EC:1.1.1.1/3.1\nP2,EC:2.2.2.2/4.0,EC:2.1.1.1/4.5\nP3,EC:3.3.1.1/9.0\n"),
    "clean from a spreadsheet": (
        'Calls;;\r\n\r\n"P1";"EC:1.1.1.1/3,1";\r\nP2;EC:2.2.2.2/4,0;EC:2.1.1.1/4,5\r\nP4;;\r\n'
        "P3;ec:3.3.1.1/9;\r\n"
    ),
    "clean confidences": ("P1,EC:1.1.1.1/0.9\nP2,EC:2.2.2.2/0.8,EC:2.1.1.1/0.1\nP3,EC:3.3.1.1/0.2"),
    "deepec": (
        "sequence_ID\tprediction\tscore\nP1|A_ECOLI\tEC:1.1.1.1\t0.9\n"
        "P2|B_ECOLI\tEC:2.2.2.2\t0.8\nP2|B_ECOLI\tEC:2.1.1.1\t0.6\n"
        "P3|C_ECOLI\tEC:3.3.1.1\t0.5\nP4|D_ECOLI\tNone\t0.0\n"
    ),
    "ecpred": (
        "Protein ID\tEC Number\tConfidence Score(max 1.0)\n"
        "sp|P1|A_HUMAN A kinase\t1.1.1.1\t0.7\nP2 B\t2.2.2.2\t0.7\nP2 B\t2.1.1.1\t0.6\n"
        "P3\t3.3.1.1\t0.7\nP4\tno Prediction\t\n"
    ),
    "proteinfer": (
        "sequence_name\tpredicted_label\tconfidence\tdescription\nP1\tEC:1.-.-.-\t1.0\tA class\n"
        "P1\tEC:1.1.1.1\t0.9\tOne\nP2\tEC:2.2.2.2\t0.8\tTwo\nP2\tEC:2.1.1.1\t0.6\tAnother\n"
        "P3\tEC:3.3.1.1\t0.7\tThree\n"
    ),
    "distances": (
        "My model\n\nID;Predicted EC;EC number;Distance\np1;1.1.1.1;1.1.1.1;1,5\n"
        "P2;2.1.1.1;2.2.2.2;7\n;;;\nP2;EC 2.2.2.2;2.2.2.2;2\nP3;3.3.1.1;3.3.3.3;NA\n"
    ),
    "ranks": (
        "id,true label,label,rank,fold\nP1,1.1.1.1,1.1.1.1,1,split_1\n"
        "P2,2.2.2.2,2.1.1.1,2,1.0\nP2,2.2.2.2,2.2.2.2,1,Fold 1\nP3,3.3.3.3,3.3.1.1,1,1\n"
    ),
}


@pytest.fixture
def score(tmp_path):
    def scored(text, truth=TRUTH, **options):
        (tmp_path / "truth.tsv").write_text(truth)
        (tmp_path / "model.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        given = {"truth": tmp_path / "truth.tsv", "resamples": 0, **options}
        return grimm.evaluate(tmp_path / "model.txt", **given).summary()

    return scored


@pytest.mark.parametrize("form", FORMS)
def test_every_form_means_the_same(score, form):
    text = FORMS[form]
    for saved in (text, text.encode("utf-16"), gzip.compress(text.encode("utf-8-sig"))):
        found = score(saved)
        assert (found["micro"]["precision"], found["micro"]["recall"]) == (2 / 4, 2 / 5)
        assert found["accuracy_by_level"] == [3 / 4, 3 / 4, 2 / 4, 1.5 / 4]
        assert (found["missing"], found["unknown_ids"]) == (1, 0)


def test_deepfri_and_eggnog_mapper_are_read_given_their_column(score):
    deepfri = (
        "### Predictions\nProtein,GO_term/EC_number,Score,GO_term/EC_number name\n"
        "P1,1.1.1.1,0.9,x\nP2,2.2.2.2,0.8,x\nP2,2.1.1.1,0.6,x\nP3,3.3.1.1,0.7,x\n"
    )
    eggnog = (
        "## emapper\n##\n#query\tseed_ortholog\tevalue\tscore\tGOs\tEC\n"
        "P1\t9.A\t1e-9\t90\tGO:0000001\t1.1.1.1\nP2\t9.B\t1e-8\t80\t-\t2.2.2.2,2.1.1.1\n"
        "P3\t9.C\t1e-7\t70\t-\t3.3.1.1\nP4\t9.D\t1e-6\t60\t-\t-\n## 4 queries scanned\n"
    )
    for text, column in ((deepfri, "GO_term/EC_number"), (eggnog, "EC")):
        found = score(text, column=column)
        assert (found["micro"]["precision"], found["micro"]["recall"]) == (2 / 4, 2 / 5)


def test_a_cafa_submission_and_classes_joined_by_bars_are_read(score):
    submission = (
        "AUTHOR us\nMODEL 1\nKEYWORDS other.\nP1\tGO:0000001\t0.9\nP2\tGO:0000002\t0.8\nEND\n"
    )
    found = score(submission, "P1\tGO:0000001\nP2\tGO:0000001\n")
    assert (found["micro"]["f1"], found["unknown_ids"]) == (0.5, 0)
    truth = "Entry\tLabels\nP1\tNucleus;Cytosol\nP2\tNucleus\n"
    found = score(
        "id,Places,Nucleus\nP1,Cytosol|Nucleus,.8\nP2,Cytosol,.1\n", truth, column="Places"
    )
    assert found["micro"]["f1"] == pytest.approx(2 / 3)


def test_a_partial_ec_counts_at_its_levels_only(score):
    found = score("id,label\nP1,1.1.1.1\nP2,2.2.-.-\nP3,3.-.-.-\nP4,4.4.4\n")
    assert found["accuracy_by_level"] == [1, 3 / 4, 2 / 4, 1 / 4]
    assert found["micro"]["precision"] == 1


def test_a_row_of_totals_adds_no_fold(score):
    found = score("id,label,fold\nP1,1.1.1.1,1\nP1,1.1.1.1,2\nTotal,,3\n")
    assert (found["folds"], found["unknown_ids"], found["micro"]["recall"]) == ([1, 2], 1, 1 / 5)


def test_care_s_first_column_is_the_call(score):
    found = score("Entry,EC number,0,1\nP1,1.1.1.1,5.1.1.1,1.1.1.1\nP2,2.2.2.2,2.2.2.2; 2.2.2.3,\n")
    assert (found["micro"]["precision"], found["accuracy_by_level"][3]) == (2 / 3, 1 / 4)


@pytest.mark.parametrize(
    ("name", "ec", "levels"),
    [
        ("deepectransformer_example.txt", "P61889\t1.1.1.37", [1, 1, 1, 1]),
        (
            "ecpred_results.tsv",
            "Q8BUH7\t2.3.2.27\nO28499\t3.5.4.1\nP76044\t5.1.1.1",
            [1, 2 / 3, 2 / 3, 1 / 3],
        ),
    ],
)
def test_real_outputs(score, shared, name, ec, levels):
    found = score((shared / "predictions" / name).read_bytes(), f"Entry\tEC\n{ec}")
    assert found["accuracy_by_level"] == pytest.approx(levels)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Entry,EC number,Sequence\nP1,1.1.1.1,MKV\n", "looks like the true labels"),
        (
            "Entry,EC number,my model\nP1,1.1.1.1,2.1.1.1\n",
            "which of 'EC number', 'my model' is predicted",
        ),
        ("Entry,true EC\nP1,1.1.1.1\n", "no predictions among"),
        ("Entry,pred,prediction\nP1,1.1.1.1,1.1.1.1\n", "which of"),
        (
            "id,label,score\nP1,1.1.1.1,1\nP2,1.1.1.1,high\n",
            "line 3: 'high' under 'score' is not one finite number",
        ),
        ("id,label,fold\nP1,1.1.1.1,\n", "line 2: the fold ''"),
        ("id,label\nP1,01/01/2001\n", "line 2: .* spreadsheet"),
        ("P1,EC:1.1.1.1/2\n\nP2,EC:2.2.2.2\n", "line 3: 'EC:2.2.2.2' is not a call"),
        ("P1,1.1.1.1,EC:1.1.1.1/2\n", "line 1: CLEAN's format"),
        ("id,label\nQ1,1.1.1.1\n", "none of its ids"),
        ("id,label\n", "no rows"),
    ],
)
def test_what_is_unclear_is_refused(score, text, cause):
    with pytest.raises(grimm.GrimmError, match=f"model.txt.*{cause}"):
        score(text)


def test_true_labels_are_never_scored_as_predictions(score, tmp_path):
    assert score("Entry,EC number,mine\nP1,1.1.1.1,2.1.1.1\n", column="mine")["micro"]["f1"] == 0
    with pytest.raises(grimm.GrimmError, match="holds the true labels"):
        grimm.evaluate(tmp_path / "truth.tsv", truth=tmp_path / "truth.tsv")
    with pytest.raises(grimm.GrimmError, match="which of"):
        score("Entry,Labels,mine\nP1,a,b\nP2,b,b\n", "Entry,Labels\nP1,a\nP2,b\n")


def test_damaged_files_are_scored_or_refused_by_name(score):
    rng, outcomes = random.Random(0), set()
    pieces = [
        *'\t\n\r,;|/"#:-.%e 0\0é',
        "EC:",
        "nan",
        "inf",
        "-inf",
        "1e999",
        "9" * 30,
        "fold",
        "²",
    ]
    for _ in range(300):
        text = rng.choice(list(FORMS.values()))
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(["", *pieces]) + text[at + rng.choice([0, 0, 1, 3, 20]) :]
        try:
            found = score(text)
        except grimm.GrimmError as error:
            assert "model.txt" in str(error), text
            outcomes.add("refused")
        else:
            assert all(0 <= value <= 1 for value in found["weighted"].values()), text
            outcomes.add("scored")
    assert outcomes == {"refused", "scored"}


def test_a_parent_does_not_outrank_its_child_and_other_kinds_of_label_are_skipped(score):
    calls = ["Pfam:CL0001,1", "EC:1.-.-.-,1", "EC:1.1.-.-,.99", "EC:1.1.1.1,.9", "GO:0003755,1"]
    found = score("\n".join(["id,label,score", *(f"P1,{call}" for call in calls)]))
    assert (found["accuracy_by_level"], found["skipped_labels"]) == ([1 / 4] * 4, 2)
    assert found["micro"]["precision"] == 1


def test_counts_after_ec_numbers_and_lists_of_scored_terms_are_read(score):
    found = score("Gene ID\tEC#\nP1\t1.1.1.1:12\nP2\t2.2.2.2:3|2.2.2.3:1\n")
    assert (found["micro"]["precision"], found["micro"]["recall"]) == (1, 3 / 5)
    truth = "P1\tGO:0000001\nP1\tGO:0000002\nP2\tGO:0000001\n"
    found = score("P1\tGO:0000001|0.9\tGO:0000002|0.8\nP2\tGO:0000001|0.7\n", truth)
    assert found["micro"]["f1"] == 1


# Two proteins in each tool's layout, with the column to name. All calls are right.
OUTPUTS = {
    "DeepFRI": (
        "### Predictions made by DeepFRI.\nProtein,GO_term/EC_number,Score,GO_term/EC_number name\n"
        "a,1.1.1.-,0.9,1.1.1.-\na,1.1.1.1,0.8,1.1.1.1\nb,2.7.1.1,0.7,2.7.1.1\n",
        "GO_term/EC_number",
    ),
    "ProteInfer": (
        "sequence_name\tpredicted_label\tconfidence\tdescription\n"
        "a\tPfam:CL0063\t1.0\tA clan\na\tEC:1.-.-.-\t1.0\tA class\na\tEC:1.1.1.1\t0.9\tOne\n"
        "b\tGO:0005737\t1.0\tcytoplasm\nb\tEC:2.7.1.1\t0.9\tAnother\n",
        None,
    ),
    "eggNOG-mapper": (
        "## a run\n##\n#query\tseed_ortholog\tevalue\tscore\tEC\n"
        "a\t1.x\t1e-9\t99.0\t1.1.1.1\nb\t2.y\t1e-8\t88.0\t2.7.1.1\n## 2 queries scanned\n",
        "EC",
    ),
    "CAFA": ("AUTHOR Us\nMODEL 1\na EC:1.1.1.1 0.9\nb EC:2.7.1.1 0.8\nEND\n", None),
    "dbCAN": ("Gene ID\tEC#\tHMMER\t#ofTools\na\t1.1.1.1:4\tAA3\t2\nb\t2.7.1.1:1\t-\t1\n", None),
}


@pytest.mark.parametrize("tool", OUTPUTS)
def test_the_outputs_of_other_tools(tmp_path, tool):
    text, column = OUTPUTS[tool]
    (tmp_path / "output").write_text(text)
    (tmp_path / "truth").write_text("Entry\tEC number\na\t1.1.1.1\nb\t2.7.1.1\n")
    found = grimm.evaluate(tmp_path / "output", truth=tmp_path / "truth", column=column)
    assert (found.partitions["test"].pairs, found.value("micro_f1")) == (2, 1)
    assert found.summary()["accuracy_by_level"] == [1, 1, 1, 1]
