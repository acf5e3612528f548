"""One job of UniProt's ID mapping service, which knows only the current release."""

import json
import re
import time
from typing import Any

import pyarrow as pa
import requests

from grimm.base.errors import GrimmError
from grimm.remote.client import Client, Refused, Unavailable, body
from grimm.sources.idmapping import CLUSTER_ID, PAIRS

_RELEASE_HEADER = "X-UniProt-Release"


class JobFailed(Unavailable):
    """Asking for this job again will not help, but a new job may."""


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


def run_job(client: Client, name: str, level: str, accessions: list[str]) -> pa.Table:
    """Pairs of accession and cluster, from a service that was on release `name` throughout."""
    rest = client.servers.uniprot_rest
    require_release(rest, service_release(client), name)
    form = {"from": "UniProtKB_AC-ID", "to": level, "ids": ",".join(accessions)}
    url = f"{rest}/idmapping/run"
    job = client.read(url, lambda text: _field(url, text, "jobId"), method="POST", data=form)
    try:
        _wait(client, job)
        pairs = client.retrying(lambda: _results(client, name, job, level))
    except Refused as error:
        # A job that failed in the back end is 400, and one that the service has lost is 404.
        if error.status not in (400, 404):
            raise
        raise JobFailed(f"The mapping job failed: {error}") from None
    except Unavailable as error:  # asking again did not help, but another job may
        raise JobFailed(str(error)) from None
    require_release(rest, service_release(client), name)
    return pairs


def _wait(client: Client, job: str) -> None:
    url = f"{client.servers.uniprot_rest}/idmapping/status/{job}"
    deadline = time.monotonic() + client.servers.job_timeout

    def status() -> str:
        # A finished job redirects to its results, which have no status. One that ended in an
        # exception has the status ERROR under HTTP 500.
        with client.reply(url, accept=[500], allow_redirects=False) as reply:
            if reply.status_code == 303:
                return "FINISHED"
            if reply.is_redirect:
                raise GrimmError(f"{url}: has moved to {reply.headers['Location']}")
            return _field(f"{url}: HTTP {reply.status_code}", body(reply), "jobStatus")

    while (found := client.retrying(status)) != "FINISHED":
        if found not in ("NEW", "QUEUED", "RUNNING"):
            raise JobFailed(f"{url}: the job ended as {found}")
        if time.monotonic() > deadline:
            raise JobFailed(
                f"{url}: the job is not done after {client.servers.job_timeout:g} s, which is "
                "servers.job_timeout"
            )
        client.pause(client.servers.poll_interval)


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
