"""UniProt's file server and REST service, ENA and ENZYME on loopback, and data for them.

with MockServers() as mock:
    mock.publish("2025_03", [Entry("P00001", "MKV...", ec="1.1.1.1", cluster="P00001")])
    fetch_release("2025_03", folder, Download(), mock.servers)  # or mock.settings, as YAML
    mock.publish("2025_04", entries)  # 2025_03 moves to previous_releases
    stall = mock.fault("uniprot_sprot.dat.gz", "stall")
    stall.reached.wait()  # half the file is sent: kill the client now
"""

import csv
import gzip
import hashlib
import io
import json
import os
import random
import re
import socket
import tarfile
import textwrap
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from unittest.mock import patch
from urllib.parse import parse_qsl, urlsplit

from Bio.Data.CodonTable import standard_dna_table
from Bio.SeqUtils.CheckSum import crc64
from grimm.schemas.params import Servers

from grimm.remote.check import ACCESSION
from grimm.remote.ena import KNOWN_IDS

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
LEVELS = ("UniRef50", "UniRef90", "UniRef100")
CODONS = {"U": ["TGA"], "O": ["TAG"], "X": ["NNN"], "B": ["RAT"], "Z": ["SAA"]}
for _codon, _residue in standard_dna_table.forward_table.items():
    CODONS.setdefault(_residue, []).append(_codon)
PAGE = b"<!DOCTYPE html>\n<html><body>This service has moved.</body></html>\n"
ERROR_SENTENCE = b"\n\nError encountered when streaming data. Please try again later.\n"


@dataclass
class Entry:
    """A Swiss-Prot entry. `ec` and `go` are joined by ";"; `cluster` is a UniRef50 cluster's name.

    `coding` maps versioned ids to bases, or to None for an id that ENA lacks. By default the
    entry has one coding sequence, whose id and bases follow from its accession and sequence.
    """

    accession: str
    sequence: str
    ec: str = ""
    cluster: str = ""
    experimental: bool = False
    secondary: tuple = ()
    organism: str = "Escherichia coli"
    taxon: int = 562
    lineage: str = "Bacteria; Pseudomonadota; Gammaproteobacteria"
    created: str = "21-JUL-1986"
    fragment: bool = False
    go: str = ""
    pfam: tuple = ()
    coding: dict | None = None

    def __post_init__(self):
        if self.coding is None:
            seed = f"{self.accession} {self.sequence}"
            dice = random.Random(seed)
            name = "".join(dice.choices("BCDEFG", k=3)) + f"{dice.randrange(10**7):07}.1"
            self.coding = {name: back_translate(self.sequence, seed)}

    @property
    def uniref(self):
        """The id at each level. As in UniProt, the shortest peptides have only UniRef100."""
        names = (self.cluster or self.accession, self.accession, self.accession)
        ids = {level: f"{level}_{name}" for level, name in zip(LEVELS, names, strict=True)}
        return ids if len(self.sequence) > 10 else {"UniRef100": ids["UniRef100"]}


def back_translate(sequence, seed=0):
    dice = random.Random(seed)
    return "".join(dice.choice(CODONS[residue]) for residue in sequence) + "TAA"


def generated_entries(count, seed=0):
    """Unrelated proteins in clusters of two, with five clusters for each EC number."""
    dice = random.Random(seed)
    return [
        Entry(
            f"P{number:05}",
            "M" + "".join(dice.choices(AMINO_ACIDS, k=dice.randint(60, 160))),
            ec=f"{number // 10 % 6 + 1}.1.1.{number // 10 + 1}",
            cluster=f"P{number - number % 2:05}",
        )
        for number in range(count)
    ]


