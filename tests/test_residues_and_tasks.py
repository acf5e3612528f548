"""Targets with parts: a label for each residue, and separate tasks."""

import csv
import random
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from Bio.Align import PairwiseAligner, substitution_matrices
from projects import dvc, set_params
from proteins import AMINO_ACIDS
from sklearn import metrics

import grimm
from grimm.similarity.kernels.traceback import aligned_positions

DICE = random.Random(0)
SEQUENCES = {f"p{n:02}": "".join(DICE.choices(AMINO_ACIDS, k=40 + n)) for n in range(60)}
LABELS = {id: "".join(DICE.choices("CHE", [3, 2, 1], k=len(s))) for id, s in SEQUENCES.items()}
MASKS = {id: "".join(DICE.choices("01", [1, 5], k=len(s))) for id, s in SEQUENCES.items()}
MASKED = [
    "".join(label if mark == "1" else "?" for label, mark in zip(LABELS[id], mask, strict=True))
    for id, mask in MASKS.items()
]
FLAGS = {task: [*DICE.choices([0, 0, 1, 1, None], k=59), None] for task in ("sweet", "toxic")}
KEYS = {"id": list(SEQUENCES), "sequence": list(SEQUENCES.values())}
RESIDUES = pa.table(KEYS | {"label": list(LABELS.values()), "seen": list(MASKS.values())})
TASKS = pa.table(KEYS | FLAGS)
KINDS = {
    "residues": (RESIDUES, {"mask": "seen"}, "label"),
    "tasks": (TASKS, {"labels": ["toxic", "sweet"]}, "labels"),
}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def split(table, output=None, **options):
    return grimm.split(table, output, **{"protocol": "kfold", "folds": 2} | options)


def targets(version):
    return version.table["target"].to_pylist()


def fasta(name, *lines):
    records = ("\n".join([f">{id}", *(each[id] for each in lines), ""]) for id in lines[0])
    Path(name).write_text("".join(records))
    return name


def saved(name, table):
    with Path(name).open("w", newline="") as file:
        rows = (row.values() for row in table.to_pylist())
        csv.writer(file).writerows([table.column_names, *rows])
    return name


def changed(table, column, cell):
    cells = [cell, *table[column].to_pylist()[1:]]
    return table.set_column(table.column_names.index(column), column, [cells])


def test_residues_are_read_alike_from_every_layout():
    sequences, labels = fasta("in.fa", SEQUENCES), fasta("y.fa", LABELS)
    lists = [[-100 if label == "?" else label for label in cell] for cell in MASKED]
    for version in (
        split(RESIDUES, mask="seen"),
        split(sequences, labels=labels, mask=fasta("mask.fa", MASKS)),
        split(fasta("four.fa", SEQUENCES, LABELS, MASKS), mask="Residue labels 2"),
        split(pa.table(KEYS | {"ss": list(map(str, lists))}), kind="residues"),
        split(pa.table(KEYS | {"label": [list(cell) for cell in MASKED]})),
    ):
        assert targets(version) == MASKED


def test_dots_and_dashes_in_a_label_file_are_labels():
    dotted = {id: cell.replace("C", ".").replace("E", "-") for id, cell in LABELS.items()}
    version = split(fasta("in.fa", SEQUENCES), labels=fasta("y.fa", dotted))
    assert targets(version) == list(dotted.values())


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (changed(RESIDUES, "label", "HHH"), {}, "3 entries for the 40 residues of p00"),
        (changed(RESIDUES, "seen", None), {"mask": "seen"}, "0 entries for the 40 residues"),
        (changed(RESIDUES, "seen", "2" * 40), {"mask": "seen"}, "holds '2', not 0 or 1"),
        (changed(RESIDUES, "label", str([0.5] * 40)), {}, "measurements"),
        (changed(RESIDUES, "label", "=" * 40), {}, "formula"),
        (RESIDUES, {"sequence": "sequence", "group": "seen"}, "rows of one sequence"),
        (TASKS, {"labels": "toxic", "mask": "sweet"}, "a mask is for --kind residues"),
        (changed(TASKS, "toxic", 2), {"labels": ["toxic", "sweet"]}, "neither 0 nor 1"),
    ],
)
def test_bad_cells_are_refused(table, options, cause):
    with pytest.raises(grimm.GrimmError, match=cause):
        split(table, **options)


def test_a_chain_does_not_lose_its_mask():
    sequences, labels = fasta("in.fa", SEQUENCES), fasta("y.fa", LABELS)
    first = split(sequences, labels=labels, mask=fasta("mask.fa", MASKS))
    with pytest.raises(grimm.GrimmError, match="had a mask"):
        grimm.split(sequences, labels=labels, previous=first)
    second = grimm.split(sequences, labels=labels, mask="none", previous=first)
    assert targets(second) == list(LABELS.values())


