"""Coding sequences from ENA, cached by versioned id across releases."""

import hashlib
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from xopen import xopen

from grimm.base.errors import GrimmError
from grimm.base.files import cache_folder
from grimm.base.progress import log, progress
from grimm.remote.client import Client, Refused, Unavailable, short
from grimm.sources.coding import coding_records
from grimm.sources.fasta import parse_fasta

IDS_PER_REQUEST = 500
# Half of what ENA allows, as others may share the address.
REQUESTS_PER_SECOND = 25


def fetch_coding(client: Client, ids: list[str], target: Path) -> int:
    """Write those of the sorted `ids` that ENA has as gzipped FASTA, and count them."""
    server = hashlib.sha256(client.servers.ena.encode()).hexdigest()[:16]
    path = cache_folder() / "coding" / f"{server}.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=600)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS coding (id TEXT PRIMARY KEY, bases TEXT)")
            # Ids drop out of a reply without a word, so an id is missing only if it does twice.
            for _ in range(2):
                _fill(client, cache, ids)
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


def request_coding(client: Client, ids: list[str]) -> list[tuple[str, str]]:
    """The id and bases of those that ENA returns in the version asked for."""
    url = f"{client.servers.ena}/fasta/{','.join(ids)}"

    def parse(text: bytes) -> list[tuple[str, str]]:
        if not text.strip():
            return []
        try:
            fasta = parse_fasta(Path(), text.decode("latin-1").encode())
            records = coding_records("", fasta)
        except GrimmError:
            raise Unavailable(f"{short(url)}: the reply is not FASTA of coding sequences") from None
        if not text.endswith(b"\n"):
            raise Unavailable(f"{short(url)}: the reply is cut short")
        records = records.filter(pc.is_in(records["id"], pa.array(ids)))
        records = records.filter(pc.not_equal(records["sequence"], ""))
        return list(zip(*records.to_pydict().values(), strict=True))

    time.sleep(1 / REQUESTS_PER_SECOND)
    try:
        return client.read(url, parse)
    except Refused as error:
        if error.status not in (400, 404, 414):
            raise
    # One bad id can fail the whole request.
    half = len(ids) // 2
    return request_coding(client, ids[:half]) + request_coding(client, ids[half:]) if half else []


def _fill(client: Client, cache: sqlite3.Connection, ids: list[str]) -> None:
    known = {name for (name,) in cache.execute("SELECT id FROM coding")}
    needed = [name for name in ids if name not in known]
    with progress("Fetching coding sequences", len(needed), " ids") as bar:
        for batch in _batches(needed):
            found = request_coding(client, batch)
            if not found:
                _check_alive(client, cache, batch)
            with cache:
                cache.executemany("INSERT OR IGNORE INTO coding VALUES (?, ?)", found)
            bar.update(len(batch))


def _check_alive(client: Client, cache: sqlite3.Connection, batch: list[str]) -> None:
    """Tell ids that ENA lacks from an outage, by asking for some that it has given before."""
    given = [name for (name,) in cache.execute("SELECT id FROM coding ORDER BY rowid DESC LIMIT 5")]
    if not given or not request_coding(client, given):
        raise GrimmError(
            f"{client.servers.ena}: returns no coding sequences, such as {batch[0]}; run again "
            "later, check servers.ena, or set the download's coding to 'none'"
        )


def _batches(ids: list[str]) -> Iterator[list[str]]:
    return (ids[start : start + IDS_PER_REQUEST] for start in range(0, len(ids), IDS_PER_REQUEST))
