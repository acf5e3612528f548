import getpass
import hashlib
import json
import re
import shutil
from pathlib import Path

import jsonschema
import pytest
from grimm.schemas.manifest import Manifest
from projects import file_bytes
from proteins import Protein, evolve, families, folds_of, random_release, read_rows, write_table
from ruamel.yaml import YAML

import grimm

SCHEMA = Path(__file__).parents[1] / "schemas" / "manifest.schema.json"


@pytest.fixture(scope="module")
def continued(tmp_path_factory):
    folder = tmp_path_factory.mktemp("snapshots")
    proteins = random_release(0)
    first = grimm.split(write_table(folder / "old.tsv", proteins))
    table = write_table(folder / "new.tsv", evolve(proteins, 1))
    grimm.split(table, folder / "snapshot", previous=first)
    return folder / "snapshot"


@pytest.fixture
def snapshot(continued, tmp_path):
    return shutil.copytree(continued, tmp_path / "snapshot")


def edit_manifest(snapshot, **changes):
    path = snapshot / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def redo_checksums(snapshot):
    files = file_bytes(snapshot)
    del files["manifest.json"]
    edit_manifest(snapshot, files={n: hashlib.sha256(b).hexdigest() for n, b in files.items()})


def move_row(snapshot, fold, source, target, wanted=lambda line: True):
    source, target = (snapshot / f"split_{fold}" / f"{name}.tsv" for name in (source, target))
    header, *lines = source.read_text().splitlines(keepends=True)
    line = next(filter(wanted, lines))
    source.write_text("".join([header, *(other for other in lines if other != line)]))
    target.write_text(target.read_text() + line)


def test_the_digest_is_what_the_docs_define(snapshot):
    version = grimm.load(snapshot)
    rows, folds, first = version.proteins.to_pylist(), folds_of(version), {}
    text = "".join(
        "\t".join(
            [
                row["accession"],
                ";".join(row["labels"]),
                first.setdefault(row["cluster"], row["accession"]),
                row["sequence"],
                *(fold[row["accession"]] for fold in folds),
            ]
        )
        + "\n"
        for row in sorted(rows, key=lambda row: row["accession"])
    )
    text += (snapshot / "history.tsv").read_text().partition("\n")[2]
    assert version.digest == hashlib.sha256(text.encode()).hexdigest()


@pytest.mark.parametrize("format", ["tsv", "parquet", "fasta"])
def test_every_format_holds_the_same_version(cli, snapshot, tmp_path, format):
    cli("export", snapshot, "-o", tmp_path / "out", "--format", format)
    cli("verify", tmp_path / "out")
    old, new = grimm.load(snapshot), grimm.load(tmp_path / "out")
    assert len(old.history) and len(old.reasons)
    for part in ("digest", "proteins", "history", "reasons", "dropped"):
        assert getattr(old, part) == getattr(new, part)
    names = {path.name for path in (tmp_path / "out" / "split_5").iterdir()}
    assert names == {f"{name}.{format}" for name in ("train", "validation", "test1", "test2")}


@pytest.mark.parametrize("format", ["tsv", "parquet", "fasta"])
def test_awkward_names_survive(cli, tmp_path, format):
    names = ['"quoted', "a b|c", "x'; DROP TABLE y;--", "$(touch z)", "True", "007", "é<b>", "#1"]
    proteins = [
        Protein(n, (n.replace(";", "").replace("|", ""),), n[:2], "MKW" + "H" * i)
        for i, n in enumerate(names)
    ]
    table = write_table(tmp_path / "in.tsv", proteins + families(3))
    table.write_text(table.read_text().replace("EC number", "Family"))
    cli("split", table, "-o", tmp_path / "out", "--labels", "Family", "--format", format)
    cli("verify", tmp_path / "out")
    rows = grimm.load(tmp_path / "out").proteins.to_pylist()
    assert {(p.accession, p.labels) for p in proteins} <= {
        (row["accession"], tuple(row["labels"])) for row in rows
    }


