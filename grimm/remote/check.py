"""A quick try of each service, through the clients that a download uses."""

import tempfile
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from grimm.base.errors import GrimmError
from grimm.remote.client import Client
from grimm.remote.ena import KNOWN_IDS, request_coding
from grimm.remote.fetch import fetch_enzyme
from grimm.remote.releases import (
    AS_STORED,
    RemoteFile,
    current_file,
    current_release,
    past_file,
    release_on,
)
from grimm.remote.uniref import run_job, service_release
from grimm.schemas.params import Servers
from grimm.sources.enzyme import read_enzyme
from grimm.sources.flatfile import is_flat_file, read_flat_file

ACCESSION = "P99999"
_HEAD_BYTES = 1 << 18


class Check(NamedTuple):
    service: str
    ok: bool
    detail: str


def check_servers(servers: Servers) -> list[Check]:
    """Try all services side by side, without retries, and store nothing."""
    no_retries = servers.model_copy(
        update={
            "timeout": min(servers.timeout, 15),
            "retries": 0,
            "job_timeout": min(servers.job_timeout, 40),
        }
    )
    checks: dict[str, Callable[[Client, Path], str]] = {
        "UniProt current release": partial(_current, servers.uniprot_files),
        **{f"UniProt mirror {url}": partial(_current, url) for url in servers.uniprot_mirrors},
        "UniProt past releases": _past,
        "UniProt ID mapping": _mapping,
        "ENA": _ena,
        "ENZYME": _enzyme,
    }

    def run(service: str) -> Check:
        with Client(no_retries) as client, tempfile.TemporaryDirectory() as folder:
            try:
                return Check(service, True, checks[service](client, Path(folder) / "sample"))
            except GrimmError as error:
                return Check(service, False, str(error))

    with ThreadPoolExecutor(len(checks)) as pool:
        return list(pool.map(run, checks))


def _current(server: str, client: Client, scratch: Path) -> str:
    name = release_on(client, server)
    file = current_file(client, server, name)
    text, resumes = _head(client, file)
    scratch.write_bytes(text[: text.rfind(b"\n//\n") + 4])
    try:
        count = len(read_flat_file(scratch))
    except GrimmError as error:
        raise GrimmError(str(error).replace(str(scratch), file.url)) from None
    return f"release {name}; read the first {count} entries; {resumes}"


def _past(client: Client, scratch: Path) -> str:
    server = client.servers.uniprot_files
    name = f"{int(release_on(client, server)[:4]) - 1}_01"
    file = past_file(client, server, name)
    text, resumes = _head(client, file)
    scratch.write_bytes(text)
    if not is_flat_file(scratch):
        raise GrimmError(f"{file.url}: not a tar archive")
    return f"found the archive of {name}; {resumes}"


def _head(client: Client, file: RemoteFile) -> tuple[bytes, str]:
    """The decompressed start of a gzipped file, and whether its download can be resumed."""
    headers = AS_STORED | {"Range": f"bytes=0-{_HEAD_BYTES - 1}"}
    with client.reply(file.url, headers=headers) as reply:
        head = reply.raw.read(_HEAD_BYTES, decode_content=False)
    try:
        text = zlib.decompressobj(wbits=31).decompress(head, 16 * _HEAD_BYTES)
    except zlib.error:
        raise GrimmError(f"{file.url}: not a gzip file") from None
    return text, "downloads " + ("can resume" if reply.status_code == 206 else "cannot resume")


def _mapping(client: Client, _: Path) -> str:
    name = service_release(client)
    pairs = run_job(client, name, "UniRef50", [ACCESSION])
    if not len(pairs):
        raise GrimmError(f"{client.servers.uniprot_rest}: gives no cluster for {ACCESSION}")
    if (files := current_release(client.servers)) != name:
        raise GrimmError(f"the service is on release {name}, but the file server on {files}")
    return f"release {name}; {ACCESSION} is in {pairs['cluster'][0]}"


def _ena(client: Client, _: Path) -> str:
    found = dict(request_coding(client, KNOWN_IDS))
    if missing := [name for name in KNOWN_IDS if name not in found]:
        raise GrimmError(f"{client.servers.ena}: does not return {', '.join(missing)}")
    return f"returns {' and '.join(KNOWN_IDS)}"


def _enzyme(client: Client, scratch: Path) -> str:
    version = fetch_enzyme(client, scratch).get("version", "unknown date")
    return f"release of {version}; {len(read_enzyme(scratch)):,} entries"