def table_entries(path, count=None):
    """The first rows of a table with the columns Entry, EC number, Cluster and Sequence."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        rows = islice(csv.DictReader(file, delimiter="\t"), count)
        return [
            Entry(r["Entry"], r["Sequence"], r["EC number"], r["Cluster"], go=r.get("GO", ""))
            for r in rows
        ]


def _items(text):
    return [item.strip() for item in text.split(";") if item.strip()]


def flat_file(entries):
    return "".join(map(_flat_entry, entries)).encode()


def _flat_entry(entry):
    size = len(entry.sequence)
    evidence = " {ECO:0000269|PubMed:1}" if entry.experimental else ""
    blocks = textwrap.wrap(entry.sequence, 10)
    lines = [
        f"ID   {entry.accession}_TEST              Reviewed; {size:11} AA.",
        "AC   " + " ".join(f"{name};" for name in (entry.accession, *entry.secondary)),
        f"DT   {entry.created}, integrated into UniProtKB/Swiss-Prot.",
        f"DT   {entry.created}, sequence version 1.",
        "DT   05-FEB-2025, entry version 9.",
        "DE   RecName: Full=Test protein;",
        *(f"DE            EC={ec}{evidence};" for ec in _items(entry.ec)),
        *(["DE   Flags: Fragment;"] if entry.fragment else []),
        *(f"OS   {line}" for line in textwrap.wrap(entry.organism + ".", 75)),
        *(f"OC   {line}" for line in textwrap.wrap(entry.lineage + ".", 75)),
        f"OX   NCBI_TaxID={entry.taxon};",
        *(f"DR   EMBL; X00001; {name}; -; Genomic_DNA." for name in entry.coding),
        *(f"DR   GO; {term}; F:activity; IEA:InterPro." for term in _items(entry.go)),
        *(f"DR   Pfam; {family}; Domain; 1." for family in entry.pfam),
        "PE   3: Inferred from homology;",
        f"SQ   SEQUENCE   {size} AA;  {110 * size} MW;  {crc64(entry.sequence)[4:]} CRC64;",
        *("     " + " ".join(blocks[start : start + 6]) for start in range(0, len(blocks), 6)),
        "//\n",
    ]
    return "\n".join(lines)


def enzyme_file(numbers, transfers=None):
    """`transfers` maps an obsolete number to its targets; an empty list means deleted."""
    transfers = transfers or {}
    numbers = {*numbers, *transfers, *(ec for targets in transfers.values() for ec in targets)}
    text = "CC   ENZYME nomenclature database\nCC   Release of 05-Feb-2025\n//\n"
    for ec in sorted(ec for ec in numbers if "-" not in ec):
        description = "Deleted entry." if ec in transfers else f"Enzyme {ec}."
        if transfers.get(ec):
            *most, last = transfers[ec]
            description = f"Transferred entry: {', '.join(most)}{' and ' if most else ''}{last}."
        lines = "".join(f"DE   {line}\n" for line in textwrap.wrap(description, 70))
        text += f"ID   {ec}\n{lines}//\n"
    return text.encode()


def idmapping_selected(entries):
    rows = (
        [e.accession, *[""] * 6, *(e.uniref.get(level, "") for level in LEVELS[::-1]), *[""] * 12]
        for e in entries
    )
    return "".join("\t".join(row) + "\n" for row in rows).encode()


def archive(members):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as tar:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return gzip.compress(content.getvalue(), 1, mtime=0)


def metalink(release, name, content):
    return (
        f'<metalink xmlns="http://www.metalinker.org/" version="3.0"><version>{release}</version>'
        f'<files><file name="{name}"><size>{len(content)}</size><verification>'
        f'<hash type="md5">{hashlib.md5(content).hexdigest()}</hash>'
        "</verification></file></files></metalink>"
    ).encode()


@dataclass
class Fault:
    path: str
    kind: object
    times: float
    skip: int
    reached: threading.Event = field(default_factory=threading.Event)


@dataclass
class _Job:
    """A mapping job. Its `fate` is None, or one of the ways in which real jobs go wrong.

    "failed": the status is 400. "crashed": it is 500 with ERROR. Posting either again reruns it.
    "stuck": it runs for ever. "lost": the service forgets it. "short": it finishes with just over
    half of its rows, and counts only those. "empty": it finishes with none.
    """

    rows: list
    fate: str | None
    statuses: list = field(default_factory=lambda: ["NEW", "RUNNING"])

    def __post_init__(self):
        kept = {"short": len(self.rows) // 2 + 1, "empty": 0}.get(self.fate)
        self.rows = self.rows[:kept]

    def status(self, results_url):
        if self.statuses or self.fate == "stuck":
            return _json(200, {"jobStatus": self.statuses.pop(0) if self.statuses else "RUNNING"})
        if self.fate == "failed":
            return _json(400, {"errors": [{"code": 50, "message": "Internal server error."}]})
        if self.fate == "crashed":
            return _json(500, {"jobStatus": "ERROR"})
        if self.fate == "lost":
            return _json(404, {"messages": ["Resource not found"]})
        return _json(303, {"jobStatus": "FINISHED"}, Location=results_url)


class MockServers:
    """All four services, and a mirror of the files, behind one port.

    `requests` lists each (path, Range header, time).
    """

    def __init__(self):
        self.files, self.uniref, self.jobs = {}, {}, {}
        self.coding = dict.fromkeys(KNOWN_IDS, "ATGGACAAGTAA")
        # The switches for faults of the real services. See also `fault`.
        self.job_faults = []  # the fates of the next new jobs: see `_Job`
        self.bad_ids = set()  # each makes ENA refuse the whole request with 400
        self.crashing_ids = set()  # each makes ENA answer the whole request with 500
        self.stray_letter_ids = set()  # ENA sends their bases with a letter that is no base
        self.most_jobs_running = 0
        self.lock = threading.Lock()
        self.release = self.rest_release = None
        self.faults, self.requests = [], []
        self.closing = threading.Event()
        self.http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self.http.mock = self
        self.url = f"http://127.0.0.1:{self.http.server_port}"
        self.settings = {
            "uniprot_files": f"{self.url}/uniprot",
            "uniprot_mirrors": [f"{self.url}/mirror"],
            "uniprot_rest": f"{self.url}/rest",
            "ena": f"{self.url}/ena",
            "enzyme": f"{self.url}/enzyme",
            "timeout": 20,
            "retries": 2,
            "backoff": 0.001,
            "poll_interval": 0.001,
        }
        self.servers = Servers(**self.settings)

    def __enter__(self):
        threading.Thread(target=self.http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.http.shutdown()
        self.http.server_close()

    def publish(self, release, entries, transfers=None, flat=None):
        """Make `release` current. `flat` is served in place of the entries' own flat file."""
        folder = "/uniprot/current_release/knowledgebase/complete"
        if self.release not in (None, release):
            self.publish_past(self.release, self.files[f"{folder}/uniprot_sprot.dat.gz"])
        self.release = self.rest_release = release
        content = gzip.compress(flat or flat_file(entries), 1, mtime=0)
        self._list(folder, release, "uniprot_sprot.dat.gz", content)
        self.files[f"{folder}/reldate.txt"] = (
            f"UniProt Knowledgebase Release {release} consists of:\n"
            f"UniProtKB/Swiss-Prot Release {release} of 05-Feb-2025\n"
            f"UniProtKB/TrEMBL Release {release} of 05-Feb-2025\n"
        ).encode()
        numbers = {ec for entry in entries for ec in _items(entry.ec)} or {"1.1.1.1"}
        self.files["/enzyme/enzyme.dat"] = enzyme_file(numbers, transfers)
        self.uniref = {ACCESSION: {level: f"{level}_{ACCESSION}" for level in LEVELS}}
        self.uniref |= {entry.accession: entry.uniref for entry in entries}
        self.coding |= {name: bases for e in entries for name, bases in e.coding.items() if bases}
        self.jobs.clear()

    def publish_past(self, release, gzipped_flat_file):
        members = {
            "uniprot_sprot.xml.gz": gzip.compress(b"<uniprot/>", mtime=0),
            "uniprot_sprot.dat.gz": gzipped_flat_file,
            "uniprot_sprot.fasta.gz": gzip.compress(b">sp|P1|A\nMK\n", mtime=0),
        }
        folder = f"/uniprot/previous_releases/release-{release}/knowledgebase"
        self._list(folder, release, f"uniprot_sprot-only{release}.tar.gz", archive(members))

    def _list(self, folder, release, name, content):
        self.files[f"{folder}/{name}"] = content
        self.files[f"{folder}/RELEASE.metalink"] = metalink(release, name, content)

    def fault(self, path, kind, times=1, skip=0):
        """Spoil the next `times` replies, after `skip` good ones, to paths that contain `path`.

        `kind` is an HTTP status; bytes, sent as the body under 200; a function, called before
        the reply is made; or one of: "stall" and "drop" (after half the body), "silence",
        "html", "error sentence", "short" (a well-formed reply without its last line), "corrupt"
        (one byte), "no range", "gzip encoding" (a .gz file labelled as encoded), "retry after".
        """
        self.faults.append(Fault(path, kind, times, skip))
        return self.faults[-1]

    def asked(self, part):
        return [path for path, _, _ in self.requests if part in path]

    def next_fault(self, path):
        for fault in self.faults:
            if fault.path in path and fault.times > 0:
                fault.skip -= 1
                if fault.skip < 0:
                    fault.times -= 1
                    return fault
        return Fault(path, None, 0, 0)

    def answer(self, path, query):
        if path.startswith("/rest/"):
            status, headers, body = self._rest(path.removeprefix("/rest"), query)
            return status, {"x-uniprot-release": self.rest_release, **headers}, body
        if path.startswith("/ena/fasta/"):
            return self._ena(path.removeprefix("/ena/fasta/").split(","))
        path = re.sub("^/mirror/", "/uniprot/", path)
        if path in self.files:
            return 200, {}, self.files[path]
        return 404, {"Content-Type": "text/html"}, PAGE

    def _rest(self, path, query):
        if path == "/uniprotkb/search" and "query" in query:
            return 200, {"x-total-results": len(self.uniref)}, f"Entry\n{ACCESSION}\n".encode()
        if path == "/idmapping/run":
            ids = query["ids"].split(",")
            if query["from"] != "UniProtKB_AC-ID" or query["to"] not in LEVELS or len(ids) > 1e5:
                return _json(400, {"url": path, "messages": ["Invalid request"]})
            return _json(200, {"jobId": self._submit(query["to"], ids)})
        kind, _, name = path.removeprefix("/idmapping/").partition("/")
        if name not in self.jobs:
            return _json(404, {"url": path, "messages": ["Resource not found"]})
        job = self.jobs[name]
        if kind == "status":
            return job.status(f"{self.url}/rest/idmapping/uniref/results/{name}")
        if job.status("")[0] != 303 or query.get("format") != "tsv":
            return _json(400, {"url": path, "messages": ["Invalid request"]})
        rows = job.rows
        headers = {}
        if kind == "results":
            headers, rows = {"x-total-results": len(rows)}, rows[: int(query.get("size", 25))]
        return 200, headers, "".join(["From\tTo\n", *rows]).encode()

    def _submit(self, level, ids):
        """A job's id is a hash of the ordered list, and a known job is returned as it is."""
        name = hashlib.sha1(repr((level, ids)).encode()).hexdigest()
        if name not in self.jobs or self.jobs[name].fate in ("failed", "crashed", "lost"):
            mapped = [i for i in ids if level in self.uniref.get(i, ())]
            rows = [f"{i}\t{self.uniref[i][level]}\n" for i in mapped]
            self.jobs[name] = _Job(rows, self.job_faults.pop(0) if self.job_faults else None)
        running = sum(bool(job.statuses) for job in self.jobs.values())
        self.most_jobs_running = max(self.most_jobs_running, running)
        return name

    def _ena(self, ids):
        # A superseded version gives the newest, missing ids drop out, and the order is not kept.
        newest = {name.partition(".")[0]: name for name in sorted(self.coding)}
        found = [i if i in self.coding else newest.get(i.partition(".")[0]) for i in ids[::-1]]
        if self.bad_ids.intersection(ids):
            return _json(400, {"message": "Invalid accession"})
        if self.crashing_ids.intersection(ids):
            return _json(500, {"message": "Internal Server Error"})
        if not any(found):
            return _json(404, {"message": "Not Found"})
        records = (
            f">ENA|{name.partition('.')[0]}|{name} Escherichia coli protein\n"
            + re.sub(
                "(.{1,60})", "\\1\n", self.coding[name] + "J" * (name in self.stray_letter_ids)
            )
            for name in filter(None, found)
        )
        return 200, {}, "".join(records).encode()