def test_the_manifest_follows_the_published_schema(snapshot):
    schema = json.loads(SCHEMA.read_text())
    assert schema == Manifest.model_json_schema(), "run `make schema`"
    manifest = json.loads((snapshot / "manifest.json").read_text())
    jsonschema.validate(manifest, schema)
    (source,) = manifest["release"]["sources"]
    assert (source["name"], source["release"]) == ("new.tsv", "new")
    assert manifest["parent"]["name"] == "strict_old"
    assert (manifest["engine"]["name"], manifest["engine"]["exhaustive"]) == ("builtin", True)


def test_no_path_or_user_name_is_written(continued):
    for content in file_bytes(continued).values():
        assert str(continued.parent).encode() not in content
        assert f"/{getpass.getuser()}".encode() not in content


def test_the_card_names_every_filled_partition_and_keeps_text_as_text(cli, tmp_path):
    table, out = write_table(tmp_path / "in.tsv", families(2, 2)), tmp_path / "out"
    credit = "<script>x</script> [a](b)"
    cli("split", table, "-o", out, "--identity", "none", "--credit", credit, "--license", "MIT")
    _, front, body = (out / "README.md").read_text().split("---\n", 2)
    card = YAML().load(front)
    assert card["license"] == "mit"
    assert [file["split"] for file in card["configs"][4]["data_files"]] == ["train", "test1"]
    assert "No bound on identity" in body
    assert r"\<script\>x\</script\> \[a\](b)" in body
    assert "UniProt" not in body


@pytest.mark.parametrize(
    ("given", "fields"),
    [
        ("CC BY-NC 4.0", {"license": "cc-by-nc-4.0"}),
        ("Apache License 2.0", {"license": "apache-2.0"}),
        ("CC-BY-ND-3.0", {"license": "other", "license_name": "cc-by-nd-3.0"}),
        ("Research use: ask us!", {"license": "other", "license_name": "research-use-ask-us"}),
    ],
)
def test_the_card_holds_only_a_licence_id_of_the_hub(tmp_path, given, fields):
    table, out = write_table(tmp_path / "in.tsv", families(3)), tmp_path / "out"
    grimm.split(table, out, identity=None, license=given)
    _, front, body = (out / "README.md").read_text().split("---\n", 2)
    assert {k: v for k, v in YAML().load(front).items() if k.startswith("license")} == fields
    assert given.lower() in body.lower().replace("\\", "")


def test_the_card_of_an_imported_split_claims_no_protocol(cli, tmp_path):
    proteins = families(4)
    train, test = (
        write_table(tmp_path / "a.tsv", proteins[1:]),
        write_table(tmp_path / "b.tsv", proteins[:1]),
    )
    cli("import", "--train", train, "--test", test, "-o", tmp_path / "out")
    card = (tmp_path / "out" / "README.md").read_text()
    assert "imported as 1 fold." in card
    assert "| test | as in the imported files | 1 |" in card


def test_a_heuristic_bound_is_called_heuristic(continued, tmp_path):
    assert "heuristic" not in (continued / "README.md").read_text()
    grimm.split(write_table(tmp_path / "in.tsv", families(3)), tmp_path / "out", engine="seeded")
    for name in ("README.md", "croissant.json"):
        assert "This bound is heuristic" in (tmp_path / "out" / name).read_text()


def test_an_export_holds_no_date_unless_one_is_given(continued, tmp_path, monkeypatch):
    monkeypatch.delenv("SOURCE_DATE_EPOCH", raising=False)
    grimm.export(continued, tmp_path / "again")
    assert file_bytes(tmp_path / "again") == file_bytes(continued)
    assert not re.search(rb"\d{4}-\d\d-\d\d", b"".join(file_bytes(continued).values()))
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1750000000")
    grimm.export(continued, tmp_path / "dated")
    metadata = json.loads((tmp_path / "dated" / "croissant.json").read_text())
    assert metadata["datePublished"] == "2025-06-15"


def test_fasta_ids_with_spaces_stay_apart(tmp_path):
    names = ["gene 1", "gene 2", "other"]
    proteins = [p._replace(accession=name) for p, name in zip(families(3), names, strict=True)]
    grimm.split(write_table(tmp_path / "in.tsv", proteins), tmp_path / "out", format="fasta")
    assert grimm.load(tmp_path / "out").proteins["accession"].to_pylist() == names
    text = "".join(file.read_text() for file in (tmp_path / "out" / "split_1").iterdir())
    assert sorted(re.findall(r">(\S+)", text)) == ["gene%201", "gene%202", "other"]
    (tmp_path / "all.fasta").write_text(text)
    again = grimm.split(tmp_path / "all.fasta", protocol="kfold", folds=2)
    assert again.proteins["accession"].to_pylist() == names


