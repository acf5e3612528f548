"""Large files, resumed across retries and runs."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from grimm.base.errors import GrimmError
from grimm.base.files import md5
from grimm.base.progress import log, progress
from grimm.remote.client import Client, Unavailable, web_page

MAX_UNLISTED_BYTES = 8 << 30
# Ranges and checksums count the stored bytes, so nothing may be encoded on the way.
AS_STORED = {"Accept-Encoding": "identity"}


@dataclass(frozen=True)
class RemoteFile:
    """A file, with the size and checksum that its folder's metalink lists, if it has one."""

    url: str
    size: int | None = None
    md5: str | None = None


def transfer(client: Client, file: RemoteFile, partial: Path) -> None:
    """Complete `partial`. It stays after an interruption, and goes if it is wrong."""
    partial.parent.mkdir(parents=True, exist_ok=True)
    partial.touch()
    with progress(f"Fetching {file.url.rpartition('/')[2]}", file.size, "B") as bar:

        def attempt() -> bool:
            before = partial.stat().st_size
            try:
                _append(client, file, partial, bar)
            except Unavailable as error:
                if partial.stat().st_size <= before:
                    raise
                # A try that got further uses up no retry: long downloads break many times.
                log.info(f"{error}; resuming")
                return False
            return True

        while not client.retrying(attempt):
            pass
    if file.md5 and (found := md5(partial)) != file.md5:
        partial.unlink()
        raise GrimmError(
            f"{file.url}: the download has MD5 {found}, but the metalink lists {file.md5}. "
            "It was discarded; run again"
        )


def _append(client: Client, file: RemoteFile, partial: Path, bar: "tqdm[Any]") -> None:
    have = partial.stat().st_size
    if file.size is not None and have >= file.size:
        return
    headers = AS_STORED | ({"Range": f"bytes={have}-"} if have else {})
    with client.reply(file.url, accept=[416] if have else [], headers=headers) as reply:
        if reply.status_code == 416:  # the server has nothing more
            return
        if "html" in reply.headers.get("Content-Type", ""):
            raise web_page(reply)
        start = 0
        if reply.status_code == 206:
            if not re.match(rf"bytes {have}-", reply.headers.get("Content-Range", "")):
                raise Unavailable(f"{file.url}: got another part of the file than was asked for")
            start = have
        length = reply.raw.length_remaining
        if length is not None and file.size is not None and start + length != file.size:
            raise Unavailable(
                f"{file.url}: has {start + length:,} bytes, but the metalink lists {file.size:,}"
            )
        bar.n = bar.last_print_n = bar.initial = start
        # A server without ranges starts again; what is stored stays until it is overwritten.
        with partial.open("r+b") as stored:
            stored.seek(start)
            while chunk := reply.raw.read1(1 << 20, decode_content=False):
                stored.write(chunk)
                stored.flush()
                bar.update(len(chunk))
                if stored.tell() > (file.size or MAX_UNLISTED_BYTES):
                    stored.truncate(0)
                    raise GrimmError(f"{file.url}: the server sends more than the file's size")
            if stored.tell() < (file.size or 0):
                raise Unavailable(f"{file.url}: ended after {stored.tell():,} bytes")
