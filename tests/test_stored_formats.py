"""What users stored with a released GRIMM opens, whole. Add to tests/stored/; never redo it."""

import gzip
import json
import shutil
from functools import cache
from pathlib import Path

import pytest
from plain_sql import check_views
from projects import dvc, file_bytes, git, run, set_params, versions_split
from proteins import read_folds, read_rows
from ruamel.yaml import YAML

import grimm

STORED = Path(__file__).parent / "stored"
FORMATS = sorted(path.name for path in STORED.iterdir() if path.is_dir())


@pytest.fixture(params=FORMATS)
def stored(request, tmp_path):
    folder = shutil.copytree(STORED / request.param, tmp_path / request.param)
    shutil.unpack_archive(folder / "project.tar.gz", folder / "project", filter="data")
    return folder


def test_the_snapshot_verifies_and_continues(stored):
    assert grimm.verify(stored / "snapshot").faults == []
    version = grimm.load(stored / "snapshot")
    assert len(version.history) == len(read_rows(stored / "snapshot" / "history.tsv"))
    source = stored / "project" / "data" / "sample" / "sample_2.tsv.gz"
    grimm.split(source, stored / "next", previous=version, folds=version.folds)
    assert read_folds(stored / "next") == read_folds(stored / "snapshot")


def commit(project):
    git(project, "add", "-A")
    git(project, "commit", "-m", "Store")


@pytest.fixture(scope="module")
def committed(tmp_path_factory):
    """A stored project after `dvc commit` and `git commit`, made once for each format."""

    @cache
    def project_of(format):
        project = tmp_path_factory.mktemp(format)
        shutil.unpack_archive(STORED / format / "project.tar.gz", project, filter="data")
        git(project, "init")
        dvc(project, "commit", "--force")
        commit(project)
        return project

    return project_of


@pytest.fixture
def old_project(stored, committed, monkeypatch):
    """In git and in DVC's cache, as its user had it."""
    project = stored / "project"
    shutil.copytree(committed(stored.name), project, dirs_exist_ok=True)
    monkeypatch.chdir(project)
    monkeypatch.setattr("sys.executable", shutil.which("python"))  # an upgrade starts DVC by it
    return project


def check_whole(stored):
    pinned = json.loads(Path("pins.json").read_text())["ec_sample_2"]
    assert grimm.load("ec_sample_2").digest == grimm.load(stored / "snapshot").digest == pinned
    query = "FROM ec_sample_2.test1 JOIN ec_sample_2.nearest USING (fold, accession)"
    assert len(grimm.sql(query)) > 0
    assert set(grimm.sql("FROM leaderboard")["model"].to_pylist()) >= {"homology", "mine"}
    # Format 1 had another area, which must not stand beside today's.
    areas = grimm.sql("SELECT metric FROM score WHERE model = 'mine' AND metric LIKE 'curve%'")
    assert ("curve_area_of_all_bins" in areas["metric"].to_pylist()) == (stored.name == "format_1")
    mine = grimm.sql("FROM leaderboard WHERE model = 'mine' AND partition = 'test1'").to_pylist()[0]
    assert (mine["ranked_by"], mine["format_version"]) == ("micro_f1", int(stored.name[-1]))
    if mine["format_version"] < 3:
        assert mine["novelty_auroc"] is None
        assert len(grimm.sql("FROM score WHERE metric = 'novelty_auroc_unmatched'")) > 0
    assert grimm.diff("ec_sample_1", "ec_sample_2").contaminated == 0
    assert grimm.audit("ec_sample_2").test_proteins > 0


def test_the_project_opens_as_it_is(stored, monkeypatch):
    monkeypatch.chdir(stored / "project")
    check_whole(stored)


def test_the_current_format_needs_no_upgrade(cli, project):
    assert "needs no upgrade" in cli("upgrade").err
    assert not versions_split(cli("stage", "versions").err)


def test_an_upgrade_keeps_every_version_and_the_chain_goes_on(cli, stored, old_project):
    digests = {row["name"]: row["digest"] for row in grimm.versions()}
    cli("upgrade")
    check_whole(stored)
    assert "needs no upgrade" in cli("upgrade").err
    cli("add-release", "third", "data/sample/sample_1.tsv.gz", "--previous", "sample_2")
    assert versions_split(dvc(old_project, "repro")) == {"ec_third"}
    commit(old_project)
    check_whole(stored)
    for name, digest in digests.items():
        check_views(Path("data/versions", name.removeprefix("ec_"), "ec"), grimm.load(name))
        assert grimm.load(name).digest == grimm.load(f"HEAD~1:{name}").digest == digest
        assert grimm.diff(name, "ec_third").contaminated == 0

    shutil.rmtree("data/versions")
    assert versions_split(cli("stage", "versions").err) == {"ec_third"}
    assert {name: grimm.load(name).digest for name in digests} == digests


def build(cli, code=0):
    """The stages up to `versions`, without DVC's start-up. Returns what the last one said."""
    for release in YAML().load(Path("params.yaml"))["releases"]:
        cli("stage", "release", release)
    cli("stage", "index")
    return cli("stage", "versions", code=code).err