def test_verify_finds_a_changed_value_even_with_new_checksums(cli, tmp_path):
    rows = [f"{p.accession},{p.sequence},{i}.5,mine\n" for i, p in enumerate(families(9))]
    (tmp_path / "in.csv").write_text("id,sequence,y,Note\n" + "".join(rows))
    cli("split", tmp_path / "in.csv", "-o", out := tmp_path / "out", "--target", "y")
    for fold, old, new in ((2, "mine", "yours"), (1, ".5\t", ".6\t")):
        path = out / f"split_{fold}" / "train.tsv"
        path.write_text(path.read_text().replace(old, new, 1))
    redo_checksums(out)
    report = cli("verify", out, code=1).out
    assert "split_2: the Note of" in report
    assert "do not match the manifest's digest" in report


def test_verify_finds_a_changed_residue_even_with_new_checksums(cli, snapshot):
    path = snapshot / "split_3" / "train.tsv"
    path.write_text(path.read_text().replace("\tM", "\tW", 1))
    assert "split_3/train.tsv does not match its checksum" in cli("verify", snapshot, code=1).out
    redo_checksums(snapshot)
    assert "split_3: the sequence of" in cli("verify", snapshot, code=1).out


@pytest.mark.parametrize(
    ("file", "change", "fault"),
    [
        ("split_1/test1.tsv", lambda line: line * 2, "split_1 holds {id} twice"),
        ("split_3/test1.tsv", lambda line: line * 2, "split_3 holds {id} twice"),
        ("split_3/train.tsv", lambda line: line * 2, "split_3 holds {id} twice"),
        ("split_3/test1.tsv", lambda line: "X" + line, "split_3 holds X{id}, which split_1 lacks"),
        ("split_3/train.tsv", lambda line: "X" + line, "split_3 does not hold the same proteins"),
        ("split_5/train.tsv", lambda line: "", "split_5 does not hold the same proteins"),
        ("split_5/test1.tsv", lambda line: line[:-1] + "A\n", "the sequence of {id} differs"),
    ],
)
def test_verify_compares_each_fold_s_rows_with_the_first_s(snapshot, file, change, fault):
    *lines, last = (snapshot / file).read_text().splitlines(keepends=True)
    (snapshot / file).write_text("".join([*lines, change(last)]))
    redo_checksums(snapshot)
    (found,) = grimm.verify(snapshot, align=False).faults
    assert fault.format(id=last.split("\t")[0]) in found


@pytest.mark.parametrize("name", ["split_2/test1.tsv", "history.tsv", "README.md"])
def test_verify_finds_a_missing_file(cli, snapshot, name):
    (snapshot / name).unlink()
    assert cli("verify", snapshot, "--json", code=1).json["faults"] == [f"{name} is missing"]


@pytest.mark.parametrize("name", ["split_1/test3.tsv", "split_1/excluded.tsv", "split_6/train.tsv"])
def test_verify_finds_an_extra_file(cli, snapshot, name):
    (snapshot / name).parent.mkdir(exist_ok=True)
    shutil.copy(snapshot / "split_1" / "test1.tsv", snapshot / name)
    assert f"{name} does not belong" in cli("verify", snapshot, code=1).out


def test_verify_names_the_rule_that_a_moved_row_breaks(cli, snapshot):
    clusters = [row["Cluster"] for row in read_rows(snapshot / "split_2" / "train.tsv")]
    move_row(snapshot, 2, "train", "test1", lambda line: clusters.count(line.split("\t")[2]) > 1)
    redo_checksums(snapshot)
    report = cli("verify", snapshot, code=1).out
    assert "do not match the manifest's digest" in report
    assert "fold 2: a cluster lies in two partitions" in report
    assert "do not match its digest" in cli("diff", snapshot, snapshot, code=1).err


