"""The faults that the real services have, each switched on in the mocks."""

import gzip
import os
from urllib.parse import urlsplit

import pytest
import requests
from grimm.schemas.params import EBI_MIRROR, Download, Servers
from servers import Entry, MockServers, closed_network, generated_entries

import grimm
from grimm.base.errors import GrimmError
from grimm.remote import (
    announcement,
    check_servers,
    current_release,
    ena,
    fetch_coding_sequences,
    fetch_release,
    uniref,
)

ENTRIES = [*generated_entries(40), Entry("P83570", "MKWVHHHKKK"), Entry("P83571", "MKWVHHHKKKY")]
IDS = sorted(min(entry.coding) for entry in ENTRIES[:40])
NAME, FLAT = "2025_03", "uniprot_sprot.dat.gz"


@pytest.fixture
def mock(monkeypatch):
    monkeypatch.setattr(ena, "REQUESTS_PER_SECOND", 10_000)
    monkeypatch.setattr(ena, "IDS_PER_REQUEST", 16)
    monkeypatch.setattr(uniref, "IDS_PER_JOB", 25)
    with MockServers() as mock:
        mock.publish(NAME, ENTRIES)
        yield mock


@pytest.fixture
def download(mock, tmp_path, monkeypatch):
    """Fetch the release into a folder with a cache of its own, and return the files' contents."""

    def download(place="first", **settings):
        monkeypatch.setenv("GRIMM_CACHE", str(tmp_path / f"{place} cache"))
        servers, folder = mock.servers.model_copy(update=settings), tmp_path / place
        fetch_release(NAME, folder, Download(), servers)
        coding = fetch_coding_sequences(NAME, folder, folder / "coding", Download(), servers)
        files = {"proteins": folder / FLAT, "uniref": folder / "uniref.tsv.gz", "coding": coding}
        return {part: gzip.decompress(path.read_bytes()) for part, path in files.items()}

    return download


def digest(folder):
    return grimm.split(folder / FLAT, uniref=folder / "uniref.tsv.gz", identity="none").digest


def fetched_ids(files):
    return [line[1:] for line in files["coding"].decode().splitlines() if line.startswith(">")]


@pytest.mark.parametrize(
    "fates",
    [["short"] * 12, ["empty"] * 2, ["failed"] * 2, ["crashed"] * 2, ["lost"] * 2, ["stuck"]],
    ids=lambda fates: fates[0],
)
def test_a_job_s_fault_changes_nothing(mock, download, tmp_path, fates):
    expected = download()
    mock.jobs.clear()
    mock.job_faults = list(fates)
    assert download("again", job_timeout=0.5) == expected
    assert not mock.job_faults
    assert digest(tmp_path / "again") == digest(tmp_path / "first")


def test_a_job_whose_results_keep_failing_is_posted_again(mock, download):
    expected = download()
    mock.fault("/stream", 500, times=1 + mock.servers.retries)
    assert download("again", jobs_at_once=1) == expected


def test_one_accession_is_asked_for_in_a_new_job_each_time(mock, download, monkeypatch):
    monkeypatch.setattr(uniref, "IDS_PER_JOB", 100)
    clusters = mock.uniref.pop("P83571")
    mock.fault("/run", lambda: mock.uniref.update(P83571=clusters), skip=2)
    assert b"UniRef50_P83571" in download(jobs_at_once=1)["uniref"]


def test_a_short_mapping_is_never_stored_and_a_rerun_asks_for_the_rest(mock, download, tmp_path):
    clusters = {entry.accession: mock.uniref.pop(entry.accession) for entry in ENTRIES[:11]}
    with pytest.raises(GrimmError, match=r"only 0 of \d+ accessions that must have one"):
        download(jobs_at_once=1)
    assert not (tmp_path / "first" / "uniref.tsv.gz").exists()
    mock.uniref.update(clusters)
    assert download() == download("again")


def test_a_few_accessions_without_an_id_are_left_to_identity(mock, download, tmp_path):
    expected, lacking = download()["uniref"].splitlines(), ENTRIES[0].accession
    mock.jobs.clear()
    del mock.uniref[lacking]
    found = download("again")["uniref"].splitlines()
    assert found == [line for line in expected if not line.startswith(lacking.encode())] != expected
    download("again")  # the note outlasts a run that fetches nothing
    note = f"lacks a UniRef id for 1 of the entries, such as {lacking}"
    assert note in (tmp_path / "again" / "download.json").read_text()
    version = grimm.split(tmp_path / "again" / FLAT, uniref=tmp_path / "again" / "uniref.tsv.gz")
    assert lacking in version.proteins["accession"].to_pylist()


def test_failed_jobs_are_not_taken_for_a_lack_of_ids(mock, download, monkeypatch):
    monkeypatch.setattr(uniref, "IDS_PER_JOB", 100)
    del mock.uniref["P83571"]
    mock.fault("/run", lambda: mock.job_faults.extend(["failed"] * 50), skip=1)
    with pytest.raises(GrimmError, match="job failed"):
        download(jobs_at_once=1)


