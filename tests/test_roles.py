"""How a table is read is decided once, said, recorded and inherited. Nothing is lost on the way."""

import json
import random
import uuid
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from projects import dvc, file_bytes, set_params
from proteins import mutated, random_sequence, read_rows

import grimm

RNG = random.Random(23)
SIZE = 24
IDS = [f"p{n:02}" for n in range(SIZE)]
SEQUENCES = [random_sequence(RNG, 40 + n) for n in range(SIZE)]
OTHERS = [random_sequence(RNG, 30) for _ in range(SIZE)]
CLASSES = ["a", "b"] * (SIZE // 2)
FAMILIES = [f"f{n // 2}" for n in range(SIZE)]
KFOLD = ["--protocol", "kfold", "--folds", "2"]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name="in.tsv", **columns):
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    Path(name).write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    return name


def split(source, output=None, **options):
    return grimm.split(source, output, **{"protocol": "kfold", "folds": 2} | options)


def exported(folder):
    rows = [row for file in Path(folder, "split_1").iterdir() for row in read_rows(file)]
    return sorted(rows, key=lambda row: row["Entry"])


def test_the_roles_are_said_in_one_line_and_recorded(cli):
    save(Name=IDS, seq=SEQUENCES, label=CLASSES, family=FAMILIES, partner=OTHERS)
    ran = cli("split", "in.tsv", "--clusters", "family", *KFOLD, "-o", "out")
    assert ran.err.splitlines()[0] == (
        "in.tsv: id 'Name'; sequence 'seq'; target 'label' (kind classes); clusters 'family'; "
        "2 of 2 other columns kept."
    )
    assert "'partner' holds sequences too, and is not bounded" in ran.out
    assert "'family' holds" not in ran.out
    assert grimm.load("./out").record.roles.model_dump() == {
        "mask": None,
        "id": "Name",
        "members": [{"column": "seq", "kind": "protein", "new": True}],
        "options": None,
        "looked_up": False,
        "molecule": None,
        "target": ["label"],
        "kind": "other",
        "clusters": "family",
        "kept": ["family", "partner"],
    }
    assert [row["family"] for row in exported("out")] == FAMILIES
    for command in (["audit"], ["import", "-o", "imported"]):
        said = cli(*command, "--train", "in.tsv", "--test", "in.tsv").err
        assert "id 'Name'; sequence 'seq'; target 'label' (kind classes)" in said


