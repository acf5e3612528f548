"""No command deletes or replaces a file that GRIMM did not write."""

import os
import shutil
from pathlib import Path

import pyarrow.csv
import pytest
from projects import dvc, file_bytes, git, set_params
from proteins import families, write_table

import grimm


def plant(*names):
    """Files of the user's, as `file_bytes` lists them."""
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text('{"files": {}}')
    return {name: Path(name).read_bytes() for name in names}


def test_a_build_clears_away_a_release_but_not_the_files_around_it(cli, project):
    planted = plant(
        "data/releases/r2/raw.tsv",
        "data/releases/r3/release.json",
        "data/index/blast/db.fasta",
        "data/versions/r2/ec/notes.txt",
        "data/metrics/versions/notes.txt",
        "data/nearest/r2/mine.parquet",
        "data/baselines/r1/mine.json",
        "data/reports/mine.html",
    )
    plant("data/versions/r2/.ec.draft/members.parquet")
    cli("export", "published_r1", "-o", "data/versions/v1")
    shutil.copytree(Path(__file__).parent / "stored/format_1/snapshot", "data/reports/old")
    shutil.copy("data/reports/r1/ec.json", "data/reports/r1/copy.json")
    set_params(project, releases={"r1": {"source": "r1.tsv", "previous": "none"}})
    said = "".join(cli("stage", stage).err for stage in ("index", "versions", "assess"))

    left = file_bytes(project)
    assert planted.items() <= left.items()
    assert {name for name in left if "r2" in name} <= {"r2.tsv", *planted}
    assert "data/reports/r1/ec.html" in left and "reports/mine.html: " in said
    assert all(grimm.verify(f"data/{f}", align=False).ok for f in ("versions/v1", "reports/old"))


def test_copies_of_built_files_stay_and_change_nothing(cli, project, tmp_path):
    cli("export", "ec_r2", "-o", tmp_path / "out")
    questions = ["FROM leaderboard", "SELECT count(*) FROM protein", "FROM release"]
    expected = grimm.versions(), [grimm.sql(question) for question in questions]
    built = [path for path in Path("data").glob("*/*") if path.parts[1] != "sample"]
    for path in [*built, *Path("data").glob("versions/*/*"), *Path("data").glob("[bnm]*/*/*")]:
        copy = path.with_name(f"{path.stem}_backup{path.suffix}")
        (shutil.copytree if path.is_dir() else shutil.copy)(path, copy)
    shutil.copytree("data/versions/r1", "data/versions/old_backup/r1")
    copies = {name: content for name, content in file_bytes(project).items() if "_backup" in name}
    assert "data/releases/r2_backup/release.json" in copies
    for stage in ("index", "versions", "assess", "catalog"):
        cli("stage", stage)
    assert (grimm.versions(), [grimm.sql(question) for question in questions]) == expected

    cli("unpin", "ec_r2")
    set_params(project, releases={"r1": {"source": "r1.tsv", "previous": "none"}})
    for stage in ("index", "versions", "assess", "catalog"):
        cli("stage", stage)
    left = file_bytes(project)
    assert copies.items() <= left.items()
    assert {name for name in left if "r2" in name} <= {"r2.tsv", *copies}


SYSTEM_FILES = (".DS_Store", "Thumbs.db", "desktop.ini", "._train.tsv")


def test_a_newly_assessed_recipe_replaces_no_file_of_its_name(cli, project):
    planted = plant("data/reports/r1/published.html", "data/summary/published_r1.homology.json")
    set_params(project, assessed=["ec", "published"])
    cli("stage", "index")
    assert "published.html: the build needs this name" in cli("stage", "assess", code=2).err
    assert planted.items() <= file_bytes(project).items()
    Path("data/reports/r1/published.html").unlink()
    assert "published_r1.homology.json: no build put it there" in cli("stage", "assess").err
    assert planted.popitem() in file_bytes(project).items()


def test_what_file_managers_leave_disturbs_nothing(cli, project):
    cli("export", "ec_r1", "-o", "out")
    folders = ("out", "out/split_1", "empty", "data/releases/r2", "data/versions/r2/ec")
    plant(*(f"{folder}/{name}" for folder in folders for name in SYSTEM_FILES))
    assert "up to date" in dvc(project, "status")
    cli("verify", "out")
    cli("export", "ec_r2", "-o", "empty")
    cli("export", "published_r1", "-o", "out", "--force")
    cli("stage", "release", "r2")


