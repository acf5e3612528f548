"""The tables, views and kinds of query that the page on SQL lists."""

import re
from collections import Counter
from pathlib import Path

from proteins import evolve, families, folds_of, random_release, write_table

import grimm

PAGE = (Path(__file__).parents[1] / "docs" / "sql.md").read_text()


def rows(query, project):
    return [tuple(row.values()) for row in grimm.sql(query, project=project).to_pylist()]


def test_every_listed_table_view_and_macro_exists(built_project):
    section = PAGE.partition("## Tables")[2].partition("## Cookbook")[0]
    first_cells = re.findall(r"^\| (`.*?) \|", section, re.M)
    listed = {name for cell in first_cells for name in re.findall(r"`(\w+)", cell)}
    query = """SELECT table_name FROM information_schema.tables WHERE table_schema = 'main'
               UNION SELECT function_name FROM duckdb_functions() WHERE NOT internal"""
    assert len(listed) > 25
    assert listed - {name for (name,) in rows(query, built_project)} == set()


def test_the_views_over_all_versions_agree_with_the_input(built_project):
    proteins = evolve(random_release(1), 2)
    found = rows("SELECT accession, label FROM protein_label WHERE split = 'ec_r2'", built_project)
    assert sorted(found) == sorted((p.accession, label) for p in proteins for label in p.labels)

    folds = folds_of(grimm.load("ec_r2", project=built_project))
    query = "SELECT fold, partition, accession, sequence FROM placement WHERE split = 'ec_r2'"
    assert sorted(rows(query, built_project)) == sorted(
        (number, fold[p.accession], p.accession, p.sequence)
        for number, fold in enumerate(folds, 1)
        for p in proteins
    )


def test_label_history_counts_each_label_s_proteins(built_project):
    first = random_release(1)
    before, after = (
        Counter(x for p in each for x in p.labels) for each in (first, evolve(first, 2))
    )

    def event(old, new):
        if not (old and new):
            return "removed" if old else "entered"
        return "grew" if new > old else "shrank"

    expected = [
        (label, event(before[label], after[label]), before[label], after[label])
        for label in before | after
        if before[label] != after[label]
    ]
    query = """SELECT label, event, proteins_before, proteins_after FROM label_history
               WHERE version = 'ec_r2' AND event NOT LIKE '%testable'"""
    assert sorted(rows(query, built_project)) == sorted(expected)
    assert {event for _, event, *_ in expected} == {"entered", "removed", "grew", "shrank"}


def test_a_query_can_summarize_pivot_and_join_a_file(built_project, tmp_path):
    proteins = random_release(1)
    (tmp_path / "mine.csv").write_text(f"accession,pH\n{proteins[0].accession},7\nnone,8\n")
    joined = f"SELECT sequence, pH FROM ec_r1.proteins JOIN '{tmp_path}/mine.csv' USING (accession)"
    assert rows(joined, built_project) == [(proteins[0].sequence, 7)]

    summary = grimm.sql("SUMMARIZE ec_r1.proteins", project=built_project)
    assert set(summary["count"].to_pylist()) == {len(proteins)}
    assert ("split",) in rows("SHOW TABLES", built_project)
    pivot = "PIVOT (SELECT release FROM split) ON release IN ('r1', 'r2') USING count(*)"
    assert rows(pivot, built_project) == [(2, 2)]


def test_the_commands_take_a_project_in_another_folder(cli, built_project, tmp_path, monkeypatch):
    accession = grimm.load("ec", project=built_project).proteins["accession"][0].as_py()
    for command in (["versions"], ["sql", "FROM split"], ["show", accession]):
        monkeypatch.chdir(built_project)
        inside = cli(*command).out
        monkeypatch.chdir(tmp_path)
        assert "ec_r2" in inside and cli(*command, "--project", built_project).out == inside


def test_an_ontology_s_terms_and_relations_are_tables(tmp_path):
    (tmp_path / "go.obo").write_text(
        "default-namespace: function\n\n[Term]\nid: GO:0000001\nname: root\n\n"
        "[Term]\nid: GO:0000002\nname: leaf\nis_a: GO:0000001\n"
    )
    table = write_table(
        tmp_path / "in.tsv", [p._replace(labels=("GO:0000002",)) for p in families(6)]
    )
    table.write_text(table.read_text().replace("EC number", "GO"))
    version = grimm.split(table, labels="GO", ontology=tmp_path / "go.obo", identity=None)
    query = """SELECT child.name, child.namespace, parent.name AS parent FROM term_parent r
               JOIN term child USING (term) JOIN term parent ON parent.term = r.parent"""
    assert grimm.sql(query, version=version).to_pylist() == [
        {"name": "leaf", "namespace": "function", "parent": "root"}
    ]
