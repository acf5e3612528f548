"""A release's UniRef ids, from a few mapping jobs at a time."""

import hashlib
import json
import math
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import requests

from grimm.base.arrays import numpy
from grimm.base.errors import GrimmError
from grimm.base.files import cache_folder, read_parquet, write_parquet
from grimm.base.progress import progress
from grimm.remote.client import Client, Refused, Unavailable, body
from grimm.schemas.params import Servers
from grimm.sources.idmapping import CLUSTER_ID, LEVELS, PAIRS, by_level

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


# The service takes 100,000, but warns that very large jobs fail.
IDS_PER_JOB = 25_000
# Every sequence of at least this length has a cluster at the level.
SHORTEST_CLUSTERED = {"UniRef50": 11, "UniRef90": 11, "UniRef100": 1}
_EXTRA_IDS = 3
# So many of a batch may stay without an id, or one in a thousand. More mean a fault of the service.
_FEW = 5


class _Incomplete(JobFailed):
    """The job ended well, but left accessions out."""


def fetch_uniref(servers: Servers, name: str, entries: pa.Table) -> tuple[pa.Table, list[str]]:
    """The table of `read_uniref`, for entries with `accession` and `length`.

    Also the few accessions that should have an id at some level, but for which no job gave one.
    """
    entries = entries.sort_by("accession")
    accessions, lengths = np.array(entries["accession"].to_pylist()), numpy(entries["length"])
    parts = np.array_split(np.arange(len(entries)), math.ceil(len(entries) / IDS_PER_JOB))
    batches = [
        _Batch(
            release=name,
            level=level,
            accessions=accessions[rows].tolist(),
            expected=accessions[rows[lengths[rows] >= SHORTEST_CLUSTERED[level]]].tolist(),
        )
        for level in LEVELS
        for rows in parts
    ]
    stopped = threading.Event()

    def fetch(batch: _Batch) -> pa.Table:
        with Client(servers, stopped) as client:
            return batch.fetch(client)

    tables = []
    with (
        progress("Mapping to UniRef", len(batches), " jobs") as bar,
        ThreadPoolExecutor(servers.jobs_at_once) as pool,
    ):
        try:
            for done in as_completed([pool.submit(fetch, batch) for batch in batches]):
                tables.append(done.result())
                bar.update()
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)
    unmapped = {accession for batch in batches for accession in batch.given_up}
    return by_level(pa.concat_tables(tables)), sorted(unmapped)


@dataclass
class _Batch:
    """Accessions to map to one level. What jobs have found is cached for a rerun."""

    release: str
    level: str
    accessions: list[str]
    expected: list[str]
    """Those that must have a cluster."""
    jobs_posted: int = 0
    given_up: list[str] = field(default_factory=list)

    def fetch(self, client: Client) -> pa.Table:
        key = json.dumps([client.servers.uniprot_rest, self.release, self.level, self.accessions])
        digest = hashlib.sha256(key.encode()).hexdigest()
        cached = cache_folder() / "uniref" / f"{self.release}_{digest}.parquet"
        try:
            pairs = read_parquet(cached)
        except (OSError, pa.ArrowException):  # absent or damaged
            pairs = PAIRS.empty_table()
        while unmapped := self._unmapped(pairs):
            pairs = pa.concat_tables([pairs, self._map_some(client, unmapped)])
            write_parquet(cached, pairs)
        return pairs

    def _unmapped(self, pairs: pa.Table) -> list[str]:
        mapped = {*pairs["accession"].to_pylist(), *self.given_up}
        return [accession for accession in self.expected if accession not in mapped]

    def _map_some(self, client: Client, unmapped: list[str]) -> pa.Table:
        """Pairs for a good part of `unmapped`. The service passes on a short reply as a success."""
        size = len(self.expected)
        few = len(unmapped) <= min(max(_FEW, size // 1000), size // 2)

        def attempt() -> pa.Table:
            pairs = run_job(client, self.release, self.level, self._job_list(unmapped))
            pairs = pairs.filter(pc.is_in(pairs["accession"], pa.array(unmapped)))
            if len(pairs) < (1 if few else len(unmapped) / 10):
                raise _Incomplete(
                    f"{client.servers.uniprot_rest}: gives {self.level} ids for only "
                    f"{len(pairs):,} of {len(unmapped):,} accessions that must have one, such as "
                    f"{self._first_absent(unmapped, pairs)}"
                )
            return pairs

        def is_failed_job(error: Unavailable, _: int) -> bool:
            return isinstance(error, JobFailed)

        try:
            return client.retrying(attempt, is_failed_job)
        except JobFailed as error:
            if few and isinstance(error, _Incomplete):
                self.given_up = unmapped
                return PAIRS.empty_table()
            raise GrimmError(
                f"{error}. Nothing is stored; run again later, or set "
                f"downloads.{self.release}.uniref to an idmapping file"
            ) from None

    @staticmethod
    def _first_absent(accessions: list[str], pairs: pa.Table) -> str:
        return min(set(accessions) - set(pairs["accession"].to_pylist()))

    def _job_list(self, unmapped: list[str]) -> list[str]:
        """The ids to post. The same list would return the same stuck or short job.

        The first list is the plain one, so that a rerun finds the job that it left running.
        """
        self.jobs_posted += 1
        if self.jobs_posted == 1:
            return unmapped
        # A short list has few orders, so some accessions that are mapped already go with it.
        extra = random.sample(self.accessions, min(_EXTRA_IDS, len(self.accessions)))
        ids = list({*unmapped, *extra})
        random.shuffle(ids)
        return ids