@pytest.mark.parametrize("header", ["enzyme", "function", "y"])
def test_the_cells_and_not_the_header_tell_ec_numbers(header):
    cells = ["1.1.1.1; 2.7.-.-", "EC:1.10.3.2"] * (SIZE // 2)
    save(id=IDS, sequence=SEQUENCES, **{header: cells})
    guessed, stated = (split("in.tsv", labels=header, kind=k).record for k in (None, "Classes"))
    assert (guessed.label_kind, guessed.counts.labels) == ("ec", 2)
    assert (stated.label_kind, stated.counts.labels) == ("other", 3)


def test_class_numbers_get_advice_that_leads_to_classes(cli):
    save(sequence=SEQUENCES, label=[37 * n + 100 for n in range(SIZE)])
    assert "--kind classes" in cli("split", "in.tsv", *KFOLD, "-o", "out", code=2).err
    assert split("in.tsv", kind="classes").record.counts.labels == SIZE
    assert split("in.tsv", kind="number").digest == split("in.tsv", target="label").digest
    with pytest.raises(grimm.GrimmError, match=r"'colours' is not one of .*terms, classes"):
        split("in.tsv", kind="colours")


def as_kmers(sequence):
    return " ".join(sequence[at : at + 3] for at in range(len(sequence) - 2))


@pytest.mark.parametrize(
    ("columns", "options", "cause"),
    [
        ({"sequence": map(as_kmers, SEQUENCES)}, {}, "line 2: .* overlapping k-mers"),
        ({"sequence": ("d".join(s) + "p" for s in SEQUENCES)}, {}, "structure letter"),
        ({"sequence": ["MetAlaGlyTrpLys"] * SIZE}, {}, "three-letter codes"),
        ({"sequence": ([s, s[::-1]] for s in SEQUENCES)}, {}, "several sequences"),
        ({"y": ("1".ljust(len(s), "0") for s in SEQUENCES)}, {"target": "y"}, "each residue"),
        ({"x": [1, 0, 0] * 8, "y": [0, 1, 0] * 8}, {"labels": ["x", "y"]}, "line 4: .* task"),
    ],
)
def test_another_shape_of_table_is_named_and_not_misread(columns, options, cause):
    save(**{"id": IDS, "sequence": SEQUENCES} | {k: list(v) for k, v in columns.items()})
    with pytest.raises(grimm.GrimmError, match=cause):
        split("in.tsv", **options)


def test_a_fasta_file_of_labels_labels_residues():
    pairs = list(zip(IDS, SEQUENCES, strict=True))
    Path("in.fa").write_text("".join(f">{id}|1\n{s}\n" for id, s in pairs))
    Path("y.fa").write_text("".join(f">{id}|1 SET=train\n{'0' * len(s)}\n" for id, s in pairs))
    assert split("in.fa", labels="y.fa").kind.name == "residues"
    with pytest.raises(grimm.GrimmError, match=r"write 'p00\|label=1'"):
        grimm.split("in.fa")


@pytest.mark.parametrize(
    "arguments",
    [
        ["audit", "--train", "in.tsv", "--test", "in.tsv", "--id", "a", "--id=b"],
        ["split", "in.tsv", "-o", "out", "--fragments", "--no-fragments"],
        ["import", "--train", "in.tsv", "--test", "a", "--test", "b", "-o", "out"],
        ["evaluate", "in.tsv", "--truth", "in.tsv", "--fold", "1", "--fold", "2"],
    ],
)
def test_an_option_that_takes_one_value_is_refused_twice(cli, arguments):
    assert "is given twice" in cli(*arguments, code=2).err


def test_an_option_without_a_use_is_refused(cli):
    save(id=IDS, sequence=SEQUENCES, label=CLASSES)
    save("calls.tsv", id=IDS, prediction=CLASSES)
    scoring = ["evaluate", "calls.tsv", "--truth", "in.tsv"]
    for arguments, option in (
        (["split", "in.tsv", *KFOLD, "-o", "out", "--test1", "0.2"], "--test1"),
        ([*scoring, "--id", "locus"], "no 'locus' column, which --id names"),
        ([*scoring, "--project", "."], "--project"),
    ):
        assert option in cli(*arguments, code=2).err


def test_a_continued_split_inherits_its_protocol_folds_and_roles(cli):
    columns = {"id": IDS[::-1], "locus": IDS, "sequence": SEQUENCES, "mature": OTHERS, "y": CLASSES}
    options = ["--id", "locus", "--sequence", "mature", "--labels", "y", "--columns", "id"]
    cli("split", save(**columns), *options, *KFOLD, "-o", "first")
    cli("split", "in.tsv", "--previous", "first", "-o", "second")
    first, second = grimm.load("./first"), grimm.load("./second")
    assert (second.digest, second.record.roles) == (first.digest, first.record.roles)
    del columns["locus"]
    ran = cli("split", save(**columns), "--previous", "first", "-o", "third", code=2)
    assert "no 'locus' column" in ran.err


def test_a_continued_split_finds_its_columns_under_other_usual_names():
    first = split(save(id=IDS, seq=SEQUENCES, label=CLASSES))
    renamed = save(Entry=IDS, Sequence=SEQUENCES, Labels=CLASSES)
    assert grimm.split(renamed, previous=first).digest == first.digest


def test_a_snapshot_without_roles_is_not_continued_by_other_columns():
    save(locus=IDS, sequence=SEQUENCES, mature=OTHERS, label=CLASSES)
    first = split("in.tsv", "first", id="locus", sequence="mature")
    manifest = json.loads(Path("first/manifest.json").read_text())
    Path("first/manifest.json").write_text(json.dumps(manifest | {"roles": None}))
    for options, lacking in (({}, "--id"), ({"id": "locus"}, "--sequence")):
        with pytest.raises(grimm.GrimmError, match=f"Give {lacking}"):
            grimm.split("in.tsv", previous="./first", **options)
    second = grimm.split("in.tsv", previous="./first", id="locus", sequence="mature")
    assert second.digest == first.digest


SIDE_FILES = {
    "clusters": ({"id": IDS, "cluster": FAMILIES}, "none"),
    "links": ({"a": IDS[::2], "b": IDS[1::2]}, "none"),
    "labels": ({"id": IDS, "label": CLASSES[::-1]}, "label"),
}


@pytest.mark.parametrize("role", SIDE_FILES)
def test_a_continued_split_does_not_forget_what_its_parent_was_given(cli, role):
    columns, instead = SIDE_FILES[role]
    save(id=IDS, sequence=SEQUENCES, label=CLASSES)
    cli("split", "in.tsv", f"--{role}", save("side.tsv", **columns), *KFOLD, "-o", "first")
    again = ["split", "in.tsv", "--previous", "first", "-o", "second"]
    assert f"Give --{role}" in cli(*again, code=2).err
    cli(*again, f"--{role}", "side.tsv")
    cli(*again, f"--{role}", instead, "--force")


@pytest.mark.parametrize("role", SIDE_FILES)
def test_nor_does_a_next_release(cli, role):
    root = grimm.init("project")
    (root / "params.yaml").write_text(
        "releases: {s: {source: data/sample/sample_1.tsv.gz, previous: none, sample: true}}\n"
        "recipes: {k: {protocol: kfold, folds: 2, identity: 0.9}}\n"
        "assessed: []\nexternal: {}\ndownloads: {}\n"
    )
    save(locus=IDS, sequence=SEQUENCES, label=CLASSES)
    side = {role: save("side.tsv", **SIDE_FILES[role][0])}
    grimm.add_release("a", "in.tsv", id="locus", drop_samples=True, project=root, **side)
    before = file_bytes(root)
    with pytest.raises(grimm.GrimmError, match=f"a had .* Give --{role}"):
        grimm.add_release("b", "in.tsv", project=root)
    assert file_bytes(root) == before
    grimm.add_release("b", "in.tsv", project=root, **{role: "none"})
    if role == "clusters":
        params = (root / "params.yaml").read_text()
        (root / "params.yaml").write_text(params.replace("clusters: none", "sample: false"))
        assert "k_a had cluster ids" in dvc(root, "repro", "versions", ok=False)
        (root / "params.yaml").write_text(params)
        dvc(root, "repro", "versions")
        assert grimm.load("k_b", project=root).record.roles.id == "locus"


def test_case_and_gaps_are_kept_beside_the_sequences():
    masked = [s[:9] + s[9:20].lower() + s[20:] for s in SEQUENCES]
    gapped = [f"-{s[:9]}..{s[9:]}" for s in masked]
    Path("in.fa").write_text("".join(f">{id}\n{s}\n" for id, s in zip(IDS, gapped, strict=True)))
    for source, given in ((save(id=IDS, Sequence=masked), masked), ("in.fa", gapped)):
        assert not split(source, source + ".out").record.notes[0].startswith("'Sequence")
        rows = exported(source + ".out")
        assert [row["Sequence"] for row in rows] == SEQUENCES
        assert [row["Sequence (as given)"] for row in rows] == given
    assert not split(save(id=IDS, Sequence=[s.lower() for s in SEQUENCES])).columns.num_columns


def with_index(table, index):
    return table.replace_schema_metadata({"pandas": json.dumps({"index_columns": [index]})})


def test_a_named_index_stays_the_id():
    table = pa.table({"name": CLASSES, "sequence": SEQUENCES})
    pq.write_table(with_index(table.append_column("locus", [IDS]), "locus"), "in.parquet")
    assert split("in.parquet").proteins["accession"].to_pylist() == IDS
    numbered = {"kind": "range", "name": "n", "start": 100, "stop": 100 + SIZE, "step": 1}
    assert split(with_index(table, numbered)).proteins["accession"][0].as_py() == "100"


@pytest.mark.parametrize("format", ["tsv", "parquet", "fasta"])
def test_any_column_of_a_frame_comes_out_again(format):
    bins = pa.array([{"left": 0.5, "right": 1.5}, {"left": 1.5, "right": 2.5}])
    interval = pa.ExtensionArray.from_storage(pa.opaque(bins.type, "interval", "other"), bins)
    columns = {
        "large": [2**63 - 1 - n for n in range(SIZE)],
        "larger": pa.array([2**64 - 1] * SIZE, pa.uint64()),
        "bin": pa.DictionaryArray.from_arrays(pa.array([0, 1] * (SIZE // 2)), interval),
        "vector": pa.array([[0.5, 2]] * SIZE, pa.list_(pa.float32(), 2)),
        "words": pa.array([["x", "y"]] * SIZE, pa.list_(pa.string_view(), 2)),
        "bytes": [b"\xff"] * SIZE,
    }
    split(pa.table({"id": IDS, "sequence": SEQUENCES, **columns}), "out", format=format)
    assert grimm.load("./out").columns.to_pylist()[0] == {
        "large": 2**63 - 1,
        "larger": 2**64 - 1,
        "bin": '{"left": 0.5, "right": 1.5}',
        "vector": [0.5, 2.0],
        "words": '["x", "y"]',
        "bytes": json.dumps(str(b"\xff")),
    }


@pytest.mark.parametrize("format", ["tsv", "parquet"])
def test_an_export_reads_back_whatever_its_other_columns_are_called(format):
    decoys = {"sequence": OTHERS, "Accession": IDS[::-1], "EC": ["1.1.1.1"] * SIZE}
    save(locus=IDS, aa=SEQUENCES, y=CLASSES, family=FAMILIES, UniRef50=["u"] * SIZE, **decoys)
    options = {"id": "locus", "sequence": "aa", "labels": "y", "clusters": "family"}
    version = split("in.tsv", "out", format=format, **options)
    files = {name: f"out/split_1/{name}.{format}" for name in ("train", "test")}
    tables = {name: version.partition(name) for name in files}
    for sides in (files, tables):
        assert grimm.import_split(**sides).proteins == version.proteins
        assert grimm.audit(**sides).shared_accessions == 0


def test_an_export_without_labels_reads_back():
    version = split(save(id=IDS, sequence=SEQUENCES), "out")
    assert grimm.import_split("out").proteins == version.proteins


def test_a_row_is_not_taken_for_a_comment(cli):
    text = Path(save(id=[f"#{id}" for id in IDS], seq=SEQUENCES, note=CLASSES)).read_text()
    Path("in.tsv").write_text(text + "# made by\tus\n")
    assert "comments, as on line 26" in cli("split", "in.tsv", *KFOLD, "-o", "out").err
    Path("in.tsv").write_text(text.replace("\tb\n", "\n", 1))
    assert "line 3: 2 cells where 3" in cli("split", "in.tsv", *KFOLD, "-o", "out", code=2).err


def test_a_label_file_may_name_only_its_labels():
    rows = "".join(f"{id}\t1.1.1.{n % 2},1.1.1.-\n" for n, id in enumerate(IDS))
    Path("y.tsv").write_text(
        f"## EC-numbers\n1.1.1.0\t1.1.1.1\t1.1.1.-\n## chain\tEC-numbers\n{rows}"
    )
    counts = split(save(id=IDS, sequence=SEQUENCES), labels="y.tsv").record.counts
    assert (counts.proteins, counts.labels) == (SIZE, 2)


@pytest.mark.parametrize(
    "top", ["!gaf-version: 2.2\n", "", "DB\tID\tx\tQualifier\tGO" + "\t" * 12 + "\n"]
)
def test_gaf_is_read_without_its_denials(cli, top):
    rows = [
        f"UniProtKB\t{id}\tG\t{qualifier}\tGO:000000{term}" + "\tx" * 10 + "\t\t\n"
        for id in IDS
        for qualifier, term in (("enables", 1), ("NOT|enables", 2))
    ]
    Path("y.gaf").write_text(top + "".join(rows))
    labels = ["--labels", "y.gaf", *(["--labels", "GO"] if "DB" in top else [])]
    ran = cli("split", save(id=IDS, sequence=SEQUENCES), *labels, *KFOLD, "-o", "out")
    assert "24 rows say NOT" in ran.err
    assert {row["Labels"] for row in exported("out")} == {"GO:0000001"}


def test_a_cluster_file_may_name_structures():
    names = [f"AF-{id}-F1-model_v4" for id in IDS]
    Path("c.tsv").write_text("".join(f"{names[n // 2]}\t{names[n]}\n" for n in range(SIZE)))
    assert split(save(id=IDS, sequence=SEQUENCES), clusters="c.tsv").record.counts.clusters == 12


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["950", "1,200", "2,500"], None),
        (["0.5", "1,25", "3"], None),
        (["0,5", "1,200", "\N{MINUS SIGN}3"], [0.5, 1.2, -3]),
        (["50%", "1e2", "+3"], [0.5, 100, 3]),
    ],
)
def test_truth_predictions_and_targets_read_numbers_alike(cells, numbers):
    written = save(id=IDS, sequence=SEQUENCES, y=cells * 8)
    plain = save("plain.tsv", id=IDS, y=(numbers or [1, 2, 3]) * 8)
    readings = (
        lambda: abs(split(written, target="y").table["target"].to_numpy() - numbers * 8).max(),
        lambda: grimm.evaluate(written, column="y", truth=plain, target="y").value("mae"),
        lambda: grimm.evaluate(plain, column="y", truth=written, target="y").value("mae"),
    )
    for error_of in readings:
        if numbers:
            assert error_of() == 0
        else:
            with pytest.raises(grimm.GrimmError, match=r"line 3: '1,2\d+' .* no thousands"):
                error_of()


def test_a_users_own_fold_column_is_not_taken_for_grimms():
    version = split(save(id=IDS, sequence=SEQUENCES, label=CLASSES, fold=[1, 1, 2] * 8))
    rows = version.partition("test", 1)
    rows = rows.append_column("prediction", rows["labels"])
    assert grimm.evaluate(rows, version=version, fold=1).value("accuracy") == 1
    stated = rows.drop_columns("fold").append_column("fold", [[2] * len(rows)])
    with pytest.raises(grimm.GrimmError, match="given for fold 2 are those that fold 1"):
        grimm.evaluate(stated, version=version)


def test_rows_that_nothing_tells_apart_are_not_scored():
    twins = save(
        sequence=[SEQUENCES[0], mutated(RNG, SEQUENCES[0], 1)], y=[1, 2], prediction=[1, 2]
    )
    with pytest.raises(grimm.GrimmError, match="line 3: this sequence has another value on line 2"):
        grimm.evaluate(twins, truth=twins, target="y")


def test_cafas_lines_of_text_are_counted_and_skipped(cli):
    Path("t.obo").write_text("[Term]\nid: GO:1\n\n[Term]\nid: GO:2\nis_a: GO:1\n")
    Path("calls.tsv").write_text("a\tGO:2\t0.9\na\tText\t0.4\tBinds, and more\nb\tGO:2\t0.9\n")
    truth = save(EntryID=["a", "b"], term=["GO:2"] * 2)
    ran = cli("evaluate", "calls.tsv", "--truth", truth, "--ontology", "t.obo", "--json")
    assert ran.json["fmax"] == 1
    assert "free text are left out: 1" in ran.err


def _families(count, members):
    rng = random.Random(1)
    return [
        {
            "id": f"p{family}_{member}",
            "sequence": "".join(rng.choices("ACDEFGHIKLMNPQRSTVWY", k=60)),
            "label": "ab"[family % 2],
            "cluster": f"f{family}",
        }
        for member in range(members)
        for family in range(count)
    ]


def test_clusters_that_were_not_brought_up_to_date_stop_a_chain():
    rows = _families(20, 3)
    first = grimm.split(pa.Table.from_pylist(rows[:40]))
    outdated = pa.Table.from_pylist([*rows[:40], *(row | {"cluster": ""} for row in rows[40:])])
    with pytest.raises(grimm.GrimmError, match="20 of 20 new rows have no id in 'cluster'"):
        grimm.split(outdated, previous=first)
    assert "20 proteins have no cluster id" in " ".join(grimm.split(outdated).record.notes)


def test_padding_makes_no_fragment_whole():
    rows = [row | {"label": f"c{n % 3}"} for n, row in enumerate(_families(45, 1))]
    for row in rows[:9]:
        row["sequence"] = row["sequence"][:20] + "X" * 40
    version = grimm.split(pa.Table.from_pylist(rows))
    for fold in range(1, 6):
        assert not any("X" in s for s in version.partition("test1", fold)["sequence"].to_pylist())


def test_uuids_are_text_and_an_index_of_labels_is_no_id():
    table = pa.Table.from_pylist(_families(20, 1))
    keys = [uuid.UUID(int=n) for n in range(20)]
    table = table.set_column(0, "id", pa.array([key.bytes for key in keys], pa.uuid()))
    table = table.replace_schema_metadata({"pandas": '{"index_columns": ["label"]}'})
    version = grimm.split(table, labels="label")
    assert version.rows["accession"].to_pylist() == [str(key) for key in keys]


def test_ids_in_place_of_sequences_point_to_the_lookup(cli):
    save(a=IDS, b=IDS[::-1], label=CLASSES)
    ran = cli("split", "in.tsv", "--sequence", "a", "--sequence", "b", "-o", "out", code=2)
    assert "line 2" in ran.err and "--lookup FILE" in ran.err


def test_labels_of_residues_are_not_called_sequences(cli):
    records = zip(IDS, CLASSES, SEQUENCES, strict=True)
    text = "".join(f">{i}|label={c}\n{s}\n{('HHHEEC' * 20)[: len(s)]}\n" for i, c, s in records)
    Path("in.fasta").write_text(text)
    ran = cli("split", "in.fasta", *KFOLD, "-o", "out")
    assert "'Residue labels'" in ran.err and "holds sequences" not in ran.out


def test_an_empty_validation_is_said(cli):
    save(id=IDS, sequence=SEQUENCES, label=FAMILIES)
    ran = cli("split", "in.tsv", "-o", "out")
    assert not grimm.load("./out").partition("validation", 1)
    assert "validation is empty" in ran.out


def project_with(**recipes):
    root = grimm.init("project")
    set_params(root, recipes=recipes, assessed=[])
    return root


@pytest.mark.parametrize("recipe", [{}, {"labels": "class"}])
def test_a_snapshot_as_a_release_keeps_its_target_beside_ec_numbers(recipe):
    columns = {"id": IDS, "sequence": SEQUENCES, "EC number": ["1.1.1.1", ""] * (SIZE // 2)}
    first = split(save(**columns, **{"class": CLASSES}), "first", labels="class")
    root = project_with(own={"protocol": "kfold", "folds": 2} | recipe)
    grimm.add_release("a", "first", drop_samples=True, project=root)
    grimm.repro(project=root)
    assert grimm.load("own", project=root).proteins["labels"] == first.proteins["labels"]


def test_a_chain_does_not_turn_to_ec_numbers_when_its_labels_are_missing():
    first = split(save(id=IDS, sequence=SEQUENCES, label=CLASSES))
    with pytest.raises(grimm.GrimmError, match="no 'label' column"):
        split(save(id=IDS, sequence=SEQUENCES, EC=["1.1.1.1"] * SIZE), previous=first)


def test_a_release_takes_the_ontology_of_the_one_before_for_every_recipe():
    Path("t.obo").write_text("[Term]\nid: GO:1\n\n[Term]\nid: GO:2\nis_a: GO:1\n")
    source = save(id=IDS, sequence=SEQUENCES, GO=["GO:1", "GO:2"] * (SIZE // 2))
    root = project_with(shuffled={"protocol": "random", "labels": "GO"})
    grimm.add_release("a", source, ontology="t.obo", drop_samples=True, project=root)
    grimm.add_release("b", source, project=root)
    grimm.repro(project=root)
    assert grimm.load("shuffled_b", project=root).record.label_kind == "ontology"


def test_a_release_may_drop_the_mask_only_if_it_says_so():
    labels = ["H" * 10 + "C" * (len(each) - 10) for each in SEQUENCES]
    mask = save("mask.tsv", id=IDS, mask=["0" + "1" * (len(each) - 1) for each in SEQUENCES])
    source = save(id=IDS, sequence=SEQUENCES, label=labels)
    root = project_with(own={"protocol": "kfold", "folds": 2})
    grimm.add_release("a", source, mask=mask, drop_samples=True, project=root)
    with pytest.raises(grimm.GrimmError, match="a had a mask"):
        grimm.add_release("b", source, project=root)
    grimm.add_release("b", source, mask="none", project=root)
    grimm.repro(project=root)
    assert grimm.load("own_b", project=root).table["target"].to_pylist() == labels


def test_a_split_without_an_open_set_is_imported_from_its_own_files():
    first = grimm.split(save(id=IDS, sequence=SEQUENCES, label=CLASSES), "first", folds=2)
    assert not len(first.partition("test2"))
    assert (grimm.import_split("first").partitions == first.partitions).all()


def test_a_cluster_s_number_is_the_same_with_a_decimal_point():
    clusters = [f"{n // 2}{'.0' * (n % 2)}" for n in range(SIZE)]
    version = split(save(id=IDS, sequence=SEQUENCES, label=CLASSES, cluster=clusters))
    assert version.table["cluster"].to_pylist() == [str(n // 2) for n in range(SIZE)]


def test_per_label_without_cluster_ids_is_always_clustered_by_identity():
    rows, options = {"id": IDS, "sequence": SEQUENCES, "label": CLASSES}, {"protocol": "per-label"}
    first = split(save(**rows, cluster=FAMILIES), **options)
    assert split(save(**rows, cluster=FAMILIES), previous=first, **options).record.engine is None
    links = pa.table({"a": IDS[:1], "b": IDS[1:2]})
    for given in ({"links": links}, {"previous": first, "clusters": "none"}):
        assert split(save(**rows), **options, **given).record.recipe.identity == 0.5


@pytest.mark.parametrize(
    ("protocol", "name"), [("kfold", "AF-{}-F1-model_v4.pdb"), ("per-label", "{}")]
)
def test_a_link_to_a_deleted_entry_keeps_its_relative_out_of_the_tests(protocol, name):
    def rows(prefix, sequences, family):
        ids, clusters = [prefix + id for id in IDS], [family + id for id in IDS]
        return pa.table({"id": ids, "sequence": sequences, "label": CLASSES, "cluster": clusters})

    old, new = rows("old", SEQUENCES, "a"), rows("new", OTHERS, "b")
    # Under per-label, a copy of the deleted entry must not hide it.
    kept = rows("kept", SEQUENCES if protocol == "per-label" else [s[::-1] for s in OTHERS], "a")
    pairs = [*zip(old["id"].to_pylist(), new["id"].to_pylist(), strict=True), ("keptp00",) * 2]
    links = pa.Table.from_pylist([{"a": name.format(a), "b": name.format(b)} for a, b in pairs])
    first = split(pa.concat_tables([old, kept]), links=links, protocol=protocol, identity=None)
    second = split(pa.concat_tables([new, kept]), links=links, protocol=protocol, previous=first)
    for fold in (1, 2):
        trained, still = (
            {
                id[3:]
                for id in version.partition("train", fold)["accession"].to_pylist()
                if id[:3] == p
            }
            for version, p in ((first, "old"), (second, "new"))
        )
        assert trained and trained <= still


TERMS = "[Term]\nid: GO:1\n\n[Term]\nid: GO:2\nis_a: GO:1\n\n[Term]\nid: GO:3\nis_a: GO:{}\n"
TWO_FOLDS = {"protocol": "kfold", "folds": 2}


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"topt": [n / 7 for n in range(SIZE)]}, {"target": "topt"}),
        ({"Entry": IDS, "Labels": FAMILIES, "y": CLASSES}, {"labels": "y", "id": "none"}),
        ({"a": [0, 1, ""] * 8, "b": [0, 1] * 12}, {"labels": ["a", "b"]}),
    ],
)
def test_a_snapshot_becomes_a_release_with_its_target_and_no_more_columns(columns, options):
    first = split(save(sequence=SEQUENCES, **columns), "first", **options)
    root = project_with(own=TWO_FOLDS)
    grimm.add_release("a", "first", drop_samples=True, project=root)
    grimm.repro(project=root)
    second = grimm.load("own", project=root)
    assert second.table["target"].to_pylist() == first.table["target"].to_pylist()
    assert second.columns.num_columns == first.columns.num_columns


def test_a_snapshot_s_ontology_is_neither_replaced_nor_lost_in_silence():
    source = save(id=IDS, sequence=SEQUENCES, GO=["GO:2", "GO:3"] * (SIZE // 2))
    Path("t.obo").write_text(TERMS.format(1))
    split(source, "first", ontology="t.obo")
    split(source, "first", ontology="t.obo")
    Path("t.obo").write_text(TERMS.format(2))
    with pytest.raises(grimm.GrimmError, match=r"would lose or change its parents\.tsv"):
        split(source, "first", ontology="t.obo")
    root = project_with(own=TWO_FOLDS | {"fresh": True})
    with pytest.raises(grimm.GrimmError, match="for plain classes"):
        grimm.add_release("a", "first", drop_samples=True, project=root)


def test_the_rows_of_a_continued_snapshot_are_not_new_in_the_first_release():
    rows = {"id": IDS, "sequence": SEQUENCES, "label": CLASSES}
    old = save("old.tsv", **{name: cells[:16] for name, cells in rows.items()})
    grimm.split(old, "first", test_where="id >= 'p14'")
    root = project_with(own={"test_where": "first_release = 'b'"})
    grimm.add_release("b", save(**rows), previous="first", drop_samples=True, project=root)
    grimm.repro(project=root)
    assert grimm.load("own", project=root).partition("test")["accession"].to_pylist() == IDS[16:]


def test_a_version_is_not_exported_under_terms_that_were_edited_since():
    root, source = project_with(own=TWO_FOLDS), save(id=IDS, sequence=SEQUENCES, label=CLASSES)
    grimm.add_release("a", source, license="CC0-1.0", drop_samples=True, project=root)
    grimm.repro(project=root)
    params = root / "params.yaml"
    params.write_text(params.read_text().replace("CC0-1.0", "MIT"))
    with pytest.raises(grimm.GrimmError, match="before its licence changed"):
        grimm.export("own", "out", project=root)
    grimm.repro(project=root)
    assert grimm.load("own", project=root).record.release.license == "mit"
