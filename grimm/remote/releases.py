"""UniProt's file server: which release is current, and a release's Swiss-Prot file."""

import hashlib
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

from grimm.base.errors import GrimmError
from grimm.base.files import cache_folder, lock
from grimm.remote.client import Client, Refused, Unavailable
from grimm.remote.transfer import RemoteFile, transfer
from grimm.schemas.download import Servers
from grimm.sources.flatfile import MEMBER, archived_flat_file

RELEASE = r"[0-9]{4}_[0-9]{2}"
_CURRENT = "current_release/knowledgebase/complete"
_ALWAYS_HAS_METALINK = "2015_01"
_NAMESPACE = {"": "http://www.metalinker.org/"}


def current_release(servers: Servers) -> str:
    """The name of the release that the file server offers as current, such as "2025_04"."""
    url = f"{servers.uniprot_files}/{_CURRENT}/reldate.txt"

    def parse(text: bytes) -> str:
        if found := re.search(rf"Swiss-Prot Release ({RELEASE}) ", text.decode("latin-1")):
            return found[1]
        raise Unavailable(f"{url}: names no Swiss-Prot release")

    with Client(servers) as client:
        return client.read(url, parse)


def current_file(client: Client, name: str) -> RemoteFile:
    return _listed(client, f"{client.servers.uniprot_files}/{_CURRENT}", MEMBER, name)


def past_file(client: Client, name: str) -> RemoteFile:
    folder = f"{client.servers.uniprot_files}/previous_releases/release-{name}/knowledgebase"
    archive = f"uniprot_sprot-only{name}.tar.gz"
    try:
        return _listed(client, folder, archive, name)
    except Refused as error:
        if error.status == 404 and name < _ALWAYS_HAS_METALINK:
            return RemoteFile(f"{folder}/{archive}")
        raise


def fetch_proteins(client: Client, name: str, current: str, target: Path) -> dict[str, str]:
    """Write the release's gzipped flat file to `target`, and return its provenance."""
    if name > current:
        raise GrimmError(
            f"{client.servers.uniprot_files} is on release {current} and has no {name} yet; "
            "check the name, or set another mirror as servers.uniprot_files"
        )
    try:
        file = (current_file if name == current else past_file)(client, name)
        _fetch(client, file, target, name if name == current else None)
    except Refused as error:
        if name == current or error.status != 404:
            raise
        raise GrimmError(
            f"{error}. The server has no release {name}: beyond two years, UniProt promises to "
            "keep only each year's first, such as " + name[:5] + "01"
        ) from None
    return {"url": file.url} | ({"md5": file.md5} if file.md5 else {})


def _fetch(client: Client, file: RemoteFile, target: Path, current: str | None) -> None:
    key = file.md5 or hashlib.sha256(file.url.encode()).hexdigest()
    partial = cache_folder() / "downloads" / f"{key}.part"
    with lock(partial):
        try:
            transfer(client, file, partial)
        except GrimmError:
            _check_unchanged(client, current, partial)  # which would be the real cause
            raise
        _check_unchanged(client, current, partial)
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


def _check_unchanged(client: Client, name: str | None, partial: Path) -> None:
    """UniProt replaces the current release in place."""
    if name and (now := current_release(client.servers)) != name:
        partial.unlink(missing_ok=True)
        raise GrimmError(
            f"{client.servers.uniprot_files} moved from release {name} to {now} during the "
            "download, which was discarded; run again"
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
