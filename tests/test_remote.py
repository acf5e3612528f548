import gzip
import json
import subprocess
import sys
import time
from dataclasses import replace
from itertools import pairwise

import pyarrow as pa
import pytest
from grimm.schemas.params import Download, Servers
from pydantic import ValidationError
from servers import (
    PAGE,
    Entry,
    MockServers,
    flat_file,
    generated_entries,
    idmapping_selected,
)

from grimm.base.errors import GrimmError
from grimm.base.files import cache_folder
from grimm.remote import (
    check_servers,
    current_release,
    ena,
    fetch_coding_sequences,
    fetch_release,
    uniref,
)
from grimm.sources.coding import read_coding
from grimm.sources.enzyme import read_enzyme
from grimm.sources.flatfile import read_flat_file
from grimm.sources.idmapping import read_uniref

ENTRIES = [*generated_entries(20), Entry("P83570", "GW"), Entry("Q00001", "MKL" * 9, "1.1.-.-")]
NEXT = [replace(entry, cluster="Q99999") for entry in ENTRIES] + generated_entries(22)[20:]
IDS = sorted(min(entry.coding) for entry in ENTRIES[:20])
FLAT = "uniprot_sprot.dat.gz"


@pytest.fixture
def mock(tmp_path, monkeypatch):
    monkeypatch.setenv("GRIMM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(ena, "REQUESTS_PER_SECOND", 10_000)
    with MockServers() as mock:
        mock.publish("2025_03", ENTRIES)
        # One server and one job at a time, so that a fault meets a known request.
        mock.servers = mock.servers.model_copy(update={"uniprot_mirrors": [], "jobs_at_once": 1})
        yield mock


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "download"


@pytest.fixture
def fetch(mock, folder):
    def fetch(name="2025_03", folder=folder, servers=mock.servers, **download):
        """Both stages. The summary's files include the coding sequences, if there are any."""
        fetch_release(name, folder, Download(**download), servers)
        summary = json.loads((folder / "download.json").read_text())
        coding = fetch_coding_sequences(name, folder, folder / "ena", Download(**download), servers)
        if coding:
            summary["files"]["coding"] = str(coding.relative_to(folder))
        return summary

    return fetch


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def clusters(folder, summary):
    accessions = pa.array([entry.accession for entry in NEXT])
    table = read_uniref(folder / summary["files"]["uniref"], accessions)
    return dict(zip(table["accession"].to_pylist(), table["uniref50"].to_pylist(), strict=True))


def coding_ids(folder, summary):
    text = gzip.decompress((folder / summary["files"]["coding"]).read_bytes()).decode()
    return [line[1:] for line in text.splitlines() if line.startswith(">")]


def test_current_release(mock, fetch, folder, monkeypatch):
    monkeypatch.setattr(uniref, "IDS_PER_JOB", 8)
    assert current_release(mock.servers) == "2025_03"
    summary = fetch()
    paths = {part: folder / name for part, name in summary["files"].items()}
    proteins = read_flat_file(paths["proteins"])
    assert proteins["sequence"].to_pylist() == [entry.sequence for entry in ENTRIES]
    assert clusters(folder, summary) == {e.accession: e.uniref.get("UniRef50", "") for e in ENTRIES}
    assert len(mock.asked("/idmapping/run")) == 9
    assert read_enzyme(paths["enzyme"])["ec"].to_pylist() == ["1.1.1.1", "2.1.1.2"]
    statuses = read_coding(paths["coding"], proteins)["status"].to_pylist()
    assert statuses == ["matches"] * 20 + ["missing"] * 2
    assert "2025_03" in summary["clusters"] and str(folder.parent) not in str(summary)
    assert len(coding_ids(folder, fetch(coding="all"))) == 22


def test_real_files(mock, fetch, folder, shared):
    flat = shared / "flat/entries_2025.dat.gz"
    proteins = read_flat_file(flat)
    entries = [Entry(row["accession"], row["sequence"]) for row in proteins.to_pylist()]
    mock.publish("2018_11", entries, flat=gzip.decompress(flat.read_bytes()))
    complete = "/uniprot/current_release/knowledgebase/complete"
    mock.files[f"{complete}/reldate.txt"] = (shared / "uniprot/reldate.txt").read_bytes()
    enzyme = (shared / "enzyme/enzyme_2021-09.dat.gz").read_bytes()
    mock.files["/enzyme/enzyme.dat"] = gzip.decompress(enzyme)
    summary = fetch("2018_11", coding="none")
    assert read_flat_file(folder / FLAT).equals(proteins)
    assert summary["sources"]["enzyme"]["version"] == "29-Sep-2021"

    mock.fault("/ena", (shared / "ena/ena_cds_arabidopsis_100.fasta").read_bytes())
    assert ("ENA", True) in [check[:2] for check in check_servers(mock.servers)]
    mock.publish("2024_01", ENTRIES)
    mock.files[f"{complete}/RELEASE.metalink"] = (shared / "uniprot/RELEASE.metalink").read_bytes()
    with pytest.raises(GrimmError, match=f"lists no size and MD5 for {FLAT}"):
        fetch("2024_01", folder.with_name("other"))


def test_a_complete_folder_needs_no_server_and_loses_nothing(mock, fetch, folder):
    fetch()
    before = contents(folder)
    mock.publish("2025_04", NEXT)
    mock.requests.clear()
    summary = fetch(uniref="none", coding="none", enzyme=False)
    assert list(summary["files"]) == ["proteins"] and "No UniRef ids" in summary["clusters"]
    fetch()
    assert contents(folder) == before and not mock.requests
    with pytest.raises(GrimmError, match="holds release 2025_03, not 2025_04"):
        fetch("2025_04")


@pytest.mark.parametrize(
    ("name", "message"), [("uniref.tsv.gz", "changed"), ("sources.json", "dam")]
)
def test_a_damaged_folder_is_not_overwritten(fetch, folder, name, message):
    fetch()
    (folder / name).write_text("edited")
    before = contents(folder)
    with pytest.raises(GrimmError, match=message):
        fetch()
    assert contents(folder) == before


def test_coding_sequences_in_the_download_folder_stay_in_use(mock, fetch, folder):
    """GRIMM 0.1 kept them there."""
    name = "coding_enzymes.fasta.gz"
    fetch()
    ledgers = [
        json.loads((place / "sources.json").read_text()) for place in (folder, folder / "ena")
    ]
    (folder / "sources.json").write_text(json.dumps(ledgers[0] | ledgers[1]))
    (folder / "ena" / name).rename(folder / name)
    mock.requests.clear()
    summary = fetch()
    assert summary["files"]["coding"] == name and "coding" in summary["sources"]
    assert not mock.requests


def test_the_mapping_outlasts_a_later_failure(mock, fetch, folder):
    mock.fault("/enzyme", 503, times=3)
    with pytest.raises(GrimmError, match="HTTP 503"):
        fetch()
    assert not (folder / "download.json").exists()
    mock.publish("2025_04", NEXT)
    assert clusters(folder, fetch())["P00001"] == "UniRef50_P00000"


def test_a_damaged_cached_job_is_run_again(fetch, folder, tmp_path):
    expected = clusters(folder, fetch())
    for cached in (cache_folder() / "uniref").iterdir():
        cached.write_bytes(cached.read_bytes()[:50])
    assert clusters(tmp_path / "again", fetch("2025_03", tmp_path / "again")) == expected


def test_past_release(mock, fetch, folder):
    mock.publish("2025_04", NEXT)
    with pytest.raises(GrimmError, match=r"on release 2025_04.*downloads.2025_03.uniref.*'none'"):
        fetch()
    assert not contents(folder)
    summary = fetch(uniref="none")
    assert gzip.decompress((folder / FLAT).read_bytes()) == flat_file(ENTRIES)
    assert "previous_releases" in summary["sources"]["proteins"]["url"]
    with pytest.raises(GrimmError, match="on release 2025_04"):
        fetch()
    assert not mock.asked("/idmapping") and "uniref" not in summary["files"]


def test_old_releases_have_no_metalink(mock, fetch, folder):
    for name in ("2013_01", "2020_01"):
        mock.publish_past(name, gzip.compress(flat_file(ENTRIES)))
    mock.fault("metalink", 404, times=2)
    with pytest.raises(GrimmError, match="has no release 2020_01"):
        fetch("2020_01", uniref="none")
    mock.fault("tar.gz", "drop")
    assert "md5" not in fetch("2013_01", uniref="none")["sources"]["proteins"]
    assert len(read_flat_file(folder / FLAT)) == len(ENTRIES)


@pytest.mark.parametrize(
    ("name", "message"),
    [("2025_04", "has no 2025_04 yet"), ("2019_05", "such as 2019_01"), ("../x", "not the name")],
)
def test_unknown_releases(fetch, folder, name, message):
    with pytest.raises(GrimmError, match=message):
        fetch(name, uniref="none")
    assert not contents(folder)


def test_mapping_file(mock, fetch, folder, tmp_path):
    path = tmp_path / "idmapping_selected.tab"
    with pytest.raises(GrimmError, match=r"idmapping_selected\.tab: cannot be read"):
        fetch(uniref=str(path))
    assert not mock.requests
    from_service = fetch()
    path.write_bytes(idmapping_selected(NEXT))
    summary = fetch(uniref=str(path))
    assert set(clusters(folder, summary).values()) == {"UniRef50_Q99999", ""}
    assert len(clusters(folder, summary)) == len(ENTRIES)
    assert path.name in summary["clusters"] and str(tmp_path) not in str(summary)
    path.unlink()
    assert fetch(uniref=str(path)) == summary
    path.write_bytes(idmapping_selected(ENTRIES[:1]))
    with pytest.raises(GrimmError, match="maps only 1 of the 22 entries"):
        fetch(uniref=str(path))
    path.write_bytes(idmapping_selected(ENTRIES[:12]))
    summary = fetch(uniref=str(path))
    assert clusters(folder, summary)["P00000"] == "UniRef50_P00000"
    assert summary["sources"]["uniref"]["mapped"] == "12 of 22"
    path.unlink()
    with pytest.raises(GrimmError, match="several files of that name"):
        fetch(uniref=str(path))
    assert fetch() == from_service


PASSING = [
    *((path, "drop") for path in ("reldate", "metalink", FLAT, "/stream", "/ena", "/enzyme")),
    *((path, "html") for path in ("reldate", FLAT, "/search", "/run", "/status", "/ena")),
    *((path, "error sentence") for path in ("/stream", "/ena")),
    *((path, "short") for path in (FLAT, "/stream", "/enzyme")),
    *((path, 503) for path in (FLAT, "/run", "/results")),
    *((path, 429) for path in ("/stream", "/ena")),
    (FLAT, PAGE),
    (FLAT, "gzip encoding"),
]


def test_passing_faults_leave_no_trace(mock, fetch, folder, tmp_path, monkeypatch):
    fetch()
    faults = [mock.fault(*fault) for fault in PASSING]
    monkeypatch.setenv("GRIMM_CACHE", str(tmp_path / "other cache"))
    fetch(folder=tmp_path / "again", servers=mock.servers.model_copy(update={"retries": 5}))
    assert contents(tmp_path / "again") == contents(folder)
    assert all(fault.reached.is_set() for fault in faults)


@pytest.mark.parametrize(
    ("path", "kind", "message", "part"),
    [
        ("reldate", b"moved", "names no Swiss-Prot release", FLAT),
        ("metalink", b"moved", "not XML", FLAT),
        (FLAT, "html", "web page", FLAT),
        (FLAT, PAGE, "but the metalink lists", FLAT),
        (FLAT, "corrupt", "has MD5", FLAT),
        (FLAT, 403, "HTTP 403", FLAT),
        ("/run", 400, "HTTP 400.*Something went wrong", "uniref"),
        ("/status", 500, "HTTP 500", "uniref"),
        ("/status", b'{"jobStatus": "ERROR"}', "ended as ERROR", "uniref"),
        ("/stream", "error sentence", "broke off with an error", "uniref"),
        ("/stream", "short", "got 20 rows of 21", "uniref"),
        ("/stream", b"From\tTo\nP00001\tYWHAB\n", "not a table of", "uniref"),
        ("/enzyme", "short", "/enzyme.dat, line .* truncated", "enzyme"),
        ("/ena", b"", "returns no coding sequences", "coding"),
        ("/ena", 404, "returns no coding sequences", "coding"),
        ("/ena", b">AAA00001.1\nAT", "cut short", "coding"),
        ("/ena", b"Invalid", "not FASTA", "coding"),
    ],
)
def test_lasting_faults_store_nothing(mock, fetch, folder, path, kind, message, part):
    mock.fault(path, kind, times=1000)
    with pytest.raises(GrimmError, match=message):
        fetch()
    assert not [name for name in contents(folder) if part in name]
    assert (folder / "download.json").exists() == (part == "coding")
    # Each of three mapping jobs is asked three times, and once more if it was still running.
    assert len(mock.asked(path)) <= {"/ena": 10, "/status": 12, "/stream": 9}.get(path, 4)
    mock.faults.clear()
    assert len(fetch()["files"]) == 4


def test_time_outs(mock, fetch):
    servers = mock.servers.model_copy(update={"timeout": 0.05, "retries": 0})
    mock.fault("reldate", "silence")
    with pytest.raises(GrimmError, match=r"no answer for 0\.05 s"):
        current_release(servers)
    mock.fault("/status", b'{"jobStatus": "RUNNING"}', times=1000)
    with pytest.raises(GrimmError, match="the job is not done"):
        fetch(servers=mock.servers.model_copy(update={"job_timeout": 0.01}))


def test_a_busy_server_is_given_the_time_it_asks_for(mock):
    mock.fault("reldate", "retry after")
    assert current_release(mock.servers) == "2025_03"
    assert mock.requests[1][2] - mock.requests[0][2] >= 1


def test_a_download_that_advances_uses_no_retries(mock, fetch):
    mock.fault(FLAT, "drop", times=6)
    mock.fault(FLAT, "no range")
    fetch(servers=mock.servers.model_copy(update={"retries": 0}))
    starts = [int(asked[6:-1]) for path, asked, _ in mock.requests if FLAT in path and asked]
    assert len(starts) == 6 and starts == sorted(set(starts))


@pytest.mark.parametrize(("path", "skip"), [("metalink", 0), (FLAT, 0), ("reldate", 2)])
def test_the_release_changes_during_the_download(mock, fetch, folder, tmp_path, path, skip):
    mock.fault(path, lambda: mock.publish("2025_04", NEXT), skip=skip)
    with pytest.raises(GrimmError, match="2025_04"):
        fetch()
    assert not contents(folder) and not list(tmp_path.rglob("*.part"))


@pytest.mark.parametrize("path", ["/search", "/run", "/stream"])
def test_the_service_is_on_another_release(mock, fetch, folder, path):
    mock.fault(path, lambda: setattr(mock, "rest_release", "2025_04"), skip=int(path != "/search"))
    with pytest.raises(GrimmError, match="rest is on release 2025_04"):
        fetch()
    assert "uniref.tsv.gz" not in contents(folder)


def test_a_mapping_with_gaps_is_not_kept(mock, fetch):
    mock.uniref.clear()
    with pytest.raises(GrimmError, match="for only 0 of 21"):
        fetch()


def test_ena_batches_and_cache(mock, fetch, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(ena, "IDS_PER_REQUEST", 8)
    mock.bad_ids.add(IDS[2])
    del mock.coding[IDS[9]]
    mock.coding[IDS[10].replace(".1", ".2")] = mock.coding.pop(IDS[10])
    mock.fault(f"/fasta/{IDS[16]}", b"")
    lacking = {IDS[2], IDS[9], IDS[10]}
    assert coding_ids(folder, fetch()) == sorted(set(IDS) - lacking)

    mock.publish("2025_04", NEXT)
    mock.bad_ids.clear()
    mock.requests.clear()
    assert len(coding_ids(tmp_path / "next", fetch("2025_04", tmp_path / "next"))) == 22
    (asked,) = mock.asked("/ena")
    assert set(asked.split("/")[-1].split(",")) == lacking | {min(e.coding) for e in NEXT[-2:]}


def test_an_outage_is_not_taken_for_missing_sequences(mock, fetch, monkeypatch):
    monkeypatch.setattr(ena, "IDS_PER_REQUEST", 8)
    mock.fault("/ena", b"", times=1000, skip=1)
    with pytest.raises(GrimmError, match="returns no coding sequences"):
        fetch()


def test_ena_rate_limit(mock, fetch, monkeypatch):
    monkeypatch.setattr(ena, "REQUESTS_PER_SECOND", 50)
    monkeypatch.setattr(ena, "IDS_PER_REQUEST", 5)
    fetch(uniref="none")
    times = [moment for path, _, moment in mock.requests if "/ena" in path]
    assert len(times) == 4 and all(b - a >= 1 / 50 for a, b in pairwise(times))


def test_killed_runs_resume_to_the_same_bytes(mock, fetch, folder, tmp_path, monkeypatch):
    script = (
        "import sys, pathlib; from grimm.remote import ena, fetch_coding_sequences, fetch_release\n"
        "from grimm.schemas.params import Download, Servers\n"
        "ena.IDS_PER_REQUEST = 8; servers = Servers.model_validate_json(sys.argv[2])\n"
        "folder = pathlib.Path(sys.argv[1])\n"
        "fetch_release('2025_03', folder, Download(), servers)\n"
        "fetch_coding_sequences('2025_03', folder, folder / 'ena', Download(), servers)"
    )
    for path, skip in ((FLAT, 0), ("/stream", 1), ("/ena", 1)):
        stall = mock.fault(path, "stall", skip=skip)
        command = [sys.executable, "-c", script, folder, mock.servers.model_dump_json()]
        with subprocess.Popen(command) as run:
            reached = stall.reached.wait(60)
            while reached and path == FLAT and not next(tmp_path.rglob("*.part")).stat().st_size:
                time.sleep(0.01)
            run.kill()
        assert reached
    (folder / f".{FLAT}.0123abcd.draft").write_bytes(b"half")
    fetch()
    assert [bool(asked) for path, asked, _ in mock.requests if FLAT in path] == [False, True]
    assert len(mock.asked("/idmapping/run")) == 4
    assert sum(IDS[0] in path for path in mock.asked("/ena")) == 1
    monkeypatch.setenv("GRIMM_CACHE", str(tmp_path / "other cache"))
    fetch(folder=tmp_path / "unbroken")
    assert contents(folder) == contents(tmp_path / "unbroken")


@pytest.mark.parametrize(
    ("path", "failing"),
    [
        ("nothing", []),
        (FLAT, ["UniProt current release"]),
        ("tar.gz", ["UniProt past releases"]),
        ("/stream", ["UniProt ID mapping"]),
        ("/ena", ["ENA"]),
        ("/enzyme", ["ENZYME"]),
    ],
)
def test_check_servers(mock, path, failing):
    mock.publish_past("2024_01", gzip.compress(flat_file(ENTRIES)))
    mock.fault(path, "html")
    checks = check_servers(mock.servers)
    assert len(checks) == 5
    assert [service for service, ok, _ in checks if not ok] == failing


@pytest.mark.parametrize("url", ["ftp://127.0.0.1/a", "http://me:secret@127.0.0.1", "127.0.0.1"])
def test_bad_base_urls(url):
    with pytest.raises(ValidationError):
        Servers(ena=url)


def test_settings_as_typed():
    assert Servers(ena="http://127.0.0.1/api/").ena == "http://127.0.0.1/api"
    assert Download(uniref="None", coding="ALL") == Download(uniref="none", coding="all")
