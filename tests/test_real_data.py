"""The product on the real data beside the checkout, judged by the checker that comes with it."""

import csv
import gzip
import json
import re
import subprocess
import sys

import pytest

import grimm

RELEASES = ["2015_04", "2016_05", "2019_09", "2025_04"]


@pytest.fixture(scope="module")
def check(shared):
    def run(folder, table, *options, code=0):
        checker = shared.parent / "tools" / "check_split.py"
        command = [sys.executable, checker, folder, "--input", table, *options]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return run


@pytest.fixture(scope="module")
def archaea(shared, tmp_path_factory):
    folder, previous = tmp_path_factory.mktemp("archaea"), None
    for release in RELEASES:
        table = shared / "archaea" / f"{release}.tsv.gz"
        grimm.split(table, folder / release, identity=None, previous=previous)
        previous = folder / release
    return folder


def test_the_whole_table_meets_the_coverage_targets(shared):
    counts = grimm.split(shared / "swissprot_2014_01.tsv.gz", identity=None).record.counts
    # A label whose only spare clusters are fragments is not tested.
    assert counts.label_coverage["test1"] >= 0.96
    assert counts.label_coverage["validation"] >= 0.93
    assert all(f["train"] >= 0.77 * 202_030 and "excluded" not in f for f in counts.folds)


@pytest.mark.parametrize("step", [1, 2, 3])
def test_the_chain_keeps_its_promises_to_every_earlier_version(shared, check, archaea, step):
    table = shared / "archaea" / f"{RELEASES[step]}.tsv.gz"
    for earlier in RELEASES[:step]:
        figures = check(archaea / RELEASES[step], table, "--previous", archaea / earlier)
        assert figures["still_held_out"] >= 0.98
        assert figures["label_coverage"]["test1"] >= 0.92


def test_diff_agrees_with_the_checker(cli, shared, check, archaea, tmp_path):
    table, old = shared / "archaea" / "2025_04.tsv.gz", archaea / "2019_09"
    counts = cli("diff", old, archaea / "2025_04", "--json").json["proteins"]
    changes = ("added", "removed", "relabelled", "sequence_changed")
    assert [counts[change] for change in changes] == [235, 16, 61, 6]
    cli("split", table, "-o", tmp_path / "fresh", "--identity", "none")
    expected = check(tmp_path / "fresh", table, "--previous", old, code=1)["contaminated"]
    assert cli("diff", old, tmp_path / "fresh", "--json").json["contaminated"] == expected


def test_moves_into_class_7_are_renumberings(shared, archaea):
    enzyme = shared / "enzyme" / "enzyme_2021-09.dat.gz"
    rows = grimm.diff(archaea / "2016_05", archaea / "2019_09", enzyme=enzyme).rows().to_pylist()
    into_7 = [r for r in rows if r["change"].startswith("re") and (r["after"] or "")[:2] == "7."]
    assert sum(row["change"] == "renumbered" for row in into_7) == 16
    # ENZYME lists no transfer from 3.6.1.1, which still exists.
    assert [row["before"] for row in into_7 if row["change"] == "relabelled"] == ["3.6.1.1"]


@pytest.fixture(scope="module")
def transferases(shared, tmp_path_factory):
    """One class of enzymes and its exact pairs, which is quick to search exhaustively."""
    folder = tmp_path_factory.mktemp("transferases")
    with gzip.open(shared / "archaea" / "2025_04.tsv.gz", "rt") as file:
        header, *lines = file
    column = header.split("\t").index("EC number")
    lines = [line for line in lines if line.split("\t")[column].startswith("2.")]
    (folder / "table.tsv").write_text("".join([header, *lines]))
    kept = {line.split("\t")[0] for line in lines}
    header, *lines = (shared / "archaea" / "2025_04.pairs.tsv").read_text().splitlines(True)
    lines = [line for line in lines if kept.issuperset(line.split("\t")[:2])]
    (folder / "pairs.tsv").write_text("".join([header, *lines]))
    return folder / "table.tsv", folder / "pairs.tsv"