@pytest.mark.parametrize("at_once", [1, 3])
def test_a_few_jobs_overlap(mock, download, at_once):
    download(jobs_at_once=at_once, poll_interval=0.03)
    assert min(at_once, 2) <= mock.most_jobs_running <= at_once


def test_a_failure_stops_the_other_jobs(mock, download):
    mock.job_faults = ["stuck", "stuck"]
    mock.fault("/run", 403, skip=2)
    with pytest.raises(GrimmError, match="HTTP 403"):
        download()


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        ("/uniprot/", 503),
        ("/uniprot/", 403),
        (f"/uniprot/current_release/knowledgebase/complete/{FLAT}", "corrupt"),
    ],
)
def test_the_mirror_takes_over(mock, download, tmp_path, path, kind):
    expected = download()
    assert not mock.asked("/mirror/")
    mock.fault(path, kind, times=1000)
    assert current_release(mock.servers) == NAME
    assert download("again") == expected
    assert "/mirror/" in (tmp_path / "again" / "download.json").read_text()


def test_the_mirror_continues_a_partial_file(mock, download):
    path = f"/uniprot/current_release/knowledgebase/complete/{FLAT}"
    mock.fault(path, "drop")
    mock.fault(path, 503, times=1000)
    download()
    assert [bool(r) for p, r, _ in mock.requests if "/mirror/" in p and FLAT in p] == [True]


def test_check_servers_tries_the_mirror(mock):
    mock.fault("/mirror/", 404, times=1000)
    failed = [check.service for check in check_servers(mock.servers) if not check.ok]
    assert f"UniProt mirror {mock.url}/mirror" in failed
    assert "UniProt current release" not in failed


def test_a_batch_that_ena_lacks_is_not_halved(mock, download):
    for name in IDS[:16]:
        del mock.coding[name]
    assert fetched_ids(download()) == IDS[16:]
    assert sum(IDS[0] in path for path in mock.asked("/ena")) == 2
    assert len(mock.asked("/ena")) == 6


def test_a_bad_record_is_searched_for_only_once(mock, download):
    mock.bad_ids.update(IDS[:2])
    download()
    both = [path for path in mock.asked("/ena") if path.endswith(f"/{IDS[0]},{IDS[1]}")]
    assert len(both) == 1


@pytest.mark.parametrize("switch", ["bad_ids", "crashing_ids", "stray_letter_ids"])
def test_a_bad_record_is_set_aside(mock, download, switch):
    expected = download()
    bad = {IDS[0], IDS[20]}
    getattr(mock, switch).update(bad)
    found = download("again")
    assert fetched_ids(found) == sorted(set(IDS) - bad)
    assert set(found["coding"].split(b">")) < set(expected["coding"].split(b">"))
    assert (found["proteins"], found["uniref"]) == (expected["proteins"], expected["uniref"])


def test_the_proteins_do_not_wait_for_ena(mock, tmp_path, monkeypatch):
    monkeypatch.setenv("GRIMM_CACHE", str(tmp_path / "cache"))
    fetch_release(NAME, tmp_path / "proteins", Download(), mock.servers)
    assert mock.asked("/idmapping") and not mock.asked("/ena")


def test_many_bad_records_are_an_outage(mock, download, monkeypatch):
    monkeypatch.setattr(ena, "MAX_FAILING", 3)
    mock.crashing_ids.update(IDS)
    with pytest.raises(GrimmError, match="fails for over 3 coding sequences"):
        download()


@pytest.mark.parametrize("status", [429, 503])
def test_an_overloaded_ena_gets_no_more_requests_than_the_retries(mock, download, status):
    mock.fault("/ena", status, times=1000)
    with pytest.raises(GrimmError, match=f"HTTP {status}"):
        download()
    assert len(mock.asked("/ena")) == 1 + mock.servers.retries


def test_the_default_mirror_goes_only_with_the_default_server():
    assert Servers().file_servers[1:] == [EBI_MIRROR]
    assert Servers(uniprot_files="http://127.0.0.1/own").file_servers == ["http://127.0.0.1/own"]


def addresses(servers):
    values = [v for value in servers.model_dump().values() for v in _listed(value)]
    return [value for value in values if isinstance(value, str)]


def _listed(value):
    return value if isinstance(value, list) else [value]


def test_no_test_can_reach_a_default_address(mock):
    """This reads settings, and connects to nothing."""
    assert {urlsplit(url).hostname for url in addresses(mock.servers)} == {"127.0.0.1"}
    assert len(addresses(mock.servers)) == len(addresses(Servers()))
    with closed_network() as proxy:
        for url in addresses(Servers()):
            proxies = requests.utils.get_environ_proxies(url)
            assert requests.utils.select_proxy(url, proxies) == proxy == os.environ["HTTPS_PROXY"]


def test_the_announcement_names_what_is_asked_for(mock):
    whole = announcement(NAME, NAME, Download(), mock.servers)
    assert all(part in whole for part in ("flat file", "3 at a time", "ENZYME", "ENA", "minutes"))
    least = Download(uniref="none", coding="none", enzyme=False)
    past = announcement("2024_01", NAME, least, mock.servers)
    assert "archive" in past and not any(part in past for part in ("UniRef", "ENZYME", "ENA"))
