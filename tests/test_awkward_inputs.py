"""Tables whose cells or repeated ids could be taken for something else."""

import json
import os
import pickle
import random
import subprocess
import sys

import pyarrow as pa
import pytest
import yaml
from proteins import families

import grimm
from grimm.core.targets.class_names import class_names
from grimm.sources.annotations import read_links
from grimm.sources.release import read_release

PROTEINS = families(12)


def table(**columns):
    ids, _, clusters, sequences = map(list, zip(*PROTEINS, strict=True))
    return pa.table({"id": ids, "sequence": sequences, "cluster": clusters} | columns)


def twice(column, **columns):
    """Each protein in two rows, which differ in `column`."""
    return pa.concat_tables(table(**columns, **{column: [cell] * 12}) for cell in "AB")


def set_recipe(root, recipe):
    params = yaml.safe_load((root / "params.yaml").read_text())
    params |= {"recipes": {"r": recipe | {"identity": "none"}}, "assessed": []}
    (root / "params.yaml").write_text(yaml.safe_dump(params))


def test_each_recipe_of_a_project_judges_repeated_ids(cli, tmp_path, monkeypatch):
    root, file = grimm.init(tmp_path / "project"), tmp_path / "rows.jsonl"
    rows = twice("substrate", active=["yes", "no"] * 6).to_pylist()
    file.write_text("".join(json.dumps(row | {"meta": {}}) + "\n" for row in rows))
    monkeypatch.chdir(root)
    refusal = "line 13: P1_0_0 has another 'substrate' on line 1"
    assert refusal in cli("split", file, "--protocol", "kfold", "-o", tmp_path / "out", code=2).err
    set_recipe(root, {"labels": "active"})
    assert refusal in cli("add-release", "a", file, code=2).err

    set_recipe(root, {"labels": "substrate"})
    cli("add-release", "a", file, "--drop-samples")
    cli("stage", "release", "a")
    for recipe in ({"labels": "substrate"}, {"labels": "active", "columns": "none"}):
        set_recipe(root, recipe)
        cli("stage", "index")
        cli("stage", "versions")
        assert len(grimm.load("r_a").proteins) == 12
    set_recipe(root, {"labels": "active"})
    assert refusal in cli("stage", "versions", code=2).err


@pytest.mark.parametrize("cell", [[0, 1, 0], [0.0, 1.0], [True, False], "[0, 1, 0]", "[0. 1.]"])
def test_a_flag_for_each_class_is_refused(cell):
    with pytest.raises(grimm.GrimmError, match="one-hot"):
        grimm.split(table(labels=[cell] * 12), identity="none")


def read_records(source, **options):
    return read_release("r", {"proteins": source}, **options)


def test_a_list_with_a_null_keeps_its_other_items():
    version = grimm.split(table(labels=[["a", None, "b"]] * 12), identity="none")
    assert version.proteins["labels"].to_pylist() == [["a", "b"]] * 12
    for cell in ("['1', None, '2']", '[null, "1", "2", null]', "[1, None, 2]", "[1, null, 2]"):
        assert class_names(cell) == ["1", "2"]


def test_a_label_files_columns_take_the_names_and_the_inputs_are_kept_too():
    own = table(loc=["old"] * 12, source=["mine"] * 12)
    labels = table(loc=["new"] * 12, source=["theirs"] * 12).drop_columns(["sequence", "cluster"])
    version = grimm.split(own, labels=[labels, "loc"], identity="none")
    assert version.proteins["labels"][0].as_py() == ["new"]
    assert version.columns.to_pylist()[0] == {
        "loc (input)": "old",
        "source": "theirs",
        "source (input)": "mine",
    }


def test_full_width_digits_name_the_same_cluster():
    clusters = ["1", "\uff11", *map(str, range(2, 12))]
    version = grimm.split(table(cluster=clusters, labels=["a"] * 12), identity="none")
    assert version.record.counts.clusters == 11


def test_sql_writes_no_formula(cli, tmp_path):
    grimm.split(table(labels=["a"] * 12), tmp_path / "v", identity="none")
    query = """SELECT '=1+1' AS "=h", -1.5 AS n, ['@a', 'b'] AS list"""
    out = cli("sql", query, "--version", tmp_path / "v", "--format", "csv").out
    assert out == "'=h,n,list\n'=1+1,-1.5,'@a;b\n"


def test_links_may_be_a_table_with_any_names():
    pairs = pa.table({"a": ["P1_0_0"], "b": ["P1_1_0"]})
    assert (
        read_links(pairs, read_records(table()).proteins["accession"]).to_pylist()
        == pairs.to_pylist()
    )


def test_a_fasta_value_may_start_with_a_bracket(tmp_path):
    (tmp_path / "a.fa").write_text(f">p smiles=[Na+].[Cl-] n=1\n{PROTEINS[0].sequence}\n")
    assert read_records(tmp_path / "a.fa").table.cells["smiles"].to_pylist() == ["[Na+].[Cl-]"]


def test_numbered_column_names_are_no_repeated_header():
    rows = table().select(["id", "sequence"]).rename_columns(["Column 1", "Column 2"])
    assert len(read_records(rows, id="Column 1", sequence="Column 2").table) == 12


def test_a_term_that_swaps_its_two_ids_is_only_renumbered(tmp_path):
    versions = []
    for primary, other in ("12", "21"):
        obo = tmp_path / f"{primary}.obo"
        term = f"[Term]\nid: GO:000000{primary}\nname: x\nalt_id: GO:000000{other}\n"
        obo.write_text(f"format-version: 1.2\n\n{term}")
        rows = table(GO=["GO:0000001"] * 12)
        versions.append(grimm.split(rows, labels="GO", ontology=obo, identity="none"))
    changes = set(grimm.diff(*versions, baseline=False).rows()["change"].to_pylist())
    assert changes & {"renumbered", "relabelled"} == {"renumbered"}


def test_results_are_utf_8_whatever_the_locale(tmp_path):
    grimm.split(table(Labels=["β-lactamase"] * 12), tmp_path / "out", identity=None)
    query = ["sql", "SELECT DISTINCT labels FROM train", "--version", tmp_path / "out"]
    command = [sys.executable, "-m", "grimm", *query, "--format", "tsv"]
    windows = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert subprocess.check_output(command, env=windows).decode() == "labels\nβ-lactamase\n"


def test_a_binary_file_is_refused_without_printing_its_bytes(tmp_path):
    (tmp_path / "table.pkl").write_bytes(pickle.dumps(table().to_pydict()))
    with pytest.raises(grimm.GrimmError, match="no 'Sequence' column") as refusal:
        read_records(tmp_path / "table.pkl")
    assert str(refusal.value).isprintable()


@pytest.mark.parametrize("protocol", ["strict", "kfold"])
def test_notes_on_dna_do_not_speak_of_proteins(cli, tmp_path, protocol):
    rng = random.Random(0)
    clusters = ["large"] * 40 + [f"c{n}" for n in range(10)] + [""]
    rows = [f"d{n},{''.join(rng.choices('ACGT', k=60))},a,{c}\n" for n, c in enumerate(clusters)]
    (source := tmp_path / "dna.csv").write_text("id,sequence,label,cluster\n" + "".join(rows))
    options = ["--protocol", protocol, "--identity", "none"]
    said = cli("split", source, "-o", tmp_path / "out", *options).out.partition("Wrote")[0]
    assert "holds 40 of 50 sequences" in said
    assert "protein" not in said.lower()