@contextmanager
def closed_network():
    """Send all HTTPS, which every default address uses, to a port on loopback that refuses it.

    Child processes inherit the setting. The mocks speak plain HTTP.
    """
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{unused.getsockname()[1]}"
        settings = {"https_proxy": proxy, "no_proxy": "127.0.0.1,localhost"}
        with patch.dict(os.environ, settings | {k.upper(): v for k, v in settings.items()}):
            yield proxy


def _json(status, content, **headers):
    return status, {"Content-Type": "application/json", **headers}, json.dumps(content).encode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):  # clients hang up, or are killed
            super().handle()

    def do_GET(self):
        mock, url = self.server.mock, urlsplit(self.path)
        form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        mock.requests.append((url.path, self.headers["Range"], time.monotonic()))
        with mock.lock:
            fault = mock.next_fault(url.path)
            kind = fault.kind
            if callable(kind):
                kind()
            status, headers, body = mock.answer(url.path, dict(parse_qsl(url.query or form)))
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")
        if asked and status == 200 and kind != "no range":
            start, size = int(asked[1]), len(body)
            body = body[start : int(asked[2] or size) + 1]
            status = 206 if body else 416
            headers = {"Content-Range": f"bytes {start}-{start + len(body) - 1}/{size}"}
        half = len(body) // 2
        if isinstance(kind, int):
            status, headers, body = _json(kind, {"messages": ["Something went wrong"]})
        elif kind == "retry after":
            status, headers, body = 429, {"Retry-After": 1}, b""
        elif isinstance(kind, bytes):
            status, body = 200, kind
        elif kind == "html":
            status, headers, body = 200, {"Content-Type": "text/html"}, PAGE
        elif kind == "error sentence":
            body = body[: body.rfind(b"\n", 0, half) + 1] + ERROR_SENTENCE
        elif kind == "short":
            body = body[: body.rfind(b"\n", 0, -1) + 1]
        elif kind == "corrupt":
            body = body[:half] + bytes([body[half] ^ 1]) + body[half + 1 :]
        elif kind == "gzip encoding":
            headers["Content-Encoding"] = "gzip"
        is_cut = kind in ("stall", "drop", "silence")
        if kind != "silence":
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body[:half] if is_cut else body)
        fault.reached.set()
        if kind in ("stall", "silence"):
            mock.closing.wait()
        self.close_connection = is_cut

    do_POST = do_GET
