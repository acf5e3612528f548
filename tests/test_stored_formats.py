"""What users stored with a released GRIMM opens, whole. Add to tests/stored/; never redo it."""

import json
import shutil
from pathlib import Path

import pytest
from proteins import read_folds, read_rows

import grimm

STORED = Path(__file__).parent / "stored"
FORMATS = sorted(path.name for path in STORED.iterdir() if path.is_dir())


@pytest.fixture(params=FORMATS)
def stored(request, tmp_path):
    shutil.copytree(STORED / request.param, tmp_path, dirs_exist_ok=True)
    shutil.unpack_archive(tmp_path / "project.tar.gz", tmp_path / "project", filter="data")
    return tmp_path


def test_the_snapshot_verifies_and_continues(stored):
    assert grimm.verify(stored / "snapshot").faults == []
    version = grimm.load(stored / "snapshot")
    assert len(version.history) == len(read_rows(stored / "snapshot" / "history.tsv"))
    source = stored / "project" / "data" / "sample" / "sample_2.tsv.gz"
    grimm.split(source, stored / "next", previous=version, folds=version.folds)
    assert read_folds(stored / "next") == read_folds(stored / "snapshot")


def test_the_project_opens_and_rebuilds_to_its_pin(cli, stored, monkeypatch):
    monkeypatch.chdir(stored / "project")
    pinned = json.loads(Path("pins.json").read_text())["ec_sample_2"]
    assert grimm.load("ec").digest == grimm.load(stored / "snapshot").digest == pinned
    assert len(grimm.sql("FROM ec.test1 JOIN ec.nearest USING (fold, accession)")) > 0
    assert set(grimm.sql("FROM leaderboard")["model"].to_pylist()) == {"homology", "mine"}
    assert grimm.diff("ec_sample_1", "ec").contaminated == 0
    for release in ("sample_1", "sample_2"):
        cli("stage", "release", release)
        cli("stage", "version", "ec", release)
    assert grimm.load("ec").digest == pinned