def test_no_edit_replaces_or_deletes_a_version_that_cannot_be_made_again(cli, stored, old_project):
    digests = {row["name"]: row["digest"] for row in grimm.versions()}
    cli("unpin", "ec_sample_2")
    cli("upgrade")
    assert not versions_split(build(cli))
    params, source = YAML().load(Path("params.yaml")), Path("data/sample/sample_2.tsv.gz")
    ec, (first, second) = params["recipes"]["ec"], params["releases"].values()
    both, later = "ec_sample_1 ec_sample_2`", "--rebuild ec_sample_2`"
    edits = [
        ({"recipes": {"ec": {**ec, "seed": 1}}}, both),
        ({"recipes": {"ec": {**ec, "fresh": True}}}, both),
        ({"recipes": {"other": {"identity": "none"}}, "assessed": []}, both),
        ({"releases": {"sample_1": first}}, later),
        ({"releases": {"sample_2": {**second, "previous": "none"}}}, both),
        ({"releases": {"sample_1": first, "sample_2": {**second, "previous": "none"}}}, later),
        # Each version would move to the next name, and the second be overwritten on the way.
        (
            {"releases": {"sample_2": first, "third": {**second, "previous": "sample_2"}}},
            later,
        ),
    ]
    before = file_bytes(old_project / "data" / "versions")
    for edit, advice in edits:
        set_params(old_project, **edit)
        assert advice in build(cli, code=2)
        set_params(old_project, **params)
    content = source.read_bytes()
    source.write_bytes(gzip.compress(b"".join(gzip.decompress(content).splitlines(True)[:-1])))
    assert later in build(cli, code=2)
    source.write_bytes(content)
    assert file_bytes(old_project / "data" / "versions") == before

    for name in ("renamed", "ec"):
        set_params(old_project, recipes={name: ec}, assessed=[name])
        assert not versions_split(build(cli))
    cli("add-release", "third", "data/sample/sample_1.tsv.gz", "--previous", "sample_2")
    assert versions_split(build(cli)) == {"ec_third"}
    assert "mine" in grimm.sql("FROM leaderboard")["model"].to_pylist()
    for name, digest in digests.items():
        assert grimm.load(name).digest == digest
        assert grimm.diff(name, "ec_third").contaminated == 0


def test_only_the_versions_that_are_named_are_given_up(cli, old_project):
    digest = grimm.load("ec_sample_1").digest
    assert "--rebuild" in cli("upgrade", "ec_sample_2", code=2).err
    assert "ec_sample_1, ec_sample_2" in cli("upgrade", "--rebuild", "ec_3", code=2).err
    assert "unpin ec_sample_2" in cli("upgrade", "--rebuild", "ec_sample_1", code=2).err
    cli("unpin", "ec_sample_2")
    cli("upgrade", "--rebuild", "ec_sample_2")
    releases = YAML().load(Path("params.yaml"))["releases"]
    set_params(old_project, releases={"sample_1": releases["sample_1"]})
    assert not versions_split(build(cli))
    assert [(row["name"], row["digest"]) for row in grimm.versions()] == [("ec_sample_1", digest)]
    assert not Path("data/versions/sample_2").exists()


@pytest.mark.parametrize("stored", ["format_2"], indirect=True)
def test_an_upgraded_project_replaces_its_old_note_and_keeps_the_users_metrics(cli, old_project):
    note = Path("data/external/lab.json")
    note.write_text(json.dumps({"proteins": 3, "sha256": "0" * 64}))
    set_params(old_project, external={"lab": "data/sample/sample_1.tsv.gz"})
    with Path("dvc.yaml").open("a") as pipeline:
        pipeline.write("metrics:\n  - mine.json\n")
    cli("upgrade")
    cli("stage", "external", "lab")
    assert json.loads(note.read_text())["about"]["proteins"] > 3
    assert YAML().load(Path("dvc.yaml"))["metrics"] == ["data/summary", "mine.json"]


def test_an_upgrade_leaves_copies_alone(cli, stored, old_project):
    for folder in ("versions/sample_1", "versions/sample_2/ec", "releases/sample_1"):
        shutil.copytree(f"data/{folder}", f"data/{folder}_backup")
    copies = {n: content for n, content in file_bytes(old_project).items() if "_backup" in n}
    assert grimm.upgrade().kept == ["ec_sample_1", "ec_sample_2"]
    assert not versions_split(build(cli))
    assert copies.items() <= file_bytes(old_project).items()
    check_whole(stored)


