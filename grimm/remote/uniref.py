"""UniRef ids from UniProt's ID mapping service, which knows only the current release."""

import hashlib
import json
import re
import time
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import requests

from grimm.base.arrays import Column
from grimm.base.errors import GrimmError
from grimm.base.files import cache_folder, read_parquet, write_parquet
from grimm.base.progress import progress
from grimm.remote.client import Client, Unavailable, body
from grimm.sources.idmapping import CLUSTER_ID, LEVELS, PAIRS, by_level

# The service takes 100,000, but warns that very large jobs fail.
IDS_PER_JOB = 25_000
_RELEASE_HEADER = "X-UniProt-Release"


def service_release(client: Client) -> str:
    url = f"{client.servers.uniprot_rest}/uniprotkb/search"
    query = {"query": "reviewed:true", "fields": "accession", "format": "tsv", "size": "1"}

    def attempt() -> str:
        with client.reply(url, params=query) as reply:
            body(reply)
            if _RELEASE_HEADER not in reply.headers:
                raise Unavailable(f"{url}: the reply does not name its release")
            return reply.headers[_RELEASE_HEADER]

    return client.retrying(attempt)


def require_release(server: str, found: str, name: str) -> None:
    if found == name:
        return
    wait = "Run again once it has caught up, or" if found < name else "In params.yaml,"
    raise GrimmError(
        f"{server} is on release {found}, and UniProt offers UniRef ids only for its current "
        f"release, so there are none for {name}. {wait} set downloads.{name}.uniref to an "
        "idmapping file saved from that release, or to 'none' for clusters by identity alone. "
        "If this project has fetched them before, restore them with 'dvc pull' instead"
    )


def fetch_uniref(client: Client, name: str, accessions: Column) -> pa.Table:
    """The table of `read_uniref`. Each finished job is cached, so that a rerun skips it."""
    distinct = np.array(sorted(pc.unique(accessions).to_pylist()))
    batches = np.array_split(distinct, -(-len(distinct) // IDS_PER_JOB))
    tables = []
    with progress("Mapping to UniRef", len(LEVELS) * len(distinct), " ids") as bar:
        for level in LEVELS:
            for batch in batches:
                request = json.dumps([client.servers.uniprot_rest, name, level, batch.tolist()])
                digest = hashlib.sha256(request.encode()).hexdigest()
                cached = cache_folder() / "uniref" / f"{name}_{digest}.parquet"
                try:
                    tables.append(read_parquet(cached))
                except (OSError, pa.ArrowException):  # absent or damaged
                    tables.append(run_job(client, name, level, batch.tolist()))
                    write_parquet(cached, tables[-1])
                bar.update(len(batch))
    return by_level(pa.concat_tables(tables))


def run_job(client: Client, name: str, level: str, accessions: list[str]) -> pa.Table:
    """Pairs of accession and cluster, from a service that was on release `name` throughout."""
    rest = client.servers.uniprot_rest
    require_release(rest, service_release(client), name)
    form = {"from": "UniProtKB_AC-ID", "to": level, "ids": ",".join(accessions)}
    url = f"{rest}/idmapping/run"
    job = client.read(url, lambda text: _field(url, text, "jobId"), method="POST", data=form)
    _wait(client, job)
    pairs = client.retrying(lambda: _results(client, name, job, level))
    require_release(rest, service_release(client), name)
    pairs = pairs.filter(pc.is_in(pairs["accession"], pa.array(accessions)))
    # All but the shortest peptides have a cluster, and a gap could not be filled later.
    if 2 * (mapped := len(pc.unique(pairs["accession"]))) < len(accessions):
        raise GrimmError(
            f"{rest}: job {job} found {level} ids for only {mapped:,} of {len(accessions):,} "
            f"accessions; run again later, or set downloads.{name}.uniref to an idmapping file"
        )
    return pairs


def _wait(client: Client, job: str) -> None:
    url = f"{client.servers.uniprot_rest}/idmapping/status/{job}"
    deadline = time.monotonic() + client.servers.job_timeout

    def status() -> str:
        # A finished job redirects to its results, which have no status.
        with client.reply(url, allow_redirects=False) as reply:
            if reply.status_code == 303:
                return "FINISHED"
            if reply.is_redirect:
                raise GrimmError(f"{url}: has moved to {reply.headers['Location']}")
            return _field(url, body(reply), "jobStatus")

    while (found := client.retrying(status)) != "FINISHED":
        if found not in ("NEW", "QUEUED", "RUNNING"):
            raise GrimmError(f"{url}: the job ended as {found}; run again later")
        if time.monotonic() > deadline:
            raise GrimmError(
                f"{url}: the job is not done after {client.servers.job_timeout:g} s; run again "
                "later, or raise servers.job_timeout"
            )
        time.sleep(client.servers.poll_interval)


def _results(client: Client, name: str, job: str, level: str) -> pa.Table:
    rest = client.servers.uniprot_rest

    def get(kind: str, **query: Any) -> tuple[requests.Response, bytes]:
        url = f"{rest}/idmapping/{kind}/{job}"
        with client.reply(url, params={"format": "tsv", **query}) as reply:
            require_release(rest, reply.headers.get(_RELEASE_HEADER, name), name)
            return reply, body(reply)

    # Only a page tells the total; only the stream gives all rows in one request.
    total = get("results", size=1)[0].headers.get("X-Total-Results", "an unknown number")
    reply, text = get("stream")
    header, _, rows = text.decode("latin-1").replace("\r", "").partition("\n")
    pairs = re.findall(rf"^(\S+)\t((?={level}_){CLUSTER_ID})$", rows, re.MULTILINE)
    if header != "From\tTo" or 2 * len(pairs) != len(rows.split()):
        raise Unavailable(f"{reply.url}: not a table of accessions and {level} ids")
    if str(len(pairs)) != total:
        raise Unavailable(f"{reply.url}: got {len(pairs)} rows of {total}")
    return pa.table([[pair[side] for pair in pairs] for side in (0, 1)], schema=PAIRS)


def _field(url: str, text: bytes, key: str) -> str:
    try:
        value = json.loads(text)[key]
    except (ValueError, LookupError, TypeError):
        value = None
    if not isinstance(value, str) or not re.fullmatch(r"[\w-]+", value):
        raise Unavailable(f"{url}: the reply has no {key}: {text[:200]!r}")
    return value
