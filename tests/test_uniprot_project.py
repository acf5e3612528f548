"""From a UniProt release's name to the benchmark, against servers on loopback."""

import json
import os
import shutil
import signal
import subprocess
from dataclasses import replace

import pytest
from projects import dvc, file_bytes, set_params
from proteins import folds_of, read_rows
from servers import (
    Entry,
    MockServers,
    back_translate,
    flat_file,
    generated_entries,
    idmapping_selected,
)

import grimm

FIRST = generated_entries(80)
RENUMBERED = {FIRST[0].ec: ["7.1.1.1"]}


def next_release():
    entries = [replace(e, ec="7.1.1.1") if e.ec in RENUMBERED else e for e in FIRST[:-1]]
    entries[20] = replace(entries[20], secondary=(FIRST[-1].accession,))
    partial, differs, missing = entries[30:33]
    entries[30] = replace(
        partial, coding={"AAA00001.1": back_translate(partial.sequence[5:40])[:-3]}
    )
    entries[31] = replace(differs, coding={"AAA00002.1": back_translate("MKWVHHHKKKYY")})
    entries[32] = replace(missing, coding={"AAA00003.1": None})
    # Entries of other clusters that cite one coding sequence.
    for place in range(40, 60, 2):
        entries[place] = replace(entries[place], coding=entries[place].coding | FIRST[40].coding)
    new = enumerate(generated_entries(6, seed=1))
    return entries + [Entry(f"Q0000{n}", entry.sequence, ec="1.2.3.4") for n, entry in new]


@pytest.fixture
def servers():
    with MockServers() as mock:
        mock.publish("2025_01", FIRST)
        yield mock


@pytest.fixture
def empty_project(servers, tmp_path, monkeypatch):
    """A new project that knows the servers, with one recipe to keep the builds short."""
    root = grimm.init(tmp_path / "project")
    monkeypatch.chdir(root)
    monkeypatch.setenv("GRIMM_CACHE", str(tmp_path / "cache"))
    set_params(root, servers=servers.settings | {"retries": 4}, recipes={"ec": {}}, assessed=[])
    return root


def test_two_releases_a_diff_and_a_nucleotide_export(cli, servers, empty_project, tmp_path):
    root = empty_project
    assert "will download" in cli("add-release", "current", "--drop-samples").err
    stall = servers.fault("uniprot_sprot.dat.gz", "stall")
    with subprocess.Popen(["dvc", "repro", "-q"], process_group=0) as build:
        assert stall.reached.wait(60)
        os.killpg(build.pid, signal.SIGKILL)
    servers.fault("/uniprot/", 503, times=1000)
    servers.job_faults = ["short", "failed", "empty", "crashed", "short", "lost"]
    dvc(root, "repro")
    assert not servers.job_faults and servers.asked("/mirror/")
    servers.faults.clear()
    kept = file_bytes(root / "data" / "downloads")
    (tmp_path / "first.dat").write_bytes(flat_file(FIRST))
    mapping = tmp_path / "idmapping_selected.tab"
    mapping.write_bytes(idmapping_selected(FIRST))
    assert grimm.load("ec").digest == grimm.split(tmp_path / "first.dat", uniref=mapping).digest

    servers.publish("2025_02", next_release(), RENUMBERED)
    cli("add-release", "current")
    shutil.rmtree(root / "data" / "downloads")
    dvc(root, "repro")
    assert kept.items() < file_bytes(root / "data" / "downloads").items()
    summary = cli("diff", "ec_2025_01", "ec_2025_02", "--json").json
    assert summary["contaminated"] == 0
    assert {name: count for name, count in summary["proteins"].items() if count} == {
        "added": 6,
        "removed": 1,
        "merged": 1,
        "renumbered": 10,
    }
    changes = "SELECT change, reason FROM diff('ec_2025_01', 'ec') WHERE fold IS NULL"
    assert {tuple(row.values()) for row in grimm.sql(changes).to_pylist()} == {
        ("added", None),
        ("removed", "merged"),
        ("renumbered", None),
    }
    assert len(grimm.sql("FROM ec.new_proteins")) == 6
    assert "Enzyme 7.1.1.1" in cli("show", FIRST[0].ec).out

    for format in ("fasta", "parquet", "tsv"):
        said = cli(
            "export", "ec", "-o", tmp_path / "dna", "--molecule", "nucleotide", "--format", format
        )
        assert "differs 10, matches 82, missing 1, partial 1" in said.out
        cli("verify", tmp_path / "dna")
    for number, fold in enumerate(folds_of(grimm.load("ec")), 1):
        places = {}
        for file in (tmp_path / "dna" / f"split_{number}").iterdir():
            view = f"FROM ec.nucleotide_{file.stem} WHERE fold = {number} ORDER BY 2, 3"
            assert [row["Sequence"] for row in read_rows(file)] == grimm.sql(view)[
                "sequence"
            ].to_pylist()
            for row in read_rows(file):
                if file.stem != "excluded":
                    assert fold[row["Entry"]] == file.stem
                    assert places.setdefault(row["Sequence"], file.stem) == file.stem
    pins = json.loads((root / "pins.json").read_text())
    assert pins["ec_2025_02 in nucleotides"] == grimm.load(tmp_path / "dna").digest
    (root / "pins.json").write_text(json.dumps(pins | {"ec_2025_02 in nucleotides": "0" * 64}))
    assert "in nucleotides was published" in cli("stage", "coding", "2025_02", code=1).err
    assert "holds the coding nucleotides" in cli("diff", tmp_path / "dna", "ec", code=2).err


