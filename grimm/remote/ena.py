"""Coding sequences from ENA, cached by versioned id across releases."""

import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from xopen import xopen

from grimm.base.errors import GrimmError
from grimm.base.files import cache_folder
from grimm.base.progress import log, progress
from grimm.remote.client import Client, Refused, Unavailable, body, short
from grimm.sources.coding import coding_records
from grimm.sources.fasta import parse_fasta

IDS_PER_REQUEST = 500
# Half of what ENA allows, as others may share the address.
REQUESTS_PER_SECOND = 25
# Two long-standing records, which show whether ENA is working.
KNOWN_IDS = ["AAA02840.1", "AAA03449.1"]
# More failing records than this mean that the service is at fault.
MAX_FAILING = 200
_RETRIES_OF_ONE_ID = 2
_OVERLOADED = (429, 503)

Fetched = list[tuple[str, str]]


def fetch_coding(client: Client, ids: list[str], target: Path) -> int:
    """Write those of the sorted `ids` that ENA has as gzipped FASTA, and count them."""
    server = hashlib.sha256(client.servers.ena.encode()).hexdigest()[:16]
    path = cache_folder() / "coding" / f"{server}.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=600)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS coding (id TEXT PRIMARY KEY, bases TEXT)")
            fetcher = _Fetcher(client, cache, ids)
            # Ids drop out of a reply without a word, so an id is missing only if it does twice.
            for _ in range(2):
                fetcher.fill_cache()
            count = 0
            with xopen(target, "wb", threads=0, format="gz") as file:
                for batch in _batches(ids):
                    marks = ",".join("?" * len(batch))
                    query = f"SELECT id, bases FROM coding WHERE id IN ({marks}) ORDER BY id"
                    rows = cache.execute(query, batch).fetchall()
                    file.write("".join(f">{name}\n{bases}\n" for name, bases in rows).encode())
                    count += len(rows)
    except sqlite3.Error as error:
        raise GrimmError(f"{path}: {error}; this cache can be deleted") from None
    if count < len(ids):
        log.info(f"ENA lacks {len(ids) - count:,} of {len(ids):,} coding sequences")
    return count


def request_coding(client: Client, ids: list[str]) -> Fetched:
    """The id and bases of those that ENA returns in the version asked for, in one request."""
    url = f"{client.servers.ena}/fasta/{','.join(ids)}"
    client.pause(1 / REQUESTS_PER_SECOND)
    # ENA answers 404 when it has none of the ids.
    with client.reply(url, accept=[404]) as reply:
        text = body(reply) if reply.ok else b""
    if not text.strip():
        return []
    try:
        records = coding_records("", parse_fasta(Path(), text.decode("latin-1").encode()))
    except GrimmError:
        raise Unavailable(f"{short(url)}: the reply is not FASTA of coding sequences") from None
    if not text.endswith(b"\n"):
        raise Unavailable(f"{short(url)}: the reply is cut short")
    records = records.filter(pc.is_in(records["id"], pa.array(ids)))
    records = records.filter(pc.not_equal(records["sequence"], ""))
    return list(zip(*records.to_pydict().values(), strict=True))


class _Fetcher:
    """Fetches what the cache lacks. It tells a record that fails from a service that does."""

    def __init__(self, client: Client, cache: sqlite3.Connection, ids: list[str]) -> None:
        self.client, self.cache, self.ids = client, cache, ids
        self.failing: list[str] = []

    def fill_cache(self) -> None:
        known = {name for (name,) in self.cache.execute("SELECT id FROM coding")}
        needed = [name for name in self.ids if name not in known]
        # An id that failed before is asked for alone, so that it fails no batch again.
        alone, self.failing = set(self.failing), []
        batches = [*_batches([name for name in needed if name not in alone])]
        batches += [[name] for name in sorted(alone)]
        with progress("Fetching coding sequences", len(needed), " ids") as bar:
            for batch in batches:
                self._fetch(batch)
                bar.update(len(batch))

    def _fetch(self, ids: list[str]) -> None:
        """One bad record fails a whole request, so a failed one is halved until it is alone."""
        try:
            found = self._request(ids)
        except (Refused, Unavailable) as error:
            if error.status in _OVERLOADED:
                raise
            if isinstance(error, Refused) and error.status not in (400, 414):
                raise
            self._require_service(ids, error)
            if len(ids) == 1:
                self._set_aside(ids[0], error)
            else:
                self._fetch(ids[: len(ids) // 2])
                self._fetch(ids[len(ids) // 2 :])
            return
        if not found:
            self._require_service(ids, None)
        self._keep(found)

    def _request(self, ids: list[str]) -> Fetched:
        # Halving a batch is a retry already.
        retries = _RETRIES_OF_ONE_ID if len(ids) == 1 else 0

        def worth_repeating(error: Unavailable, failures: int) -> bool:
            return error.status in _OVERLOADED or failures <= retries

        return self.client.retrying(lambda: request_coding(self.client, ids), worth_repeating)

    def _keep(self, records: Fetched) -> None:
        with self.cache:
            self.cache.executemany("INSERT OR IGNORE INTO coding VALUES (?, ?)", records)

    def _set_aside(self, name: str, error: GrimmError) -> None:
        log.info(f"{error}; going on without it")
        self.failing.append(name)
        if len(self.failing) > MAX_FAILING:
            raise GrimmError(
                f"{self.client.servers.ena}: fails for over {MAX_FAILING} coding sequences, such "
                f"as {name}; run again later"
            )

    def _require_service(self, ids: list[str], error: GrimmError | None) -> None:
        """Fail in an outage, so that it is not recorded as missing sequences."""
        latest = self.cache.execute("SELECT id FROM coding ORDER BY rowid DESC LIMIT 5")
        given = [name for (name,) in latest]
        for sure in filter(None, [given, KNOWN_IDS, self.ids[-1:], self.ids[:1]]):
            with suppress(Refused, Unavailable):
                if found := self.client.retrying(partial(request_coding, self.client, sure)):
                    self._keep(found)
                    return
        raise GrimmError(
            f"{self.client.servers.ena}: returns no coding sequences, such as {ids[0]}"
            f"{f' ({error})' if error else ''}; run again later, check servers.ena, or set the "
            "download's coding to 'none'"
        )


def _batches(ids: list[str]) -> Iterator[list[str]]:
    return (ids[start : start + IDS_PER_REQUEST] for start in range(0, len(ids), IDS_PER_REQUEST))