@pytest.mark.parametrize("identity", [0.3, 0.5, 0.7, 0.9])
def test_the_bound_holds_against_exact_alignments(transferases, check, tmp_path, identity):
    table, pairs = transferases
    with pairs.open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if float(row["bits"]) >= 50]
    links = [(row["a"], row["b"]) for row in rows if float(row["identity"]) > identity]
    assert len(links) > 30
    for protocol in ("strict", "kfold"):
        settings = {"clusters": "none", "identity": identity, "protocol": protocol}
        version = grimm.split(table, tmp_path / protocol, **settings)
        options = ["--pairs", pairs, "--identity", identity, "--protocol", protocol]
        assert "excluded" not in check(tmp_path / protocol, table, *options)["share"]
    counts = version.record.counts
    assert all(0.18 <= fold["test"] / counts.proteins <= 0.22 for fold in counts.folds)

    cluster = {row["accession"]: row["cluster"] for row in version.proteins.to_pylist()}
    assert [(a, b) for a, b in links if cluster[a] != cluster[b]] == []
    # GRIMM may link a few more, since among equally good alignments it takes the most identical.
    expected = {accession: {accession} for accession in cluster}
    for a, b in links:
        both = expected[a] | expected[b]
        expected |= dict.fromkeys(both, both)
    components = len({min(members) for members in expected.values()})
    assert 0.98 * components <= counts.clusters <= components


def test_held_out_peptides_have_no_near_copy_in_train(cli, shared, tmp_path):
    with gzip.open(shared / "peptides" / "antiviral.csv.gz", "rt") as file:
        (tmp_path / "half.csv").write_text("".join(list(file)[::2]))
    cli("split", tmp_path / "half.csv", "-o", tmp_path / "out", "--labels", "Y")
    judge = [sys.executable, shared.parent / "tools" / "near_peptides.py", tmp_path / "out"]
    found = json.loads(subprocess.run(judge, capture_output=True, check=True).stdout)
    assert found["with_a_near_copy"] <= 0.01 * found["held_out"]
    assert found["held_out"] > 300


@pytest.mark.parametrize(
    "name", ["yeast/2018.tab.gz", "yeast/2023.tsv.gz", "external/split10.csv.gz",
             "external/grimm_v1_aa_split1_test2.csv"]
)  # fmt: skip
def test_real_tables_are_read_as_the_csv_module_reads_them(shared, name):
    expected = {}
    with (gzip.open if name.endswith(".gz") else open)(shared / name, "rt") as text:
        for row in csv.DictReader(text, delimiter="\t"):
            for ec in re.findall(r"\d+\.\d+\.\d+\.n?\d+", row["EC number"]):
                expected.setdefault((row["Entry"], row["Sequence"]), set()).add(ec)
    rows = grimm.split(shared / name, clusters="none", identity=None).proteins.to_pylist()
    assert {(row["accession"], row["sequence"]): set(row["labels"]) for row in rows} == expected


@pytest.mark.parametrize("name", ["mmseqs_metl_0.5_cluster.tsv", "foldseek_metl_0.5_cluster.tsv"])
def test_real_cluster_files_are_read(shared, name):
    folder = shared / "clusters"
    settings = {"protocol": "kfold", "identity": None, "clusters": folder / name}
    version = grimm.split(folder / "metl_all_seqs.fasta", **settings)
    pairs = [line.split() for line in (folder / name).read_text().splitlines()]
    cluster = dict(
        zip(*(version.proteins[c].to_pylist() for c in ("accession", "cluster")), strict=True)
    )
    assert cluster == {member: representative for representative, member in pairs}


@pytest.mark.parametrize(
    ("name", "missing"),
    [("khader_uniprot.xlsx", "EC number"), ("uniprot_KphGS115.csv", "Sequence"),
     ("price_et_al_table_s12.csv", "EC number")],
)  # fmt: skip
def test_messy_files_get_the_name_of_the_missing_column(cli, shared, tmp_path, name, missing):
    ran = cli("split", shared / "messy" / name, "-o", tmp_path / "out", code=2)
    assert name in ran.err
    assert f"'{missing}' column" in ran.err
