"""Everything that a release's benchmark needs from outside, fetched once."""

import json
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import TypeAdapter, ValidationError
from xopen import xopen

from grimm.base.ec_numbers import COMPLETE_EC
from grimm.base.errors import GrimmError
from grimm.base.files import lock, sha256, whole_file, write_json
from grimm.base.progress import log
from grimm.remote.client import Client, Unavailable
from grimm.remote.ena import fetch_coding
from grimm.remote.releases import RELEASE, fetch_proteins
from grimm.remote.uniref import IDS_PER_JOB, fetch_uniref, require_release, service_release
from grimm.schemas.params import Download, Servers
from grimm.sources.coding import coding_ids
from grimm.sources.enzyme import read_enzyme
from grimm.sources.flatfile import MEMBER, read_flat_file
from grimm.sources.idmapping import LEVELS, read_uniref, write_uniref
from grimm.sources.inputs import reading

LEDGER = "sources.json"
Record = dict[str, str]


class Store:
    """The files in a folder, and a ledger of each one's release, origin and SHA-256."""

    def __init__(self, folder: Path, release: str) -> None:
        self.folder, self.release = folder, release
        self.records: dict[str, Record] = {}
        for draft in folder.glob(".*.draft"):  # left by a killed run
            draft.unlink()
        if (folder / LEDGER).exists():
            try:
                content = json.loads((folder / LEDGER).read_bytes())
                self.records = TypeAdapter(dict[str, Record]).validate_python(content)
            except (ValueError, ValidationError):
                raise self._damaged(LEDGER, "is damaged") from None
        for record in self.records.values():
            if record.get("release") != release:
                raise GrimmError(f"{folder}: holds release {record.get('release')}, not {release}")

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def keep(self, name: str, fetch: Callable[[Path], Record]) -> None:
        """Check the file. If it is absent, `fetch` writes it and tells its origin."""
        if self.has(name):
            self.check(name)
        else:
            with whole_file(self.folder / name) as draft:
                origin = fetch(draft)
                # The record comes first: without its file it means nothing.
                self.records[name] = {"release": self.release, **origin, "sha256": sha256(draft)}
                self.write_ledger()

    def check(self, name: str) -> None:
        if name not in self.records:
            raise self._damaged(name, f"is not listed in {LEDGER}")
        if sha256(self.folder / name) != self.records[name].get("sha256"):
            raise self._damaged(name, "has changed since it was downloaded")

    def write_ledger(self) -> None:
        write_json(self.folder / LEDGER, dict(sorted(self.records.items())))

    def _damaged(self, name: str, cause: str) -> GrimmError:
        return GrimmError(
            f"{self.folder / name}: {cause}. Restore the folder with 'dvc checkout --force', or "
            "move the file away to have it fetched again"
        )


_SERVICE_TABLE = "uniref.tsv.gz"


def fetch_release(name: str, folder: Path, download: Download, servers: Servers) -> None:
    """Fetch into `folder` the protein files that it lacks, and list those in use in download.json.

    A complete folder needs no network. Parts that `download` no longer asks for stay.
    """
    with _opened(name, folder, servers) as (client, store):
        _Fetch(client, store, download).run()


def fetch_coding_sequences(
    name: str, download_folder: Path, folder: Path, download: Download, servers: Servers
) -> Path | None:
    """The FASTA file of the coding sequences that a downloaded release cites, if it needs any.

    It is kept in a `folder` of its own, so that nothing else has to wait for ENA.
    """
    file = _coding_file(download)
    with _opened(name, folder, servers) as (client, store):
        store.write_ledger()  # so that the folder exists, even if it stays empty
        if download.coding == "none":
            return None
        if (download_folder / file).exists():  # where projects of GRIMM 0.1 have it
            return download_folder / file
        ids = [] if store.has(file) else _cited_ids(download_folder / MEMBER, download)
        if not ids and not store.has(file):
            return None
        store.keep(file, partial(_coding, client, name, ids))
    return folder / file


def _coding_file(download: Download) -> str:
    return f"coding_{download.coding}.fasta.gz"


