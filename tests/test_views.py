"""Plain DuckDB runs each views.sql, and gets the rows that GRIMM loads."""

import hashlib
import json
import random

import pyarrow as pa
import pytest
from grimm.schemas.stored import fingerprint
from plain_sql import check_views, plain_rows
from projects import set_params
from proteins import evolve, families, random_release, write_table

import grimm
from grimm.core.coding import in_nucleotides

ODD_TEXT = ["=1+1", "'=1", "007", "2024-01-01", "NULL", "", 'a "b"\tc', "two\nlines", "#x", "é\\n"]


def odd_table(target):
    proteins = families(20)
    columns = {
        "id": [f"{n:03}" for n in range(20)],
        "sequence": [p.sequence for p in proteins],
        'T "opt"': target,
        'a"; DROP VIEW proteins; --': ODD_TEXT * 2,
        "=it's\n-- The partitions. Folds count from 1.\n": [0.1, None] * 10,
        "Fold": [7, None] * 10,
        "fold": [True, False] * 10,
        "partition": ["mine"] * 20,
    }
    return pa.table(columns)


@pytest.mark.parametrize("format", ["tsv", "parquet"])
@pytest.mark.parametrize(
    "settings",
    [{"validation2": True}, {"protocol": "kfold", "folds": 3, "max_length": 150}],
    ids=["strict", "kfold"],
)
def test_a_snapshot_of_a_chain(tmp_path, format, settings):
    first = random_release(1)
    parent = grimm.split(write_table(tmp_path / "a.tsv", first), identity=None, **settings)
    later = write_table(tmp_path / "b.tsv", evolve(first, 2))
    version = grimm.split(later, folder := tmp_path / "it's", previous=parent, format=format)
    assert len(version.reasons) or len(version.dropped)
    columns = check_views(folder, grimm.load(folder))
    assert columns == ["fold", "accession", "labels", "cluster", "sequence"]


@pytest.mark.parametrize("format", ["tsv", "parquet"])
@pytest.mark.parametrize("key", ["target", "labels"])
def test_the_users_text_stays_text_in_a_snapshot(tmp_path, format, key):
    target = [n / 7 for n in range(20)] if key == "target" else ["01", "it's", "NULL", "1e3"] * 5
    settings = {key: 'T "opt"', "protocol": "kfold", "folds": 2, "format": format}
    grimm.split(odd_table(target), tmp_path / "odd", **settings)
    columns = check_views(tmp_path / "odd", version := grimm.load(tmp_path / "odd"))
    assert columns == grimm.sql("FROM train", version=version).column_names
    assert columns[2] == ('T "opt"' if key == "target" else "labels")
    assert columns[-3:] == ["Fold_source", "fold_source_source", "partition"]


def test_a_snapshot_without_labels(tmp_path):
    grimm.split(odd_table([0] * 20), tmp_path / "bare", labels="none", protocol="kfold")
    check_views(tmp_path / "bare", grimm.load(tmp_path / "bare"))


def test_a_snapshot_of_coding_sequences(tmp_path):
    version = grimm.split(write_table(tmp_path / "a.tsv", families(6, 6)), identity=None, folds=2)
    rng, cited = random.Random(0), version.table["accession"].to_pylist() * 2
    coding = {
        "accession": cited,
        "coding_id": [f"AAA{n:05}.1" for n in range(len(cited))],
        "status": ["missing"] + ["matches"] * (len(cited) - 1),
        "sequence": ["".join(rng.choices("ACGT", k=60)) for _ in cited],
    }
    grimm.export(in_nucleotides(version, pa.table(coding)), tmp_path / "coding")
    check_views(tmp_path / "coding", grimm.load(tmp_path / "coding"))
    assert len(plain_rows(tmp_path / "coding", "FROM excluded")) >= 2


def test_the_versions_of_a_project(project):
    for recipe in ("ec", "published"):
        folder = project / "data" / "versions" / "r2" / recipe
        check_views(folder, grimm.load(f"{recipe}_r2"))
        query = "FROM test1 ORDER BY ALL"
        assert plain_rows(folder, query).to_pylist() == grimm.sql(query, version=recipe).to_pylist()


def test_a_version_with_a_number_and_the_users_columns(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(root := grimm.init(tmp_path / "project"))
    pa.parquet.write_table(odd_table([n / 7 for n in range(20)]), root / "odd.parquet")
    set_params(
        root,
        releases={"r1": {"source": "odd.parquet", "previous": "none"}},
        recipes={"t": {"target": 'T "opt"', "folds": 2}},
        assessed=[],
    )
    for stage in (["release", "r1"], ["index"], ["versions"]):
        cli("stage", *stage)
    columns = check_views(root / "data" / "versions" / "r1" / "t", grimm.load("t"))
    assert columns == grimm.sql("FROM t.train").column_names


def edit_views(folder, record_name, edit):
    """With checksums that fit, as a stranger could make them."""
    views, record = folder / "views.sql", json.loads((folder / record_name).read_text())
    views.write_text(edit(views.read_text()))
    record["files"]["views.sql"] = hashlib.sha256(views.read_bytes()).hexdigest()
    if record.pop("checksum", None):
        record["checksum"] = fingerprint(record)
    (folder / record_name).write_text(json.dumps(record))


def test_the_catalog_takes_its_views_from_the_file(cli, project):
    folder = project / "data" / "versions" / "r2" / "ec"
    edit_views(folder, "version.json", lambda sql: sql + "CREATE VIEW more AS SELECT 7 AS n;")
    assert grimm.sql("FROM ec.more").to_pylist() == [{"n": 7}]
    edit_views(folder, "version.json", lambda sql: sql + "COPY train TO 'written.csv';")
    assert "does more than create views" in cli("sql", "FROM ec.train", code=2).err
    assert not (project / "written.csv").exists()


def test_a_snapshots_sql_is_checked_but_never_run(tmp_path):
    folder = tmp_path / "snapshot"
    grimm.split(write_table(tmp_path / "a.tsv", families(6, 6)), folder, identity=None)
    expected = grimm.sql("FROM train ORDER BY ALL", version=folder)
    (folder / "views.sql").write_text("SELECT error('it was run');")
    assert grimm.verify(folder, align=False).faults == ["views.sql does not match its checksum"]
    edit_views(folder, "manifest.json", str)
    assert grimm.sql("FROM train ORDER BY ALL", version=folder) == expected