def test_verify_checks_the_history(cli, snapshot):
    row = read_rows(snapshot / "split_1" / "test1.tsv")[0]
    with (snapshot / "history.tsv").open("a") as history:
        history.write(f"1\ttrain\tgone\t1.1.1.1\t{row['Sequence']}\n")
    assert "history.tsv does not match" in cli("diff", snapshot, snapshot, code=1).err
    redo_checksums(snapshot)
    assert "an earlier version trained on a held-out" in cli("verify", snapshot, code=1).out


def test_verify_checks_a_claimed_bound(cli, tmp_path):
    a, b = families(2)
    claim = {
        "bound": "No two proteins in different partitions are linked at identity 0.5.",
        "engine": {"name": "builtin", "version": "1", "exhaustive": True},
    }
    table = write_table(tmp_path / "in.tsv", [a, b._replace(sequence=a.sequence + "W")])
    recipe = cli("split", table, "-o", tmp_path / "out", "--identity", "none", "--json").json[
        "recipe"
    ]
    edit_manifest(tmp_path / "out", recipe=recipe | {"identity": 0.5}, **claim)
    assert "linked proteins lie in two partitions" in cli("verify", tmp_path / "out", code=1).out
    assert cli("verify", tmp_path / "out", "--no-align", "--json").json["bound"]["method"] == "none"


def test_an_audit_does_not_clear_files_that_leak(cli, snapshot):
    fold = snapshot / "split_2"
    with (fold / "train.tsv").open("a") as train:
        train.write((fold / "test1.tsv").read_text().partition("\n")[2])
    assert "split_2/train.tsv does not match" in cli("audit", snapshot, code=1).err


def test_verify_finds_a_history_taken_out_and_claims_rewritten(cli, snapshot, tmp_path):
    counts = json.loads((snapshot / "manifest.json").read_text())["counts"]
    edit_manifest(snapshot, counts=counts | {"folds": counts["folds"][:1]})
    assert "counts (folds)" in cli("export", snapshot, "-o", tmp_path / "out", code=1).err
    edit_manifest(snapshot, bound="No two proteins are linked at identity 0.3.")
    (snapshot / "history.tsv").unlink()
    redo_checksums(snapshot)
    report = cli("verify", snapshot, code=1).out
    assert "another bound on identity" in report
    assert "do not match the manifest's digest" in report


def test_a_newer_format_is_refused(cli, snapshot):
    edit_manifest(snapshot, format_version=99, recipe="something new")
    assert "format version 99 is newer" in cli("verify", snapshot, code=2).err


def test_nothing_outside_the_snapshot_is_read(cli, snapshot, tmp_path):
    outside = shutil.copy(snapshot / "history.tsv", tmp_path / "outside.tsv")
    files = json.loads((snapshot / "manifest.json").read_text())["files"]
    edit_manifest(snapshot, files=files | {"../outside.tsv": files["history.tsv"]})
    assert "no file of such a snapshot" in cli("verify", snapshot, code=1).out
    (snapshot / "history.tsv").unlink()
    (snapshot / "history.tsv").symlink_to(outside)
    assert "is a link out of the snapshot" in cli("verify", snapshot, code=1).out
    table = write_table(tmp_path / "in.tsv", families(3))
    ran = cli("split", table, "-o", tmp_path / "next", "--previous", snapshot, code=1)
    assert "is a link out of the snapshot" in ran.err


def test_only_an_untouched_snapshot_is_replaced(cli, snapshot, tmp_path):
    table = write_table(tmp_path / "in.tsv", families(3))
    (snapshot / "split_1" / "notes.txt").write_text("mine")
    before = file_bytes(snapshot)
    assert "split_1/notes.txt" in cli("split", table, "-o", snapshot, code=2).err
    assert file_bytes(snapshot) == before
    (snapshot / "split_1" / "notes.txt").unlink()
    own_part = snapshot / "split_1" / "train.tsv"
    assert "holds the input train.tsv" in cli("split", own_part, "-o", snapshot, code=2).err
    (snapshot / "README.md").write_text("My own card")
    assert "such as README.md" in cli("split", table, "-o", snapshot, code=2).err
    (snapshot / "README.md").unlink()
    assert "holds another snapshot" in cli("split", table, "-o", snapshot, code=2).err
    cli("split", table, "-o", snapshot, "--folds", "2", "--force")
    assert not (snapshot / "split_3").exists()
    cli("verify", snapshot)
