"""`dvc repro` on a real project."""

import hashlib
import json
import os
import random
import re
import sys
from pathlib import Path

import pytest
from projects import dvc, file_bytes, git, run, set_params, stages_run, versions_split
from proteins import evolve, families, mutated, random_release, write_table

import grimm
from grimm.project.layout import Project
from grimm.project.stored import write_output
from grimm.similarity import single_linkage

ROOT = Path(__file__).parents[1]


def test_a_second_run_does_nothing_and_git_stays_clean(project):
    assert not stages_run(dvc(project, "repro"))
    assert not git(project, "status", "--porcelain")
    metrics = dvc(project, "metrics", "show", "--json", "data/metrics/versions/ec_r1.json")
    assert '"label_coverage"' in metrics
    assert '"cluster_in_train": 0' in metrics


def test_dvc_shows_the_users_models_in_a_narrow_table_and_stays_up_to_date(cli, project, tmp_path):
    predictions = tmp_path / "predictions.tsv"
    cli("baseline", "ec_r2", "-o", predictions)
    score = grimm.evaluate(predictions, version="ec_r2", name="mine").value()
    for name in ("Mine", "a model with a very long name " * 3):
        grimm.evaluate(predictions, version="ec_r2", name=name)
    cli("baseline", "ec_r2", "--fold", 2, "-o", tmp_path / "second.tsv")
    cli("evaluate", tmp_path / "second.tsv", "--version", "ec_r2", "--fold", 2, "--name", "mine")
    cli("export", "ec_r2", "-o", tmp_path / "out")
    assert "up to date" in dvc(project, "status")

    lines = dvc(project, "metrics", "show").splitlines()
    assert max(map(len, lines)) <= 100
    rows = {Path(path).stem: cells for path, *cells in map(str.split, filter(None, lines))}
    assert rows["Path"] == ["clusters", "metric", "score", "testable"]
    assert rows["ec_r2.mine"] == rows["ec_r2.homology"]
    assert rows["ec_r2.mine"][1] == "micro_f1"
    assert float(rows["ec_r2.mine"][2]) == pytest.approx(score, abs=1e-5)
    assert int(rows["published_r1"][0]) == grimm.load("published_r1").record.counts.clusters
    assert {"ec_r2.mine.fold_2", "ec_r2.homology.fold_2"} < rows.keys()
    assert sum("~" in name for name in rows) == 2

    cli("unpin", "ec_r2")
    set_params(project, recipes={"ec": {"folds": 3, "seed": 1}}, assessed=[])
    for stage in ("versions", "assess"):
        cli("stage", stage)
    assert {path.stem for path in Path("data/summary").iterdir()} == {"ec_r1", "ec_r2"}


def test_force_builds_everything_again_but_splits_nothing(cli, project):
    """The report is wrong in a way that no checksum shows, as if a fault had been mended since."""
    report, record = Path("data/reports/r1/ec.html"), Path("data/reports/r1/ec.json")
    right = report.read_bytes()
    write_output(record, json.loads(record.read_text())["inputs"], {report: b"wrong"})
    cli("stage", "assess")
    assert report.read_bytes() == b"wrong"

    # With new interpreters: a stage that is a warm fork is no child of DVC.
    output = run(project, sys.executable, "-m", "grimm", "repro", "--force")
    assert report.read_bytes() == right
    assert "r2: comparing" in output
    assert "r2: finding the nearest" in output
    assert not versions_split(output)
    assert not git(project, "status", "--porcelain")


def test_a_new_release_leaves_the_earlier_ones_alone(cli, project, tmp_path):
    comments = [line for line in (project / "params.yaml").read_text().splitlines() if "#" in line]
    before = file_bytes(project / "data" / "versions")
    table = write_table(tmp_path / "next ${x}.tsv", evolve(evolve(random_release(1), 2), 3))
    cli("add-release", "2025_02", table)
    table.unlink()
    written = (project / "params.yaml").read_text()
    assert '"2025_02":' in written
    assert comments
    assert all(comment in written for comment in comments)

    output = dvc(project, "repro")
    assert {stage for stage in stages_run(output) if "@" in stage} == {"release@2025_02"}
    assert versions_split(output) == {"ec_2025_02", "published_2025_02"}
    assert before.items() < file_bytes(project / "data" / "versions").items()
    newest = grimm.load("ec")
    assert (newest.name, newest.record.parent.name) == ("ec_2025_02", "ec_r2")
    assert grimm.load("published").record.parent is None
    assert grimm.diff("ec_r1", "ec_2025_02").contaminated == 0


