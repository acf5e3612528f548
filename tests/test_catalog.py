import random
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
from projects import set_params
from proteins import (
    Protein,
    evolve,
    families,
    mutated,
    random_release,
    random_sequence,
    write_table,
)
from ruamel.yaml import YAML
from sqlmodel import SQLModel

import grimm
import grimm.project.catalog.build
from grimm.core.coding import in_nucleotides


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
        assert own.sql("SELECT count(*) FROM split").fetchall() == [(4,)]
        notebook.communicate(b"\n")


def test_a_damaged_stage_output_is_named(cli, project):
    (project / "data" / "versions" / "r2" / "ec" / "partitions.parquet").write_bytes(b"PAR1")
    assert "partitions.parquet: missing or damaged" in cli("diff", "ec_r1", "ec", code=2).err


def test_output_piped_to_head_ends_quietly(project):
    command = "grimm sql 'FROM range(200000)' --format csv | head -1; exit ${PIPESTATUS[0]}"
    done = subprocess.run(["bash", "-c", command], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "range\n", "")


def test_every_foreign_key_holds_in_the_catalog(project):
    keys = [k for table in SQLModel.metadata.tables.values() for k in table.foreign_key_constraints]
    assert len(keys) > 20
    with grimm.connect() as catalog:
        for key in keys:
            ours = ", ".join(f'"{name}"' for name in key.column_keys)
            theirs = ", ".join(f'"{element.column.name}"' for element in key.elements)
            used = f'FROM (SELECT {ours} FROM "{key.table.name}") WHERE COLUMNS(*) IS NOT NULL'
            strangers = f'{used} EXCEPT SELECT {theirs} FROM "{key.referred_table.name}"'
            assert not catalog.sql(strangers).fetchall(), key


def test_a_version_answers_alike_in_its_project_and_as_a_snapshot(cli, project, monkeypatch):
    grimm.export("ec_r1", snapshot := project.parent / "it's a snapshot")
    queries = [f"FROM {view} ORDER BY ALL" for view in ("train", "test2", "dropped", "proteins")]
    queries.append("SELECT fold, accession, identity FROM nearest ORDER BY ALL")
    expected = [grimm.sql(query, version="ec_r1").to_pylist() for query in queries]
    assert expected[0] == grimm.sql("FROM ec_r1.train ORDER BY ALL").to_pylist()
    assert expected[-1]
    monkeypatch.chdir(project.parent)
    assert [cli("sql", q, "--version", snapshot, "--json").json for q in queries] == expected
    cli("sql", "COPY train TO 'written.csv'", "--version", snapshot, code=2)
    assert not (project.parent / "written.csv").exists()


def test_the_users_columns_stay_text_in_the_views():
    proteins = families(12)
    odd = {'a"; DROP TABLE member; --': "x", "Fold": 7, "pH": 1.5, "reason": "why", "it's": "y"}
    table = {
        "id": [p.accession for p in proteins],
        "sequence": [p.sequence for p in proteins],
        'T "opt"': [float(n) for n in range(12)],
        **{name: [value] * 12 for name, value in odd.items()},
    }
    version = grimm.split(pa.table(table), target='T "opt"', release='o\'clock "1".2')
    found = grimm.sql("FROM train WHERE fold = 2 ORDER BY accession", version=version)
    assert found.column_names == [
        *("fold", "accession", 'T "opt"', "cluster", "sequence"),
        *('a"; DROP TABLE member; --', "Fold_source", "pH", "reason_source", "it's"),
    ]
    values = [list(row.values()) for row in version.partition("train", 2).to_pylist()]
    assert [list(row.values())[1:] for row in found.to_pylist()] == values


def test_history_is_the_diff_from_release_to_release(project):
    columns = 'accession, fold, "before", "after"'
    events = rows(f"SELECT event, {columns} FROM history WHERE version = 'ec_r2'")
    changes = rows(
        f"SELECT replace(change, 'added', 'entered'), {columns} FROM diff('ec_r1', 'ec')"
    )
    assert Counter(events) == Counter(changes)
    assert {"entered", "removed", "relabelled", "moved"} <= {event[0] for event in events}
    first = rows("SELECT event, accession FROM history WHERE version = 'published_r1'")
    assert sorted(first) == sorted(("entered", p.accession) for p in random_release(1))


def test_show_reads_as_a_timeline(project):
    old = {p.accession: p for p in random_release(1)}
    now = next(p for p in evolve(list(old.values()), 2) if p.labels[0].startswith("2."))
    timeline = grimm.show(now.accession)["history"].to_pylist()
    told = [(e["release"], e["event"], e["after"], e["recipes"]) for e in timeline]
    assert told[:2] == [
        ("r1", "entered", ";".join(old[now.accession].labels), "all"),
        ("r2", "relabelled", now.labels[0], "all"),
    ]
    (event,) = grimm.show(now.labels[0])["history of the label"].to_pylist()
    assert event == {"release": "r2", "event": "entered", "recipes": "all", "proteins": "0 to 1"}


def test_show_tells_why_two_proteins_share_a_cluster(cli, tmp_path):
    rng, proteins = random.Random(0), families(8)
    start = proteins[0]
    similar = start._replace(accession="B", cluster="K", sequence=mutated(rng, start.sequence, 0.8))
    mate = Protein("C", start.labels, "K", random_sequence(rng))
    version = grimm.split(write_table(tmp_path / "a.tsv", [*proteins, similar, mate]))
    links = grimm.show(start.accession, "c", version=version)["links"].to_pylist()
    assert [(link["from"], link["to"]) for link in links] == [(start.accession, "B"), ("B", "C")]
    assert links[0]["identity"] == pytest.approx(0.8, abs=0.03)
    apart = grimm.show("B", proteins[1].accession, version=version)
    assert (list(apart), apart["clusters"]["in one cluster"].to_pylist()) == (["clusters"], [False])


