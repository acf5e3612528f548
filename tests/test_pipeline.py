"""`dvc repro` on a real project."""

import json
from pathlib import Path

import pytest
from projects import dvc, file_bytes, git, set_params, stages_run
from proteins import evolve, families, random_release, write_table

import grimm
from grimm.project.layout import Project


def test_a_second_run_does_nothing_and_git_stays_clean(project):
    assert not stages_run(dvc(project, "repro"))
    assert not git(project, "status", "--porcelain")
    metrics = dvc(project, "metrics", "show", "--json")
    assert '"label_coverage"' in metrics
    assert '"cluster_in_train": 0' in metrics


def test_a_new_release_runs_only_its_own_stages(cli, project, tmp_path):
    comments = [line for line in (project / "params.yaml").read_text().splitlines() if "#" in line]
    before = file_bytes(project / "data" / "versions")
    table = write_table(tmp_path / "next ${x}.tsv", evolve(evolve(random_release(1), 2), 3))
    cli("add-release", "2025_02", table)
    table.unlink()
    written = (project / "params.yaml").read_text()
    assert '"2025_02":' in written
    assert comments
    assert all(comment in written for comment in comments)

    ran = stages_run(dvc(project, "repro"))
    assert {"release@2025_02", "version@2025_02-ec", "nearest@2025_02-ec", "catalog"} <= ran
    assert all("@2025_02" in stage for stage in ran - {"catalog"})
    assert before.items() < file_bytes(project / "data" / "versions").items()
    newest = grimm.load("ec")
    assert (newest.name, newest.record.parent.name) == ("ec_2025_02", "ec_r2")
    assert grimm.load("published").record.parent is None
    assert grimm.diff("ec_r1", "ec_2025_02").contaminated == 0


def test_a_release_never_continues_a_sample_or_a_later_release(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(grimm.init(tmp_path / "new") / "data")
    table = write_table(tmp_path / "in.tsv", families(3))
    for name in ("2025_03", "2025_01", "2025_04"):
        cli("add-release", name, table)
    releases = Project.find().params.releases
    assert [(name, entry.previous) for name, entry in releases.items()][2:] == [
        ("2025_01", "none"),
        ("2025_03", "none"),
        ("2025_04", "2025_03"),
    ]
    cli("add-release", "2026_02", table)
    assert "would fork the chain" in cli("add-release", "2026_01", table, code=2).err
    cli("add-release", "2026_01", table, "--previous", "2025_04")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["r1", "r1.tsv"], "r1 is already in params.yaml"),
        (["My Data", "r1.tsv"], "lower-case letters, digits and _"),
        (["r3", "dvc.yaml"], "no 'Entry' or 'Sequence' or 'EC number' column"),
        (["r3", "r1.tsv", "--previous", "r9"], "must be listed above it"),
        (["r3"], "is no UniProt release"),
    ],
)
def test_a_bad_release_leaves_the_project_as_it_was(cli, project, arguments, message):
    assert message in cli("add-release", *arguments, code=2).err
    assert not git(project, "status", "--porcelain")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("  r2:", "  2025_02:", "put it in quotes"),
        ("folds: 3", "fold: 3", "recipes.ec.fold: not a known setting"),
        ("folds: 3", "identity: 5", "recipes.ec.identity: '5' is no identity"),
        ("folds: 3", "identity:", "identity has no value"),
        ("folds: 3", "folds: true", "folds cannot be true"),
        ("external: {}", "", "external: missing"),
        ("folds: 3", "folds: [3", "not valid YAML"),
        ("  published:", "  main:", "the SQL schema 'main' is taken"),
        ("  published:", "  ec:", "duplicate key"),
    ],
)
def test_params_are_checked(cli, project, old, new, message):
    params = project / "params.yaml"
    params.write_text(params.read_text().replace(old, new))
    error = cli("versions", code=2).err
    assert message in error
    assert "params.yaml" in error


def test_an_unquoted_release_fails_the_build(project):
    params = project / "params.yaml"
    unquoted = "releases:\n  2025_02: {source: r1.tsv, previous: none}"
    params.write_text(params.read_text().replace("releases:", unquoted))
    assert "2025_02" in dvc(project, "repro", ok=False)


def test_bad_input_fails_its_stage_and_leaves_the_outputs_whole(cli, project):
    before = cli("versions", "--json").json
    with (project / "r2.tsv").open("a") as table:
        table.write("x\t1.1.1.1\tc\tMK4\n")
    assert "r2.tsv, line" in dvc(project, "repro", ok=False)
    assert cli("versions", "--json").json == before


