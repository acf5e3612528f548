"""UniProt's file servers: which release is current, and a release's Swiss-Prot file."""

import hashlib
import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from xml.etree import ElementTree

from tqdm import tqdm

from grimm.base.errors import GrimmError
from grimm.base.files import cache_folder, lock, md5
from grimm.base.progress import log, progress
from grimm.remote.client import Client, Refused, Unavailable, body, web_page
from grimm.schemas.params import Servers
from grimm.sources.flatfile import MEMBER, archived_flat_file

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


RELEASE = r"[0-9]{4}_[0-9]{2}"
_CURRENT = "current_release/knowledgebase/complete"
_ALWAYS_HAS_METALINK = "2015_01"
_NAMESPACE = {"": "http://www.metalinker.org/"}

T = TypeVar("T")


def current_release(servers: Servers) -> str:
    """The name of the release that the file server offers as current, such as "2025_04"."""
    with Client(servers) as client:
        return _first_to_answer(client)[1]


def release_on(client: Client, server: str) -> str:
    """The current release of one file server, in one request."""
    url = f"{server}/{_CURRENT}/reldate.txt"
    with client.reply(url) as reply:
        found = re.search(rf"Swiss-Prot Release ({RELEASE}) ", body(reply).decode("latin-1"))
    if not found:
        raise Unavailable(f"{url}: names no Swiss-Prot release")
    return found[1]


def current_file(client: Client, server: str, name: str) -> RemoteFile:
    return _listed(client, f"{server}/{_CURRENT}", MEMBER, name)


def past_file(client: Client, server: str, name: str) -> RemoteFile:
    folder = f"{server}/previous_releases/release-{name}/knowledgebase"
    archive = f"uniprot_sprot-only{name}.tar.gz"
    try:
        return _listed(client, folder, archive, name)
    except Refused as error:
        if error.status == 404 and name < _ALWAYS_HAS_METALINK:
            return RemoteFile(f"{folder}/{archive}")
        raise


def fetch_proteins(client: Client, name: str, target: Path) -> dict[str, str]:
    """Write the release's gzipped flat file to `target`, and return its provenance."""
    answering, _ = _first_to_answer(client)
    servers = sorted(client.servers.file_servers, key=lambda server: server != answering)
    return _from_any(servers, lambda server: _fetch_from(client, server, name, target))


def _first_to_answer(client: Client) -> tuple[str, str]:
    """A server and its current release. Each round of retries asks the mirrors too."""

    def ask(server: str) -> tuple[str, str]:
        return server, release_on(client, server)

    return client.retrying(lambda: _from_any(client.servers.file_servers, ask))


def _from_any(servers: Sequence[str], fetch: Callable[[str], T]) -> T:
    """The result from the first server that gives one. If none does, the first one's error."""
    errors: list[GrimmError] = []
    for server in servers:
        if errors:
            log.info(f"{errors[-1]}; trying {server}")
        try:
            return fetch(server)
        except GrimmError as error:
            errors.append(error)
    raise errors[0]


def _fetch_from(client: Client, server: str, name: str, target: Path) -> dict[str, str]:
    current = client.retrying(lambda: release_on(client, server))
    if name > current:
        raise GrimmError(f"{server} is on release {current} and has no {name} yet; check the name")
    try:
        file = (current_file if name == current else past_file)(client, server, name)
        _fetch(client, server, file, target, name if name == current else None)
    except Refused as error:
        if name == current or error.status != 404:
            raise
        raise GrimmError(
            f"{error}. The server has no release {name}: beyond two years, UniProt promises to "
            f"keep only each year's first, such as {name[:4]}_01"
        ) from None
    return {"url": file.url} | ({"md5": file.md5} if file.md5 else {})


def _fetch(
    client: Client, server: str, file: RemoteFile, target: Path, current: str | None
) -> None:
    # Named by its checksum, so that a mirror continues what another server began.
    key = file.md5 or hashlib.sha256(file.url.encode()).hexdigest()
    partial = cache_folder() / "downloads" / f"{key}.part"
    with lock(partial):
        try:
            transfer(client, file, partial)
        except GrimmError:
            _check_unchanged(client, server, current, partial)  # which would be the real cause
            raise
        _check_unchanged(client, server, current, partial)
        if current:
            shutil.copyfile(partial, target)
        else:
            try:
                with archived_flat_file(partial) as member, target.open("wb") as copy:
                    shutil.copyfileobj(member, copy)
            except GrimmError as error:
                if not file.md5:  # nothing else can tell that the download was damaged
                    partial.unlink()
                raise GrimmError(str(error).replace(str(partial), file.url)) from None
        partial.unlink()


def _check_unchanged(client: Client, server: str, name: str | None, partial: Path) -> None:
    """UniProt replaces the current release in place."""
    if name and (now := client.retrying(lambda: release_on(client, server))) != name:
        partial.unlink(missing_ok=True)
        raise GrimmError(
            f"{server} moved from release {name} to {now} during the download, which was "
            "discarded; run again"
        )


def _listed(client: Client, folder: str, file_name: str, release: str) -> RemoteFile:
    url = f"{folder}/RELEASE.metalink"

    def parse(text: bytes) -> ElementTree.Element:
        try:
            return ElementTree.fromstring(text)
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise Unavailable(f"{url}: not XML ({error})") from None

    metalink = client.read(url, parse)
    if (listed := metalink.findtext("version", "", _NAMESPACE).strip()) != release:
        raise GrimmError(
            f"{url}: is for release {listed[:20]!r}, not {release}. The server may be in the "
            "middle of an update; run again later"
        )
    file = f"files/file[@name='{file_name}']"
    size = metalink.findtext(f"{file}/size", "", _NAMESPACE).strip()
    md5 = metalink.findtext(f"{file}/verification/hash[@type='md5']", "", _NAMESPACE).strip()
    if not re.fullmatch(r"[0-9]{1,15} [0-9a-fA-F]{32}", f"{size} {md5}"):
        raise GrimmError(f"{url}: lists no size and MD5 for {file_name}")
    return RemoteFile(f"{folder}/{file_name}", int(size), md5.lower())
