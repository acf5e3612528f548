"""Stored results, the leaderboard, and the stages that score."""

import random
import re

import pytest
from projects import dvc, file_bytes, git, set_params, stages_run
from proteins import Protein, random_sequence, read_rows, write_table

import grimm

BOARD = """SELECT model, rank, weighted_f1 FROM leaderboard
           WHERE version = 'ec_r2' AND partition = 'test1' ORDER BY rank, model"""


def write_model(path, version, right):
    rows = grimm.sql(f"SELECT accession, labels, fold FROM {version}.test1").to_pylist()
    lines = [
        f"{row['accession']}\t{';'.join(row['labels']) if right else '6.6.6.6'}\t{row['fold']}"
        for row in rows
    ]
    path.write_text("\n".join(["accession\tprediction\tfold", *lines]))
    return path


def test_results_are_ranked_and_outlive_the_catalog_but_not_their_rows(cli, project):
    name = "Robert'); DROP TABLE score; -- ../x"
    file = write_model(project / "model.tsv", "ec", right=True)
    cli("evaluate", file, "--version", "ec", "--name", name)
    cli("evaluate", file, "--version", "ec", "--name", "unsaved", "--no-store")
    board = grimm.sql(BOARD).to_pylist()
    assert [(row["model"], row["rank"]) for row in board] == [(name, 1), ("homology", 2)]
    assert board[0]["weighted_f1"] == 1
    (project / "data/grimm.duckdb").unlink()
    assert grimm.sql(BOARD).to_pylist() == board
    assert "data/scores/" in git(project, "status", "--porcelain")

    digest = grimm.load("ec").digest
    set_params(project, recipes={"ec": {"folds": 3, "seed": 1, "fresh": True}})
    cli("stage", "version", "ec", "r2")
    assert not grimm.sql(BOARD).to_pylist()
    kept = grimm.sql("SELECT DISTINCT digest FROM score WHERE model LIKE 'Robert%'")
    assert kept.to_pylist() == [{"digest": digest}]


def test_only_a_chosen_name_replaces_a_result(cli, project):
    for name in ([], ["--name", "mine"]):
        for right in (True, True, False):
            file = write_model(project / "out.tsv", "ec", right)
            cli("evaluate", file, "--version", "ec", "--resamples", 0, *name)
    scores = {row["model"][:4]: row["weighted_f1"] for row in grimm.sql(BOARD).to_pylist()}
    del scores["homo"]
    assert scores == {"out": 1, "out-": 0, "mine": 0}


def test_the_stages_follow_an_external_file_and_write_the_same_bytes_again(cli, project):
    data = project / "data"
    before = [file_bytes(data / folder) for folder in ("baselines", "reports", "scores")]
    for stage in ("baseline", "report"):
        cli("stage", stage, "r2")
    assert [file_bytes(data / folder) for folder in ("baselines", "reports", "scores")] == before

    rng = random.Random(0)
    outside = [Protein(f"X{n}", ("1.1.1.1",), "", random_sequence(rng)) for n in range(4)]
    write_table(project / "lab.tsv", outside[:3])
    set_params(project, external={"lab": "lab.tsv"})
    dvc(project, "repro", "baseline@r2")
    write_table(project / "lab.tsv", outside)
    assert stages_run(dvc(project, "repro", "baseline@r2")) == {"external@lab", "baseline@r2"}
    predicted = {row["accession"] for row in read_rows(data / "baselines/r2/ec.tsv")}
    assert predicted >= {protein.accession for protein in outside}
    pairs = grimm.sql("SELECT version, pairs FROM leaderboard WHERE partition = 'lab'")
    assert pairs.to_pylist() == [{"version": "ec_r2", "pairs": 12}]


def test_another_scoring_algorithm_is_refused(cli, project):
    set_params(project, algorithms={"score": 99})
    assert "algorithms.score is 99" in cli("stage", "baseline", "r2", code=2).err


def test_a_damaged_result_is_named(project):
    grimm.evaluate(write_model(project / "m.tsv", "ec", True), version="ec", resamples=0)
    (stored,) = project.glob("data/scores/*/*.json")
    stored.write_text("<<<<<<< HEAD")
    with pytest.raises(grimm.GrimmError, match=stored.name):
        grimm.sql(BOARD)


def test_a_result_replaces_neither_the_baseline_nor_another_column(cli, project):
    held_out = grimm.load("ec").partition("test1", 1).to_pylist()
    lines = [f"{row['accession']},{row['labels'][0]},9.9.9.9" for row in held_out]
    for name in ("homology.csv", "models.csv"):
        (project / name).write_text("\n".join(["id,prediction,other", *lines]))
    cli("evaluate", "homology.csv", "--version", "ec", "--fold", 1)
    for column in ("prediction", "other"):
        cli("evaluate", "models.csv", "--version", "ec", "--fold", 1, "--column", column)
    models = grimm.sql("SELECT DISTINCT model FROM leaderboard ORDER BY 1")["model"].to_pylist()
    assert [re.sub("[0-9a-f]{8}", "*", model) for model in models] == [
        "homology",
        "homology-*",
        "models-other",
        "models-prediction",
    ]