@pytest.mark.parametrize("format", ["tsv", "fasta", "parquet"])
def test_a_snapshot_survives_a_clone_with_autocrlf(cli, tmp_path, monkeypatch, format):
    monkeypatch.chdir(tmp_path)
    written = grimm.split(noted("two\nlines"), "repo/out", identity=None, format=format)
    for command in (["init"], ["add", "-A"], ["commit", "-m", "Add"]):
        git("repo", *command)
    git(".", "clone", "-c", "core.autocrlf=true", "repo", "clone")
    assert b"\r\n" in Path("clone/out/README.md").read_bytes()
    cli("verify", "clone/out")
    assert grimm.load("clone/out").rows.to_pylist() == written.rows.to_pylist()
    card = Path("clone/out/README.md")
    content = card.read_bytes()
    card.write_bytes(content + b"\r\n")
    assert "README.md does not match its checksum" in grimm.verify("clone/out").faults
    card.write_bytes(content)
    cli("export", "repo/out", "-o", "clone/out")


def noted(note):
    """A table with a column of the user's."""
    rows = pyarrow.csv.read_csv(
        write_table(Path("in.tsv"), families(4)),
        parse_options=pyarrow.csv.ParseOptions(delimiter="\t"),
    )
    return rows.append_column("note", [[note] * (len(rows) - 1) + [None]])


@pytest.mark.parametrize(
    ("note", "less", "lost"),
    [
        ("mine", {"columns": "none"}, "column 'note'"),
        ("other", {}, "column 'note'"),
        ("mine", {"license": None}, "licence"),
        ("mine", {"credit": None}, "credit"),
        ("mine", {"identity": None}, "bound on identity"),
    ],
)
def test_the_same_split_with_less_replaces_none_with_more(tmp_path, monkeypatch, note, less, lost):
    monkeypatch.chdir(tmp_path)
    full = {"license": "MIT", "credit": "Our lab", "identity": 0.9}
    digest = grimm.split(noted("mine"), "out", **full).digest
    grimm.split(noted("mine"), "out", **full)
    before = file_bytes(Path("out"))
    with pytest.raises(grimm.GrimmError, match=f"same split.*{lost}.*--force"):
        grimm.split(noted(note), "out", **full | less)
    assert file_bytes(Path("out")) == before
    assert grimm.split(noted(note), "out", force=True, **full | less).digest == digest


@pytest.mark.parametrize(
    ("name", "stage"),
    [
        ("data/releases/r2/raw.tsv", ["release", "r2"]),
        ("data/index/r2/db.fasta", ["index"]),
        ("data/versions/r2/ec/notes.txt", ["versions"]),
        ("data/external/lab.json", ["external", "lab"]),
    ],
)
def test_a_stage_stops_before_it_replaces_a_user_s_file(cli, project, name, stage):
    set_params(project, external={"lab": "r1.tsv"})
    for built in Path(name).parent.glob("*.parquet"):
        built.write_bytes(b"damaged")
    planted = plant(name)
    assert Path(name).name in cli("stage", *stage, code=2).err
    assert planted.items() <= file_bytes(project).items()
    Path(name).unlink()
    cli("stage", *stage)


@pytest.mark.parametrize("name", ["r2.tsv", "continued"])
def test_add_release_replaces_no_source_that_is_there(cli, project, name):
    planted = plant(f"data/sources/r3/{name}")
    assert name in cli("add-release", "r3", "r2.tsv", code=2).err
    assert planted.items() <= file_bytes(project).items()
    Path("data/sources/r3", name).unlink()
    shutil.copy("r2.tsv", "data/sources/r3")
    cli("add-release", "r3", "data/sources/r3/r2.tsv")


@pytest.mark.parametrize("command", ["baseline", "report"])
def test_an_output_file_replaces_only_its_like(cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    grimm.split(write_table(Path("in.tsv"), families(4)), "split", identity=None, folds=1)
    before = file_bytes(tmp_path)
    os.mkfifo("pipe")
    for name in ("in.tsv", "split/split_1/train.tsv", "pipe"):
        assert "name another file" in cli(command, "split", "-o", name, code=2).err
    assert file_bytes(tmp_path) == before
    Path("out.csv").touch()
    for _ in range(2):
        cli(command, "split", "-o", "out.csv")


def test_the_cache_trims_only_its_own_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRIMM_CACHE", str(tmp_path))
    monkeypatch.setenv("GRIMM_CACHE_GB", "1e-9")
    planted = plant("similarity-matrices/all.npz", "similarity-30/run/1/scores.parquet")
    grimm.split(write_table(Path("in.tsv"), families(4)), folds=1)
    left = Path().glob("similarity-*/**/*")
    assert {path.as_posix() for path in left if path.is_file()} == planted.keys()