@pytest.fixture
def annotated(cli, tmp_path, monkeypatch):
    """Two releases with a column of the user's. The second renumbers a label and merges P1_0_0."""
    monkeypatch.chdir(root := grimm.init(tmp_path / "annotated"))
    proteins = families(4, 4)
    header = "Entry\tEC number\tCluster\tSequence\tSecondary accessions\tpH\n"
    for release, kept in (("r1", proteins), ("r2", proteins[1:])):
        rows = "".join(
            f"{p.accession}\t{p.labels[0]}\t{p.cluster}\t{p.sequence}\t\t{n}\n"
            for n, p in enumerate(kept)
        )
        if release == "r2":
            rows = rows.replace("1.1.1.2", "7.1.1.1").replace("\t\t0\n", "\tP1_0_0\t0\n")
        (root / release).mkdir()
        (root / release / "p.tsv").write_text(header + rows)
    entries = ["1.1.1.2\nDE   Transferred entry: 7.1.1.1.", "7.1.1.1\nDE   A translocase."]
    (root / "r2" / "enzyme.dat").write_text("".join(f"ID   {entry}\n//\n" for entry in entries))
    set_params(
        root,
        releases={
            "r1": {"source": "r1", "proteins": "p.tsv", "previous": "none"},
            "r2": {"source": "r2", "proteins": "p.tsv", "enzyme": "enzyme.dat", "previous": "r1"},
        },
        recipes={"ec": {"identity": "none"}, "other": {"identity": "none", "seed": 1}},
        assessed=[],
    )
    for stage in (["release", "r1"], ["release", "r2"], ["index"], ["versions"]):
        cli("stage", *stage)


def test_renumberings_merges_and_columns_in_a_project(cli, annotated):
    notes = cli("diff", "ec_r1", "ec", "--markdown", "--no-baseline").out
    assert "| 1.1.1.2 | 7.1.1.1 A translocase | 4 |" in notes
    assert rows("SELECT count(*) FROM diff('ec_r1', 'ec') WHERE change = 'renumbered'") == [(4,)]

    def timeline(name, title):
        events = grimm.show(name)[title].to_pylist()
        return [(e["event"], e["before"], e["after"]) for e in events if e["release"] == "r2"]

    for accession in ("P1_0_0", "P1_1_0"):
        assert ("merged", "1.1.1.1", "P1_1_0") in timeline(accession, "history")
    for label in ("1.1.1.2", "7.1.1.1"):
        assert timeline(label, "history of the label") == [("renumbered", "1.1.1.2", "7.1.1.1")]
    for version, value in (("ec_r1", 1), ("other_r1", 1), ("ec", 0), ("other", 0)):
        assert rows(f"SELECT pH FROM {version}.proteins WHERE accession = 'P1_1_0'") == [(value,)]


def test_coding_sequences_can_be_queried_on_their_own(tmp_path):
    version = grimm.split(write_table(tmp_path / "a.tsv", families(6, 6)), identity=None)
    rng, cited = random.Random(0), version.proteins["accession"].to_pylist()[1:] * 2
    coding = {
        "accession": cited,
        "coding_id": [f"AAA{n:05}.1" for n in range(len(cited))],
        "status": ["matches"] * len(cited),
        "sequence": ["".join(rng.choices("ACGT", k=60)) for _ in cited],
    }
    nucleotides = in_nucleotides(version, pa.table(coding))
    query = "SELECT * EXCLUDE (fold) FROM train WHERE fold = 2 ORDER BY accession, coding_id"
    expected = nucleotides.partition("train", 2).to_pylist()
    assert grimm.sql(query, version=nucleotides).to_pylist() == expected
    with pytest.raises(grimm.GrimmError, match="use the same version's proteins"):
        grimm.diff(version, nucleotides)


def test_a_project_that_cannot_be_written_is_queried_in_memory(project):
    query, path = "FROM ec.test1 ORDER BY ALL", project / "data" / "grimm.duckdb"
    expected = rows(query)
    path.unlink()
    # Root ignores permissions, so a folder stands in the way of the lock instead.
    path.with_name(f".{path.name}.lock").mkdir()
    assert rows(query) == expected
    assert not path.exists()


def test_the_catalog_follows_the_recipes_and_releases(cli, annotated):
    root = Path.cwd()
    releases, plain = YAML().load(root / "params.yaml")["releases"], {"identity": "none"}
    first = {"r1": releases["r1"]}
    steps = [
        (first, {"ec": plain, "other": plain | {"seed": 1}}),
        (first, {"few": plain | {"columns": "none"}, "ec": plain}),
        (releases, {"few": plain | {"columns": "none", "folds": 2}}),
    ]
    for listed, recipes in steps:
        set_params(root, releases=listed, recipes=recipes)
        for stage in (*(["release", name] for name in listed), ["index"], ["versions"]):
            cli("stage", *stage)
        names = [f"{recipe}_{release}" for release in listed for recipe in recipes]
        assert [row["name"] for row in grimm.versions()] == names
        assert sorted(rows("SELECT DISTINCT split FROM member")) == sorted(zip(names))
        schemas = rows("SELECT schema_name FROM duckdb_views() WHERE view_name = 'train'")
        assert sorted(schemas) == sorted(zip([*names, *recipes]))


def test_a_view_without_its_version_gets_a_hint(cli, project):
    assert "write ec.train, or give --version" in cli("sql", "FROM train", code=2).err