def _cited_ids(flat_file: Path, download: Download) -> list[str]:
    entries = read_flat_file(flat_file).select(["accession", "ec", "coding_ids"])
    if download.coding == "enzymes":
        entries = entries.filter(pc.match_substring_regex(entries["ec"], COMPLETE_EC.pattern))
    return sorted(pc.unique(coding_ids(entries)["coding_id"]).to_pylist())


def _coding(client: Client, name: str, ids: list[str], target: Path) -> Record:
    if not fetch_coding(client, ids, target):
        raise GrimmError(
            f"{client.servers.ena}: has none of the {len(ids):,} coding sequences of release "
            f"{name}; set the download's coding to 'none'"
        )
    return {"url": f"{client.servers.ena}/fasta"}


@contextmanager
def _opened(name: str, folder: Path, servers: Servers) -> Iterator[tuple[Client, Store]]:
    if not re.fullmatch(RELEASE, name):
        raise GrimmError(f"{name!r} is not the name of a UniProt release, such as 2025_01")
    try:
        with lock(folder), Client(servers) as client:
            yield client, Store(folder, name)
    except OSError as error:
        raise GrimmError(f"{error.filename or folder}: {error.strerror or error}") from None


def fetch_enzyme(client: Client, target: Path) -> Record:
    url = f"{client.servers.enzyme}/enzyme.dat"

    def save(text: bytes) -> Record:
        with xopen(target, "wb", threads=0, format="gz") as file:
            file.write(text)
        try:
            read_enzyme(target)
        except GrimmError as error:
            raise Unavailable(str(error).replace(str(target), url)) from None
        date = re.search(rb"^CC +Release of ([\w-]+)", text, re.MULTILINE)
        return {"url": url} | ({"version": date[1].decode()} if date else {})

    return client.read(url, save)


class _Fetch:
    def __init__(self, client: Client, store: Store, download: Download) -> None:
        self.client, self.store, self.download = client, store, download
        self.name, self.servers = store.release, client.servers
        self.files: dict[str, str] = {}

    def run(self) -> None:
        # Looked for first, so that a mistyped path does not cost a download.
        from_file = self.download.uniref not in ("service", "none") and self._table_from_file()
        self._keep("proteins", MEMBER, self._proteins)
        # The mapping comes next, as it alone is gone with the next release.
        if from_file:
            self._keep("uniref", from_file, self._uniref_from_file)
            clusters = (
                f"UniRef ids from the file {self.store.records[from_file]['mapping_file']}, "
                f"supplied by the user as that of release {self.name}."
            )
        elif self.download.uniref == "service":
            self._keep("uniref", _SERVICE_TABLE, self._uniref_from_service)
            clusters = f"UniRef ids of release {self.name}, from UniProt's ID mapping service."
            if gaps := self.store.records[_SERVICE_TABLE].get("gaps"):
                clusters += f" {gaps}"
        else:
            clusters = (
                f"No UniRef ids for release {self.name}: clusters come from sequence identity."
            )
        if self.download.enzyme:
            self._keep("enzyme", "enzyme.dat.gz", partial(fetch_enzyme, self.client))
        coding = _coding_file(self.download)
        if self.store.has(coding):  # a folder of GRIMM 0.1, whose release was built with it
            self.store.check(coding)
            self.files["coding"] = coding
        sources = {part: self.store.records[file] for part, file in self.files.items()}
        summary = {"release": self.name, "files": self.files, "clusters": clusters}
        write_json(self.store.folder / "download.json", summary | {"sources": sources})

    def _keep(self, part: str, file: str, fetch: Callable[[Path], Record]) -> None:
        self.store.keep(file, fetch)
        self.files[part] = file

    @cached_property
    def _entries(self) -> pa.Table:
        entries = read_flat_file(self.store.folder / MEMBER)
        lengths = pc.utf8_length(entries["sequence"])
        return pa.table({"accession": entries["accession"], "length": lengths})

    def _proteins(self, target: Path) -> Record:
        if self.download.uniref == "service" and not self.store.has(_SERVICE_TABLE):
            require_release(self.servers.uniprot_rest, service_release(self.client), self.name)
        return fetch_proteins(self.client, self.name, target)

    def _uniref_from_service(self, target: Path) -> Record:
        table, unmapped = fetch_uniref(self.servers, self.name, self._entries)
        origin = {"url": f"{self.servers.uniprot_rest}/idmapping"}
        if unmapped:
            origin["gaps"] = (
                f"The service lacks a UniRef id for {len(unmapped):,} of the entries, such as "
                f"{unmapped[0]}. Only sequence identity links those to others."
            )
            log.warning(origin["gaps"])
        return origin | self._write_uniref(target, table)

    def _write_uniref(self, target: Path, table: pa.Table) -> Record:
        write_uniref(target, table)
        mapped = f"{len(table):,} of {len(pc.unique(self._entries['accession'])):,}"
        log.info(f"{mapped} entries of release {self.name} have UniRef ids")
        return {"mapped": mapped}

    @cached_property
    def _mapping_file(self) -> Path:
        return Path(self.download.uniref).expanduser()

    @cached_property
    def _mapping_digest(self) -> str:
        with reading(self._mapping_file):
            return sha256(self._mapping_file)

    def _table_from_file(self) -> str:
        """The name under which the mapping file's rows are kept, so that it can be deleted."""
        if not self._mapping_file.exists():
            kept = [
                file
                for file, record in self.store.records.items()
                if record.get("mapping_file") == self._mapping_file.name and self.store.has(file)
            ]
            if len(kept) == 1:
                return kept[0]
            if kept:
                raise GrimmError(
                    f"{self._mapping_file}: is gone, and {self.store.folder} keeps the rows of "
                    f"several files of that name; set uniref to one of {', '.join(kept)} there"
                )
        return f"uniref_{self._mapping_digest[:12]}.tsv.gz"

    def _uniref_from_file(self, target: Path) -> Record:
        table = read_uniref(self._mapping_file, self._entries["accession"])
        if 2 * len(table) < len(self._entries):
            raise GrimmError(
                f"{self._mapping_file}: maps only {len(table):,} of the {len(self._entries):,} "
                f"entries of {self.name}; is it cut short, or of one organism?"
            )
        origin = {"mapping_file": self._mapping_file.name, "mapping_sha256": self._mapping_digest}
        return origin | self._write_uniref(target, table)