@pytest.mark.parametrize("stored", ["format_1"], indirect=True)
class TestUpgradeFromFormat1:
    def test_a_build_says_what_to_run(self, cli, old_project):
        set_params(old_project, recipes={"ec": {"seed": 4}})
        before = file_bytes(old_project / "data" / "versions")
        assert "grimm upgrade" in dvc(old_project, "repro", ok=False)
        assert "grimm upgrade" in cli("repro", code=2).err
        assert file_bytes(old_project / "data" / "versions") == before

    def test_rebuild_spares_what_was_published(self, cli, old_project):
        assert grimm.upgrade(rebuild=True).kept == ["ec_sample_1", "ec_sample_2"]
        cli("unpin", "ec_sample_2")
        assert grimm.upgrade(rebuild=True).to_rebuild == ["ec_sample_1", "ec_sample_2"]
        assert versions_split(cli("stage", "versions").err) == {
            "ec_sample_1",
            "ec_sample_2",
        }
        assert grimm.load("ec").record.engine.rule > 1
        commit(old_project)
        git(old_project, "checkout", "HEAD~1")
        assert "dvc checkout" in cli("diff", "ec_sample_1", "ec", code=2).err

    def test_a_version_that_is_gone_is_never_split_in_silence(self, cli, old_project):
        Path("data/versions/sample_1").rename("aside")
        assert "dvc pull" in cli("upgrade", code=2).err
        Path("aside").rename("data/versions/sample_1")
        cli("upgrade")
        shutil.rmtree("data/versions/sample_1")
        dvc(old_project, "checkout", "versions")
        assert grimm.load("ec_sample_1").record.method == 1
        shutil.rmtree("data/versions/sample_1")
        shutil.rmtree(".dvc/cache")
        assert "grimm upgrade --rebuild" in cli("stage", "versions", code=2).err

    def test_no_version_is_given_up_for_an_edit_that_a_pin_forbids(self, cli, old_project):
        cli("upgrade")
        recipes = YAML().load(Path("params.yaml"))["recipes"]
        cli("unpin", "ec_sample_2")
        cli("export", "ec_sample_1", "-o", "exported")
        set_params(old_project, recipes={"ec": {**recipes["ec"], "seed": 7}})
        said = cli("stage", "versions", code=1).err
        assert "grimm unpin ec_sample_1" in said and "--rebuild" not in said
        cli("unpin", "ec_sample_1")
        assert "--rebuild ec_sample_1 ec_sample_2" in cli("stage", "versions", code=2).err

    def test_a_pin_keeps_a_version_that_was_given_up(self, cli, old_project, tmp_path):
        recipes = YAML().load(Path("params.yaml"))["recipes"]
        digests = {row["name"]: row["digest"] for row in grimm.versions()}
        cli("unpin", "ec_sample_2")
        cli("upgrade", "--rebuild")
        cli("export", "ec_sample_2", "-o", tmp_path / "again")
        set_params(old_project, recipes={"ec": {**recipes["ec"], "fresh": True}}, assessed=[])
        assert "published ec_sample_2 continues it" in cli("stage", "versions", code=1).err
        for edit in ({"other": {"identity": "none"}}, recipes):
            set_params(old_project, recipes=edit)
            cli("stage", "versions")
            assert {name: grimm.load(name).digest for name in digests} == digests

    @pytest.mark.parametrize("upgraded_first", [True, False])
    def test_a_renamed_recipe_keeps_its_rows(self, cli, old_project, upgraded_first):
        recipe, digest = YAML().load(Path("params.yaml"))["recipes"]["ec"], grimm.load("ec").digest
        cli("unpin", "ec_sample_2")
        if upgraded_first:
            cli("upgrade")
        set_params(old_project, recipes={"ec": {"identity": "none"}, "former": recipe}, assessed=[])
        cli("upgrade")
        assert versions_split(cli("stage", "versions").err) == {"ec_sample_1", "ec_sample_2"}
        assert grimm.load("former").digest == digest

    def test_the_users_own_stages_and_comments_stay(self, cli, old_project):
        for name, old, new in (
            ("dvc.yaml", "\nplots:", "\n  train:\n    cmd: echo mine\n\nplots:"),
            ("params.yaml", "recipes:", "# Mine.\nrecipes:"),
            ("data/.gitignore", "/parents/", "/parents/\n/mine"),
        ):
            Path(name).write_text(Path(name).read_text().replace(old, new))
        cli("upgrade")
        assert "train" in dvc(old_project, "stage", "list", "--name-only").split()
        assert "# Mine." in Path("params.yaml").read_text()
        assert "algorithms" not in Path("params.yaml").read_text()
        assert "/mine" in Path("data/.gitignore").read_text()

    def test_a_failed_or_killed_upgrade_changes_nothing(
        self, cli, stored, old_project, monkeypatch
    ):
        before, rename, left = file_bytes(old_project / "data"), Path.rename, iter(range(15))

        def failing(path, target):
            if next(left, None) == 14:
                raise OSError(28, "No space left on device")
            return rename(path, target)

        with monkeypatch.context() as patched:
            patched.setattr(Path, "rename", failing)
            cli("upgrade", code=2)
        assert file_bytes(old_project / "data") == before
        assert not git(old_project, "status", "--porcelain")

        killed = (
            "import os, pathlib, grimm\n"
            "rename = pathlib.Path.rename\n"
            "def dying(path, target):\n"
            "    return os._exit(9) if path.match('new/dvc.yaml') else rename(path, target)\n"
            "pathlib.Path.rename = dying\n"
        )
        run(old_project, "python", "-c", killed + "grimm.upgrade()", ok=False)
        assert "Upgraded" in cli("upgrade").err
        check_whole(stored)
