import shutil
import subprocess
import sys
from collections import Counter

import duckdb
import pytest
from proteins import evolve, random_release

import grimm


def rows(query):
    return [tuple(row.values()) for row in grimm.sql(query).to_pylist()]


def test_views_hold_what_the_api_loads(project):
    version = grimm.load("ec_r2")
    for partition in ("train", "validation", "test1", "test2"):
        query = f"SELECT * EXCLUDE (fold) FROM ec.{partition} WHERE fold = 2 ORDER BY accession"
        assert grimm.sql(query).to_pylist() == version.partition(partition, 2).to_pylist()
    assert rows("FROM ec_r1.train EXCEPT FROM ec.train")


def test_a_copy_opens_in_plain_duckdb_from_anywhere(project, tmp_path, monkeypatch):
    query = "SELECT fold, count(*) FROM ec.test1 GROUP BY 1 ORDER BY 1"
    expected = rows(query)
    shutil.move(project / "data" / "grimm.duckdb", tmp_path / "copy.duckdb")
    shutil.rmtree(project / "data")
    monkeypatch.chdir(tmp_path)
    with duckdb.connect("copy.duckdb", read_only=True) as copy:
        assert copy.sql(query).fetchall() == expected
        assert copy.sql("FROM diff('ec_r1', 'ec_r2')").fetchall()


def test_entities_agree_with_each_other(project):
    first = random_release(1)
    sequences = {p.sequence for p in first + evolve(first, 2)}
    assert sorted(rows("SELECT residues FROM sequence")) == sorted((s,) for s in sequences)
    assert rows("SELECT level1, level2, level3, level4 FROM ec_label WHERE ec = '1.1.1.7'") == [
        ("1", "1", "1", "7")
    ]
    assert not rows("""
        SELECT split, fold, test1 FROM fold EXCEPT
        SELECT split, fold, proteins FROM partition_diversity WHERE partition = 'test1'""")
    assert not rows("""
        SELECT name, testable_labels FROM split EXCEPT
        SELECT split, count(*) FROM label_diversity WHERE testable GROUP BY 1""")
    assert rows("SELECT sum(size)::INT FROM cluster WHERE split = 'ec_r1'") == [(len(first),)]
    assert rows("SELECT count(*) FROM ec.nearest") == rows(
        "SELECT sum(validation + test1 + test2)::INT FROM fold WHERE split = 'ec_r2'"
    )


def test_new_proteins_have_a_new_accession_and_a_new_sequence(project):
    old = random_release(1)
    known = {value for p in old for value in (p.accession, p.sequence)}
    new = {(p.accession,) for p in evolve(old, 2) if not {p.accession, p.sequence} & known}
    assert new
    assert set(rows("SELECT accession FROM ec.new_proteins")) == new
    assert set(rows("SELECT accession FROM new_since('ec', 'r1')")) == new
    assert not rows("FROM ec_r1.new_proteins")


@pytest.mark.parametrize(
    "pair", [("ec_r1", "ec"), ("published_r1", "published_r2"), ("ec_r2", "ec_r1")]
)
def test_the_diff_macro_agrees_with_the_command(project, pair):
    expected = [tuple(row.values()) for row in grimm.diff(*pair).rows().to_pylist()]
    assert expected
    assert Counter(rows(f"FROM diff{pair}")) == Counter(expected)


def test_output_formats(cli, project):
    query = "SELECT 1 AS n, ['a', 'b'] AS labels, 'x,y' AS text, NULL AS nothing;"
    assert cli("sql", query, "--format", "csv").out == 'n,labels,text,nothing\n1,a;b,"x,y",\n'
    assert cli("sql", query, "--format", "TSV").out == "n\tlabels\ttext\tnothing\n1\ta;b\tx,y\t\n"
    assert cli("sql", query, "--format", "json").json == [
        {"n": 1, "labels": ["a", "b"], "text": "x,y", "nothing": None}
    ]
    assert "and 100 more rows" in cli("sql", "FROM range(300)").out
    assert "accession" in cli("sql", "DESCRIBE ec.train").out
    assert "fold" in cli("sql", "FROM ec.train WHERE false").out


@pytest.mark.parametrize(
    "query",
    [
        "DROP TABLE split",
        "COPY (SELECT 1) TO 'written.csv'",
        "WITH d AS (COPY (SELECT 1) TO 'written.csv') FROM d",
        "SELECT 1; COPY (SELECT 1) TO 'written.csv'",
        "FROM ec.nowhere",
        "FROM diff('ec_r1', 'nowhere')",
        "FROM new_since('ec', 'nowhere')",
        "",
    ],
)
def test_sql_only_reads(cli, project, query):
    assert cli("sql", query, code=2).err.startswith("error: ")
    assert not (project / "written.csv").exists()


def test_show_finds_proteins_labels_and_clusters(cli, project, monkeypatch):
    monkeypatch.chdir(project / "data" / "sample")
    protein = grimm.load("ec_r1").partition("test1", 1).to_pylist()[0]
    found = cli("show", protein["accession"].lower(), "--json").json
    assert found["protein"][0]["sequence"] == protein["sequence"]
    assert found["protein in each version"][0]["partition in each fold"].startswith("test1")
    assert "label in each version" in cli("show", f"EC:{protein['labels'][0]}").out
    assert protein["accession"] in cli("show", protein["cluster"]).out
    assert "is no accession, label or cluster" in cli("show", "' OR 1=1 --", code=2).err


@pytest.mark.parametrize("damage", ["deleted", "emptied", "truncated", "blocks", "another"])
def test_a_lost_or_damaged_catalog_is_rebuilt(project, damage):
    query = "FROM ec.train ORDER BY ALL"
    expected, path = rows(query), project / "data" / "grimm.duckdb"
    content = path.read_bytes()
    path.unlink()
    if damage == "another":
        duckdb.connect(path).execute("CREATE TABLE stamp AS SELECT 'old'").close()
    elif damage != "deleted":
        half = len(content) // 2
        zeroed = content[:half] + bytes(len(content) - half)
        path.write_bytes({"emptied": b"", "truncated": content[:half], "blocks": zeroed}[damage])
    assert rows(query) == expected


@pytest.mark.parametrize("read_only", [True, False])
def test_a_notebook_that_holds_the_catalog_blocks_nothing(cli, project, read_only):
    hold = f"import duckdb; c = duckdb.connect('data/grimm.duckdb', read_only={read_only})"
    hold += "; print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([sys.executable, "-c", hold], **pipes) as notebook,
        grimm.connect() as own,
    ):
        notebook.stdout.readline()
        assert len(cli("versions", "--json").json) == 4
        shutil.rmtree(project / "data" / "versions" / "r2")
        assert len(cli("versions", "--json").json) == 2
        assert own.sql("SELECT count(*) FROM split").fetchone() == (4,)
        notebook.communicate(b"\n")


def test_a_damaged_stage_output_is_named(cli, project):
    (project / "data" / "versions" / "r2" / "ec" / "assignment.parquet").write_bytes(b"PAR1")
    assert "assignment.parquet: missing or damaged" in cli("diff", "ec_r1", "ec", code=2).err


def test_output_piped_to_head_ends_quietly(project):
    command = "grimm sql 'FROM range(200000)' --format csv | head -1; exit ${PIPESTATUS[0]}"
    done = subprocess.run(["bash", "-c", command], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "range\n", "")