def test_an_upgraded_algorithm_is_asked_for_and_reruns_only_its_stages(project):
    set_params(project, algorithms={"release": 1, "split": 1, "nearest": 0, "score": 1})
    output = dvc(project, "repro", ok=False)
    assert "algorithms.nearest is 0, but this GRIMM has 1" in output
    assert all(stage.startswith("nearest@") for stage in stages_run(output))


def test_a_published_version_cannot_change_unnoticed(cli, project, tmp_path):
    digest = cli("export", "ec_r1", "-o", tmp_path / "out", "--json").json["digest"]
    assert json.loads((project / "pins.json").read_text()) == {"ec_r1": digest}
    manifest = json.loads((tmp_path / "out" / "manifest.json").read_text())
    assert manifest["git"] == {"commit": git(project, "rev-parse", "HEAD").strip(), "dirty": False}

    set_params(project, recipes={"ec": {"folds": 3, "seed": 1}}, assessed=[])
    output = dvc(project, "repro", ok=False)
    assert "new recipe name" in output
    assert "grimm unpin ec_r1" in output
    assert grimm.load("ec_r1").digest == digest

    cli("unpin", "ec_r1")
    dvc(project, "repro")
    summary = cli("diff", "HEAD:ec_r1", "ec_r1", "--json").json
    assert (summary["a"]["digest"], summary["recipe"]) == (digest, {"seed": [0, 1]})
    assert cli("export", "ec_r1", "-o", tmp_path / "out", "--json").json["git"]["dirty"]
    assert "cannot read ec_r1 at nowhere" in cli("diff", "nowhere:ec_r1", "ec_r1", code=2).err


def test_a_published_version_keeps_its_chain_and_is_never_stale(cli, project, tmp_path):
    cli("export", "ec_r2", "-o", tmp_path / "out")
    set_params(project, recipes={"ec": {"folds": 3, "seed": 1}}, assessed=[])
    assert "published ec_r2 continues it" in cli("stage", "version", "ec", "r1", code=1).err
    assert "before its seed changed" in cli("export", "ec_r1", "-o", tmp_path / "out", code=2).err
    cli("unpin", "ec_r2")
    cli("stage", "version", "ec", "r1")
    assert "ec_r2 is older than ec_r1" in cli("diff", "ec_r1", "ec_r2", code=2).err


def test_a_recipes_name_never_falls_back_to_an_older_release(cli, project, tmp_path):
    write_table(project / "r2.tsv", families(3))
    assert "its source changed" in cli("export", "ec", "-o", tmp_path / "out", code=2).err
    cli("stage", "release", "r2")
    assert "ec_r2 is older than its release" in cli("sql", "FROM ec.train", code=2).err
    assert cli("sql", "FROM ec_r1.train", "--json").json


def test_a_users_columns_may_have_any_name(cli, project):
    names = (
        "Length Release Split Fold Partition Reason Line Digest Given sequence_digest source_line"
    )
    header, *rows = (project / "r1.tsv").read_text().splitlines()
    lines = [f"{header}\t" + names.replace(" ", "\t"), *(row + "\t7" * 11 for row in rows)]
    (project / "r1.tsv").write_text("\n".join(lines))
    digest = grimm.load("ec_r1").digest
    cli("stage", "release", "r1")
    cli("stage", "version", "ec", "r1")
    assert grimm.load("ec_r1").digest == digest
    assert grimm.sql("SELECT DISTINCT length FROM protein").to_pylist() == [{"length": 70}]


def test_versions_travel_by_remote(cli, project, tmp_path, monkeypatch):
    digests = cli("versions", "--json").json
    dvc(project, "remote", "add", "-d", "shelf", tmp_path / "remote")
    git(project, "commit", "-am", "Add a remote")
    dvc(project, "push")
    git(tmp_path, "clone", project, "clone")
    monkeypatch.chdir(tmp_path / "clone")
    assert "run `dvc repro` or `dvc pull`" in cli("versions", code=2).err
    assert grimm.load("HEAD:ec_r1").digest == digests[0]["digest"]
    dvc(Path.cwd(), "pull")
    assert cli("versions", "--json").json == digests
    assert len(grimm.sql("FROM ec.test1")) > 0


def test_outside_a_project_the_message_says_what_to_do(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command in (["versions"], ["sql", "SELECT 1"], ["export", "ec", "-o", "out"]):
        assert "grimm init" in cli(*command, code=2).err
    (tmp_path / "notes.txt").touch()
    assert "holds other files" in cli("init", ".", code=2).err


def test_init_offers_the_recipes_of_this_repository(tmp_path):
    ours = Project(Path(__file__).parents[1]).params
    theirs = Project(grimm.init(tmp_path / "new")).params
    assert (theirs.recipes, theirs.algorithms) == (ours.recipes, ours.algorithms)