def test_recipes_that_are_split_together_give_what_each_gives_alone(cli, project):
    recipes = {"ec": {}, "aligned": {"clusters": "none"}, "seeded": {"seed": 1}}
    set_params(project, recipes=recipes, assessed=[])
    cli("stage", "versions")
    for name, settings in recipes.items():
        alone = None
        for release, entry in Project(project).params.releases.items():
            table = project / entry.source / (entry.proteins or "")
            alone = grimm.split(table, previous=alone, **settings)
            assert grimm.load(f"{name}_{release}").digest == alone.digest


def test_a_release_never_continues_a_sample_or_a_later_release(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(grimm.init(tmp_path / "new") / "data")
    table = write_table(tmp_path / "in.tsv", families(3))
    cli("add-release", "2025_03", table)
    assert "left out" in cli("add-release", "2025_01", table, code=2).err
    cli("add-release", "2025_01", table, "--previous", "none")
    cli("add-release", "2025_04", table)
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
        (["r3", "dvc.yaml"], "no 'Sequence' column"),
        (["r3", "r1.tsv", "--previous", "r9"], "must be listed above it"),
        (["r3"], "is no UniProt release"),
    ],
)
def test_a_bad_release_leaves_the_project_as_it_was(cli, project, arguments, message):
    assert message in cli("add-release", *arguments, code=2).err
    assert not git(project, "status", "--porcelain")


def test_a_mistyped_keyword_of_a_release_is_refused(project):
    with pytest.raises(grimm.GrimmError, match="licence: not a setting"):
        grimm.add_release("r3", "r1.tsv", licence="MIT")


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


def test_a_published_version_cannot_change_unnoticed(cli, project, tmp_path):
    digest = cli("export", "ec_r1", "-o", tmp_path / "out", "--json").json["digest"]
    assert json.loads((project / "pins.json").read_text()) == {"ec_r1": digest}
    manifest = json.loads((tmp_path / "out" / "manifest.json").read_text())
    assert manifest["git"] == {"commit": git(project, "rev-parse", "HEAD").strip(), "dirty": False}

    set_params(project, recipes={"ec": {"folds": 3, "seed": 1}}, assessed=[])
    output = cli("stage", "versions", code=1).err
    assert "new recipe name" in output
    assert "grimm unpin ec_r1" in output
    assert grimm.load("ec_r1").digest == digest

    cli("unpin", "ec_r1")
    cli("stage", "versions")
    summary = cli("diff", "HEAD:ec_r1", "ec_r1", "--json").json
    assert (summary["a"]["digest"], summary["recipe"]) == (digest, {"seed": [0, 1]})
    assert "--force" in cli("export", "ec_r1", "-o", tmp_path / "out", code=2).err
    assert json.loads((project / "pins.json").read_text()) == {}
    assert cli("export", "ec_r1", "-o", tmp_path / "out", "--force", "--json").json["git"]["dirty"]
    assert "at nowhere" in cli("diff", "nowhere:ec_r1", "ec_r1", code=2).err


def test_a_published_version_keeps_its_chain_and_is_never_stale(cli, project, tmp_path):
    cli("export", "ec_r2", "-o", tmp_path / "out")
    set_params(project, recipes={"ec": {"folds": 3, "seed": 1}}, assessed=[])
    assert "published ec_r2 continues it" in cli("stage", "versions", code=1).err
    assert "before its seed changed" in cli("export", "ec_r1", "-o", tmp_path / "out", code=2).err


def test_a_recipes_name_never_falls_back_to_an_older_release(cli, project, tmp_path):
    write_table(project / "r2.tsv", families(3))
    assert "its source changed" in cli("export", "ec", "-o", tmp_path / "out", code=2).err
    cli("stage", "release", "r2")
    assert "ec_r2 was built before its source changed" in cli("sql", "FROM ec.train", code=2).err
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
    cli("stage", "versions")
    assert grimm.load("ec_r1").digest == digest
    assert grimm.sql("SELECT DISTINCT length FROM protein").to_pylist() == [{"length": 70}]


def test_versions_travel_by_remote(cli, project, tmp_path, monkeypatch):
    digests = cli("versions", "--json").json
    dvc(project, "remote", "add", "-d", "shelf", tmp_path / "remote")
    git(project, "commit", "-am", "Add a remote")
    dvc(project, "push")
    git(tmp_path, "clone", project, "clone")
    monkeypatch.chdir(tmp_path / "clone")
    assert "run `grimm repro` or `dvc pull`" in cli("versions", code=2).err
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


def test_this_repository_is_a_new_project(tmp_path):
    made = file_bytes(grimm.init(tmp_path / "new"))
    ours = {name: ROOT / name for name in made if not name.startswith(".git/")}
    assert {"dvc.yaml", "params.yaml", "data/sample/sample_1.tsv.gz"} < ours.keys()
    assert [name for name, path in ours.items() if path.read_bytes() != made[name]] == []