def test_an_empty_cell_is_unknown_and_zeros_are_negatives():
    rows = zip(*FLAGS.values(), strict=True)
    cells = [
        ";".join(f"{t}={f}" for t, f in zip(FLAGS, r, strict=True) if f is not None) for r in rows
    ]
    assert {"", "toxic=0", "sweet=0;toxic=0"} < set(cells)
    for options in ({"labels": ["toxic", "sweet"]}, {"kind": "tasks"}):
        assert targets(split(TASKS, **options)) == list(filter(None, cells))


@pytest.mark.parametrize("kind", KINDS)
def test_a_snapshot_serves_every_command(kind, cli, monkeypatch):
    table, options, column = KINDS[kind]
    first = split(table[:50], protocol="strict", **options)
    for format in ("fasta", "parquet", "tsv"):
        second = grimm.split(table, format, previous=first, format=format)
        assert targets(grimm.load(format)) == targets(second)
        cli("verify", format)
    assert second.kind.name == kind
    cli("baseline", "tsv", "-o", "copied.tsv")
    assert ("H: F1" if kind == "residues" else "toxic: AUROC") in cli(
        "evaluate", "copied.tsv", "--version", "tsv"
    ).out
    by_version = grimm.evaluate("copied.tsv", version="tsv", fold=1)
    by_file = grimm.evaluate("copied.tsv", truth="tsv/split_1/test1.tsv", fold=1)
    assert by_file.value() == pytest.approx(by_version.value())
    with pytest.raises(grimm.GrimmError):
        grimm.evaluate("tsv/split_1/test1.tsv", version="tsv", fold=1)
    cli("report", "tsv", "-o", "page.html")
    cli("audit", "--train", "tsv/split_1/train.tsv", "--test", "tsv/split_1/test1.tsv")
    other = (
        changed(table, "label", "E" * 40)
        if kind == "residues"
        else changed(table, "toxic", int(not FLAGS["toxic"][0]))
    )
    grimm.split(other, "third", previous="tsv")
    assert "1 relabelled" in " ".join(cli("diff", "tsv", "third").out.split())
    monkeypatch.chdir("tsv")
    with duckdb.connect() as sql:
        sql.execute(Path("views.sql").read_text())
        found = sql.sql(f"SELECT {column} FROM proteins ORDER BY accession").fetchall()
    assert [cell for (cell,) in found] == targets(second)


def test_metrics_of_residues_agree_with_scikit_learn():
    version, dice = split(RESIDUES, mask="seen"), random.Random(1)
    test = version.partition("test").to_pylist()
    calls = [
        [c if dice.random() < 0.6 else dice.choice("CHE") for c in LABELS[r["accession"]]]
        for r in test
    ]
    pairs = (zip(row["label"], call, strict=True) for row, call in zip(test, calls, strict=True))
    true, called = zip(*(pair for each in pairs for pair in each if pair[0] != "?"), strict=True)
    table = pa.table({"id": [row["accession"] for row in test], "prediction": calls})
    found = grimm.evaluate(table, version=version)
    assert found.value("accuracy") == pytest.approx(metrics.accuracy_score(true, called))
    assert found.value() == pytest.approx(metrics.matthews_corrcoef(true, called))
    f1 = metrics.f1_score(true, called, average=None)
    assert [found.value(f"{name}.f1") for name in "CEH"] == pytest.approx(f1)
    assert found.value("macro_f1") == pytest.approx(f1.mean())
    assert found.partitions["test"].metrics["mcc"].low < found.value()
    as_fasta = fasta("calls.fa", {r["id"]: "".join(r["prediction"]) for r in table.to_pylist()})
    assert grimm.evaluate(as_fasta, version=version).value() == found.value()
    ids = table["id"].to_pylist()
    for truth, mask in (
        (fasta("true.fa", {id: LABELS[id] for id in ids}), fasta("mask.fa", MASKS)),
        (RESIDUES.filter([id in ids for id in SEQUENCES]), "seen"),
    ):
        on_file = grimm.evaluate(as_fasta, truth=truth, kind="residues", mask=mask)
        assert on_file.value() == pytest.approx(found.value())
    assert grimm.evaluate(table[3:], version=version, fold=1).value() < found.value()
    with pytest.raises(grimm.GrimmError, match="has 2 labels for its"):
        grimm.evaluate(changed(table, "prediction", ["H", "H"]), version=version)


