"""No command deletes or replaces a file that GRIMM did not write."""

import os
import shutil
from pathlib import Path

import pytest
from projects import file_bytes, set_params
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
    planted = plant("similarity-matrices/all.npz", "similarity-30/run/1/scores.npz")
    grimm.split(write_table(Path("in.tsv"), families(4)), folds=1)
    assert {path.as_posix() for path in Path().rglob("*.npz")} == planted.keys()