def test_the_commands_hold_nothing_that_a_shell_would_read():
    commands = re.findall(r"cmd: (.*)", (ROOT / "dvc.yaml").read_text())
    assert len(commands) == 8
    assert all(re.fullmatch(r"[\w -]+", command) for command in commands)


def test_repro_needs_no_activated_environment(project, monkeypatch):
    set_params(project, recipes={"ec": {"folds": 3}, "loose": {"identity": "none"}})
    program = Path(sys.executable).with_name("grimm")
    monkeypatch.setenv("PATH", os.defpath)
    assert versions_split(run(project / "data", program, "repro", "-s", "versions")) == {
        "loose_r1",
        "loose_r2",
    }


def test_a_removed_recipe_leaves_nothing_behind_unless_it_was_published(cli, project, tmp_path):
    digest = cli("export", "ec_r2", "-o", tmp_path / "out", "--json").json["digest"]
    published = "SELECT version, model, partition, score FROM leaderboard WHERE version = 'ec_r2'"
    leaderboard = grimm.sql(published)
    assert len(leaderboard)
    releases = {"r1": {"source": "r1.tsv", "previous": "none"}}
    set_params(project, releases=releases, recipes={"renamed": {"folds": 3}}, assessed=[])
    assert not versions_split(dvc(project, "repro"))
    assert grimm.load("renamed").digest == grimm.load("HEAD:ec_r1").digest
    left = {name for name in file_bytes(project / "data") if "published" in name}
    assert left == set()
    assert not (project / "data" / "releases" / "r2").exists()
    assert "published" not in (project / "dvc.lock").read_text()

    dvc(project, "remote", "add", "-d", "shelf", tmp_path / "remote")
    git(project, "add", "-A")
    git(project, "commit", "-m", "Rename")
    dvc(project, "push")
    git(tmp_path, "clone", project, "clone")
    clone = tmp_path / "clone"
    dvc(clone, "pull")
    assert "up to date" in dvc(clone, "status")
    listed = {row["name"]: row["digest"] for row in grimm.versions(project=clone)}
    assert listed.keys() == {"ec_r1", "ec_r2", "renamed_r1"}
    assert listed["ec_r2"] == grimm.load("ec_r2", project=clone).digest == digest
    assert len(grimm.sql("FROM ec_r2.test1 WHERE sequence != ''", project=clone)) > 0
    assert grimm.sql(published, project=clone) == leaderboard


def test_a_report_forgets_a_recipe_that_is_no_longer_assessed(cli, project):
    recipes = {"ec": {"folds": 3}, "random": {"protocol": "random"}, "sweep": {"clusters": "none"}}
    reports = []
    for assessed in (["ec"], list(recipes), ["ec"]):
        set_params(project, recipes=recipes, assessed=assessed)
        for stage in ("index", "versions", "assess"):
            cli("stage", stage)
        reports.append((project / "data" / "reports" / "r2" / "ec.html").read_bytes())
    assert reports[0] == reports[2] != reports[1]


def test_a_stale_version_is_never_served(cli, project):
    first, commands = grimm.load("ec").digest, [["diff", "ec_r1", "ec"], ["sql", "FROM ec.train"]]
    params = (project / "params.yaml").read_text()
    set_params(project, recipes={"ec": {"folds": 3, "seed": 1}}, assessed=[])
    for command in commands:
        assert "before its seed changed" in cli(*command, code=2).err

    (project / "params.yaml").write_text(params)
    write_table(project / "r2.tsv", evolve(random_release(1), 5))
    dvc(project, "repro", "versions")
    git(project, "commit", "-am", "Correct the source")
    assert grimm.load("ec").digest != first
    git(project, "checkout", "HEAD~1")
    for command in commands:
        assert "dvc checkout" in cli(*command, code=2).err
    dvc(project, "checkout")
    assert grimm.load("ec").digest == first


def test_a_flipped_bit_in_any_stored_file_is_found_and_mended(cli, project):
    readers = {
        "nearest/r2/ec.parquet": ["audit", "ec"],
        "versions/r2/ec/partitions.parquet": ["audit", "ec"],
        "versions/r2/ec/version.json": ["audit", "ec"],
        "baselines/r2/ec.json": ["sql", "FROM leaderboard"],
        "releases/r2/table.parquet": ["sql", "FROM protein"],
        "index/r2/" + next(Path("data/index/r2").glob("*.parquet")).name: ["report", "ec"],
    }
    intact = {name: Path("data", name).read_bytes() for name in readers}
    damaged = {name: bytearray(content) for name, content in intact.items()}
    for name, command in readers.items():
        damaged[name][intact[name].find(b'"clusters": 1') + 12] ^= 1
        Path("data", name).write_bytes(damaged[name])
        Path("data/grimm.duckdb").unlink(missing_ok=True)
        error = cli(*command, code=2).err
        assert f"{name}: missing or damaged" in error
        Path("data", name).write_bytes(intact[name])
    for name, content in damaged.items():
        Path("data", name).write_bytes(content)
    dvc(project, "repro")
    assert {name: Path("data", name).read_bytes() for name in readers} == intact