def test_metrics_of_tasks_agree_with_scikit_learn():
    version = split(TASKS, kind="tasks")
    test = version.partition("test")
    scores = np.random.default_rng(0).random((len(test), 2)).round(1)
    table = test.append_column("pred_sweet", [scores[:, 0]]).append_column(
        "p_toxic", [scores[:, 1]]
    )
    found = grimm.evaluate(table, version=version)
    areas = []
    for task, score in zip(FLAGS, scores.T, strict=True):
        true, known = test[task].drop_null().to_pylist(), test[task].is_valid().to_numpy()
        areas.append(metrics.roc_auc_score(true, score[known]))
        assert found.value(f"{task}.auroc") == pytest.approx(areas[-1])
        precision = metrics.average_precision_score(true, score[known])
        assert found.value(f"{task}.auprc") == pytest.approx(precision)
    assert found.value() == pytest.approx(np.mean(areas))
    names = {"ids": test["accession"], "classes": ["toxic", "sweet"]}
    assert grimm.evaluate(scores[:, ::-1], version=version, **names).value() == found.value()
    assert grimm.evaluate(table[5:], version=version, fold=1).value() < found.value()
    with pytest.raises(grimm.GrimmError, match="no scores for the task 'toxic'"):
        grimm.evaluate(table.drop_columns("p_toxic"), version=version)


def test_the_baseline_copies_labels_through_the_alignment():
    ours, labels = SEQUENCES["p59"], LABELS["p59"]
    relative = ours[5:40] + "WWW" + ours[40:70] + ours[74:]
    test = {"id": ["q"], "sequence": [relative], "label": ["C" * len(relative)]}
    version = grimm.import_split(train=RESIDUES.drop_columns("seen"), test=pa.table(test))
    (copied,) = grimm.baseline(version)["prediction"].to_pylist()
    assert copied == labels[5:40] + "CCC" + labels[40:70] + labels[74:]


def test_the_traceback_has_the_best_score():
    blosum, dice = substitution_matrices.load("BLOSUM62"), random.Random(2)
    aligner = PairwiseAligner(
        mode="local", substitution_matrix=blosum, open_gap_score=-12, extend_gap_score=-1
    )
    for a in SEQUENCES.values():
        edits = (dice.choices([c, "", c + "GSG", "A"], [20, 2, 1, 4])[0] for c in a)
        b = "".join(edits)
        pairs = aligned_positions(a, b, "protein")
        gaps = np.diff(pairs, axis=0) - 1
        score = sum(blosum[a[i]][b[j]] for i, j in pairs) - (11 + gaps[gaps > 0]).sum()
        assert score == aligner.score(a, b)


def test_a_project_holds_both_kinds(cli, monkeypatch, tmp_path):
    table = pa.table(KEYS | FLAGS | {"ss": list(LABELS.values())})
    relabelled = changed(changed(table, "ss", "E" * 40), "toxic", int(not FLAGS["toxic"][0]))
    cli("init", "project")
    monkeypatch.chdir("project")
    recipes = {
        "ss": {"labels": "ss", "folds": 1},
        "flags": {"labels": ["sweet", "toxic"], "folds": 1, "mask": "none"},
    }
    other = [sequence[::-1] for sequence in KEYS["sequence"]]
    outside = table.set_column(1, "sequence", [other]).set_column(0, "id", [other])
    external = {"lab": saved("lab.csv", outside)}
    set_params(Path(), recipes=recipes, assessed=list(recipes), external=external)
    mask = fasta(tmp_path / "mask.fa", MASKS)
    for name, rows in (("a", table), ("b", relabelled)):
        cli("add-release", name, saved(tmp_path / "in.csv", rows), "--mask", mask, "--drop-samples")
    dvc(Path(), "repro")
    assert grimm.sql("SELECT ss FROM ss_a.proteins ORDER BY accession")[0].to_pylist() == MASKED
    flags = grimm.sql("SELECT labels FROM flags.proteins ORDER BY accession")[0].to_pylist()
    assert flags == targets(split(relabelled, labels=["sweet", "toxic"]))
    for recipe in recipes:
        assert "1 relabelled" in " ".join(cli("diff", f"{recipe}_a", f"{recipe}_b").out.split())
        assert "lab" in grimm.evaluate(grimm.baseline(recipe), version=recipe).partitions
    ranked = grimm.sql("SELECT DISTINCT ranked_by FROM leaderboard ORDER BY ALL")
    assert ranked[0].to_pylist() == ["mcc", "mean_auroc"]


def test_many_rows_of_the_wrong_length_do_not_turn_residues_into_classes():
    labels = [each[n % 4 == 3 :] for n, each in enumerate(LABELS.values())]
    with pytest.raises(grimm.GrimmError, match="has 42 entries for the 43 residues of p03"):
        split(pa.table(KEYS | {"label": labels}))


@pytest.mark.parametrize("option", ["labels", "mask"])
def test_a_fault_in_a_second_file_names_that_file(option):
    files = {"labels": LABELS, "mask": MASKS}
    files[option] = files[option] | {"p07": files[option]["p07"][1:]}
    files = {role: fasta(f"{role}.fasta", lines) for role, lines in files.items()}
    with pytest.raises(grimm.GrimmError, match=rf"^{option}\.fasta, for the record of in\.fasta"):
        split(fasta("in.fasta", SEQUENCES), **files)