def test_a_past_release_is_clustered_by_identity_and_needs_no_ena(cli, servers, empty_project):
    servers.publish("2025_02", next_release())
    set_params(empty_project, recipes={"published": {"protocol": "per-label"}})
    assert "no release 2026_01" in cli("add-release", "2026_01", code=2).err
    cli("add-release", "2025_01", "--drop-samples")
    servers.fault("/ena", 500, times=1000)
    assert "returns no coding sequences" in dvc(empty_project, "repro", ok=False)
    assert len(grimm.sql("FROM published.train"))
    record = grimm.load("published").record
    assert (record.counts.clusters, record.recipe.identity) == (80, 0.5)
    assert "identity" in record.release.notes[0]
    assert not servers.asked("idmapping")


def test_check_servers(cli, servers, empty_project):
    assert "FAILED" in cli("check-servers", code=1).out
    servers.publish_past("2024_01", servers.files[next(n for n in servers.files if "dat.gz" in n)])
    assert "FAILED" not in cli("check-servers").out


@pytest.mark.parametrize(
    ("options", "kept", "reason"),
    [
        (["--taxon", "prokaryotes"], 3, "another taxon"),
        (["--taxon", "Archaea", "--taxon", "9606"], 2, "another taxon"),
        (["--no-fragments"], 3, "a fragment"),
        (["--experimental-only"], 2, "no complete EC number with experimental evidence"),
        (["--max-length", "5"], 3, "too long a sequence"),
    ],
)
def test_filters_on_a_flat_file(cli, tmp_path, options, kept, reason):
    entries = [
        Entry("P00001", "MKWVH", ec="1.1.1.1", experimental=True),
        Entry("P00002", "ACDEF", ec="1.1.1.1", fragment=True, experimental=True),
        Entry("P00003", "GILNP", ec="1.1.1.1", lineage="Archaea; Thermococci", experimental=False),
        Entry(
            "P00004", "QRSTYY", ec="1.1.1.1", lineage="Eukaryota", taxon=9606, experimental=False
        ),
    ]
    (tmp_path / "in.dat").write_bytes(flat_file(entries))
    options = ["-o", tmp_path / "out", "--json", *options]
    counts = cli("split", tmp_path / "in.dat", *options).json["counts"]
    assert (counts["proteins"], counts["dropped"]) == (kept, {reason: 4 - kept})