def test_a_pair_above_the_bound_fails_the_build(cli, project, monkeypatch):
    """As if the split's search had missed every link."""
    rng, rows = random.Random(0), families(12, 12)
    copies = [
        p._replace(accession=f"M{n}", cluster=f"M{n}", sequence=mutated(rng, p.sequence, 0.8))
        for n, p in enumerate(rows)
    ]
    write_table(project / "r1.tsv", rows + copies)
    cli("stage", "release", "r1")
    cli("stage", "index")
    monkeypatch.setattr(
        "grimm.splitting.build.single_linkage", lambda s, _, *a, **k: single_linkage(s, 1, *a, **k)
    )
    cli("stage", "versions")
    assert "above its bound of 0.5" in cli("stage", "assess", code=1).err


def test_snapshots_open_inside_another_dvc_repository(cli, tmp_path, monkeypatch):
    grimm.split(write_table(tmp_path / "in.tsv", families(4)), tmp_path / "split", identity=None)
    (tmp_path / "params.yaml").write_text("learning_rate: 0.1\n")
    (tmp_path / "dvc.yaml").write_text("stages:\n  train:\n    cmd: python train.py\n")
    monkeypatch.chdir(tmp_path)
    assert cli("diff", "split", "split", "--json").json["equal"]


def test_a_version_loads_from_a_bare_repository(cli, project, tmp_path, monkeypatch):
    digest = cli("export", "ec_r1", "-o", tmp_path / "out", "--json").json["digest"]
    audit = grimm.audit("ec_r1")
    git(project, "commit", "-am", "Publish")
    cli("export", "ec_r1", "-o", tmp_path / "later")
    assert file_bytes(tmp_path / "later") == file_bytes(tmp_path / "out")
    dvc(project, "remote", "add", "-d", "shelf", tmp_path / "remote")
    git(project, "commit", "-am", "Add a remote")
    dvc(project, "push")
    git(tmp_path, "clone", "--bare", project, "bare.git")
    url = (tmp_path / "bare.git").as_uri()
    monkeypatch.chdir(tmp_path)

    # Only that version's files are fetched.
    folder = project / "data" / "versions" / "r1" / "ec"
    needed = {md5(path) for path in [*folder.iterdir(), *project.glob("data/nearest/r1/*")]}
    stored = {p.parent.name + p.name: p for p in (tmp_path / "remote").glob("files/md5/*/*")}
    for name in stored.keys() - needed:
        if not name.endswith(".dir"):
            stored[name].unlink()
    assert grimm.load("ec_r1", project=url).digest == digest
    assert grimm.audit("ec_r1", project=url) == audit
    exported = cli("export", "ec_r1", "-o", "again", "--project", tmp_path / "bare.git", "--json")
    assert exported.json["digest"] == digest

    members = stored[md5(folder / "members.parquet")]
    members.unlink()
    members.write_bytes((folder.parent / "published" / "partitions.parquet").read_bytes())
    assert grimm.load("ec_r1", project=url).digest == digest  # from the cache
    monkeypatch.setenv("GRIMM_CACHE", str(tmp_path / "cache"))
    with pytest.raises(grimm.CheckFailed, match=r"members\.parquet does not match"):
        grimm.load("ec_r1", project=url)


def test_a_repository_must_hold_the_rows_that_it_pins(project, tmp_path):
    (project / "pins.json").write_text(json.dumps({"ec_r1": "0" * 64}))
    git(project, "commit", "-am", "Pin something else")
    with pytest.raises(grimm.CheckFailed, match="should have the digest 000"):
        grimm.load("HEAD:ec_r1")


@pytest.mark.parametrize("own_rows", [True, False])
def test_a_first_release_continues_a_snapshot(cli, tmp_path, monkeypatch, own_rows):
    rows = random_release(3)
    earlier = grimm.split(write_table(tmp_path / "a.tsv", rows), tmp_path / "earlier", seed=9)
    monkeypatch.chdir(grimm.init(tmp_path / "new"))
    set_params(Path.cwd(), recipes={"ec": {}}, assessed=[])
    later = [write_table(tmp_path / "b.tsv", evolve(rows, 4)), "--previous"]
    cli(
        "add-release", "first", *([] if own_rows else later), tmp_path / "earlier", "--drop-samples"
    )
    for stage in (["release", "first"], ["index"], ["versions"], ["versions"]):
        cli("stage", *stage)
    assert grimm.load("ec").record.parent.digest == earlier.digest
    assert grimm.diff(earlier, "ec").contaminated == 0


def md5(path):
    return hashlib.md5(path.read_bytes()).hexdigest()
