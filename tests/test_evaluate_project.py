"""Stored results, the leaderboard, and the stages that score."""

import json
import random
import re
import shutil

import pytest
from projects import git, set_params
from proteins import Protein, random_sequence, write_table

import grimm

BOARD = """SELECT model, rank, score, micro_f1 FROM leaderboard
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
    assert [(row["model"], row["rank"]) for row in board] == [
        (name, 1),
        ("homology", 2),  # no test protein has a relative, so it answers as no_skill does
        ("no_skill", 2),
    ]
    assert board[0]["score"] == board[0]["micro_f1"] == 1
    (project / "data/grimm.duckdb").unlink()
    assert grimm.sql(BOARD).to_pylist() == board
    assert "data/scores/" in git(project, "status", "--porcelain")

    digest = grimm.load("ec").digest
    set_params(project, recipes={"ec": {"folds": 3, "seed": 1, "fresh": True}})
    cli("stage", "versions")
    assert not grimm.sql(BOARD).to_pylist()
    kept = grimm.sql("SELECT DISTINCT digest FROM score WHERE model LIKE 'Robert%'")
    assert kept.to_pylist() == [{"digest": digest}]


def test_a_stored_result_is_ranked_only_by_its_own_metric(cli, project):
    cli("evaluate", write_model(project / "old.tsv", "ec", right=True), "--version", "ec")
    (path,) = (project / "data/scores").glob("*/old-*.json")
    stored = json.loads(path.read_text())
    assert (stored["format_version"], stored["metric"]) == (3, "micro_f1")
    for metric, rivals in (("micro_f1", []), ("mcc", ["homology", "no_skill"])):
        path.write_text(json.dumps(stored | {"format_version": 2, "metric": metric}))
        first = [row["model"] for row in grimm.sql(BOARD).to_pylist() if row["rank"] == 1]
        assert first == [*rivals, "old"]


def test_only_a_chosen_name_replaces_a_result(cli, project):
    for name in ([], ["--name", "mine"]):
        for right in (True, True, False):
            file = write_model(project / "out.tsv", "ec", right)
            cli("evaluate", file, "--version", "ec", "--resamples", 0, *name)
    scores = {row["model"][:4]: row["score"] for row in grimm.sql(BOARD).to_pylist()}
    del scores["homo"], scores["no_s"]
    assert scores == {"out": 1, "out-": 0, "mine": 0}


def test_the_baselines_follow_an_external_file(cli, project):
    rng = random.Random(0)
    outside = [Protein(f"X{n}", ("1.1.1.1",), "", random_sequence(rng)) for n in range(4)]
    set_params(project, external={"lab": "data/external/lab.tsv"})
    for proteins in (outside[:3], outside):
        write_table(project / "data/external/lab.tsv", proteins)
        cli("stage", "external", "lab")
        assert cli("stage", "assess").err.count("lab.tsv: id 'Entry'") == 1
        pairs = grimm.sql("FROM leaderboard WHERE partition = 'lab' AND version = 'ec_r2'")["pairs"]
        assert pairs.to_pylist() == [3 * len(proteins)] * 2


def test_a_build_removes_its_own_leftovers_and_none_of_the_user_s_files(cli, project):
    data = project / "data"
    own = [data / "external/lab.json"]
    users = [data / "external/lab.tsv", data / "external/other.json", data / "releases/r3/r3.tsv"]
    for path in users:
        path.parent.mkdir(exist_ok=True)
        shutil.copy(project / "r1.tsv", path)
    users.append(shutil.copytree(data / "releases/r1", data / "releases/r1_copy"))
    set_params(project, external={"lab": "data/external/lab.tsv"})
    cli("stage", "external", "lab")
    assert all(path.exists() for path in own)
    users.append(shutil.copy(own[0], data / "external/lab_backup.json"))

    set_params(project, external={})
    cli("stage", "index")
    cli("stage", "assess")
    assert [path for path in own + users if path.exists()] == users


@pytest.mark.parametrize("recipe", [{"target": "pMIC"}, {"labels": "family"}])
def test_an_external_file_may_have_its_target_in_a_recipe_s_column(cli, project, recipe):
    (column,) = recipe.values()
    set_params(project, recipes={"ec": recipe}, external={"lab": "lab.csv"})
    (project / "lab.csv").write_text(f"id,sequence,{column}\nX1,MKWLE,1.5\nX2,MKWLF,2.5\n")
    cli("stage", "external", "lab")
    assert json.loads((project / "data/external/lab.json").read_text())["about"]["proteins"] == 2

    (project / "lab.csv").write_text(f"id,sequence,{column}\nX1,MKWLE,1.5\nX2,MKWLF,=A1\n")
    assert "lab.csv, line 3" in cli("stage", "external", "lab", code=2).err


def test_an_external_file_for_another_recipe_s_target_is_left_out(cli, project):
    (project / "data/external/lab.csv").write_text("id,sequence,pMIC\nX1,MKWLE,1.5\n")
    ran = cli("baseline", "ec", "--external", "lab=data/external/lab.csv")
    assert "lab.csv: left out" in ran.err and "X1" not in ran.out
    assert "data/external/lab.csv" in git(project, "status", "--porcelain", "--untracked-files")

    (project / "bare.csv").write_text("id,sequence\nX1,MKWLE\n")
    refusal = cli("baseline", "ec", "--external", "lab=bare.csv", code=2).err
    assert "bare.csv: no 'EC number' or 'Labels' column" in refusal


def test_other_folds_earlier_versions_and_zero_shot_models_are_ranked_apart(cli, project):
    file = write_model(project / "m.tsv", "ec", right=False)
    for options in (["--fold", 2], ["--trained-on", "ec_r1"], ["--zero-shot"]):
        cli("evaluate", file, "--version", "ec", "--resamples", 0, *options)
    groups = grimm.sql(
        """SELECT folds, trained_on, zero_shot, list(model ORDER BY model) FROM leaderboard
           WHERE version = 'ec_r2' AND partition = 'test1' GROUP BY ALL ORDER BY ALL"""
    )
    assert [tuple(row.values()) for row in groups.to_pylist()] == [
        ("1,2,3", "ec_r1", False, ["homology", "m", "no_skill"]),
        ("1,2,3", "ec_r2", False, ["homology", "no_skill"]),
        ("1,2,3", "ec_r2", True, ["m"]),
        ("2", "ec_r2", False, ["homology", "m", "no_skill"]),
    ]


def test_the_default_output_fits_a_screen(cli, project):
    grimm.baseline("ec", project / "m.tsv")
    brief, full = (
        cli("evaluate", "m.tsv", "--version", "ec", *more).out for more in ([], ["--full"])
    )
    assert len(brief.splitlines()) <= 24
    assert not [line for line in brief.splitlines() if len(line) > 100]
    assert "macro F1" in full and "no relative" in full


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
        "no_skill",
    ]