# Swiss-Prot in 2026. It grows by about one percent a year.
_ENTRIES = 575_000
_FLAT_FILE_GB, _ARCHIVE_GB = 0.7, 1.7
# Assumptions, which the text states.
_MB_PER_SECOND, _MINUTES_PER_JOB = 10, 1
# Scaled up by the square from the largest project of docs/measurements.md to 280,000 enzymes.
_BUILD_MINUTES = 20


def announcement(name: str, current: str | None, download: Download, servers: Servers) -> str:
    """A few lines for the user. `current` is UniProt's current release, if it is known."""
    if name == current:
        what, size = "Swiss-Prot's flat file", _FLAT_FILE_GB
    else:
        what, size = "Swiss-Prot's archive", _ARCHIVE_GB
    minutes = math.ceil(1000 * size / _MB_PER_SECOND / 60)
    lines = [f"{what}, about {size:g} GB: {minutes} minutes at {_MB_PER_SECOND} MB/s"]
    if download.uniref == "service":
        jobs = len(LEVELS) * math.ceil(_ENTRIES / IDS_PER_JOB)
        mapping = math.ceil(jobs / servers.jobs_at_once) * _MINUTES_PER_JOB
        minutes += mapping
        lines.append(
            f"UniRef ids, in about {jobs} mapping jobs, {servers.jobs_at_once} at a time: "
            f"{mapping} minutes if a job takes one"
        )
    if download.enzyme:
        lines.append("ENZYME, about 10 MB")
    text = f"For {name}, `grimm repro` will download:\n" + "".join(f"- {line}\n" for line in lines)
    text += (
        f"Expect the protein benchmark after about {round(minutes + _BUILD_MINUTES, -1)} minutes, "
        f"of which {_BUILD_MINUTES} are for building the default recipes on two cores."
    )
    if download.coding != "none":
        text += (
            "\nSeveral hundred thousand coding sequences then come from ENA, which may take an "
            "hour the first time. `--no-nucleotides` skips them."
        )
    return text
